"""Everything needed to benchmark a map on a machine that has no solver."""

import json
from dataclasses import asdict, dataclass, field

from snugmap.run.bundle import Bundle, Trial


@dataclass(frozen=True)
class Method:
    """One way to find the points. It has `locate` or `loop`, in C."""

    name: str
    kind: str  # snugmap, walk, published, box, table, library, nest or limit
    locate: str = ""  # statements that set `point` from `domain` and `index`
    loop: str = ""  # visits every point
    ordered: bool = True  # whether `locate` follows the spec's order
    only: str = ""  # the one back end that can run it


@dataclass(frozen=True)
class Tiling:
    source: str  # the header of the tiles, and its kernel
    count: int  # of tiles, at the size that is run


@dataclass(frozen=True)
class Suite:
    source: str  # the header and its kernel
    fields: list[str]  # of a point
    bundle: Bundle  # fills the domain, and holds the usual sizes
    rivals: list[Method]  # those that suit this geometry alone
    workloads: list[str]
    walks: bool  # whether `next` is more than `rank` and `map`
    size: Trial | None = None  # in place of the usual ones
    numpy: str = ""  # the kind of triangle that NumPy lists in this order: "tril" or "triu"
    tilings: dict[str, Tiling] = field(default_factory=dict)  # by shape, as in 64x64

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "Suite":
        fields = json.loads(text)
        fields["bundle"] = Bundle.from_json(json.dumps(fields["bundle"]))
        fields["rivals"] = [Method(**method) for method in fields["rivals"]]
        fields["size"] = fields["size"] and Trial(**fields["size"])
        fields["tilings"] = {shape: Tiling(**t) for shape, t in fields["tilings"].items()}
        return Suite(**fields)

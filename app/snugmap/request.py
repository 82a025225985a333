"""What a user asks for: a spec and options."""

import json
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from snugmap.budget import Budget
from snugmap.domain.spec import Spec, read_spec
from snugmap.domain.tiling import Tile
from snugmap.errors import BadInput

PROPOSERS = ("auto", "llm", "solver")
MAX_BATCH = 1000  # of the requests that a server takes at once
PROTOCOLS = ("auto", "direct", "guided")


@dataclass(frozen=True)
class Request:
    spec: Spec
    bits: int = 64
    proposer: str = "auto"
    protocol: str = "auto"
    exhaustive: bool = False
    require_gpu: bool = False
    refresh: bool = False  # derive again, whatever the cache holds
    budget: Budget = field(default_factory=Budget)
    tile: Tile = ()

    def __post_init__(self) -> None:
        for name, choices in (("bits", (32, 64)), ("proposer", PROPOSERS), ("protocol", PROTOCOLS)):
            if getattr(self, name) not in choices:
                raise BadInput(f"{name}: must be one of {', '.join(map(str, choices))}")

    def key(self, model: str | None) -> str:
        """Covers all that can change the source. More enumeration only adds to a map's record."""
        asked: list[object] = [] if self.proposer == "solver" else [self.protocol, model]
        asked += [self.budget.chosen()] if asked and self.budget.chosen() else []
        asked += [{"tile": self.tile}] if self.tile else []
        return sha256(
            json.dumps([self.spec.document(), self.bits, self.proposer, *asked]).encode()
        ).hexdigest()

    def satisfied_by(self, record: dict[str, Any]) -> bool:
        return not self.refresh and any(
            (run["backend"] == "gpu" or not self.require_gpu)
            and (run["exhaustive"] or not self.exhaustive)
            for run in record["enumerations"]
        )

    def document(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.document(), "budget": self.budget.chosen()}

    @staticmethod
    def from_document(document: dict[str, Any]) -> "Request":
        budget = Budget(**document.get("budget", {}))
        spec, tile = read_spec(document["spec"]), tuple(document.get("tile", ()))
        return replace(Request(**document), spec=spec, budget=budget, tile=tile)

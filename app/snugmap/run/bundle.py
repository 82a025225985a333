"""Everything needed to check and measure a map on a machine that has no solver."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

# As a trial's count: brute force over its box gives it. A trial with no box is then only sampled,
# if init accepts it, and its indices are so many parts in FRACTIONS of init's count.
UNCOUNTED, FRACTIONS = -1, 2**32


def volume(box: Sequence[tuple[int, int]]) -> int:
    return math.prod(high - low + 1 for low, high in box)


@dataclass(frozen=True)
class Trial:
    """One size, and what is known of it without the header."""

    size: list[int]
    count: int | None  # None: init must refuse the size
    small: bool = False
    indices: list[int] | None = None  # run the windows that hold these; None runs every index
    box: list[tuple[int, int]] = field(default_factory=list)  # to count by brute force
    anchors: list[tuple[int, list[int]]] = field(default_factory=list)  # an index and its point
    stretch: int = 1  # how many indices are run from each of `indices`
    lengths: list[int] = field(default_factory=list)  # `size` then holds the number of segments


@dataclass(frozen=True)
class Bundle:
    name: str
    parameters: list[str]
    axes: int
    source: str  # the header, the kernel and the checker
    pushed_source: str | None  # the same, with estimates at the ends of their error bounds
    tiles: dict[str, int]  # indices a window, by back end
    trials: list[Trial]
    exhaustive_trials: list[Trial]  # run as well, on request
    workloads: dict[str, Trial]  # by back end: the size, and the points of it, that are measured
    proved: bool  # if not, the run must also rule out undefined behaviour
    table: bool = False  # whether init fills one
    tile_samples: int = 0  # of tiles: how many of each size are compared with their cells

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "Bundle":
        fields = json.loads(text)
        for key in ("trials", "exhaustive_trials"):
            fields[key] = [Trial(**trial) for trial in fields[key]]
        fields["workloads"] = {end: Trial(**trial) for end, trial in fields["workloads"].items()}
        return Bundle(**fields)

"""The evidence behind `guided` questions, and the laws that a model's answers amount to."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict


class Step(NamedTuple):
    """A measured value before and after one variable rises from `start` by 1."""

    name: str
    start: int
    before: int
    after: int


@dataclass(frozen=True)
class Boundary:
    """The first or last value of a coordinate, by the parameters and the outer coordinates."""

    label: str
    steps: list[Step]
    values: dict[tuple[int, ...], int]


@dataclass(frozen=True)
class Growth:
    counts: list[int]  # points, by level
    gains: list[int]  # what each level adds to the greatest coordinate
    corners: list[tuple[int, ...]]  # the first point of each block of level 2


class Law(TypedDict):
    """What a model contributed. It goes by position, so it serves any spec of the same meaning."""

    protocol: str
    reply: NotRequired[str]  # direct
    bounds: NotRequired[list[list[int]]]  # guided: each end of each axis, as slopes and a constant
    scale: NotRequired[int]  # guided, on a fractal
    cells: NotRequired[list[list[int]]]
    pattern: NotRequired[dict[str, Any]]  # guided, on points: the document of a PointLaw

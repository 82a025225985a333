"""A self-similar geometry, listed in digit order."""

import math
from collections.abc import Sequence

import islpy as isl

from snugmap.domain.sets import Space
from snugmap.domain.spec import Cell, Spec
from snugmap.ir.program import MAX_COUNT, MAX_MAGNITUDE, Span, coordinate_names, parameter_names
from snugmap.ir.terms import Poly

MAX_TABLE = 4096  # entries, unless one digit alone needs more


def place(cells: Sequence[Cell], scale: int, index: int, level: int) -> Cell:
    """The definition of a fractal: each digit of the index, lowest first, chooses a cell."""
    point = [0] * len(cells[0])
    for depth in range(level):
        index, digit = divmod(index, len(cells))
        point = [x + offset * scale**depth for x, offset in zip(point, cells[digit], strict=True)]
    return tuple(point)


def top_level(cells: Sequence[Cell], scale: int, bits: int, magnitude: int = MAX_MAGNITUDE) -> int:
    """The deepest level whose count and coordinates are in range."""
    reach = max(map(max, cells))
    level = 0
    while (
        len(cells) ** (level + 1) <= MAX_COUNT[bits]
        and reach * (scale ** (level + 1) - 1) // (scale - 1) <= magnitude
    ):
        level += 1
    return level


def digits_a_step(
    base: int, levels: int, scale: int = 1, axes: int = 1, entries: int = MAX_TABLE
) -> int:
    """As few digits as give the fewest steps that the table limit allows.

    An entry that holds a point, of this scale and with this many axes, must fit 32 bits.
    """
    fitting = (n for n in range(13) if (scale**n - 1).bit_length() * axes <= 32)
    most = max(1, *(digits for digits in fitting if base**digits <= entries))
    return math.ceil(max(levels, 1) / math.ceil(max(levels, 1) / most))


class FractalDomain:
    def __init__(self, spec: Spec, magnitude: int = MAX_MAGNITUDE) -> None:
        self.magnitude = magnitude  # the limit on coordinates
        self.spec, self.scale, self.cells = spec, spec.scale, spec.cells
        self.parameters = parameter_names(1)
        self.coordinates = coordinate_names(len(spec.variables))

    def top(self, bits: int) -> int:
        return top_level(self.cells, self.scale, bits, self.magnitude)

    def allows(self, size: Sequence[int]) -> bool:
        return 0 <= size[0] <= self.top(64)

    def steps(self, start: Sequence[int], direction: Sequence[int]) -> isl.Set:
        """The t from 0 up at which the level start + t * direction is allowed."""
        t, top = Poly.of("t"), self.top(64)
        return Space(["t"]).set((t >= 0) & (t * direction[0] + start[0]).between(0, top))

    def count(self, size: Sequence[int]) -> int:
        return int(len(self.cells) ** size[0])

    def box(self, size: Sequence[int]) -> list[Span] | None:
        repeats = (self.scale ** size[0] - 1) // (self.scale - 1)
        return [
            (min(axis) * repeats, max(axis) * repeats) for axis in zip(*self.cells, strict=True)
        ]

    def points(self, size: Sequence[int], limit: int) -> list[Cell]:
        indices = range(min(limit, self.count(size)))
        return [place(self.cells, self.scale, index, size[0]) for index in indices]

"""A self-similar geometry, listed row by row or layer by layer."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, product

from snugmap.domain.directions import before, directions
from snugmap.domain.fractal import FractalDomain, digits_a_step, place
from snugmap.domain.spec import Cell, Spec
from snugmap.ir.program import MAX_MAGNITUDE

Run = tuple[int, int]  # the first of some neighbouring entries of a table, and how many they are


class SortedFractal(FractalDomain):
    def __init__(self, spec: Spec, magnitude: int = MAX_MAGNITUDE) -> None:
        super().__init__(spec, magnitude)
        self.order = directions(spec, "a fractal")
        self.before = before(self.order)

    def key(self, point: Cell) -> Cell:
        return tuple(point[axis] * sign for axis, sign in self.order)

    def point_at(self, level: int, index: int) -> Cell:
        """Settles one digit at a time, by counting the points that have each value of it."""
        options = [sorted(self.cells, key=self.key)] * level
        for (axis, _), depth in product(self.order, reversed(range(level))):
            others = math.prod(map(len, options)) // len(options[depth])
            for _, group in groupby(options[depth], key=lambda cell: cell[axis]):
                options[depth] = list(group)
                if index < others * len(options[depth]):
                    break
                index -= others * len(options[depth])
        return tuple(
            sum(cell[axis] * self.scale**depth for depth, (cell,) in enumerate(options))
            for axis in range(len(self.coordinates))
        )

    def points(self, size: Sequence[int], limit: int) -> list[Cell]:
        count = self.count(size)
        if count <= 32 * limit:
            return sorted(super().points(size, count), key=self.key)[:limit]
        return [self.point_at(size[0], index) for index in range(limit)]


class Blocks:
    """A level's digits, cut into blocks from the finest; each block chooses an entry of `cells`.

    `cells` holds the sorted points of level 0, then those of level 1, and so on up to `digits`.
    """

    def __init__(self, domain: SortedFractal) -> None:
        self.base = len(domain.cells)
        top = domain.top(32)
        self.digits = digits_a_step(self.base, top, domain.scale, len(domain.order))
        self.side: int = domain.scale**self.digits
        self.cells: list[Cell] = []
        self.sorted_at: list[int] = []  # the entry for each point, with every level in digit order
        self.levels: list[Run] = []
        for level in range(self.digits + 1):
            points = [place(domain.cells, domain.scale, k, level) for k in range(self.base**level)]
            self.levels.append((len(self.cells), len(points)))
            entries = {p: n for n, p in enumerate(sorted(points, key=domain.key), len(self.cells))}
            self.cells += entries
            self.sorted_at += map(entries.__getitem__, points)
        self._keys = list(map(domain.key, self.cells))
        self.runs = cache(lambda keys: list(self._runs(keys)))

    def _runs(self, keys: int) -> Iterator[Run]:
        """For each entry, those of its level that agree with it on the first `keys` sort keys."""
        for first, size in self.levels:
            for _, group in groupby(range(first, first + size), lambda n: self._keys[n][:keys]):
                entries = list(group)
                yield from [(entries[0], len(entries))] * len(entries)

    def count(self, level: int) -> int:
        return max(1, math.ceil(level / self.digits))

    def choices(self, level: int, block: int) -> Run:
        """The top block may have fewer digits than the others, and any above it have none."""
        return self.levels[min(max(0, level - block * self.digits), self.digits)]

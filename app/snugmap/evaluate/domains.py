"""The domains of an evaluation. Their points come by brute force, with none of snugmap's maps."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, pairwise, product
from random import Random

import numpy as np
from numpy.typing import NDArray

from snugmap.ir.program import MAX_MAGNITUDE

GRADED = 10**6
_TELLING = 80  # a fresh domain shows its law within this many points
_SURVEYED = 3_000  # rows of a fresh nest, none of which may be empty

Points = NDArray[np.int64]  # a row for each
Polynomial = dict[tuple[int, ...], int]  # by the outer loops that a term multiplies, its factor


@dataclass(frozen=True)
class Nest:
    """An endless loop, and in it one for each pair of bounds. `axes` has their coordinates."""

    axes: Sequence[int]
    start: int
    bounds: Sequence[tuple[Polynomial, Polynomial]]
    signs: Sequence[int]  # a loop with -1 runs downwards

    def _rows(self, outer: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], range]]:
        low, high = (
            sum(factor * math.prod(outer[n] for n in term) for term, factor in bound.items())
            for bound in self.bounds[len(outer) - 1]
        )
        row = range(low, high + 1)[:: self.signs[len(outer) - 1]]
        if len(outer) == len(self.bounds) or not row:
            yield outer, row
        else:
            for value in row:
                yield from self._rows((*outer, value))

    def rows(self) -> Iterator[tuple[tuple[int, ...], range]]:
        """The runs of the innermost loop, and any empty run of another."""
        return (row for value in count(self.start) for row in self._rows((value,)))

    def points(self, limit: int) -> Points:
        flat = ((*outer, value) for outer, row in self.rows() for value in row)
        loops = np.fromiter(flat, np.dtype((np.int64, len(self.axes))), limit)
        return loops[:, np.argsort(self.axes)].astype(np.int64)


@dataclass(frozen=True)
class Fractal:
    """Each level puts a copy of the last in every cell. `order` has the axes to sort by, if any."""

    scale: int
    cells: Sequence[Sequence[int]]
    order: Sequence[int] = ()

    def points(self, limit: int) -> Points:
        cells = np.array(self.cells, np.int64)
        points: Points = cells - cells[0]
        side = self.scale
        while len(points) < limit:
            corners = (cells - cells[0]) * side
            if not self.order:
                corners = corners[: math.ceil(limit / len(points))]
            points = (corners[:, None] + points).reshape(-1, cells.shape[1])
            side *= self.scale
        if self.order:
            points = points[np.lexsort(points.T[list(self.order)[::-1]])]
        return points[:limit]


@dataclass(frozen=True)
class Domain:
    suite: str
    name: str
    shape: Nest | Fractal


def _grid(scale: int, axes: int, keep: Callable[[Sequence[int]], bool]) -> list[Sequence[int]]:
    """The first axis changes fastest."""
    return [cell[::-1] for cell in product(range(scale), repeat=axes) if keep(cell)]


def paper_domains() -> list[Domain]:
    """The six of arXiv 2604.10387, each in that paper's order."""
    shapes: dict[str, Nest | Fractal] = {
        "triangle": Nest((1, 0), 0, [({}, {(0,): 1})], [1]),
        "tetrahedron": Nest((2, 1, 0), 0, [({}, {(0,): 1}), ({}, {(1,): 1})], [1, 1]),
        "gasket": Fractal(2, [(0, 0), (0, 1), (1, 1)], (1, 0)),
        "carpet": Fractal(3, _grid(3, 2, lambda cell: cell.count(1) < 2)),
        "sierpinski_3d": Fractal(2, _grid(2, 3, lambda cell: sum(cell) < 2)),
        "menger": Fractal(3, _grid(3, 3, lambda cell: cell.count(1) < 2)),
    }
    return [Domain("paper", name, shape) for name, shape in shapes.items()]


def fresh_domains(seed: int, number: int) -> list[Domain]:
    """The kinds take turns. A domain depends on the seed and its own position alone."""
    domains = []
    for position in range(number):
        kind, dimensions = _KINDS[position % len(_KINDS)]
        random = Random(f"{seed} {position}")
        draws = (_DRAW[kind](random, dimensions) for _ in count())
        name = f"{kind}_{dimensions}d_{seed}_{position}"
        domains.append(Domain("fresh", name, next(filter(None, draws))))
    return domains


def _nest(random: Random, dimensions: int, curved: bool = False) -> Nest | None:
    bounds = []
    for depth in range(1, dimensions):
        low: Polynomial = {(n,): random.choice((0, 0, 0, 1, -1)) for n in range(depth)}
        low[()] = random.choice((0, 0, *range(-3, 4)))
        widths = (0, 1, 1, 2, 3) if dimensions == 2 else (0, 0, 0, 1, 1, 2, -1)
        high = {term: factor + random.choice(widths) for term, factor in low.items()}
        bounds.append((low, high))
    if curved:
        term = tuple(sorted(random.choices(range(dimensions - 1), k=2)))
        side = random.randrange(2)
        bounds[-1][side][term] = 1 if side else -1
    axes = random.sample(range(dimensions), dimensions)
    signs = random.choices((1, -1), (4, 1), k=dimensions - 1)
    nest = Nest(axes, random.choice((0, 0, 0, 1, 2)), bounds, signs)
    # Enough whole slabs to fix a bound of its degree and confirm it, and every loop seen to move.
    if not all(row for _, row in islice(nest.rows(), _TELLING)):
        return None
    seen = nest.points(_TELLING)[:, axes].tolist()
    whole = [tuple(point) for point in seen if point[0] < seen[-1][0]]
    prefixes = [len({point[:depth] for point in whole}) for depth in range(1, dimensions + 1)]
    if prefixes[0] < 4 + curved or any(inner < outer + 3 for outer, inner in pairwise(prefixes)):
        return None
    return nest if all(row for _, row in islice(nest.rows(), _SURVEYED)) else None


def _fractal(random: Random, dimensions: int, by_rows: bool = False) -> Fractal | None:
    scale = random.randint(*{1: (3, 9), 2: (2, 5), 3: (2, 4), 4: (2, 3)}[dimensions])
    grid = _grid(scale, dimensions, lambda _: True)
    cells = random.sample(grid, random.randint(2, min(12, len(grid) - 1)))
    order = random.sample(range(dimensions), dimensions) if by_rows else []
    if by_rows or dimensions == 1 or random.random() < 0.7:
        cells.sort(key=lambda cell: [cell[axis] for axis in order or range(dimensions)[::-1]])
    levels = next(level for level in count(1) if len(cells) ** level >= GRADED)
    flat = any(len(set(values)) == 1 for values in zip(*cells, strict=True))
    if flat or scale**levels > MAX_MAGNITUDE:
        return None
    # In a fractal that is listed row by row, the first row ends only if it has one cell.
    if by_rows and (cells[0][order[0]] == cells[1][order[0]] or len(cells) > 8):
        return None
    return Fractal(scale, cells, order)


_DRAW: dict[str, Callable[[Random, int], Nest | Fractal | None]] = {
    "affine": _nest,
    "curved": lambda random, dimensions: _nest(random, dimensions, curved=True),
    "digits": _fractal,
    "sorted": lambda random, dimensions: _fractal(random, dimensions, by_rows=True),
}
_KINDS = [
    *(("affine", 2), ("digits", 2), ("sorted", 2), ("affine", 3), ("digits", 3)),
    *(("curved", 2), ("digits", 1), ("affine", 4), ("sorted", 3), ("digits", 4)),
    *(("affine", 2), ("digits", 2), ("sorted", 2), ("affine", 3), ("curved", 3)),
]

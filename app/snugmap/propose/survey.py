"""Measurements of a list of points: all that `guided` knows of a `points` spec.

They say how the list is sorted, where its rows begin and end, and which points lie alike in
repeated tiles. They are taken from the shown points alone, and the solver has no part in them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, product
from operator import mul, sub

from snugmap.domain.fields import COORDINATES, MAX_GRID
from snugmap.domain.laws import MAX_DEGREE
from snugmap.domain.points import Point
from snugmap.errors import NoMap

_MAX_POINTS = 4_096  # any more only test the law
_MAX_SIDE = 256  # of a tile, and the latest row at which a bound may bend

Place = tuple[int, ...]  # how many steps each outer loop has taken
Table = dict[Place, int]
Rows = dict[Place, list[int]]  # the indices of the points in each
Pair = tuple[int, int]


@dataclass(frozen=True)
class Loop:
    """One key of the order in which the points are sorted."""

    over: str
    rivals: dict[str, int]  # the turns of it and of keys inside it; none if outer keys settle it
    steps: list[Pair]  # each value, and the one before it in its row
    firsts: Table
    lasts: Table  # without the last row, which may be cut short

    @property
    def turns(self) -> int:
        """The steps that go against its main direction."""
        rises = sum(after > before for after, before in self.steps)
        return min(rises, len(self.steps) - rises)

    @property
    def is_even(self) -> bool:
        return len({after - before for after, before in self.steps}) <= 1

    @property
    def is_regular(self) -> bool:
        return self.is_even and all(pieces(table) for table in (self.firsts, self.lasts) if table)


@dataclass(frozen=True)
class Tiling:
    """Square tiles that all hold the same pattern, and are laid out as the points are."""

    tiles: list[list[Point]]  # the whole ones, in order of their first points
    # The way from the first point to each tile, and to the point that it is an enlargement of.
    echoes: list[tuple[Point, Point]]
    revisits: int  # how often the list goes back to a tile that it had left


@dataclass(frozen=True)
class Survey:
    origin: Point
    opening: int  # the points of the first row
    loops: list[Loop]  # outermost first; empty if the points are not sorted
    tiling: Tiling | None

    @property
    def has_regular_rows(self) -> bool:
        inner = self.loops[1:-1]  # only the innermost may bend, as no other builds on its bounds
        return (
            bool(self.loops)
            and all(loop.is_regular for loop in self.loops)
            and all(degree(t) is not None for loop in inner for t in (loop.firsts, loop.lasts))
        )


def survey(points: Sequence[Point]) -> Survey:
    """Raises NoMap where there is nothing to ask about."""
    points = points[:_MAX_POINTS]
    if len(set(points)) < max(2, len(points)):
        raise NoMap("the shown points are too few, or not all different")
    axes = dict(zip(COORDINATES, zip(*points, strict=True), strict=False))
    whole: Rows = {(): list(range(len(points)))}
    for loops in [*_nestings(axes, whole), []]:
        opening = axes[loops[0].over].count(loops[0].firsts[()]) if loops else 0
        found = Survey(points[0], opening, loops, None)
        if found.has_regular_rows:
            return found
        if tiling := _tiling(points, loops):
            return replace(found, tiling=tiling)
    for name, values in _diagonals(points):
        for loops in _nestings(axes | {name: values}, whole, name):
            if (found := replace(found, loops=loops)).has_regular_rows:
                return found
    raise NoMap("the points show neither regular rows nor a repeated tile, so nothing is asked")


def differences(table: Table, orders: Place) -> Table:
    """Forward differences, taken `orders[axis]` times along each axis."""
    for axis, order in enumerate(orders):
        for _ in range(order):
            table = {
                place: table[after] - value
                for place, value in table.items()
                if (after := raised(place, axis)) in table
            }
    return table


def raised(place: Place, axis: int, by: int = 1) -> Place:
    return (*place[:axis], place[axis] + by, *place[axis + 1 :])


def orders_of(total: int, axes: int) -> list[Place]:
    return [orders for orders in product(range(total, -1, -1), repeat=axes) if sum(orders) == total]


def degree(table: Table, most: int = MAX_DEGREE) -> int | None:
    """How often the values must be differenced until they are steady; at least once."""
    axes = len(next(iter(table), ()))
    for total in range(1, most + 1):
        if all(len(set(differences(table, o).values())) <= 1 for o in orders_of(total, axes)):
            return total
    return None


def pieces(table: Table) -> list[Table]:
    """The table, or its two straight parts if it bends once, as at the corner of a band."""
    rows = 1 + max(place[0] if place else 0 for place in table)
    found = degree(table)
    if found == 1 or (found and rows > found + 2):
        return [table]
    for knee in range(1, min(rows - 2, _MAX_SIDE)):
        tail = {place: value for place, value in table.items() if place[0] >= knee}
        if degree(tail, 1):
            head = {place: value for place, value in table.items() if place[0] < max(knee, 2)}
            if degree(head, 1):
                return [head, tail]
            break
    return [table] if found else []


def _diagonals(points: Sequence[Point]) -> Iterator[tuple[str, Sequence[int]]]:
    """Sums and differences of the coordinates."""
    for signs in product((1, 0, -1), repeat=len(points[0])):
        terms = [(sign, name) for sign, name in zip(signs, COORDINATES, strict=False) if sign]
        if len(terms) > 1 and terms[0][0] > 0:
            text = " ".join(f"{'+' if sign > 0 else '-'} {name}" for sign, name in terms)
            yield text.removeprefix("+ "), [sum(map(mul, signs, point)) for point in points]


def _nestings(
    keys: Mapping[str, Sequence[int]], rows: Rows, outermost: str | None = None
) -> Iterator[list[Loop]]:
    """Each order of the keys by which the rows are sorted. Keys that change seldom come first."""
    if not keys:
        yield []
        return
    options = [_split(name, values, rows) for name, values in keys.items()]
    turns = {loop.over: loop.turns for loop, _ in options}
    settled = [option for option in options if () not in rows and not option[0].steps]
    steady = [option for option in options if option[0].steps and not option[0].turns]
    for loop, inner in settled[:1] or sorted(steady, key=lambda option: len(option[0].steps)):
        if outermost in (None, loop.over):
            rivals = {k: n for k, n in turns.items() if loop.steps and (n or k == loop.over)}
            left = {name: values for name, values in keys.items() if name != loop.over}
            for loops in _nestings(left, inner):
                yield [replace(loop, rivals=rivals), *loops]


def _split(name: str, values: Sequence[int], rows: Rows) -> tuple[Loop, Rows]:
    """A key's values within each row of indices, and the rows that they cut it into."""
    loop = Loop(name, {}, [], {}, {})
    inner: Rows = {}
    for place, row in rows.items():
        runs = [(value, list(run)) for value, run in groupby(row, values.__getitem__)]
        loop.steps.extend((after, before) for (before, _), (after, _) in pairwise(runs))
        loop.firsts[place], loop.lasts[place] = runs[0][0], runs[-1][0]
        inner |= {(*place, position): run for position, (_, run) in enumerate(runs)}
    loop.lasts.popitem()
    return loop, inner


def _tiling(points: Sequence[Point], loops: list[Loop]) -> Tiling | None:
    """The finest tiling, if there is one."""
    offsets = [tuple(map(sub, point, points[0])) for point in points]
    for side in range(2, _MAX_SIDE + 1):
        if side ** len(points[0]) > MAX_GRID:
            break
        if found := _tiles(points, offsets, side, loops):
            return found
    return None


def _tiles(
    points: Sequence[Point], offsets: list[Point], side: int, loops: list[Loop]
) -> Tiling | None:
    """Points that lie alike in their tiles have the same remainders."""
    pattern: dict[Point, Point] = {}  # by remainders, the first offset to have them
    tiles: dict[Point, list[int]] = {}  # by their places, the indices in them
    seen, visits = set(), []
    for index, offset in enumerate(offsets):
        seen.add(offset)
        like = pattern.setdefault(tuple(x % side for x in offset), offset)
        place = tuple((x - y) // side for x, y in zip(offset, like, strict=True))
        tile, first = tiles.setdefault(place, []), tiles[offsets[0]]
        tile.append(index)
        if place not in seen or max(map(abs, like)) >= side:
            return None
        if len(tile) > len(first) or offsets[first[len(tile) - 1]] != like:
            return None
        visits.append(place)
    cells = list(pattern.values())
    extent = max(max(values) - min(values) for values in zip(*cells, strict=True))
    if len(tiles) < 2 or not 0 < extent < side:
        return None
    revisits = len(list(groupby(visits))) - len(tiles)
    cut = {place: cells[len(tile)] for place, tile in tiles.items() if len(tile) < len(cells)}
    if revisits:
        missing = [tuple(side * x + y for x, y in zip(p, c, strict=True)) for p, c in cut.items()]
        if not loops or any(_sort_key(m, loops) < _sort_key(offsets[-1], loops) for m in missing):
            return None
    elif cut.keys() - {visits[-1]} or list(tiles) != offsets[: len(tiles)]:
        return None
    whole = [[points[index] for index in tile] for place, tile in tiles.items() if place not in cut]
    return Tiling(whole, [(offsets[tile[0]], place) for place, tile in tiles.items()], revisits)


def _sort_key(point: Point, loops: list[Loop]) -> list[int]:
    signs = [-1 if loop.steps and loop.steps[0][0] < loop.steps[0][1] else 1 for loop in loops]
    return [
        sign * point[COORDINATES.index(loop.over)] for sign, loop in zip(signs, loops, strict=True)
    ]

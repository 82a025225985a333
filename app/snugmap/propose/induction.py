"""The solver's search for the laws that give a list of points."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby, islice, pairwise, permutations, product, takewhile
from operator import mul, sub

from snugmap.domain.fields import COORDINATES, MAX_GRID, Cell
from snugmap.domain.laws import KEY, PointLaw, Rows, SelfSimilar, Sweep, grouped
from snugmap.domain.points import Point
from snugmap.errors import NoMap
from snugmap.propose.row_ends import Ends, written
from snugmap.propose.simplicity import doubt, formula_size, law_size

_MAX_ROWS = 400  # that a formula is fitted to; a law is then tried on every point
_MAX_FORMULAS = 8  # for one bound
_MAX_LAWS = 64  # for one nesting
_MAX_CELLS = 1024
_MAX_SCALE = 32  # of a fractal by rows

Columns = dict[str, Sequence[int]]


def fitting_laws(points: Sequence[Point]) -> list[PointLaw]:
    """The simplest first. Some may give the same points as others for ever."""
    given = list(points)
    if len(given) < 2:
        return []
    laws: list[PointLaw] = [*_nests(given), *_digit_orders(given), *_row_orders(given)]
    return sorted(laws, key=law_size)


def induce(points: Sequence[Point]) -> PointLaw:
    """Of the simplest laws, one that the points confirm if there is one."""
    laws = fitting_laws(points)
    if not laws:
        raise NoMap("no law of nested rows or of a self-similar set gives these points")
    simplest = [law for law in laws if law_size(law) == law_size(laws[0])]
    return next((law for law in simplest if not doubt(law, points)), laws[0])


def _nests(points: list[Point]) -> list[Rows]:
    """Rows along a sum of columns matter less, the better that rows along a column fit."""
    names = COORDINATES[: len(points[0])]
    columns: Columns = dict(zip(names, zip(*points, strict=True), strict=True))
    laws = [law for name in names for law in _Nests(points, columns, False).along(name)]
    if any(not doubt(law, points) for law in laws):
        return laws
    plain = bool(laws)
    for signs in product((1, 0, -1), repeat=len(names)):
        if len(used := [sign for sign in signs if sign]) > 1 and used[0] == 1:
            sums = [sum(map(mul, signs, point)) for point in points]
            laws += _Nests(points, {KEY: sums} | columns, plain).along(written(signs, names))
    for over, values in _periods(columns["x"]) if len(names) == 1 else ():
        laws += _Nests(points, {KEY: values} | columns, True).along(over)
    return laws


def _periods(line: Sequence[int]) -> Iterator[tuple[str, list[int]]]:
    """On a line, a row ends where the step first changes. Gives the row of each point."""
    steps = [after - before for before, after in pairwise(line)]
    length = next((n for n, step in enumerate(steps, 1) if step != steps[0]), 0)
    if period := line[length] - line[0]:
        sign = 1 if period > 0 else -1
        offset = grouped(written([sign, -sign * line[0]], ["x", ""]))
        yield f"{offset} // {abs(period)}", [(x - line[0]) // period for x in line]


def _step(rows: Iterable[list[int]]) -> int | None:
    steps = {after - before for row in rows for before, after in pairwise(row)} or {1}
    return steps.pop() if len(steps) == 1 else None


class _Nests:
    """With `plain`, only affine bounds are tried."""

    def __init__(self, points: list[Point], columns: Columns, plain: bool) -> None:
        self.points, self.columns, self.plain = points, columns, plain

    def along(self, over: str) -> Iterator[Rows]:
        name = Sweep(over, "").name
        (row,) = self._rows([], name).values()
        if step := _step([row]):
            outermost = Sweep(over, str(row[0]), None, step)
            for inner in self._inner([name], [name]):
                laws = (Rows((outermost, *sweeps)) for sweeps in product(*inner))
                yield from (law for law in islice(laws, _MAX_LAWS) if law.gives(self.points))

    def _rows(self, outer: list[str], name: str) -> dict[Point, list[int]]:
        """The values that a column runs through, by the values of the outer ones."""
        rows: dict[Point, list[int]] = {}
        for values, _ in groupby(zip(*(self.columns[n] for n in (*outer, name)), strict=True)):
            rows.setdefault(values[:-1], []).append(values[-1])
        return rows

    def _inner(self, outer: list[str], free: list[str]) -> Iterator[list[list[Sweep]]]:
        """For each order of the columns that are left, the sweeps that fit each of them.

        A column that the outer ones settle comes at once, and later bounds need not read it.
        """
        left = {name: self._rows(free, name) for name in self.columns if name not in outer}
        if not left:
            yield []
        settled = [name for name, rows in left.items() if max(map(len, rows.values())) == 1]
        for name in settled[:1] or left:
            if sweeps := self._sweeps(name, free, left[name], bool(settled)):
                for rest in self._inner([*outer, name], free if settled else [*free, name]):
                    yield [sweeps, *rest]

    def _sweeps(
        self, name: str, outer: list[str], rows: dict[Point, list[int]], single: bool
    ) -> list[Sweep]:
        step = _step(rows.values())
        if not step:
            return []

        def formulas(places: list[Point], end: int, slack: int) -> list[str]:
            if len(places) > _MAX_ROWS:
                places = places[: _MAX_ROWS // 2] + places[:: 2 * len(places) // _MAX_ROWS]
            ends = Ends(outer, places, [rows[place][end] for place in places], slack)
            return sorted(ends.formulas(abs(step), self.plain), key=formula_size)[:_MAX_FORMULAS]

        firsts = formulas(list(rows), 0, 0)
        if single or not firsts:
            return [Sweep(name, first, first) for first in firsts]
        lasts = formulas(list(rows)[:-1] or list(rows), -1, step - (1 if step > 0 else -1))
        return [Sweep(name, first, last, step) for first, last in product(firsts, lasts)]


def _from_corner(points: Sequence[Point]) -> list[Cell]:
    corner = [min(axis) for axis in zip(*points, strict=True)]
    return [tuple(map(sub, point, corner)) for point in points]


def _digit_orders(points: list[Point]) -> Iterator[SelfSimilar]:
    """The second block begins at the second point, magnified by the scale."""
    moves = [tuple(map(sub, point, points[0])) for point in points[: _MAX_CELLS + 1]]
    axis = next((axis for axis, move in enumerate(moves[1]) if move), None)
    for base in range(2, len(moves) - 1) if axis is not None else ():
        scale = moves[base][axis or 0] // moves[1][axis or 0]
        magnified = tuple(scale * move for move in moves[1])
        if scale < 2 or scale ** len(magnified) > MAX_GRID or moves[base] != magnified:
            continue
        cells = _from_corner(points[:base])
        if max(map(max, cells)) < scale and len(set(cells)) == base:
            law = SelfSimilar(scale, tuple(cells), points[0])
            if law.gives(points):
                yield law
                return  # any greater base is a power of this one, or is not yet confirmed


def _row_orders(points: list[Point]) -> Iterator[SelfSimilar]:
    """For each order that the points are in, the least scale that fits."""
    axes = range(len(points[0]))
    scales = [s for s in range(2, _MAX_SCALE + 1) if len(axes) > 1 and s ** len(axes) <= MAX_GRID]
    for order, signs in product(permutations(axes), product((1, -1), repeat=len(axes))):
        keys = ([point[axis] * signs[axis] for axis in order] for point in points)
        if all(before < after for before, after in pairwise(keys)):
            names = tuple("-" * (signs[axis] < 0) + COORDINATES[axis] for axis in order)
            laws = (_with_scale(points, names, scale) for scale in scales)
            yield from islice((law for law in laws if law and law.gives(points)), 1)
            if len({point[order[0]] for point in points}) == len(points):
                return  # with one point in each row, the other orders are the same


def _with_scale(points: list[Point], order: tuple[str, ...], scale: int) -> SelfSimilar | None:
    """The cells are the last digits of the points in the first row of blocks.

    A fractal that cannot grow has a level, which shows in the length of its first row.
    """
    outermost = COORDINATES.index(order[0][-1])
    start = points[0][outermost]
    if abs(points[-1][outermost] - start) < scale - 1:
        return None
    near = list(takewhile(lambda point: abs(point[outermost] - start) < scale, points))
    digits = {tuple(x % scale for x in point) for point in _from_corner(near)}
    if not 2 <= len(digits) <= min(_MAX_CELLS, scale ** len(order) - 1):
        return None
    cells = tuple(SelfSimilar(scale, tuple(digits), points[0], order).sorted_cells)
    law = SelfSimilar(scale, cells, points[0], order)
    if law.can_grow:
        return law
    width = sum(cell[outermost] == cells[0][outermost] for cell in cells)
    row = sum(point[outermost] == start for point in near)
    level = next(n for n in count(2) if width**n >= row)
    return replace(law, level=level) if width**level == row else None

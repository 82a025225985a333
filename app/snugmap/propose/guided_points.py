"""The `guided` protocol for a `points` spec: the model's answers, put together as a law.

The model names the family and the order of the loops, and works out every step, coefficient,
scale and cell from measured values. Only the first point is taken as it was given.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import add

from snugmap.domain.fields import COORDINATES
from snugmap.domain.laws import PointLaw, Rows, SelfSimilar, Sweep
from snugmap.errors import NoMap
from snugmap.propose.asking import Asker
from snugmap.propose.bounds import Bound, Formula, Series, counter, expanded, value_at
from snugmap.propose.interview import Interview
from snugmap.propose.survey import (
    Loop,
    Pair,
    Survey,
    Table,
    Tiling,
    degree,
    differences,
    orders_of,
    pieces,
    raised,
)

_LEAST_RANGE = 9  # of a number in a schema, so that the range says nothing of the answer
_MAX_WORDINGS = 64


def point_law(interview: Interview, survey: Survey) -> PointLaw:
    asker = _PointsAsker(interview)
    family = asker.family(survey)
    if family == "rows":
        return _rows(asker, survey.loops)
    assert survey.tiling
    scale, cells = _pattern(asker, survey.tiling)
    if family == "consecutive":
        return SelfSimilar(scale, cells, survey.origin)
    order = tuple("-" * (asker.step(loop) < 0) + asker.over(loop) for loop in survey.loops)
    law = SelfSimilar(scale, cells, survey.origin, order)
    if law.can_grow:
        return law
    return SelfSimilar(scale, cells, survey.origin, order, _level(asker, law, survey))


class _PointsAsker(Asker):
    def family(self, survey: Survey) -> str:
        """A fractal's tiles are consecutive in digit order, and interleaved row by row."""
        tiling = survey.tiling
        possible = {
            "rows": survey.has_regular_rows,
            "consecutive": bool(tiling and not tiling.revisits),
            "interleaved": bool(
                tiling and survey.loops and (tiling.revisits or survey.opening == 1)
            ),
        }
        facts = {
            "rows": possible["rows"] and len(survey.loops[-1].firsts),
            "tiles": tiling and len(tiling.echoes),
            "revisits": tiling and tiling.revisits,
        }
        fields = {"kind": {"type": "string", "enum": list(possible)}}
        (kind,) = self.ask(
            "the kind of law", fields, lambda a: possible.get(a[0], False), "guided_kind", [facts]
        )
        return str(kind)

    def over(self, loop: Loop) -> str:
        counts = list(loop.rivals.items())
        if len(counts) < 2:
            return loop.over
        (name,) = self.ask(
            f"the outermost of {', '.join(loop.rivals)}",
            {"key": {"type": "string", "enum": list(loop.rivals)}},
            lambda answer: loop.rivals.get(answer[0]) == 0,
            "guided_order",
            [{"counts": counts[n:] + counts[:n]} for n in range(len(counts))],
        )
        return str(name)

    def step(self, loop: Loop) -> int:
        """The first step, where they are not all alike."""
        if not loop.steps:
            return 1
        return self.difference(
            f"the step of {loop.over}", loop.steps[: None if loop.is_even else 1]
        )

    def difference(self, topic: str, pairs: Iterable[Pair]) -> int:
        return self._operand(topic, "-", pairs, add)

    def ratio(self, topic: str, pairs: Iterable[Pair]) -> int:
        return self._operand(topic, "/", pairs, lambda below, answer: below * answer)

    def exponent(self, topic: str, power: int, base: int) -> int:
        def powered(base: int, answer: int) -> int:
            return int(base**answer) if 0 < answer <= power.bit_length() else 0

        return self._operand(topic, "log", [(power, base)], powered)

    def _operand(
        self, topic: str, sign: str, pairs: Iterable[Pair], undo: Callable[[int, int], int]
    ) -> int:
        """The one number that leads from the second of each pair to its first.

        Small positive pairs are shown first, but not those in which the answer stands ready.
        """
        idle = 0 if sign == "-" else 1
        ranked = sorted(
            set(pairs), key=lambda p: (p[1] == idle, min(p) < 0, abs(p[0]) + abs(p[1]), p)
        )
        shown = ranked[:_MAX_WORDINGS]
        reach = max(_LEAST_RANGE, abs(shown[0][0]) + abs(shown[0][1]))
        (answer,) = self.ask(
            topic,
            {"result": {"type": "integer", "minimum": -reach, "maximum": reach}},
            lambda answer: all(undo(right, answer[0]) == left for left, right in ranked),
            "guided_number",
            [{"left": left, "sign": sign, "right": right} for left, right in shown],
        )
        return int(answer)


def _pattern(asker: _PointsAsker, tiling: Tiling) -> tuple[int, tuple[tuple[int, ...], ...]]:
    spans = [pair for far, near in tiling.echoes for pair in zip(far, near, strict=True) if pair[1]]
    scale = asker.ratio("the scale", spans)
    corners = [tuple(map(min, zip(*tile, strict=True))) for tile in tiling.tiles]
    cells = tuple(
        tuple(
            asker.difference(
                f"{COORDINATES[axis]} of cell {number}",
                [(point[axis], corner[axis]) for point, corner in zip(alike, corners, strict=True)],
            )
            for axis in range(len(corners[0]))
        )
        for number, alike in enumerate(zip(*tiling.tiles, strict=True), 1)
    )
    return scale, cells


def _level(asker: _PointsAsker, law: SelfSimilar, survey: Survey) -> int:
    """Each level multiplies the first row by as many cells as the pattern has in its own."""
    axis = law.directions[0][0]
    across = sum(cell[axis] == law.sorted_cells[0][axis] for cell in law.cells)
    return asker.exponent("the level", survey.opening, across)


def _rows(asker: _PointsAsker, loops: Sequence[Loop]) -> Rows:
    sweeps: list[Sweep] = []
    counters: list[Formula] = []  # the steps that each loop has taken, by the coordinates
    for loop in loops:
        over, step = asker.over(loop), asker.step(loop)
        firsts = _bound(asker, f"the first {over}", loop.firsts)
        first = firsts.text(counters)
        if not sweeps:
            last = None
        elif loop.steps:
            last = _bound(asker, f"the last {over}", loop.lasts).text(counters)
        else:
            last = first
        sweeps.append(Sweep(over, first, last, step))
        start = expanded(firsts.pieces[0], counters)
        counters.append(counter(sweeps[-1].name, start, step))
    return Rows(tuple(sweeps))


def _bound(asker: _PointsAsker, label: str, table: Table) -> Bound:
    return Bound([_series(asker, label, piece) for piece in pieces(table)], next(iter(table)))


def _series(asker: _PointsAsker, label: str, table: Table) -> Series:
    """Highest terms first. Each is asked from what the earlier answers leave unexplained."""
    series: Series = {}
    axes = len(next(iter(table)))
    for total in range(degree(table) or 1, 0, -1):
        left = {place: value - value_at(series, place) for place, value in table.items()}
        for orders in orders_of(total, axes):
            axis = next(axis for axis, order in enumerate(orders) if order)
            values = differences(left, raised(orders, axis, -1))
            pairs = [
                (values[raised(p, axis)], v) for p, v in values.items() if raised(p, axis) in values
            ]
            if pairs and (total == 1 or any(after != before for after, before in pairs)):
                topic = f"a {'slope' if total == 1 else 'curvature'} of {label}"
                series[orders] = asker.difference(topic, _steady(label, pairs))
    gaps = [(value, value_at(series, place)) for place, value in table.items()]
    series[(0,) * axes] = asker.difference(f"the constant of {label}", _steady(label, gaps))
    return series


def _steady(label: str, pairs: list[Pair]) -> list[Pair]:
    if len({left - right for left, right in pairs}) > 1:
        raise NoMap(f"{label} does not change steadily, so no one formula gives it")
    return pairs

"""How many numbers a law takes to state, and whether some points are enough to confirm it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from snugmap.domain.fields import COORDINATES
from snugmap.domain.laws import KEY, PointLaw, Rows, SelfSimilar, formula
from snugmap.domain.points import Point
from snugmap.ir.expr import Expr, Op
from snugmap.ir.interpret import evaluate
from snugmap.ir.symbolic import to_expr, to_term
from snugmap.ir.terms import Poly

MIN_POINTS = 8
_THRICE = 3  # two values give a step or a period, and the third confirms it

Values = dict[str, int]


def _numbers(poly: Poly) -> int:
    """A polynomial is stated by its degree and its terms, or by all the terms of its degree."""
    choices = sorted(atom for atom in poly.factors if atom.kind == "select")
    if choices:
        return sum(_numbers(poly.substitute({choices[0]: arm})) for arm in choices[0].args[1:])
    floors = (atom.args[0] for atom in poly.factors if atom.kind == "floor")
    sparse = _powers(poly) + 1 + (poly.degree > 1)
    dense = math.comb(len(poly.factors) + poly.degree, poly.degree)
    return min(sparse, dense) + sum(len(top.terms) for top in floors)


def _powers(poly: Poly) -> int:
    """How many products of powers it has, once its binomials are multiplied out."""
    totals: Counter[tuple[tuple[str, int], ...]] = Counter()
    common = math.factorial(poly.degree)
    for monomial, coefficient in poly.terms.items():
        share = coefficient * common // math.prod(math.factorial(order) for _, order in monomial)
        for powers in product(*(range(1, order + 1) for _, order in monomial)):
            key = tuple((atom, power) for (atom, _), power in zip(monomial, powers, strict=True))
            pairs = zip(monomial, powers, strict=True)
            totals[key] += share * math.prod(_stirling(order, n) for (_, order), n in pairs)
    return sum(1 for key, total in totals.items() if key and total)


def _stirling(order: int, power: int) -> int:
    """The coefficient of t ** power in t (t - 1) ... (t - order + 1)."""
    if not order or not power:
        return int(order == power)
    return _stirling(order - 1, power - 1) - (order - 1) * _stirling(order - 1, power)


@cache
def _term(text: str) -> Poly:
    term: Poly = to_term(formula(text, [*COORDINATES, KEY]))
    return term


@cache
def formula_size(text: str) -> int:
    return _numbers(_term(text))


class _End(NamedTuple):
    """One bound of an inner sweep."""

    depth: int
    word: str
    text: str
    size: int


def _steps(law: Rows) -> dict[str, Poly]:
    """Each sweep's value, by how many steps t0, t1, ... the sweeps have taken."""
    steps: dict[str, Poly] = {}
    for depth, sweep in enumerate(law.sweeps):
        taken = Poly.of(f"t{depth}") * sweep.step * (sweep.first != sweep.last)
        steps[sweep.name] = _term(sweep.first).substitute(steps) + taken
    return steps


@lru_cache(maxsize=1024)
def _ends(law: Rows) -> list[_End]:
    """Strides and offsets cost nothing, since a bound may be stated in steps along the rows."""
    ends, steps = [], _steps(law)
    for depth, sweep in enumerate(law.sweeps):
        first = _term(sweep.first).substitute(steps)
        texts = {"first": sweep.first, "last": sweep.last if sweep.last != sweep.first else None}
        for word, text in texts.items() if depth else ():
            if text:
                term = _term(text).substitute(steps)
                forms = [term, term - first] if word == "last" else [term]
                ends.append(_End(depth, word, text, min(formula_size(text), *map(_numbers, forms))))
    return ends


def law_size(law: PointLaw) -> int:
    if isinstance(law, SelfSimilar):
        return len(law.cells) * len(law.origin) + 1 + bool(law.level)
    loops = sum(sweep.first != sweep.last for sweep in law.sweeps)
    return loops + (law.sweeps[0].name == KEY) + sum(end.size for end in _ends(law))


def doubt(law: PointLaw, points: Sequence[Point]) -> str | None:
    """What these first points of a law leave unconfirmed, if anything."""
    doubts = _row_doubts(law, points) if isinstance(law, Rows) else _copy_doubts(law, points)
    few = f"no law is inferred from fewer than {MIN_POINTS} points"
    return next(doubts, few if len(points) < MIN_POINTS else None)


def _copy_doubts(law: SelfSimilar, points: Sequence[Point]) -> Iterator[str]:
    """One block gives the cells, the second gives the scale, and the third confirms it."""
    if len(points) <= 2 * len(law.cells):
        yield f"they do not reach a third copy of its {len(law.cells)} cells"
    for axis, _ in law.directions[:1]:
        if abs(points[-1][axis] - points[0][axis]) < law.scale:
            yield f"{law.coordinates[axis]} does not pass the first block"


def _visits(law: Rows, points: Sequence[Point]) -> list[Values]:
    visits = [dict(zip(law.coordinates, point, strict=True)) for point in points]
    if law.sweeps[0].name == KEY:
        return [values | {KEY: evaluate(law.key, values)} for values in visits]
    return visits


def _row_doubts(law: Rows, points: Sequence[Point]) -> Iterator[str]:
    """A row's start is seen with its first point, and its end only with the next row's."""
    visits = _visits(law, points)
    for name in law.coordinates:
        if len({values[name] for values in visits}) < 2:
            yield f"{name} never changes (if it never will, leave that column out)"
    outermost = law.sweeps[0]
    if len({values[outermost.name] for values in visits}) < _THRICE:
        yield f"{outermost.over} takes fewer than {_THRICE} values"
    if outermost.last:
        yield f"first points cannot show where {outermost.over} ends"
    for end in _ends(law):
        outer = [sweep.name for sweep in law.sweeps[: end.depth]]
        rows = list({tuple(values[name] for name in outer): values for values in visits}.values())
        rows = rows[:-1] if end.word == "last" else rows
        if not _is_confirmed(law, end, rows):
            bound = f"the {end.word} {law.sweeps[end.depth].name}, `{end.text}`"
            yield f"{bound}, is seen in only {len(rows)} row{'s' * (len(rows) != 1)}"


def _is_confirmed(law: Rows, end: _End, rows: Sequence[Values]) -> bool:
    """By more rows than it has numbers, in which each of its parts makes a difference."""
    poly, bound = _term(end.text), formula(end.text, [*COORDINATES, KEY])
    values = [evaluate(bound, row) for row in rows]
    # Curves that rise and fall are so many that one of them often fits a few rows by chance.
    winding = poly.degree > 1 and sorted(values) not in (values, values[::-1])
    if len(rows) <= end.size + 2 * winding:
        return False
    for atom in (atom for atom in poly.atoms if atom.kind != "select"):
        value = to_expr(Poly.of(atom))
        needed = min(len(poly.along(atom)), end.size) + 1 if atom.kind == "var" else _THRICE
        if len({evaluate(value, row) for row in rows}) < needed and value.names() - _steady(law):
            return False
    return all(_both_ways(node, rows) for node in bound.nodes())


def _steady(law: Rows) -> set[str]:
    """The coordinates that run alike in every outermost row, so that one shows all their values."""
    steps = _steps(law)
    counters: set[str] = set()

    def is_steady(poly: Poly) -> bool:
        return all(atom in counters for atom in poly.atoms if atom.kind == "var")

    for depth, sweep in enumerate(law.sweeps[1:], 1):
        if sweep.last and is_steady((_term(sweep.last) - _term(sweep.first)).substitute(steps)):
            counters.add(f"t{depth}")
    return {name for name, value in steps.items() if is_steady(value)}


def _both_ways(node: Expr, rows: Sequence[Values]) -> bool:
    """Whether a choice, if the node is one, goes each way in some row."""
    if node.op is Op.SELECT:
        return len({evaluate(node.args[0], row) for row in rows}) == 2
    if node.op not in (Op.MIN, Op.MAX, Op.ABS):
        return True
    gap = node.args[0] if node.op is Op.ABS else node.args[0] - node.args[1]
    gaps = [evaluate(gap, row) for row in rows]
    return min(gaps) < 0 < max(gaps)

"""How many numbers a law takes to state, and whether some points are enough to confirm it."""

from collections.abc import Iterator, Sequence
from functools import cache

from snugmap.domain.laws import KEY, PointLaw, Rows, SelfSimilar, formula
from snugmap.domain.points import Point
from snugmap.ir.expr import Expr, Op
from snugmap.ir.interpret import evaluate
from snugmap.ir.symbolic import to_expr, to_term
from snugmap.ir.terms import Poly

MIN_POINTS = 8

Values = dict[str, int]


def _numbers(poly: Poly) -> int:
    """A constant and the other terms, but at least what a polynomial of that degree has."""
    choices = sorted(atom for atom in poly.factors if atom.kind == "select")
    if choices:
        return sum(_numbers(poly.substitute({choices[0]: arm})) for arm in choices[0].args[1:])
    highest = [m for m in poly.terms if m and not any(_divides(m, other) for other in poly.terms)]
    floors = (atom.args[0] for atom in poly.factors if atom.kind == "floor")
    inside = sum(len(top.terms) for top in floors)
    return max(len(highest), poly.degree) + 1 + inside


def _divides(one: Sequence[tuple[str, int]], other: Sequence[tuple[str, int]]) -> bool:
    orders = dict(other)
    return one != other and all(order <= orders.get(atom, 0) for atom, order in one)


@cache
def formula_size(text: str) -> int:
    return _numbers(to_term(formula(text, [*"xyzw", KEY])))


def law_size(law: PointLaw) -> int:
    if isinstance(law, SelfSimilar):
        return len(law.cells) * len(law.origin) + 1 + bool(law.level)
    return sum(
        formula_size(sweep.first)
        + (formula_size(sweep.last) + 1 if sweep.last and sweep.last != sweep.first else 0)
        + (sweep.name == KEY)
        + (abs(sweep.step) > 1)
        for sweep in law.sweeps
    )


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


def _row_doubts(law: Rows, points: Sequence[Point]) -> Iterator[str]:
    """A row's start is seen with its first point, and its end only with the next row's."""
    visits = [dict(zip(law.coordinates, point, strict=True)) for point in points]
    if law.sweeps[0].name == KEY:
        visits = [values | {KEY: evaluate(law.key, values)} for values in visits]
    for name in law.coordinates:
        if len({values[name] for values in visits}) < 2:
            yield f"{name} never changes (if it never will, leave that column out)"
    outermost, outer = law.sweeps[0], [law.sweeps[0].name]
    if len({values[outermost.name] for values in visits}) < 3:
        yield f"{outermost.over} takes fewer than 3 values"
    if outermost.last:
        yield f"first points cannot show where {outermost.over} ends"
    for sweep, (lower, upper) in zip(law.sweeps[1:], law.bounds[1:], strict=True):
        rows = list({tuple(values[name] for name in outer): values for values in visits}.values())
        ended = rows if sweep.first == sweep.last else rows[:-1]
        for end, text, bound, seen in (
            ("first", sweep.first, lower, rows),
            ("last", sweep.last, upper, ended),
        ):
            if text and bound and not _is_confirmed(text, bound, seen):
                count = f"{len(seen)} row{'s' * (len(seen) != 1)}"
                yield f"the {end} {sweep.name}, `{text}`, is seen in only {count}"
        outer.append(sweep.name)


def _is_confirmed(text: str, bound: Expr, rows: Sequence[Values]) -> bool:
    """By more rows than it has numbers, in which each of its parts makes a difference."""
    if len(rows) <= formula_size(text):
        return False
    poly: Poly = to_term(bound)
    for atom in poly.atoms:
        values = {evaluate(to_expr(Poly.of(atom)), row) for row in rows}
        if atom.kind != "select" and len(values) < len(poly.along(atom)) + 1:
            return False
    return all(_both_ways(node, rows) for node in bound.nodes())


def _both_ways(node: Expr, rows: Sequence[Values]) -> bool:
    """Whether a choice, if the node is one, goes each way in some row."""
    if node.op is Op.SELECT:
        return len({evaluate(node.args[0], row) for row in rows}) == 2
    if node.op not in (Op.MIN, Op.MAX, Op.ABS):
        return True
    gap = node.args[0] if node.op is Op.ABS else node.args[0] - node.args[1]
    gaps = [evaluate(gap, row) for row in rows]
    return min(gaps) < 0 < max(gaps)

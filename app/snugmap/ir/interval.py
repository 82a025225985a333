"""Bounds on the unbounded-integer value of an expression."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from snugmap.ir.expr import Expr, Op, Type, binomial, var
from snugmap.ir.program import Locate, Span
from snugmap.ir.symbolic import series_start, slab_size


def hull(*spans: Span) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)


def meet(span: Span, hint: Span | None) -> Span:
    if hint is None or hint[0] > span[1] or hint[1] < span[0]:
        return span
    return max(span[0], hint[0]), min(span[1], hint[1])


def within(inner: Span, outer: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def fits(span: Span, type: Type) -> bool:
    return within(span, (type.low, type.high))


def _spread(values: Sequence[int]) -> Span:
    return min(values), max(values)


def transfer(op: Op, args: Sequence[Span], value: Any = None) -> Span:
    """Bounds one operation, given bounds on its operands. Truth values are 0 and 1."""
    (a, b), (c, d) = args[0], args[-1]
    match op:
        case Op.ADD:
            return a + c, b + d
        case Op.SUB:
            return a - d, b - c
        case Op.MUL:
            return _spread([a * c, a * d, b * c, b * d])
        case Op.DIV:
            return _spread([top // max(bottom, 1) for top in (a, b) for bottom in (c, d)])
        case Op.MOD:
            return 0, max(0, min(b, d - 1) if a >= 0 else d - 1)
        case Op.ABS:
            return max(a, -b, 0), max(-a, b)
        case Op.MIN | Op.AND:
            return min(a, c), min(b, d)
        case Op.MAX | Op.OR:
            return max(a, c), max(b, d)
        case Op.CHOOSE:  # monotone on both sides of its zeros, 0 to value - 1
            return _spread([binomial(top, value) for top in (a, b, min(max(0, a), b))])
        case Op.LOOKUP:
            return value.low, value.high
        case Op.SELECT:
            return hull(args[1], args[2]) if a != b else args[1 if a else 2]
        case Op.LT:
            return int(b < c), int(a < d)
        case Op.LE:
            return int(b <= c), int(a <= d)
        case Op.EQ:
            return int(a == b == c == d), int(a <= d and c <= b)
        case Op.NOT:
            return 1 - b, 1 - a
    return a, b


def span_of(expr: Expr, spans: Mapping[str, Span]) -> Span:
    if expr.op is Op.CONST:
        return expr.value, expr.value
    if expr.op is Op.VAR:
        return spans[expr.value]
    return transfer(expr.op, [span_of(arg, spans) for arg in expr.args], expr.value)


class Located(NamedTuple):
    position: Span
    slab: Span
    rest: Span
    size: int  # of the largest slab


def located(statement: Locate, spans: Mapping[str, Span]) -> Located:
    """Bounds that hold once the position is known to lie within the series."""
    series = statement.series
    length = max(1, span_of(series.length, spans)[1])
    slab = var("@")
    start = series_start(series.differences, slab)
    total = span_of(start, {**spans, "@": (0, length)})[1]
    position = max(0, min(span_of(statement.position, spans)[1], total - 1, series.most - 1))
    last = length - 1
    floors = [span_of(difference, spans)[0] for difference in series.differences]
    if series.growing:
        floors[-1] = max(1, floors[-1])
    if series.rising or min(floors) >= 0:

        def least_start(t: int) -> int:
            return sum(max(d, 0) * binomial(t, order) for order, d in enumerate(floors, 1))

        last = bisect_right(range(min(length, 2**62)), position, key=least_start) - 1
    size = span_of(slab_size(series.differences, slab), {**spans, "@": (0, last)})[1]
    return Located((0, position), (0, last), (0, max(0, min(position, size - 1))), size)

"""Chooses a float estimate of the slab that holds a position. The proof checks the choice."""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type, binomial
from snugmap.ir.floats import Unbounded, analyse
from snugmap.ir.program import Estimate, Series

_SAFETY = 0.01
_LEAP_SHORTFALL = 17  # a leap ends within 2^-17 of its length from the slab
_GENTLE_GROWTH = 8  # beyond this, the estimate for slab 1 may be 0

# Converts the difference of that order, or for None the position.
AsFloat = Callable[[int | None, Type], Expr]


def _root(value: Expr, degree: int) -> Expr:
    return _root(_root(value, 2), 2) if degree == 4 else ir.apply(Op.ROOT, value, value=degree)


def estimate(
    name: str, series: Series, last_slab: int, type: Type, as_float: AsFloat
) -> Estimate | None:
    for form in (_power, _quotient):
        with suppress(Unbounded):
            if value := form(series, last_slab, type, as_float):
                growth = series.differences[-1]
                gentle = growth.op is Op.CONST and growth.value <= _GENTLE_GROWTH
                raised = form is _quotient and len(series.differences) == 2 and not gentle
                return Estimate(name, value, _integer(last_slab), raised)
    return None


def leap(series: Series, last_slab: int, as_float: AsFloat) -> tuple[Expr, int] | None:
    """In single precision: a slab that is not past the right one, and how far short it may be."""
    with suppress(Unbounded):
        if value := _quotient(series, 0, Type.F32, as_float):
            shrink = ir.const(1 - Fraction(1, 2 ** (_LEAP_SHORTFALL + 1)), Type.F32)
            short = analyse(value).core * shrink + ir.const(Fraction(-1, 2), Type.F32)
            analyse(short)
            return ir.cast(short, _integer(last_slab)), (last_slab >> _LEAP_SHORTFALL) + 3
    return None


def _integer(last_slab: int) -> Type:
    return Type.I32 if last_slab < Type.I32.high else Type.I64


def _power(series: Series, last_slab: int, type: Type, as_float: AsFloat) -> Expr | None:
    """With constant differences, the leading term alone usually comes close enough."""
    differences = series.differences
    degree = len(differences)
    if not 2 <= degree <= 4 or any(d.op is not Op.CONST or d.value < 0 for d in differences):
        return None
    factor = Fraction(math.factorial(degree), differences[-1].value)
    core = _root(as_float(None, type) * ir.const(factor, type), degree)
    error = float(analyse(core).relative)

    def start(slab: int) -> int:
        return sum(d.value * binomial(slab, order) for order, d in enumerate(differences, 1))

    def root(position: int) -> float:
        return float(float(factor * position) ** (1 / degree))

    slabs = {*range(min(64, last_slab)), *(last_slab >> shift for shift in range(31))}
    least = max(t - root(start(t)) * (1 - error) - (t == 0) for t in slabs) + _SAFETY
    most = min(t + 2 - root(start(t + 1) - 1) * (1 + error) for t in slabs) - _SAFETY
    eighths = range(math.ceil(least * 8), math.floor(most * 8) + 1)
    if not eighths:
        return None
    return core + ir.const(Fraction(min(eighths, key=abs), 8), type)


def _quotient(series: Series, last_slab: int, type: Type, as_float: AsFloat) -> Expr | None:
    """For slabs of one size, or of sizes b, b + a, ...: the root in a form that cannot cancel."""
    position, first = as_float(None, type), as_float(0, type)
    growth = series.differences[-1]
    constant = growth.op is Op.CONST and growth.value > 0
    if len(series.differences) == 1:
        core, offset, room = position // first, Fraction(1, 2), 0.5
    elif len(series.differences) == 2 and (constant or series.rising):
        slope = ir.const(Fraction(growth.value), type) if constant else as_float(1, type)
        middle = position * ir.const(Fraction(2), type) + ir.const(Fraction(1), type)
        root = _root(first * first + middle * slope, 2)
        core, offset, room = middle // (first + root), Fraction(3, 4), 0.25
    else:
        return None
    if analyse(core).relative * (last_slab + 2) > room - _SAFETY:
        return None
    return core + ir.const(offset, type)

"""Rounding error of an estimate: a float expression over non-negative values, plus an offset."""

import math
from fractions import Fraction
from typing import NamedTuple

from snugmap.ir.expr import ROOT_ERROR, ROUNDING_ERROR, Expr, Op, Type

_MAX_EXPONENT = 126


class Unbounded(Exception):
    """The expression may cancel, overflow or underflow, or it mixes precisions."""


class Analysis(NamedTuple):
    """The computed value lies within `relative` * core + `absolute` of core + `offset`."""

    core: Expr
    offset: Fraction
    relative: Fraction
    absolute: Fraction


def analyse(value: Expr) -> Analysis:
    if not value.type.is_float or not _uniform(value):
        raise Unbounded
    core, offset = value, Fraction(0)
    if value.op is Op.ADD and value.args[1].op is Op.CONST:
        core, offset = value.args[0], value.args[1].value
    unit = Fraction(1, 2 ** ROUNDING_ERROR[value.type])
    factor, _ = _bound(core, unit)
    return Analysis(core, offset, factor / (1 - unit) - 1, 3 * unit * abs(offset))


def _uniform(node: Expr) -> bool:
    """Whether all is in one precision, down to the conversions from integers."""
    if node.op is Op.CAST:
        return node.args[0].type in (Type.I32, Type.U32, Type.I64, Type.U64)
    return all(arg.type is node.type and _uniform(arg) for arg in node.args)


def _bound(node: Expr, unit: Fraction) -> tuple[Fraction, int]:
    """A factor by which the result may be off either way, and a bound on its binary exponent."""
    if node.op is Op.CAST:
        return 1 / (1 - unit), node.args[0].type.bits
    if node.op is Op.CONST and node.value > 0:
        return 1 / (1 - unit), math.ceil(max(node.value, 1 / node.value)).bit_length()
    if node.op not in (Op.ADD, Op.MUL, Op.DIV, Op.ROOT):
        raise Unbounded
    factors, exponents = zip(*(_bound(arg, unit) for arg in node.args), strict=True)
    if node.op is Op.ROOT:
        error = Fraction(1, 2 ** ROOT_ERROR[node.type, node.value])
        return (1 + (factors[0] - 1) / node.value) / (1 - error), exponents[0] // node.value + 1
    if node.op is Op.ADD:
        factor, exponent = max(factors), max(exponents) + 1
    else:
        factor, exponent = factors[0] * factors[1], sum(exponents)
    if exponent > (_MAX_EXPONENT if node.type.bits == 32 else 8 * _MAX_EXPONENT):
        raise Unbounded
    return factor / (1 - (2 * unit if node.op is Op.DIV else unit)), exponent

"""Bit operations in the map language, which has only arithmetic and tables.

`width` is a guess at the bits of an operand. A guess that is too small fails verification.
"""

import re

from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Table

_CHUNK = 5
_SIDE = 2**_CHUNK
_COMMON = Table("common_bits", (a & b for a in range(_SIDE) for b in range(_SIDE)))
_ONES = Table("ones", (n.bit_count() for n in range(_SIDE**2)))
_LARGEST = 2**62


def _masked(value: Expr, mask: int) -> Expr:
    if mask < 0:
        return value - _masked(value, ~mask)
    runs = re.finditer("1+", f"{min(mask, _LARGEST - 1 & mask):b}"[::-1])
    return ir.total(value // 2 ** run.start() % 2 ** len(run[0]) * 2 ** run.start() for run in runs)


def common_bits(a: Expr, b: Expr, width: int) -> Expr:
    if Op.CONST in (a.op, b.op):
        return _masked(a, b.value) if b.op is Op.CONST else _masked(b, a.value)
    if width <= 1:
        return a % 2 * (b % 2)
    places = (2**low for low in range(0, width, _CHUNK))
    return ir.total(
        ir.lookup(_COMMON, a // place % _SIDE * _SIDE + b // place % _SIDE) * place
        for place in places
    )


def ones(value: Expr, width: int) -> Expr:
    places = (2**low for low in range(0, width, 2 * _CHUNK))
    return ir.total(ir.lookup(_ONES, value // place % _SIDE**2) for place in places)


def length(value: Expr, width: int) -> Expr:
    return ir.total(ir.select(value >= 2**low, 1, 0) for low in range(width))


def clamped(value: Expr, low: int, high: int) -> Expr:
    return ir.apply(Op.MIN, ir.apply(Op.MAX, value, low), high)


def power(base: int, exponent: Expr, most: int) -> Expr:
    """`most` is a guess at the greatest exponent."""
    if exponent.op is Op.CONST:
        return ir.const(base**exponent.value)
    powers = [base**n for n in range(min(most, 62) + 1) if base**n <= _LARGEST]
    table = Table(f"powers_of_{base}_to_{len(powers) - 1}", powers)
    return ir.lookup(table, clamped(exponent, 0, len(powers) - 1))

"""Expressions of the map language.

Proposers write in `Type.INT`, the unbounded integers. Lowering gives each node a machine type:
signed arithmetic must not overflow, and unsigned arithmetic wraps on purpose.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from fractions import Fraction
from functools import reduce
from typing import Any


class Type(Enum):
    INT = ("exact", 0)
    BOOL = ("bool", 1)
    I32 = ("signed", 32)
    U32 = ("unsigned", 32)
    I64 = ("signed", 64)
    U64 = ("unsigned", 64)
    WIDE = ("signed", 256)  # only `init` needs it, to refuse sizes whose count is huge
    F32 = ("float", 32)
    F64 = ("float", 64)

    def __init__(self, family: str, bits: int) -> None:
        self.bits = bits
        self.signed = family == "signed"
        self.wraps = family == "unsigned"
        self.is_float = family == "float"
        self.low = -(1 << bits - 1) if self.signed else 0
        self.high = (1 << bits - self.signed) - 1


class Op(Enum):
    CONST = "const"
    VAR = "var"
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"  # integers round down, and the divisor must be positive
    MOD = "mod"
    ABS = "abs"
    MIN = "min"
    MAX = "max"
    CHOOSE = "choose"  # the binomial coefficient C(argument, value)
    LOOKUP = "lookup"  # value is a Table
    SELECT = "select"
    LT = "lt"
    LE = "le"
    EQ = "eq"
    AND = "and"
    OR = "or"
    NOT = "not"
    CAST = "cast"
    ROOT = "root"  # a float close to argument ** (1 / value); see ROOT_ERROR
    PRIMITIVE = "primitive"  # only in code that is checked; value is its name in check.machine


_CHAIN = 12

RING_OPS = (Op.ADD, Op.SUB, Op.MUL)
COMPARISONS = (Op.LT, Op.LE, Op.EQ)
LOGIC_OPS = (Op.AND, Op.OR, Op.NOT)

# -log2 of the relative error that ROOT may have on any target. docs/verification.md derives them.
ROOT_ERROR = {(Type.F32, 2): 20, (Type.F64, 2): 48, (Type.F32, 3): 14, (Type.F64, 3): 21}
# The same for every other float operation. A division may be approximate, with twice the error.
ROUNDING_ERROR = {Type.F32: 23, Type.F64: 52}


class Table:
    """A named array of non-negative constants."""

    def __init__(self, name: str, entries: Iterable[int]) -> None:
        self.name = name
        self.entries = tuple(entries)
        self.low, self.high = min(self.entries), max(self.entries)


class Expr:
    __slots__ = ("args", "op", "size", "type", "value")

    def __init__(self, op: Op, args: tuple[Expr, ...], type: Type, value: Any = None) -> None:
        self.op, self.args, self.type, self.value = op, args, type, value
        self.size: int = 1 + sum(arg.size for arg in args)

    def __add__(self, other: Operand) -> Expr:
        return apply(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Expr:
        return apply(Op.SUB, self, other)

    def __mul__(self, other: Operand) -> Expr:
        return apply(Op.MUL, self, other)

    def __floordiv__(self, other: Operand) -> Expr:
        return apply(Op.DIV, self, other)

    def __mod__(self, other: Operand) -> Expr:
        return apply(Op.MOD, self, other)

    def __neg__(self) -> Expr:
        return apply(Op.SUB, 0, self)

    def __lt__(self, other: Operand) -> Expr:
        return apply(Op.LT, self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply(Op.LE, self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply(Op.LT, other, self)

    def __ge__(self, other: Operand) -> Expr:
        return apply(Op.LE, other, self)

    def __invert__(self) -> Expr:
        return apply(Op.NOT, self)

    def equals(self, other: Operand) -> Expr:
        return apply(Op.EQ, self, other)

    def same(self, other: Expr) -> bool:
        """Whether both are written alike."""
        heads = [(e.op, e.type, e.value, e.size) for e in (self, other)]
        return heads[0] == heads[1] and all(map(Expr.same, self.args, other.args))

    def is_const(self, value: int) -> bool:
        return self.op is Op.CONST and self.value == value

    def nodes(self) -> Iterator[Expr]:
        yield self
        for arg in self.args:
            yield from arg.nodes()

    def names(self) -> set[str]:
        return {node.value for node in self.nodes() if node.op is Op.VAR}

    def substitute(self, values: Mapping[str, Expr]) -> Expr:
        if self.op is Op.VAR:
            return values.get(self.value, self)
        if not self.args:
            return self
        return apply(self.op, *(arg.substitute(values) for arg in self.args), value=self.value)


Operand = Expr | int


def binomial(top: int, order: int) -> int:
    """C(top, order), as the polynomial that also takes a negative top."""
    return math.prod(range(top - order + 1, top + 1)) // math.factorial(order)


_MEANING: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.floordiv,
    Op.MOD: operator.mod,
    Op.ABS: abs,
    Op.MIN: min,
    Op.MAX: max,
    Op.SELECT: lambda test, yes, no: yes if test else no,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.AND: lambda left, right: left and right,
    Op.OR: lambda left, right: left or right,
    Op.NOT: operator.not_,
}


def compute(op: Op, args: list[int], value: Any) -> int:
    """The meaning of one operation on unbounded integers."""
    if op is Op.CHOOSE:
        return binomial(args[0], value)
    if op is Op.LOOKUP:
        if not 0 <= args[0] < len(value.entries):
            raise ArithmeticError(f"position {args[0]} is outside a table")
        return int(value.entries[args[0]])
    return int(_MEANING[op](*args))


def const(value: int | Fraction, type: Type = Type.INT) -> Expr:
    return Expr(Op.CONST, (), type, value)


def var(name: str, type: Type = Type.INT) -> Expr:
    return Expr(Op.VAR, (), type, name)


TRUE, FALSE = const(1, Type.BOOL), const(0, Type.BOOL)


def apply(op: Op, *operands: Operand, value: Any = None) -> Expr:
    """Builds a node, folding constants and dropping operations that do nothing."""
    typed = [x.type for x in operands if isinstance(x, Expr) and x.type is not Type.BOOL]
    plain = typed[0] if typed else Type.INT
    args = tuple(x if isinstance(x, Expr) else const(x, plain) for x in operands)
    type = Type.BOOL if op in COMPARISONS or op in LOGIC_OPS else args[-1].type
    if plain is Type.INT and all(arg.op is Op.CONST for arg in args):
        return const(compute(op, [arg.value for arg in args], value), type)
    return _shortcut(op, args) or Expr(op, args, type, value)


def _shortcut(op: Op, args: tuple[Expr, ...]) -> Expr | None:
    first, last = args[0], args[-1]
    if op is Op.SELECT and first.op is Op.CONST:
        return args[1] if first.value else last
    if op in COMPARISONS and not first.type.is_float and first.same(last):
        return FALSE if op is Op.LT else TRUE
    if op is Op.NOT and first.op is Op.NOT:
        return first.args[0]
    if op in (Op.ADD, Op.OR, Op.MUL, Op.AND):
        neutral = int(op in (Op.MUL, Op.AND))
        for this, other in ((first, last), (last, first)):
            if this.is_const(neutral):
                return other
            if op is not Op.ADD and this.is_const(1 - neutral):
                return this
    if (op is Op.SUB and last.is_const(0)) or (op is Op.DIV and last.is_const(1)):
        return first
    return None


def select(test: Expr, yes: Operand, no: Operand) -> Expr:
    return apply(Op.SELECT, test, yes, no)


def as_number(value: Expr) -> Expr:
    return select(value, 1, 0) if value.type is Type.BOOL else value


def choose(top: Expr, order: int) -> Expr:
    return top if order == 1 else apply(Op.CHOOSE, top, value=order)


def lookup(table: Table, position: Expr) -> Expr:
    return apply(Op.LOOKUP, position, value=table)


def cast(expr: Expr, type: Type) -> Expr:
    return expr if expr.type is type else Expr(Op.CAST, (expr,), type)


def joined(op: Op, operands: Sequence[Expr]) -> Expr:
    """For an associative operation. A long chain is halved, since readers recurse on its depth."""
    if len(operands) <= _CHAIN:
        return reduce(lambda left, right: apply(op, left, right), operands)
    middle = len(operands) // 2
    return apply(op, joined(op, operands[:middle]), joined(op, operands[middle:]))


def all_of(tests: Iterable[Expr]) -> Expr:
    return joined(Op.AND, [TRUE, *tests])


def any_of(tests: Iterable[Expr]) -> Expr:
    return joined(Op.OR, [FALSE, *tests])


def total(terms: Iterable[Expr]) -> Expr:
    return joined(Op.ADD, [const(0), *terms])


def precedes(left: Iterable[Expr], right: Iterable[Expr]) -> Expr:
    """Whether one tuple comes strictly before the other, lexicographically."""
    result = FALSE
    for a, b in reversed(list(zip(left, right, strict=True))):
        result = any_of([a < b, all_of([a.equals(b), result])])
    return result

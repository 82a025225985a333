"""Python's operators and built-in functions on int and float, and those of math and NumPy."""

import ast
import math
from collections.abc import Sequence
from functools import partial, reduce

from snugmap.check.builder import Builder, Value, leaves
from snugmap.check.machine import LIBRARY
from snugmap.ir.expr import Expr, Op, Type

INT, TEXT = Type.WIDE, Type.U64

_ARITHMETIC = {ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL}
_DIVISIONS = {ast.FloorDiv: "floordiv", ast.Mod: "floormod"}
_BITWISE = {ast.LShift: "shl", ast.RShift: "shr", ast.BitAnd: "and", ast.BitOr: "or"}
_BITWISE |= {ast.BitXor: "xor"}
_NUMPY = ("sqrt", "cbrt", "floor", "ceil", "trunc", "rint", "log", "log2")
_MATH = LIBRARY.keys() - {"round", "rint", "fmin", "fmax", "hypot"}  # hypot is Python's own
_MAX_ORDER = 12
# What `import *` brings. NumPy's `round`, `min` and the like differ from Python's own.
STARRED = {"math.": dir(math), "numpy.": [*LIBRARY, "abs", "min", "max", "pi"]}
STARRED |= {f"{module}.": [*LIBRARY] for module in ("cmath", "mpmath", "sympy", "gmpy2")}


class Numbers:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def number(self, value: Value) -> Expr:
        if isinstance(value, tuple):
            raise self.builder.origin.refuse("has a tuple or a list where a number is needed")
        if value.type is TEXT:
            raise self.builder.origin.refuse("has a string where a number is needed")
        return value

    def integer(self, value: Expr) -> Expr:
        if value.type.is_float:
            raise self.builder.origin.refuse("has a float where Python needs an int")
        return value

    def _real(self, value: Expr) -> Expr:
        return self.builder.cast(value, Type.F64)

    def coordinate(self, value: Expr) -> Expr:
        """A float will do if it is a whole number."""
        builder, value = self.builder, self.builder.let(self.number(value))
        whole = builder.let(builder.cast(value, INT))
        if value.type.is_float:
            builder.demand(builder.compare("==", whole, value), "returns a fraction")
        return builder.cast(whole, Type.I64)

    def constant(self, name: str) -> Expr:
        if name not in ("math.pi", "math.e", "numpy.pi"):
            raise self.builder.origin.refuse("is not defined in this function or at the top level")
        return self.builder.const(getattr(math, name.partition(".")[2]), Type.F64)

    def unary(self, op: ast.unaryop, value: Expr) -> Expr:
        if isinstance(op, ast.UAdd):
            return value
        if isinstance(op, ast.Invert):
            return self.builder.apply(Op.SUB, self.builder.const(-1, INT), self.integer(value))
        return self.builder.negate(value)

    def binary(self, op: ast.operator, left: Expr, right: Expr) -> Expr:
        builder, kind = self.builder, type(op)
        if kind in _BITWISE:
            return builder.call(_BITWISE[kind], self.integer(left), self.integer(right))
        if kind is ast.Pow:
            return self._power(left, right)
        if left.type is not right.type:
            left, right = self._real(left), self._real(right)
        if kind in _ARITHMETIC:
            return builder.apply(_ARITHMETIC[kind], left, right)
        if kind not in (ast.Div, *_DIVISIONS):
            raise builder.origin.refuse("is not supported")
        if right.type.is_float:
            builder.demand(builder.cast(right := builder.let(right), Type.BOOL), "divides by zero")
        if kind is not ast.Div:
            return builder.call(_DIVISIONS[kind], left, right)
        if left.type.is_float:
            return builder.apply(Op.DIV, left, right)
        return builder.node(Op.PRIMITIVE, Type.F64, left, right, value="ratio")

    def _power(self, base: Expr, exponent: Expr) -> Expr:
        builder, known = self.builder, exponent.op is Op.CONST
        if base.type.is_float or exponent.type.is_float or (known and exponent.value < 0):
            return self._checked("pow", base, exponent)
        if known and 1 <= exponent.value <= _MAX_ORDER:
            return reduce(partial(builder.apply, Op.MUL), [builder.let(base)] * exponent.value)
        return builder.call("power", base, exponent)

    def _checked(self, name: str, *values: Expr) -> Expr:
        result = self.builder.call(name, *map(self._real, values))
        complaint = "has no real, finite value"
        return self.builder.node(
            Op.PRIMITIVE, Type.F64, result, value="finite", complaint=complaint
        )

    def _combinations(self, top: Expr, order: int) -> Expr:
        builder, top = self.builder, self.builder.let(top)
        builder.demand(builder.compare(">=", top, builder.const(0, INT)), "raises ValueError")
        result = builder.const(1, INT)
        for step in range(order):
            factor = builder.apply(Op.SUB, top, builder.const(step, INT))
            product = builder.apply(Op.MUL, result, factor)
            result = builder.call("floordiv", product, builder.const(step + 1, INT))
        return result

    def _extreme(self, name: str, left: Expr, right: Expr) -> Expr:
        if left.type is right.type is INT:
            return self.builder.apply(Op(name), left, right)
        left, right = self.builder.let(left), self.builder.let(right)
        better = self.builder.compare("<" if name == "min" else ">", right, left)
        return leaves(self.builder.choose(better, lambda: right, lambda: left))[0]

    def call(self, qualified: str, values: Sequence[Value]) -> Value:
        builder = self.builder
        module, _, name = qualified.rpartition(".")
        args = [self.number(value) for value in values]
        if module == "numpy" and name in _NUMPY and len(args) == 1:
            return builder.call(name, self._real(args[0]))
        match name if module in ("", "math") else "", args:
            case "int" | "trunc", [value]:
                return builder.cast(value, INT)
            case "bool", [value]:
                return builder.cast(builder.cast(value, Type.BOOL), INT)
            case "float", [value]:
                return self._real(value)
            case "floor" | "ceil" | "round", [value]:
                rounding = "rint" if name == "round" else name
                return (
                    value if value.type is INT else builder.cast(builder.call(rounding, value), INT)
                )
            case "abs" | "fabs", [value]:
                return builder.apply(Op.ABS, value if name == "abs" else self._real(value))
            case "min" | "max", [_, _, *_]:
                return reduce(partial(self._extreme, name), args)
            case "divmod", [_, _]:
                top, bottom = map(builder.let, args)
                return tuple(self.binary(op(), top, bottom) for op in _DIVISIONS)
            case "pow", [base, exponent] if not module:
                return self._power(base, exponent)
            case "isqrt" | "icbrt", [value]:
                return builder.call(name, self.integer(value))
            case "bit_length" | "bit_count", [value]:
                size = builder.apply(Op.ABS, self.integer(value))
                return builder.call("popcount" if name == "bit_count" else name, size)
            case "comb", [top, order] if order.op is Op.CONST and 0 <= order.value <= _MAX_ORDER:
                return self._combinations(self.integer(top), self.integer(order).value)
            case "log", [value, base]:
                return self.binary(ast.Div(), self._checked(name, value), self._checked(name, base))
            case known, _ if known in _MATH and LIBRARY[known] == len(args):
                return self._checked(name, *args)
        raise builder.origin.refuse("calls a function that is not supported, or not in this way")

"""Interprets a user's function as a machine runs it or, operation by operation, exactly.

machine.h gives the same operations to native code. What that finds is believed only once it has
happened here too.
"""

import ctypes
import decimal
import math
import operator
from collections.abc import Callable, Container, Sequence
from ctypes.util import find_library
from decimal import Decimal
from functools import cache
from typing import Any

from snugmap.check.function import Operation
from snugmap.ir.expr import COMPARISONS, RING_OPS, Expr, Op, Type, compute
from snugmap.ir.program import Body, Branch, Let, Loop

Number = Any  # an int or a float; a Decimal where a float is kept exact

# The functions of the C library, and how many arguments each takes.
_UNARY = "sqrt cbrt floor ceil trunc round rint log log2 log10 exp exp2"
_ANGULAR = "sin cos tan asin acos atan sinh cosh asinh acosh"
LIBRARY = dict.fromkeys(f"{_UNARY} {_ANGULAR}".split(), 1)
LIBRARY |= {"pow": 2, "fmod": 2, "fmin": 2, "fmax": 2, "hypot": 2, "atan2": 2, "fma": 3}
NARROW = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767), "uint16": (0, 65535)}
ROUNDINGS = {
    "floor": decimal.ROUND_FLOOR,
    "ceil": decimal.ROUND_CEILING,
    "trunc": decimal.ROUND_DOWN,
    "round": decimal.ROUND_HALF_UP,
    "rint": decimal.ROUND_HALF_EVEN,
}
_MAX_BITS = 4096
MAX_STEPS = 1_500_000
_PRECISE = decimal.Context(prec=90, traps=[])
_SETTLED = decimal.Context(prec=70, traps=[])  # drops the noise, so that 27 ** (1/3) is 3


class Fault(Exception):
    """Undefined behaviour or an exception. `value`, if any, is what processors carry on with."""

    def __init__(self, node: Expr, kind: str, text: str, value: int | None = None) -> None:
        super().__init__(text)
        self.node, self.kind, self.text, self.value = node, kind, text, value


class TooLong(Exception):
    """The interpreter gave up, which says nothing about the code."""


def _quotient(top: int, bottom: int) -> int:
    return abs(top) // abs(bottom) * (1 if (top < 0) == (bottom < 0) else -1)


def _cube_root(value: int) -> int:
    root = 1 << -(-value.bit_length() // 3)
    while root**3 > value:
        root = (2 * root + value // root**2) // 3
    return root


_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "quot": _quotient,
    "rem": lambda top, bottom: top - bottom * _quotient(top, bottom),
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "power": operator.pow,
    "isqrt": math.isqrt,
    "icbrt": _cube_root,
    "popcount": int.bit_count,
    "bit_length": int.bit_length,
}
_ON_REALS: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "abs": abs,
    "ratio": operator.truediv,
}
_ON_DECIMALS: dict[str, Callable[..., Decimal]] = _ON_REALS | {
    "sqrt": Decimal.sqrt,
    "cbrt": lambda x: (abs(x) ** (Decimal(1) / 3)).copy_sign(x),
    "pow": operator.pow,
    "log": Decimal.ln,
    "log2": lambda x: x.ln() / Decimal(2).ln(),
    "log10": Decimal.log10,
    "exp": Decimal.exp,
    "exp2": lambda x: 2**x,
    "fma": Decimal.fma,
    "fmin": Decimal.min,
    "fmax": Decimal.max,
    "floordiv": lambda a, b: _SETTLED.plus(a / b).to_integral_value(decimal.ROUND_FLOOR),
}


def name_of(node: Expr) -> str:
    return str(node.value if node.op is Op.PRIMITIVE else node.op.value)


def wrapped(value: int, low: int, high: int) -> int:
    return (value - low) % (high - low + 1) + low


@cache
def _library(name: str, type: Type) -> Callable[..., float]:
    real = ctypes.c_float if type is Type.F32 else ctypes.c_double
    function = ctypes.CDLL(find_library("m"))[name + "f" * (type is Type.F32)]
    function.argtypes, function.restype = [real] * LIBRARY[name], real
    return function


def rounded(value: Number, type: Type) -> float:
    if isinstance(value, int) and type is Type.F32 and (excess := value.bit_length() - 53) > 0:
        value = (value >> excess | (value % (1 << excess) != 0)) << excess  # or it rounds twice
    return ctypes.c_float(float(value)).value if type is Type.F32 else float(value)


def operate(node: Expr, args: Sequence[Number], exact: bool = False) -> Number:
    """The value of one operation. Where it is `exact`, nothing wraps and nothing is rounded."""
    name = name_of(node)
    if name in ("demand", "finite"):
        if not (args[0] if name == "demand" else math.isfinite(args[0])):
            assert isinstance(node, Operation)
            raise Fault(node, "undefined", node.complaint) if node.complaint else TooLong
        return args[0]
    if name == "again":  # the test of a loop
        return args[0]
    if node.op is Op.SELECT:
        return args[1] if args[0] else args[2]
    if node.op in COMPARISONS and any(isinstance(arg, Decimal) for arg in args):
        args = [_SETTLED.plus(Decimal(arg)) for arg in args]
        return 0 if any(arg.is_nan() for arg in args) else compute(node.op, args, None)
    if node.op is Op.LOOKUP and not 0 <= args[0] < len(node.value.entries):
        raise Fault(node, "undefined", "is outside its table")
    try:
        if node.type.is_float:
            return _real(node, name, args) if not exact else _exact_real(node, name, args)
        return _integer(node, name, args, exact)
    except ZeroDivisionError:
        raise Fault(node, "undefined", "divides by zero") from None
    except OverflowError:
        raise TooLong from None


def _real(node: Expr, name: str, args: Sequence[Number]) -> float:
    if node.op is Op.CAST:
        return rounded(args[0], node.type)
    if name != "ratio":
        args = [float(arg) for arg in args]
    if name in LIBRARY:
        return _library(name, node.type)(*args)
    if name in ("floordiv", "floormod"):
        return _ON_INTEGERS[name](*args)
    if name == "div" and args[1] == 0:
        return float(args[0] * math.copysign(math.inf, args[1]))
    return rounded(_ON_REALS[name](*args), node.type)


def _exact_real(node: Expr, name: str, args: Sequence[Number]) -> Number:
    values = [Decimal(arg) for arg in args]
    if node.op is Op.CAST:
        return values[0]
    if name in ROUNDINGS:
        return _SETTLED.plus(values[0]).to_integral_value(ROUNDINGS[name])
    if name not in _ON_DECIMALS:
        return _real(node, name, args)
    with decimal.localcontext(_PRECISE):
        return _ON_DECIMALS[name](*values)


def _integer(node: Expr, name: str, args: Sequence[Number], exact: bool) -> int:
    type = node.type
    if node.op is Op.CAST and node.args[0].type.is_float:
        return _truncated(node, args[0], exact)
    if name in NARROW:
        return int(args[0] if exact else wrapped(args[0], *NARROW[name]))
    if name in ("shl", "shr", "isqrt", "icbrt") and args[-1] < 0:
        what = "an integer root" if name.endswith("rt") else "a shift"
        raise Fault(node, "undefined", f"asks for {what} of {args[-1]}")
    if name in ("shl", "shr") and args[1] >= type.bits and type is not Type.WIDE and not exact:
        raise Fault(node, "overflow", f"shifts {type.bits} bits by {args[1]}, which is undefined")
    if name in ("shl", "power") and not 0 <= args[1] <= _MAX_BITS:
        raise TooLong  # a negative power is no fault in Python, but a float
    if node.op is Op.PRIMITIVE:
        value = _ON_INTEGERS[name](*args)
    else:
        value = args[0] if node.op is Op.CAST else compute(node.op, list(args), node.value)
    if value.bit_length() > _MAX_BITS:
        raise TooLong
    if exact or type is Type.WIDE or type.low <= value <= type.high:
        return value
    kept = wrapped(value, type.low, type.high)
    unbounded = node.args[0].type is Type.WIDE
    if type.signed and (node.op in (*RING_OPS, Op.ABS) or name == "quot" or unbounded):
        text = f"is {value}, which overflows a signed {type.bits}-bit integer"
        raise Fault(node, "overflow", text, None if unbounded else kept)
    return kept


def _truncated(node: Expr, real: Number, exact: bool) -> int:
    type = node.type
    if not math.isfinite(real):
        fallback = None if type is Type.WIDE else type.low
        raise Fault(node, "undefined", f"converts {float(real)} to an integer", fallback)
    value = int(_SETTLED.plus(real) if isinstance(real, Decimal) else real)
    if exact or type is Type.WIDE or type.low <= value <= type.high:
        return value
    holder = f"{'a signed' if type.signed else 'an unsigned'} {type.bits}-bit integer"
    kept = type.low if type.signed else wrapped(value, type.low, type.high)
    raise Fault(node, "overflow", f"converts {float(real)!r} to {holder}, which is undefined", kept)


Watcher = Callable[[Operation, Sequence[Number], Number], None]


class Run:
    """One call. `exact` holds the operations that neither wrap nor round in it."""

    def __init__(
        self,
        body: Body,
        inputs: dict[str, int],
        exact: Container[Expr] = (),
        watch: Watcher | None = None,
        most_steps: int = MAX_STEPS,
    ) -> None:
        self.values: dict[str, Number] = dict(inputs)
        self._exact, self._watch, self._steps = exact, watch, 0
        self._most_steps = most_steps
        self._sources: dict[str, Expr] = {}
        self.fault: Fault | None = None  # the first
        self.point: tuple[int, ...] | None = None
        try:
            self.point = tuple(self._body(body))
        except Fault as fault:
            self.fault = self.fault or fault

    def gives(self, point: Sequence[int]) -> bool:
        return self.fault is None and self.point == tuple(point)

    def source(self, node: Expr) -> Expr:
        """The operation that computed a value, past the copies and conversions of it."""
        while node.op is Op.CAST and not node.args[0].type.is_float:
            node = node.args[0]
        return self._sources.get(node.value, node) if node.op is Op.VAR else node

    def _value(self, node: Expr) -> Number:
        if node.op is Op.VAR:
            return self.values[node.value]
        if not isinstance(node, Operation):
            return node.value
        self._steps += 1
        args = [self._value(arg) for arg in node.args]
        if node.op is Op.CONST:
            value = node.ideal if node.ideal is not None and node in self._exact else node.value
        else:
            try:
                value = operate(node, args, node in self._exact)
            except Fault as fault:
                if fault.value is None:
                    raise
                self.fault, value = self.fault or fault, fault.value
        if self._watch:
            self._watch(node, args, value)
        return value

    def _bind(self, names: Sequence[str], nodes: Sequence[Expr], values: Sequence[Number]) -> None:
        self._sources.update(list(zip(names, map(self.source, nodes), strict=True)))
        self.values.update(zip(names, values, strict=True))

    def _body(self, body: Body) -> list[Number]:
        for statement in body.statements:
            match statement:
                case Let(name=name, value=value):
                    self._bind([name], [value], [self._value(value)])
                case Branch(tests=(test,), bodies=(yes, no)):
                    taken = yes if self._value(test) else no
                    self._bind(statement.names, taken.results, self._body(taken))
                case Loop():
                    self._loop(statement)
        return [self._value(result) for result in body.results]

    def _loop(self, loop: Loop) -> None:
        """A state that comes round again shows that the loop never ends."""
        state = [self._value(value) for value in loop.initial]
        self._bind(loop.names, loop.initial, state)
        earlier, rounds = state, 0
        while self._value(loop.test):
            state, rounds = self._body(loop.body), rounds + 1
            self._bind(loop.names, loop.body.results, state)
            if state == earlier:
                raise Fault(loop.test, "undefined", "is a loop that never ends")
            if rounds.bit_count() == 1:
                earlier = state
            self._steps += 5
            if self._steps > self._most_steps:
                raise self.fault or TooLong

"""The verifier's walker, taught the operations of users' code: floats, bits and C's division."""

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import count

from snugmap.check import reals
from snugmap.check.bits import Bits
from snugmap.check.function import Operation
from snugmap.check.machine import LIBRARY, NARROW, ROUNDINGS, Fault, TooLong, name_of, operate
from snugmap.check.reals import Ratio, Real
from snugmap.ir import expr as ir
from snugmap.ir.expr import COMPARISONS, Expr, Op, Table, Type
from snugmap.ir.interval import hull, meet
from snugmap.ir.terms import ALWAYS, NEVER, Cond, Poly, either
from snugmap.prove.verdict import Refuted, Unknown
from snugmap.prove.walk import Path, Theory, Value, Walker

CARRIED = "carried"  # begins the name of a loop's variable at any round
_MAX_EXPONENT = 127


def _constant(number: int, type: Type) -> Value:
    return Value(Poly.of(number), (number, number), type)


def _known(value: Value) -> int | None:
    return None if value.term.factors else int(value.term.constant)


def _not_followed(node: Expr) -> Unknown:
    text = node.origin.text if isinstance(node, Operation) else name_of(node)
    return Unknown(f"the proof does not follow `{text}`")


def _newton(top: Poly, guess: Poly, quotient: Poly) -> Cond:
    """True of any division: a step of Newton's iteration never falls below the integer root."""
    better = (guess + quotient) // 2
    above = ((better + 1) * (better + 1) > top) & ((top <= 0) | (better >= 1))
    falls = (quotient < guess) | (guess * guess <= top)
    return (guess <= 0) | (top < 0) | (quotient.between(0, top) & above & falls)


class Operations(Walker):
    """The term of a float is a Real. With `trusting`, it explores and demands nothing."""

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory)
        self.trusting = False
        self.learnt: list[Cond] = []  # about the fresh variables of the statement in hand
        self.radicands: set[Poly] = set()  # what a loop has divided by a variable of its own
        self._bits = Bits()
        self._numbers = count()

    def variable(self, stem: str) -> Poly:
        return Poly.of(f"{stem}_{next(self._numbers)}.")

    def require(self, claim: str, path: Path, goal: Cond) -> None:
        if not self.trusting:
            super().require(claim, path.given(*self.learnt), goal)

    def evident(self, path: Path, goal: Cond) -> bool:
        """By linear arithmetic alone."""
        return goal is ALWAYS or not self.theory.possible([*path.facts, *self.learnt, ~goal])

    def shows(self, path: Path, goal: Cond) -> bool:
        try:
            super().require("", path.given(*self.learnt), goal)
        except (Refuted, Unknown):
            return False
        return True

    def exact(self, path: Path, value: Value) -> Value:
        """An unsigned value may have wrapped, until something looks at it."""
        return self._held(path, value, value.type) if value.type.wraps else value

    def _held(self, path: Path, value: Value, type: Type) -> Value:
        return self.bounded(f"a value fits {type.name}", path, value, (type.low, type.high))

    def _apply(self, path: Path, op: Op, type: Type, *args: Value, table: object = None) -> Value:
        named = {f"@{position}": arg for position, arg in enumerate(args)}
        operands = tuple(ir.var(name, arg.type) for name, arg in named.items())
        value = super().value(path.binding(named), Expr(op, operands, type, table))
        if op is Op.DIV and any(atom.startswith(CARRIED) for atom in args[1].term.factors):
            self.radicands.add(args[0].term)
            self.learnt.append(_newton(args[0].term, args[1].term, value.term))
        return value

    def value(self, path: Path, node: Expr) -> Value:
        if node.op is Op.VAR:
            return path.values[node.value]
        args, type = [self.value(path, arg) for arg in node.args], node.type
        if type.is_float:
            return Value(self._real(path, node, args), (0, 0), type)
        if node.op is Op.CONST:
            return super().value(path, node)
        if node.op in COMPARISONS and any(arg.type.is_float for arg in args):
            return Value(self._compared(path, node.op, args), (0, 1), type)
        if node.op is Op.CAST:
            value = self._truncated(path, args[0].term) if args[0].type.is_float else args[0]
            value = self.exact(path, value) if type.bits > value.type.bits else value
            checked = type.signed or args[0].type.is_float
            return (self._held(path, value, type) if checked else value)._replace(type=type)
        if node.op is Op.PRIMITIVE:
            return self._primitive(path, node, [self.exact(path, arg) for arg in args])
        return self._apply(path, node.op, type, *args, table=node.value)

    def _primitive(self, path: Path, node: Expr, args: list[Value]) -> Value:
        name, type, first, last = node.value, node.type, args[0], args[-1]
        if name == "demand":
            self.require("a check of the code's passes", path, first.term)
        if name in ("demand", "again"):
            return first
        if None not in (numbers := [_known(arg) for arg in args]):
            try:
                return _constant(operate(node, numbers), type)
            except (Fault, TooLong) as error:
                raise Unknown(f"{name} is defined") from error
        if name in NARROW:
            return self.bounded(f"a value fits {name}", path, first, NARROW[name])
        if name in ("floordiv", "floormod"):
            return self._apply(path, Op.DIV if name == "floordiv" else Op.MOD, type, first, last)
        if name in ("quot", "rem"):
            return self._truncating(path, Op.DIV if name == "quot" else Op.MOD, first, last)
        if name in ("shl", "shr"):
            last = self.bounded("a shift is in range", path, last, (0, min(type.bits - 1, 126)))
            places = _known(last)
            if places and (moved := self._bits.shift(first, places if name == "shl" else -places)):
                return self._held(path, moved, type) if type.signed else moved
            power = self._power(path, 2, last)
            return self._apply(path, Op.MUL if name == "shl" else Op.DIV, type, first, power)
        if name == "power" and (base := _known(first)) and base > 0:
            return self._power(path, base, last)
        if name in ("isqrt", "icbrt"):
            first = self.bounded("a radicand is not negative", path, first, (0, 2**100))
            radicand = reals.exactly(Ratio(first.term), *first.span)
            root = reals.take_root(radicand, 2 if name == "isqrt" else 3)
            return self._floor(root)._replace(type=type)
        if name in ("and", "or", "xor"):
            return self._bits.combine(name, first, last)
        raise _not_followed(node)

    def _power(self, path: Path, base: int, exponent: Value) -> Value:
        exponent = self.bounded("an exponent is small", path, exponent, (0, _MAX_EXPONENT))
        if (known := _known(exponent)) is not None:
            return _constant(base**known, exponent.type)
        table = Table(f"powers{base}", (base**n for n in range(exponent.span[1] + 1)))
        position = exponent._replace(type=Type.I32)
        power = self._apply(path, Op.LOOKUP, Type.WIDE, position, table=table)
        return power._replace(type=exponent.type)

    def _truncating(self, path: Path, op: Op, top: Value, bottom: Value) -> Value:
        """C rounds towards zero."""
        floored, divisor = self._apply(path, op, top.type, top, bottom), _known(bottom)
        whole = divisor and top.term % divisor == Poly()
        if top.span[0] >= 0 or whole or self.shows(path, top.term >= 0):
            return (
                floored if whole else floored._replace(span=meet(floored.span, (0, top.type.high)))
            )
        mirrored = Value(-top.term, (-top.span[1], -top.span[0]), top.type)
        other = self._apply(path, op, top.type, mirrored, bottom)
        span = hull(floored.span, (-other.span[1], -other.span[0]))
        return Value(either(top.term >= 0, floored.term, -other.term), span, top.type)

    def _floor(self, value: Real) -> Value:
        term, span, known = reals.floor(value, self.variable("floor"))
        self.learnt.append(known)
        return Value(term, span, Type.WIDE)

    def _ceiling(self, value: Real) -> Value:
        term, (low, high), type = self._floor(reals.negate(value))
        return Value(-term, (-high, -low), type)

    def _truncated(self, path: Path, value: Real) -> Value:
        down = self._floor(value)
        if down.span[0] >= 0 or self.shows(path, down.term >= 0):
            return down._replace(span=meet(down.span, (0, max(0, down.span[1]))))
        near_zero = value.low > -1
        up = _constant(0, Type.WIDE) if near_zero else self._ceiling(value)
        self.learnt.append((down.term >= 0) | (up.term - down.term).between(0, 1))
        return Value(
            either(down.term >= 0, down.term, up.term), hull(down.span, up.span), down.type
        )

    def _as_real(self, path: Path, value: Value) -> Real:
        if isinstance(value.term, Real):
            return value.term
        term, (low, high), _ = self.exact(path, value)
        for least in (0, 1):
            low = least if low < least <= high and self.evident(path, term >= least) else low
        if high >= 2**20:  # the facts often bound a remainder far better than its operands do
            limits = [
                eighths << n for n in range(high.bit_length() - 3) for eighths in range(8, 16)
            ]
            found = bisect_left(limits, True, key=lambda most: self.evident(path, term <= most))
            high = max(low, min([high, *limits[found:]]))
        return reals.exactly(Ratio(term), low, high)

    def _compared(self, path: Path, op: Op, args: list[Value]) -> Cond:
        def less(a: Real, b: Real) -> Cond:
            gap = reals.add(a, reals.negate(b))
            if gap.low >= 0 or gap.high < 0:
                return ALWAYS if gap.high < 0 else NEVER
            below: Cond = (gap.exact.top if gap.exact else self._floor(gap).term) < 0
            return below

        a, b = (self._as_real(path, arg) for arg in args)
        if op is Op.LT:
            return less(a, b)
        return ~less(b, a) & (ALWAYS if op is Op.LE else ~less(a, b))

    def _real(self, path: Path, node: Expr, args: list[Value]) -> Real:
        name, type = name_of(node), node.type
        if node.op is Op.CONST:
            return reals.constant(node.value)
        if node.op is Op.SELECT:
            return _either(*(arg.term for arg in args))
        values = [self._as_real(path, arg) for arg in args]
        first, last = values[0], values[-1]
        if name in LIBRARY and all(value.number is not None for value in values):
            return reals.constant(operate(node, [value.low for value in values]))
        if name in _ROUNDED_ONCE:
            widened = node.op is Op.CAST and args[0].type is Type.F32
            lossy_to = reals.lossy_to(name, first, last, type)
            return (
                first if widened else reals.rounded(_ROUNDED_ONCE[name](*values), type, 0, lossy_to)
            )
        if name in (*ROUNDINGS, "floordiv"):
            term, span, _ = self._whole(path, name, values)
            return reals.exactly(Ratio(term), *span)
        if name in ("fmin", "fmax", "abs"):
            other = reals.negate(first) if name == "abs" else last
            pair = [Value(each, (0, 0), type) for each in (first, other)]
            less = self._compared(path, Op.LT, pair)
            return _either(less if name == "fmin" else ~less, first, other)
        if name == "finite":
            return first
        exponent = last.number if name == "pow" else _EXPONENTS.get(name)
        ulps = 0 if name == "sqrt" else reals.LIBRARY_ULPS
        if exponent in (2, 3, 4):
            return reals.rounded(reduce(reals.multiply, [first] * int(exponent)), type, ulps)
        for degree in (2, 3) if exponent else ():
            if (skew := abs((exponent or 0) - Fraction(1, degree))) < Fraction(1, 10_000):
                if first.root:  # of a root within a root, only the bounds are kept
                    first = Real(first.low, first.high)
                self.require("a radicand is not negative", path, reals.not_negative(first))
                root = reals.take_root(first, degree, skew, None if ulps else type)
                return reals.rounded(root, type, ulps)
        raise _not_followed(node)

    def _whole(self, path: Path, name: str, values: list[Real]) -> Value:
        value = values[0]
        if name == "floordiv":
            quotient = reals.divide(*values)
            if quotient.size >= 2**50:
                raise Unknown("a quotient of floats is small")
            return self._floor(quotient)
        if name in ("round", "rint"):  # at a tie, either neighbour
            half = reals.constant(0.5)
            up = self._floor(reals.add(value, half))
            if name == "round" and value.low >= 0:
                return up
            down = self._ceiling(reals.add(value, reals.negate(half)))
            tie = self.variable("tie") >= 0
            return Value(either(tie, up.term, down.term), hull(up.span, down.span), up.type)
        if name == "trunc":
            return self._truncated(path, value)
        return self._floor(value) if name == "floor" else self._ceiling(value)


_EXPONENTS = {"sqrt": Fraction(1, 2), "cbrt": Fraction(1, 3)}
_ROUNDED_ONCE: dict[str, Callable[..., Real]] = {
    "cast": lambda value: value,
    "add": reals.add,
    "sub": lambda a, b: reals.add(a, reals.negate(b)),
    "mul": reals.multiply,
    "div": reals.divide,
    "ratio": reals.divide,
    "fma": lambda a, b, c: reals.add(reals.multiply(a, b), c),
}


def _either(test: Cond, yes: Real, no: Real) -> Real:
    if test is ALWAYS or test is NEVER:
        return yes if test is ALWAYS else no
    low, high = min(yes.low, no.low), max(yes.high, no.high)
    if not yes.exact or not no.exact:
        return Real(low, high)
    (a, b), (c, d) = yes.exact, no.exact
    return reals.exactly(Ratio(either(test, a * d, c * b), b * d), low, high)

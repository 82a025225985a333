"""Writes the expressions of a model's function on exact integers. Each root becomes a `Locate`."""

import operator
import re
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from snugmap.check.function import Operation, Origin
from snugmap.check.machine import name_of
from snugmap.direct import bitwise
from snugmap.direct.samples import Observations
from snugmap.direct.staircases import UNKNOWN, Staircase, is_plain, power, staircase
from snugmap.direct.surds import Inexact, Surd
from snugmap.ir import expr as ir
from snugmap.ir.expr import COMPARISONS, Expr, Op, Table, Type
from snugmap.ir.interpret import evaluate, run
from snugmap.ir.program import INDEX, Body, Let, Locate, Series, Statement
from snugmap.ir.symbolic import NotPolynomial, to_expr, to_term
from snugmap.ir.terms import Poly

_ON_SURDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_ON_SURDS |= dict.fromkeys(("div", "ratio"), operator.truediv)
_DEGREES = {"sqrt": 2, "isqrt": 2, "cbrt": 3, "icbrt": 3}
_NOT_PLAIN = (Op.SELECT, Op.LOOKUP, Op.MIN, Op.MAX, Op.ABS)
_LARGEST = 2**62

COUNT = "count"


class Unliftable(Exception):
    """An operation has no exact counterpart."""

    def __init__(self, origin: Origin | None) -> None:
        super().__init__(origin)
        self.origin = origin

    def __str__(self) -> str:
        what = f"line {self.origin.line}: `{self.origin.text}`" if self.origin else "an operation"
        return f"{what} cannot be written on exact integers"


class Target(NamedTuple):
    """What the lowered code is for."""

    inputs: dict[str, Expr]  # our variables for the function's arguments, and perhaps for COUNT
    limit: int  # of the index
    prefix: str = ""  # of every name
    total: bool = False  # whether it must end, and be defined, at any input at all


class Located(NamedTuple):
    stairs: Staircase
    slab: Poly
    rest: Poly


class Arithmetic:
    """Holds what is in scope at the place in hand."""

    def __init__(self, observed: Observations, target: Target) -> None:
        self.observed, self.target, self.total = observed, target, target.total
        self.samples = observed.samples  # those that come to the place in hand
        self.statements: list[Statement] = []
        self.values: dict[str, Expr | Surd | Unliftable] = {}  # by the function's variables
        self.terms: dict[str, Poly] = {}  # of our own variables that are polynomials
        self.located: list[Located] = []  # in scope
        self.roots: dict[str, tuple[Poly, int]] = {}  # taken only once they are needed
        self.replaced: dict[str, Origin | None] = {}  # where each root and slab was written
        self.origin: Origin | None = None
        self._names: Counter[str] = Counter()
        self._tables: dict[tuple[int, ...], Table] = {}

    def fresh(self, stem: str) -> str:
        plain = re.sub(r"[^a-z0-9]", "", stem.lower())[:24]
        plain = (
            plain
            if re.match("[a-z]", plain) and not re.fullmatch(r"[px]\d", plain)
            else f"v{plain}"
        )
        self._names[plain] += 1
        return f"{self.target.prefix}{plain}_{self._names[plain]}"

    def emit(self, statement: Statement) -> None:
        try:
            for sample in self.samples:
                run(Body((statement,), ()), sample.ours)
        except ArithmeticError:
            raise Unliftable(self.origin) from None
        self.statements.append(statement)

    def let(self, stem: str, value: Expr) -> Expr:
        if not value.args:
            return value
        self.emit(Let(name := self.fresh("test" if value.type is Type.BOOL else stem), value))
        if (term := self._plain(value)) is not None:
            self.terms[name] = term
        return ir.var(name, value.type)

    def _plain(self, value: Expr) -> Poly | None:
        if value.type is Type.BOOL or any(node.op in _NOT_PLAIN for node in value.nodes()):
            return None
        with suppress(NotPolynomial):
            term: Poly = to_term(value, self.terms)
            if is_plain(term):
                return term
        return None

    def term(self, value: Expr) -> Poly:
        if (term := self._plain(value)) is None:
            return Poly.of(self.let("part", self._rooted(value)).value)
        return term

    def observed_values(self, value: Expr) -> list[int]:
        return [evaluate(value, sample.ours) for sample in self.samples]

    def reduced(self, term: Poly) -> Poly:
        """With a position written as its slab's start and a rest, where that lowers the degree."""
        for stairs, slab, rest in self.located:
            for atom in sorted(stairs.position.factors & term.factors):
                others, *slope = stairs.position.along(atom)
                if slope in ([Poly.of(1)], [Poly.of(-1)]):
                    solved = (stairs.starts(slab) + rest - others) * slope[0]
                    if (simpler := term.substitute({atom: solved})).degree < term.degree:
                        term = simpler
        return term

    def simplified(self, value: Expr) -> Expr:
        """With its roots taken."""
        if value.names() & self.roots.keys():
            value = self._rooted(value)
        if (term := self._plain(value)) is None:
            return value
        simpler = self.reduced(term)
        short = simpler != term or len(simpler.terms) <= 1 >= simpler.degree or simpler.degree > 1
        return to_expr(simpler) if short and value.op is not Op.VAR else value

    def _rooted(self, value: Expr) -> Expr:
        names = value.names() & self.roots.keys()
        return value.substitute({n: to_expr(self._root_quotient(n, 0, 1)) for n in sorted(names)})

    def locate(self, stairs: Staircase) -> Poly:
        """Gives the last value before the sign changes."""
        if not stairs.position.factors:
            return stairs.origin + stairs.slab_of(stairs.position.constant) * stairs.direction
        for known, slab, _ in self.located:
            if known[:2] == stairs[:2]:
                return stairs.origin + slab * stairs.direction
        position = self._from_the_end(to_expr(stairs.position))
        seen = max(self.observed_values(position), default=_LARGEST)
        most = self.target.limit if seen <= self.target.limit else min(4 * seen, _LARGEST)
        length = stairs.slab_of(most) + 1
        if self.total:
            position = bitwise.clamped(position, 0, most)
        differences = tuple(map(ir.const, stairs.differences))
        series = Series(differences, ir.const(length), stairs.start(length))
        name = self.fresh("row")
        self.emit(Locate(f"{name}_slab", f"{name}_rest", series, position))
        self.replaced[f"{name}_slab"] = self.origin
        self.located.append(Located(stairs, Poly.of(f"{name}_slab"), Poly.of(f"{name}_rest")))
        return self.locate(stairs)

    def _from_the_end(self, position: Expr) -> Expr:
        """A position that counts back from the last index is taken from the count in `init`."""
        inputs = self.target.inputs
        if COUNT in inputs and self.samples and position.size > 3:
            back = inputs[COUNT] - inputs[INDEX]
            if len(gaps := set(self.observed_values(back - position))) == 1:
                return back - gap if (gap := gaps.pop()) >= 0 else back + -gap
        return position

    def boundary(self, stairs: Staircase) -> Poly:
        """As `locate`, but a plain root is put off."""
        for degree in (2, 3):
            if stairs.differences == _steps(degree) and stairs.position.factors:
                return stairs.origin + self._root(stairs.position, degree) * stairs.direction
        return self.locate(stairs)

    def _root(self, radicand: Poly, degree: int) -> Poly:
        radicand = self.term(self.simplified(to_expr(radicand)))
        self.roots[name := self.fresh("root")] = radicand, degree
        self.replaced[name] = self.origin
        return Poly.of(name)

    def _root_quotient(self, root: str, offset: int, divisor: int) -> Poly:
        """(root + offset) // divisor, which is a slab of one series."""
        (radicand, degree), (whole, offset) = self.roots[root], divmod(offset, divisor)
        self.origin = self.replaced[root]
        margin = radicand - power(Poly.of(UNKNOWN) * divisor - offset, degree)
        samples = [sample.ours for sample in self.samples]
        if self.samples and (stairs := staircase(margin, samples, 1)):
            return self.locate(stairs) + whole
        if divisor > 1:
            return self.term(to_expr(self._root_quotient(root, offset, 1)) // divisor) + whole
        if min(self.observed_values(to_expr(radicand)), default=0) >= 0:
            return self.locate(Staircase(_steps(degree), radicand, Poly(), 1)) + whole
        raised = self.let("radicand", ir.apply(Op.MAX, to_expr(radicand), 0))  # as a ceiling needs
        found = self.locate(Staircase(_steps(degree), self.term(raised), Poly(), 1))
        return self.term(ir.select(to_expr(radicand) < 0, -1, to_expr(found))) + whole

    def quotient(self, top: Expr, divisor: int) -> Expr:
        term = self._plain(top)
        roots = sorted(term.factors & self.roots.keys()) if term else []
        if term and len(roots) == 1 and divisor > 1:
            others, *slope = term.along(roots[0])
            whole, offset = (others - others.constant) // divisor, others.constant
            if is_plain(whole) and slope == [Poly.of(1)]:
                return to_expr(whole + self._root_quotient(roots[0], offset, divisor))
            if is_plain(whole) and slope == [Poly.of(-1)]:
                return to_expr(whole - self._root_quotient(roots[0], divisor - 1 - offset, divisor))
        return top // divisor

    def _floor(self, value: Surd) -> Expr:
        return self.quotient(to_expr(value.numerator(self._root)), value.divisor)

    def number(self, node: Expr) -> Expr:
        """Its roots may still have to be taken."""
        value = self.value(node)
        if isinstance(value, Surd):
            raise Unliftable(self.origin)
        return value

    def real(self, node: Expr) -> Surd:
        value = self.value(node)
        return value if isinstance(value, Surd) else Surd(self.term(value))

    def value(self, node: Expr) -> Expr | Surd:
        if node.op is Op.VAR:
            if isinstance(value := self.values[node.value], Unliftable):
                raise value
            return value
        self.origin = origin = node.origin if isinstance(node, Operation) else self.origin
        try:
            return self._real(node) if node.type.is_float else self._integer(node)
        except (Inexact, ArithmeticError):
            raise Unliftable(origin) from None

    def _real(self, node: Expr) -> Surd:
        name = name_of(node)
        if node.op is Op.CONST:
            return Surd.of(node.value)
        args = [self.real(arg) for arg in node.args]
        if name in ("cast", "finite"):
            return args[0]
        if name in _ON_SURDS:
            result: Surd = _ON_SURDS[name](*args)
            return result
        if name in (*_DEGREES, "pow"):
            return args[0].power(Fraction(1, _DEGREES[name]) if len(args) < 2 else args[1].constant)
        if name == "floordiv":
            whole = self._floor(args[0] / args[1])
        elif name == "ceil":
            whole = -self._floor(-args[0])
        elif name in ("floor", "rint"):
            whole = self._floor(args[0] + Surd.of(0.5 if name == "rint" else 0))
        else:
            raise Inexact
        return Surd(self.term(whole))

    def _truncated(self, node: Expr) -> Expr:
        value = self.real(node)
        down = self._floor(value)
        if self.observed.span(node)[0] >= 0 or (value.divisor == 1 and not value.factor):
            return down
        if self.observed.span(node)[0] > -1:
            return ir.apply(Op.MAX, down, 0)
        return ir.select(down >= 0, down, -self._floor(-value))

    def _compared(self, op: Op, left: Surd, right: Surd) -> Expr:
        at_most, at_least = (self._floor(gap) >= 0 for gap in (right - left, left - right))
        return (
            ~at_least if op is Op.LT else at_most if op is Op.LE else ir.all_of([at_most, at_least])
        )

    def _integer(self, node: Expr) -> Expr:
        name = name_of(node)
        if node.op is Op.CONST:
            if abs(node.value) > 4 * _LARGEST:
                raise Inexact
            return ir.const(node.value, Type.BOOL if node.type is Type.BOOL else Type.INT)
        if name == "demand":
            return ir.TRUE
        if node.op is Op.CAST and node.args[0].type.is_float:
            return self._truncated(node.args[0])
        if node.op in COMPARISONS and any(arg.type.is_float for arg in node.args):
            return self._compared(node.op, *map(self.real, node.args))
        args = [self.number(arg) for arg in node.args]
        if name in ("cast", "again"):
            return args[0]
        if node.op is Op.LOOKUP:
            entries = node.value.entries
            table = self._tables.get(entries) or Table(self.fresh("table"), entries)
            self._tables[entries] = table
            return ir.lookup(table, bitwise.clamped(args[0], 0, len(entries) - 1))
        if node.op is Op.SELECT:
            return chosen(*args)
        if node.op is not Op.PRIMITIVE:
            return ir.apply(node.op, *args)
        if name in _DEGREES:
            return to_expr(self._root(self.term(args[0]), _DEGREES[name]))
        return self._primitive(node, name, args)

    def _primitive(self, node: Expr, name: str, args: list[Expr]) -> Expr:
        first, last = args[0], args[-1]
        spans = [self.observed.span(arg) for arg in node.args]
        if name in ("shl", "shr"):
            last = bitwise.power(2, last, spans[1][1] + 1)
        if name in ("floordiv", "shr") and last.op is Op.CONST and last.value > 0:
            return self.quotient(first, last.value)
        if name in ("floordiv", "floormod", "shr") and spans[1][0] >= 0:
            divisor = (
                last
                if last.op in (Op.CONST, Op.LOOKUP) or not self.total
                else ir.apply(Op.MAX, last, 1)
            )
            return first % divisor if name == "floormod" else first // divisor
        if name == "shl":
            return first * last
        if name == "power" and first.op is Op.CONST and first.value > 1:
            return bitwise.power(first.value, last, spans[1][1] + 1)
        if name == "power" and first.is_const(-1):
            return ir.select((last % 2).equals(0), 1, -1)
        first, last = (self.let("bits", self.simplified(arg)) for arg in (first, args[-1]))
        widths = [int(high).bit_length() for low, high in spans if low >= 0]
        if not widths and Op.CONST not in (first.op, last.op):
            raise Inexact
        width = min(widths, default=0)
        width = min(62, width + (width > 1))
        if name in ("popcount", "bit_length"):
            return (bitwise.ones if name == "popcount" else bitwise.length)(first, width + 1)
        if name not in ("and", "or", "xor"):
            raise Inexact
        common = bitwise.common_bits(first, last, width)
        return common if name == "and" else first + last - common * (2 if name == "xor" else 1)


def _steps(degree: int) -> tuple[int, ...]:
    return tuple(part.constant for part in power(Poly.of(UNKNOWN), degree).along(UNKNOWN)[1:])


def chosen(test: Expr, yes: Expr, no: Expr) -> Expr:
    """A choice between truth values is written as logic."""
    if yes.same(no):
        return yes
    if yes.type is Type.BOOL:
        return ir.any_of([ir.all_of([test, yes]), ir.all_of([~test, no])])
    return ir.select(test, yes, no)

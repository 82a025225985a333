"""Prints a user's function from the IR as C, inside the program that searches it."""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files

from snugmap.check.findings import Case
from snugmap.check.function import MAX_ROUNDS, Function
from snugmap.check.machine import LIBRARY, name_of
from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import Domain
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.domain.spec import Spec
from snugmap.emit.helpers import C_TYPES, literal
from snugmap.emit.kernels import spec_tests
from snugmap.emit.render import Renderer, indented
from snugmap.ir import expr as ir
from snugmap.ir.expr import COMPARISONS, LOGIC_OPS, RING_OPS, Expr, Op, Type
from snugmap.ir.interval import fits, hull, transfer, within
from snugmap.ir.program import (
    INDEX,
    Branch,
    Let,
    Loop,
    Span,
    Statement,
    coordinate_names,
    parameter_names,
    statements_in,
)

MAX_MARKS = 2**26  # points of a size that is checked for duplicates

_INT = (Type.I32.low, Type.I32.high)
_INFIX = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.AND: "&", Op.OR: "|"}
_INFIX |= {Op.LT: "<", Op.LE: "<=", Op.EQ: "=="}
# Every operation must round as it is written. Flags are never read, so both arms may be computed.
OPENING = """\
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off", "no-trapping-math")
#endif
"""


class Printer(Renderer):
    """Only numbers and the IR's own names reach the compiler."""

    def __init__(self, spec: Spec, inputs: dict[str, Span]) -> None:
        super().__init__(spec)
        self._spans = inputs

    def block(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            yield from super().block([statement])
            match statement:
                case Let(name=name, value=value):
                    self._spans[name] = self._span(value)
                case Branch(names=names, bodies=bodies):
                    for name, *arms in zip(names, *(body.results for body in bodies), strict=True):
                        self._spans[name] = hull(*map(self._span, arms))

    def _unbounded(self, node: Expr) -> Span | None:
        """Bounds on an integer before it must fit its type, in a quick call with no flag so far."""
        if node.op is Op.VAR:
            return self._spans.get(node.value)
        if node.type.is_float or node.op in COMPARISONS:
            return None
        if node.op is Op.CONST:
            return node.value, node.value
        if node.op is Op.CAST and node.args[0].type.is_float:
            return _INT
        spans = [self._span(arg) for arg in node.args]
        if name_of(node) in ("quot", "floordiv") and spans[1][0] > 0:
            low, high = transfer(Op.DIV, spans)
            return low, high + 1
        return None if node.op is Op.PRIMITIVE else transfer(node.op, spans, node.value)

    def _span(self, node: Expr) -> Span:
        span, type = self._unbounded(node), Type.I64 if node.type is Type.WIDE else node.type
        return span if span and fits(span, type) else (type.low, type.high)

    def _needs_flag(self, node: Expr) -> bool:
        """Quick 64-bit products and conversions work only on small operands."""
        if node.op is Op.CAST and node.type.is_float:
            source = node.args[0]
            return source.type.is_float or not within(self._span(source), (-(2**50), 2**50))
        if node.op not in RING_OPS:
            return True
        small = node.op is not Op.MUL or all(within(self._span(arg), _INT) for arg in node.args)
        return not (small and self._span(node) == self._unbounded(node))

    def name(self, variable: str) -> str:
        return f"snugmap_{variable}"

    def expr(self, node: Expr, context: int = 0) -> str:
        type, name = node.type, name_of(node)
        args = [self.expr(arg) for arg in node.args]
        if node.op is Op.VAR:
            return self.name(node.value)
        if node.op is Op.CONST:
            return _number(node.value, type)
        if node.op is Op.SELECT:
            return "({} ? {} : {})".format(*args)
        if node.op is Op.NOT:
            return f"!{args[0]}"
        if node.op is Op.LOOKUP:
            position = f"(unsigned){args[0]} % {len(node.value.entries)}u"
            return f"{self.helpers.table(node.value, type)}({position})"
        if node.op in COMPARISONS and node.args[0].type is not node.args[1].type:
            pairs = zip(args, node.args, strict=True)
            args = [
                a if e.type.is_float else f"snugmap_do_exactly_f64(call, {a})" for a, e in pairs
            ]
        if node.op in _INFIX and (type.is_float or node.op in COMPARISONS + LOGIC_OPS):
            return f"({args[0]} {_INFIX[node.op]} {args[1]})"
        if type.is_float and (name in LIBRARY or name == "abs"):
            return f"{'f' * (name == 'abs')}{name}{'f' * (type is Type.F32)}({', '.join(args)})"
        if node.op is Op.CAST:
            source = node.args[0].type
            if source.is_float == type.is_float and (source, type) != (Type.WIDE, Type.I64):
                return f"({C_TYPES[type]}){args[0]}"
            name = f"of_{source.name.lower()}"
        call = "call" if self._needs_flag(node) else "sure"
        return f"snugmap_do_{name}_{type.name.lower()}({call}, {', '.join(args)})"


def _number(value: float, type: Type) -> str:
    if type is Type.BOOL:
        return "true" if value else "false"
    if type.is_float:
        text = (
            value.hex() if math.isfinite(value) else f"{value}".upper().replace("INF", "INFINITY")
        )
        return f"(({C_TYPES[type]}){text})"
    if type is not Type.WIDE:
        return f"({literal(int(value), type)})"
    if abs(value) < 2**62:
        return f"(($_wide){value}ll)"
    high, low = divmod(int(value), 2**61)
    raised = f"snugmap_do_shl_wide(call, {_number(high, type)}, 61)"
    return f"({raised} | {low}ll)"


def _user(function: Function, printer: Printer) -> list[str]:
    """`got` takes the coordinates."""
    named = (*enumerate(parameter_names(8)), *enumerate(coordinate_names(8)))
    places = {name: f"size.value[{n}]" for n, name in named}
    lines = [
        f"const {C_TYPES[argument.type]} {printer.name(name)} = {places.get(name, 'index')};"
        for name, argument in function.arguments.items()
    ]
    lines += ["snugmap_call unread = {true}, *const sure = call->quick ? &unread : call;"]
    lines += printer.block(function.body.statements)
    lines += (f"got[{n}] = {printer.expr(e)};" for n, e in enumerate(function.body.results))
    arguments = "snugmap_call *call, snugmap_size size, snugmap_given index, snugmap_i64 *got"
    return [f"SNUGMAP_INLINE void snugmap_user({arguments}) {{", *indented(lines), "}"]


def _rows(domain: Domain) -> list[Expr]:
    """At each depth, whether two points lie in one row. A fractal in digit order has none."""
    keys: list[Expr] = []
    if isinstance(domain, AffineDomain):
        keys = list(domain.axes.values())
    elif isinstance(domain, SortedFractal):
        keys = [ir.var(direction.name) for direction in domain.order]
    primed = {name: ir.var(f"{name}'") for name in domain.coordinates}
    agree = [key.equals(key.substitute(primed)) for key in keys[: len(domain.coordinates) - 1]]
    return [ir.all_of(agree[: depth + 1]) for depth in range(len(agree))]


def function_source(function: Function, printer: Printer, wide: bool) -> str:
    """Defines snugmap_user. With `wide`, Python's integers get 128 bits and not 64."""
    user, integer = _user(function, printer), "__int128" if wide else "long long"
    given = function.arguments[INDEX].type.bits if INDEX in function.arguments else 64
    lines = [
        f"typedef {integer} snugmap_wide;",
        f"typedef unsigned {integer} snugmap_unsigned_wide;",
        files("snugmap.check").joinpath("machine.h").read_text(),
        f"typedef snugmap_u{max(32, min(64, given))} snugmap_given;",
        "typedef struct { snugmap_i64 value[SNUGMAP_PARAMETERS + 1]; } snugmap_size;",
        *printer.helpers.definitions.values(),
        *user,
    ]
    return "\n".join(lines).replace("$", "snugmap")


def search_source(case: Case, domain: Domain, wide: bool) -> str:
    spec, function = case.spec, case.function
    rows = {f"row{depth}": test for depth, test in enumerate(_rows(domain), 1)}
    same_row = "".join(f"depth == {name[3:]} ? snugmap_{name}(size, a, b) : " for name in rows)
    inputs = dict(zip(domain.parameters, case.limits, strict=True)) | {INDEX: (0, case.most - 1)}
    printer = Printer(spec, inputs)
    straight = not any(isinstance(s, Loop) for s in statements_in(function.body))
    settings = {
        "AXES": len(spec.variables),
        "PARAMETERS": len(spec.parameters),
        "DEPTHS": len(rows),
        "BASE": 0 if rows else len(spec.cells),
        "STRAIGHT": int(straight and not wide),
        "ROUNDS": MAX_ROUNDS,
        "MARKS": MAX_MARKS,
    }
    each = " ".join(f"X({n}, {name})" for n, name in enumerate(spec.variables))
    given = "".join(f", size.value[{n}]" for n in range(len(spec.parameters)))
    shared = [
        "static bool snugmap_open(snugmap_size size, $_domain *domain) {",
        f"    return $_init(domain{given});",
        "}",
        spec_tests(domain, **rows),
        "static bool snugmap_same_row(snugmap_size size, $_point a, $_point b, int depth) {",
        f"    return {same_row}true;",
        "}",
        files("snugmap.check").joinpath("search.h").read_text(),
    ]
    return "\n".join(
        [
            OPENING + case.header,
            *(f"#define SNUGMAP_{name} {value}" for name, value in settings.items()),
            f"#define SNUGMAP_EACH(X) {each}",
            function_source(function, printer, wide),
            "\n".join(shared).replace("$", spec.name),
        ]
    )

"""Prints lowered code as C, node for node. `$` stands for the map's name."""

import re
from collections.abc import Iterator, Sequence

from snugmap.domain.spec import Spec
from snugmap.emit.helpers import C_TYPES, Helpers, literal
from snugmap.ir.expr import Expr, Op, Type, cast
from snugmap.ir.program import (
    Bisection,
    Body,
    Branch,
    Estimate,
    Let,
    Locate,
    Loop,
    Reciprocal,
    Require,
    Statement,
    coordinate_names,
    defines,
    parameter_names,
)

# How tightly C binds. LOOSE is whatever is clearer in brackets wherever it is an operand.
_LOOSE, _OR, _AND, _COMPARE, _SUM, _PRODUCT, _UNARY = range(7)
_INFIX = {
    Op.OR: ("||", _OR),
    Op.AND: ("&&", _AND),
    Op.LT: ("<", _COMPARE),
    Op.LE: ("<=", _COMPARE),
    Op.EQ: ("==", _COMPARE),
    Op.ADD: ("+", _SUM),
    Op.SUB: ("-", _SUM),
    Op.MUL: ("*", _PRODUCT),
    Op.DIV: ("/", _PRODUCT),
    Op.MOD: ("%", _PRODUCT),
}
_WIDE_FORMS = {
    Op.ADD: "$_wide_fma($_widen(1), {0}, {1})",
    Op.SUB: "$_wide_fma($_widen(-1), {1}, {0})",
    Op.MUL: "$_wide_fma({0}, {1}, $_widen(0))",
    Op.CAST: "$_widen({0})",
    Op.CHOOSE: "$_wide_choose({0}, {value})",
    Op.LT: "($_wide_compare({0}, {1}) < 0)",
    Op.LE: "($_wide_compare({0}, {1}) <= 0)",
    Op.EQ: "($_wide_compare({0}, {1}) == 0)",
}


def indented(lines: Sequence[str] | Iterator[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _scales_unsigned(product: Expr) -> bool:
    value, factor = product.args
    return value.op is Op.CAST and value.args[0].type is Type.U32 and factor.op is Op.CONST


class Renderer:
    reserved: tuple[str, ...] = ("domain", "point", "count")

    def __init__(self, spec: Spec) -> None:
        self.helpers = Helpers()
        self.places: dict[str, str] = {}  # variables that are not locals, and how to reach them
        self._prefix = f"{spec.name}_"
        own = parameter_names(len(spec.parameters)) + coordinate_names(len(spec.variables))
        self._users = dict(zip(own, spec.parameters + spec.variables, strict=True))
        self._names = {"index": "index"}
        self._aliases: dict[str, str] = {}

    def name(self, variable: str) -> str:
        """A C name that is free, and begins with the user's name for what it belongs to."""
        variable = self._aliases.get(variable, variable)
        if variable not in self._names:
            name = re.sub(r"^[px]\d(?![^_])", lambda m: self._users.get(m[0], m[0]), variable)
            name = f"my{name}" if name.startswith(self._prefix) else name
            others = (user for own, user in self._users.items() if own != variable)
            taken = {*self.reserved, *others, *self._names.values()}
            while name in taken:
                name += "_"
            self._names[variable] = name
        return self._names[variable]

    def expr(self, node: Expr, context: int = _LOOSE) -> str:
        text, binding = self._expr(node)
        return f"({text})" if binding < context else text

    def _call(self, function: str, node: Expr) -> tuple[str, int]:
        return f"{function}({', '.join(map(self.expr, node.args))})", _UNARY

    def _expr(self, node: Expr) -> tuple[str, int]:
        args = node.args
        if node.op is Op.VAR:
            return self.places.get(node.value) or self.name(node.value), _UNARY
        if node.op is Op.CONST:
            return self._constant(node), _UNARY if node.value >= 0 else _PRODUCT
        if node.op is Op.SELECT and (masked := self._masked(node)):
            return masked, _UNARY
        if node.op is Op.SELECT:
            test, yes, no = self.expr(args[0], _OR), self.expr(args[1], _OR), self.expr(args[2])
            return f"{test} ? {yes} : {no}", _LOOSE
        if node.op is Op.CAST and args[0].type is Type.WIDE:
            return f"({C_TYPES[node.type]})$_narrow({self.expr(args[0])})", _UNARY
        if Type.WIDE in (node.type, args[0].type):
            self.helpers.wide()
            if node.op is Op.CAST and args[0].type is Type.U64:
                return self._call("$_widen_unsigned", node)
            return _WIDE_FORMS[node.op].format(*map(self.expr, args), value=node.value), _UNARY
        match node.op:
            case Op.NOT:
                return f"!{self.expr(args[0], _UNARY)}", _UNARY
            case Op.CAST if node.type.is_float and args[0].type is Type.U64:
                text, _ = self._call(self.helpers.to_double(), node)
                return ("(float)" if node.type is Type.F32 else "") + text, _UNARY
            case Op.CAST if args[0].type.is_float:
                return f"({C_TYPES[node.type]}){self.estimate(args[0])}", _UNARY
            case Op.CAST:
                return f"({C_TYPES[node.type]}){self.expr(args[0], _UNARY)}", _UNARY
            case Op.CHOOSE:
                return self._call(self.helpers.choose(node.value, args[0].type, node.type), node)
            case Op.ROOT:
                return self._call(self.helpers.root(node.value, node.type), node)
            case Op.LOOKUP:
                return self._call(self.helpers.table(node.value, node.type), node)
            case Op.MIN | Op.MAX | Op.ABS:
                return self._call(self.helpers.arithmetic(node.op, node.type), node)
            case Op.MUL if node.type is Type.F32 and _scales_unsigned(node):
                operands = f"{self.expr(args[0].args[0])}, {self.expr(args[1])}"
                return f"{self.helpers.scaled()}({operands})", _UNARY
            case Op.DIV if node.type is Type.F32:
                return self._call(self.helpers.divide(), node)
            case Op.DIV | Op.MOD if node.type.signed:
                return self._floored(node)
            case Op.ADD if node.type.is_float and args[1].op is Op.CONST and args[1].value < 0:
                return self._expr(args[0] - Expr(Op.CONST, (), node.type, -args[1].value))
            case Op.SUB if args[0].is_const(0) and node.type.signed:
                return f"-{self.expr(args[1], _UNARY)}", _PRODUCT
        symbol, binding = _INFIX[node.op]
        if node.op is Op.OR:  # compilers ask for brackets around && within ||
            sides = [self.expr(arg, _OR if arg.op is Op.OR else _COMPARE) for arg in args]
        else:
            sides = [
                self.expr(args[0], binding),
                self.expr(args[1], binding + (node.op is not Op.AND)),
            ]
        return f" {symbol} ".join(sides), binding

    def _masked(self, node: Expr) -> str | None:
        """`x < 0 ? y : 0` by the sign of x, which saves a GPU a comparison."""
        test, yes, no = node.args
        if test.op is not Op.LT or test.args[0].type is not Type.I32 or node.type.bits != 32:
            return None
        if not test.args[1].is_const(0) or not no.is_const(0):
            return None
        sign = f"({self.expr(test.args[0], _UNARY)} >> 31)"
        if yes.is_const(-1) and node.type.signed:
            return sign
        return f"({'(unsigned)' * node.type.wraps}{sign} & {self.expr(yes, _UNARY)})"

    def _floored(self, node: Expr) -> tuple[str, int]:
        top, bottom = node.args
        if bottom.op is not Op.CONST or bottom.value.bit_count() != 1:
            return self._call(self.helpers.arithmetic(node.op, node.type), node)
        if node.op is Op.DIV:
            return f"({self.expr(top, _UNARY)} >> {bottom.value.bit_length() - 1})", _UNARY
        return f"({self.expr(top, _UNARY)} & {literal(bottom.value - 1, node.type)})", _UNARY

    def _constant(self, node: Expr) -> str:
        if node.type is Type.BOOL:
            return "true" if node.value else "false"
        if node.type.is_float:
            return f"{float(node.value)!r}{'f' if node.type is Type.F32 else ''}"
        if node.type is not Type.WIDE:
            return literal(node.value, node.type)
        self.helpers.wide()
        high, low = divmod(node.value, 2**62)
        if high in (0, -1):
            return f"$_widen({node.value}ll)"
        above = self._constant(Expr(Op.CONST, (), Type.WIDE, high))
        return f"$_wide_fma({above}, $_widen({2**62}ll), $_widen({low}ll))"

    def estimate(self, value: Expr) -> str:
        return self.expr(value, _UNARY)

    def block(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            match statement:
                case Let(name=name, value=value):
                    target = (
                        self.places.get(name) or f"const {C_TYPES[value.type]} {self.name(name)}"
                    )
                    yield f"{target} = {self.expr(value)};"
                case Require(test=test) if not test.is_const(1):
                    yield f"if ({self.expr(~test)}) return false;"
                case Locate(method=Estimate() | Reciprocal() as guess):
                    yield from self.block(statement.leap)
                    target = f"const {C_TYPES[guess.type]} {self.name(guess.name)}"
                    yield f"{target} = {self._guess(guess)};  // exact, or 1 over"
                    yield from self.block(statement.finish)
                case Locate(method=Bisection() as search):
                    yield from self._bisection(search)
                    yield from self.block(statement.finish)
                case Branch(bodies=[body]):
                    yield from self._inline(statement.names, body)
                case Branch(bodies=[yes, no]) if not yes.statements and not no.statements:
                    yield from self._choices(statement, yes, no)
                case Branch():
                    yield from self._branch(statement)
                case Loop():
                    yield from self._loop(statement)

    def _guess(self, method: Estimate | Reciprocal) -> str:
        if isinstance(method, Reciprocal):
            operands = f"{self.expr(method.position)}, {self.expr(method.inverse)}"
            return f"{self.helpers.upper_half(method.type)}({operands}) + 1u"
        text = self.expr(cast(method.value, method.type))
        return (
            f"{self.helpers.arithmetic(Op.MAX, method.type)}(1, {text})" if method.raised else text
        )

    def _bisection(self, search: Bisection) -> Iterator[str]:
        """No jump depends on the position, so a warp stays together and a CPU predicts them all."""
        type, found = C_TYPES[search.length.type], self.name(search.name)
        probe, left, step, passed, cut = (
            self.name(search.probe),
            *(self.name(f"{search.name}_{role}") for role in ("left", "step", "passed", "cut")),
        )
        test = self.expr(search.test)
        yield from f"""\
{type} {found} = 0, {left} = {self.expr(search.length)};
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
while ({left} > 3) {{  // a CPU tests three slabs in the time of one
    const {type} {step} = {left} / 4;
    {type} {passed} = 0;
    for ({type} {cut} = 1; {cut} < 4; {cut}++) {{
        const {type} {probe} = {found} + {cut} * {step};
        {passed} += {test};
    }}
    {found} += {passed} * {step};
    {left} -= 3 * {step};
}}
#endif
for (; {left} > 1; {left} -= {left} / 2) {{
    const {type} {probe} = {found} + {left} / 2;
    {found} += ({test}) * ({left} / 2);
}}""".splitlines()

    def _assigning(self, names: Sequence[str], body: Body) -> Iterator[str]:
        yield from self.block(body.statements)
        for name, result in zip(names, body.results, strict=True):
            yield f"{self.name(name)} = {self.expr(result)};"

    def _inline(self, names: Sequence[str], body: Body) -> Iterator[str]:
        """A variable of the body that is a result takes the result's name from the start."""
        own = {name for statement in body.statements for name in defines(statement)}
        results = dict(zip(names, body.results, strict=True))
        self._aliases = {
            result.value: name
            for name, result in results.items()
            if result.op is Op.VAR and result.value in own
        }
        copies = (
            Let(n, result) for n, result in results.items() if n not in self._aliases.values()
        )
        yield from self.block([*body.statements, *copies])
        self._aliases = {}

    def _choices(self, branch: Branch, yes: Body, no: Body) -> Iterator[str]:
        """A compiler turns these into moves, where it would keep the jump of an `if`."""
        for name, first, second in zip(branch.names, yes.results, no.results, strict=True):
            test, one, other = (self.expr(e, _OR) for e in (branch.tests[0], first, second))
            yield f"const {C_TYPES[first.type]} {self.name(name)} = {test} ? {one} : {other};"

    def _branch(self, branch: Branch) -> Iterator[str]:
        for name, result in zip(branch.names, branch.bodies[0].results, strict=True):
            yield f"{C_TYPES[result.type]} {self.name(name)};"
        for position, body in enumerate(branch.bodies):
            test = (
                f"if ({self.expr(branch.tests[position])}) " if position < len(branch.tests) else ""
            )
            yield f"{'} else ' if position else ''}{test}{{"
            yield from indented(self._assigning(branch.names, body))
        yield "}"

    def _loop(self, loop: Loop) -> Iterator[str]:
        for name, value in zip(loop.names, loop.initial, strict=True):
            yield f"{C_TYPES[value.type]} {self.name(name)} = {self.expr(value)};"
        yield f"while ({self.expr(loop.test)}) {{"
        updates = [Let(f"{n}_next", e) for n, e in zip(loop.names, loop.body.results, strict=True)]
        yield from indented(self.block([*loop.body.statements, *updates]))
        yield from (f"    {self.name(name)} = {self.name(f'{name}_next')};" for name in loop.names)
        yield "}"

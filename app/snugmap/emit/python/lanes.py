"""Prints lowered code for many indices at once, in the machine types that the proof covers.

Every lane runs every arm of a branch, and keeps its own. So that the others do no harm, tables are
read within their bounds, divisors are at least 1, and loops have a fixed number of rounds.
"""

from collections.abc import Iterable, Iterator, Sequence

from snugmap.domain.spec import Spec
from snugmap.emit.helpers import Helpers
from snugmap.emit.python.integers import ARITHMETIC, BITS, CALL, IntegerRenderer
from snugmap.emit.render import indented
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import (
    MAX_ROUNDS,
    Bisection,
    Body,
    Branch,
    Estimate,
    Locate,
    Loop,
    Reciprocal,
    Statement,
    defines,
)

DTYPES = {
    Type.I32: "int32",
    Type.U32: "uint32",
    Type.I64: "int64",
    Type.U64: "uint64",
    Type.F32: "float32",
    Type.F64: "float64",
}


def _forms(library: str) -> dict[Op, tuple[str, int]]:
    return ARITHMETIC | {
        Op.AND: ("{0} & {1}", BITS),
        Op.OR: ("{0} | {1}", BITS),
        Op.NOT: ("~{0}", BITS),
        Op.SELECT: (f"{library}.where({{0}}, {{1}}, {{2}})", CALL),
        Op.MIN: (f"{library}.minimum({{0}}, {{1}})", CALL),
        Op.MAX: (f"{library}.maximum({{0}}, {{1}})", CALL),
        Op.ABS: (f"{library}.abs({{0}})", CALL),
    }


def _operand(text: str) -> str:
    return text if text.isidentifier() else f"({text})"


class _Helpers(Helpers):
    def __init__(self, renderer: "ArrayRenderer") -> None:
        super().__init__()
        self._renderer = renderer

    def cast(self, text: str, type: Type) -> str:
        return self._renderer.cast(_operand(text), type)

    def literal(self, value: int, type: Type) -> str:
        return str(value)

    def _function(self, name: str, type: Type, arguments: str, result: str, note: str = "") -> str:
        name = f"_{self._renderer.library}_{name}"
        head = f"{self._renderer.decorator}def {name}(t):"
        return self._define(name, f"{note.replace('//', '#')}{head}\n    return {result}")


class ArrayRenderer(IntegerRenderer):
    """`xp` is NumPy or CuPy."""

    library, decorator, forms = "xp", "", _forms("xp")
    square_root, cube_root = "xp.sqrt({0})", "xp.cbrt({0})"

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.helpers = _Helpers(self)
        self._uniform: set[str] = set()

    def function(self, body: Body, type: Type, constants: Iterable[str]) -> list[str]:
        """Its lines, the last of which is the results. Constants are the same in every lane."""
        self._uniform = set(constants)
        lines = list(self.block(body.statements))
        return [*lines, ", ".join(self.expr(self.spread(ir.cast(r, type))) for r in body.results)]

    def cast(self, operand: str, type: Type) -> str:
        return f'{operand}.astype("{DTYPES[type]}")'

    def typed(self, literal: str, type: Type) -> str:
        return f'xp.asarray({literal}, "{DTYPES.get(type, "bool")}")'

    def lookup(self, table: str, position: str, type: Type) -> str:
        return f'_table(xp, _$_{table}, "{DTYPES[type]}")[{position}]'

    def spread(self, value: Expr) -> Expr:
        """With one element for each lane. Arrays broadcast by themselves."""
        return value

    def _literal(self, node: Expr) -> str:
        value = node.value % (node.type.high + 1) if node.type.wraps else node.value
        return super()._expr(ir.const(value, node.type))[0]

    def _expr(self, node: Expr) -> tuple[str, int]:
        op, args, type = node.op, node.args, node.type
        if op is Op.CONST:
            return self.typed(self._literal(node), type), CALL
        if op is Op.CAST:
            return self.cast(self.expr(args[0], CALL), type), CALL
        if op is Op.CHOOSE:
            return (
                f"{self.helpers.choose(node.value, args[0].type, type)}({self.expr(args[0])})",
                CALL,
            )
        if op is Op.ROOT and node.value == 3:
            return self.applied(node, self.cube_root, CALL)
        if op is Op.LOOKUP:
            last = len(node.value.entries) - 1
            within = ir.apply(Op.MIN, ir.apply(Op.MAX, args[0], 0), last)
            return self.lookup(node.value.name, self.expr(within), type), CALL
        if op in (Op.DIV, Op.MOD) and not type.is_float:
            divisor = args[1] if args[1].op is Op.CONST else ir.apply(Op.MAX, args[1], 1)
            return self.divided(Expr(op, (args[0], divisor), type))
        return super()._expr(node)

    def divided(self, node: Expr) -> tuple[str, int]:
        return self.applied(node, *self.forms[node.op])

    def applied(self, node: Expr, template: str, binding: int) -> tuple[str, int]:
        """Beside a typed operand, a number needs no type of its own."""
        if len(node.args) > 1:
            *tests, first, second = node.args
            first = first if second.op is Op.CONST else self._bare(first)
            second = self._bare(second)
            node = Expr(node.op, (*tests, first, second), node.type, node.value)
        return super().applied(node, template, binding)

    def _bare(self, node: Expr) -> Expr:
        if node.op is not Op.CONST or node.type in (Type.BOOL, Type.F64):
            return node
        text = self._literal(node)
        self.places[text] = text
        return ir.var(text, node.type)

    def _guess(self, method: Estimate | Reciprocal) -> str:
        if isinstance(method, Estimate):
            guess = ir.cast(method.value, method.type)
            return self.expr(ir.apply(Op.MAX, 1, guess) if method.raised else guess)
        a, b = (ir.cast(factor, Type.U64) for factor in (method.position, method.inverse))
        word = 2**32
        if method.type is Type.U32:
            return self.expr(ir.cast(a * b // word, Type.U32) + 1)
        middle = a // word * (b % word) + a % word * (b % word) // word
        carry = (a % word * (b // word) + middle % word) // word
        return self.expr(a // word * (b // word) + middle // word + carry + 1)

    def _bisection(self, search: Bisection) -> Iterator[str]:
        found, probe, where = (
            self.name(search.name),
            self.name(search.probe),
            f"{self.library}.where",
        )
        beyond, passed = self.name(f"{found}_beyond"), self.name(f"{found}_passed")
        yield f"{found} = {self.expr(self.spread(ir.const(0, search.length.type)))}"
        yield f"{beyond} = {self.expr(self.spread(search.length))}"
        yield f"for _ in range({search.length.type.bits}):"
        yield f"    {probe} = {found} + (({beyond} - {found}) >> 1)"
        yield f"    {passed} = ({probe} == {found}) | ({self.expr(search.test)})"
        yield f"    {found} = {where}({passed}, {probe}, {found})"
        yield f"    {beyond} = {where}({passed}, {beyond}, {probe})"

    def _spreading(self, names: Sequence[str], body: Body) -> Iterator[str]:
        return self.results(names, Body(body.statements, tuple(map(self.spread, body.results))))

    def _branch(self, branch: Branch) -> Iterator[str]:
        if len(branch.tests) == 1 and branch.tests[0].names() <= self._uniform:
            for head, body in zip(
                (f"if {self.expr(branch.tests[0])}:", "else:"), branch.bodies, strict=True
            ):
                yield head
                yield from indented(self._spreading(branch.names, body))
            return
        yield from self.results(branch.names, branch.bodies[-1])
        for test, body in reversed(list(zip(branch.tests, branch.bodies, strict=False))):
            yield from self._keeping(branch.names, test, body)

    def _keeping(self, names: Sequence[str], test: Expr, body: Body) -> Iterator[str]:
        """Lanes that fail the test keep the values that they have."""
        yield from self.block(body.statements)
        pairs = zip(names, body.results, strict=True)
        kept = (Expr(Op.SELECT, (test, r, ir.var(name, r.type)), r.type) for name, r in pairs)
        yield from self.assign(names, list(kept))

    def _loop(self, loop: Loop) -> Iterator[str]:
        yield from self._spreading(loop.names, Body((), loop.initial))
        yield f"for _ in range({MAX_ROUNDS}):"
        yield from indented(self._keeping(loop.names, loop.test, loop.body))


class TritonRenderer(ArrayRenderer):
    """`zero` is an int32 with the shape of the function's arguments."""

    library, decorator, forms = "tl", "@triton.jit\n", _forms("tl")
    square_root, cube_root = "tl.sqrt({0})", "tl.exp2(tl.log2({0}) / 3)"

    def function(self, body: Body, type: Type, constants: Iterable[str]) -> list[str]:
        self._defined: set[str] = set()
        lines = super().function(body, type, constants)
        self._aliases = {}
        return lines

    def block(self, statements: Sequence[Statement]) -> Iterator[str]:
        """Triton wants one type for a name, so one that an earlier arm has used is not reused."""
        for statement in statements:
            names = defines(statement)
            if isinstance(statement, Locate) and (method := statement.method):
                names = (method.name, *([method.probe] if isinstance(method, Bisection) else []))
            for name in self._defined.intersection(names):
                self._aliases[name] = f"{self._aliases.get(name, name)}_"
            self._defined.update(names)
            yield from super().block([statement])

    def cast(self, operand: str, type: Type) -> str:
        return f"{operand}.to(tl.{DTYPES[type]})"

    def typed(self, literal: str, type: Type) -> str:
        return f"tl.full((), {literal}, tl.{DTYPES.get(type, 'int1')})"

    def lookup(self, table: str, position: str, type: Type) -> str:
        return self.cast(f"tl.load({self.name(f'{table}_table')} + {_operand(position)})", type)

    def spread(self, value: Expr) -> Expr:
        """So that a variable keeps its shape through a loop or a branch, as Triton demands."""
        self.places["zero@"] = "zero"
        zero = ir.var("zero@", Type.I32)
        if value.type is Type.BOOL:
            return Expr(Op.OR, (zero.equals(1), value), Type.BOOL)
        zero = ir.cast(zero, value.type)
        return zero if value.is_const(0) else Expr(Op.ADD, (zero, value), value.type)

    def divided(self, node: Expr) -> tuple[str, int]:
        dividend, divisor = node.args
        if not node.type.signed:
            return super().divided(node)
        if node.op is Op.DIV and divisor.op is Op.CONST and divisor.value.bit_count() == 1:
            return f"({self.expr(dividend, CALL)} >> {divisor.value.bit_length() - 1})", CALL
        operands = f"{self.expr(dividend)}, {self.expr(self._bare(divisor))}"
        return f"_floor_{node.op.value}({operands})", CALL


class TorchRenderer(IntegerRenderer):
    """For a spec's own condition, in which every name is a tensor of 64-bit integers."""

    forms = _forms("torch")

    def _expr(self, node: Expr) -> tuple[str, int]:
        if node.op in (Op.MIN, Op.MAX) and any(arg.op is Op.CONST for arg in node.args):
            tensor, limit = sorted(node.args, key=lambda arg: arg.op is Op.CONST)
            side = "max" if node.op is Op.MIN else "min"
            return f"torch.clamp({self.expr(tensor)}, {side}={limit.value})", CALL
        return super()._expr(node)

"""Prints lowered code for many indices at once, in the machine types that the proof covers.

Every lane runs every arm of a branch, and keeps its own. So that the others do no harm, tables are
read within their bounds, divisors are at least 1, and loops have a fixed number of rounds.
"""

from collections.abc import Iterator, Sequence

from snugmap.domain.spec import Spec
from snugmap.emit.helpers import Helpers
from snugmap.emit.python.integers import ARITHMETIC, BITS, CALL, PRODUCT, SUM, IntegerRenderer
from snugmap.emit.render import indented
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import MAX_ROUNDS, Bisection, Body, Branch, Estimate, Loop, Reciprocal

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


class _Helpers(Helpers):
    def __init__(self, renderer: "ArrayRenderer") -> None:
        super().__init__()
        self._renderer = renderer

    def cast(self, text: str, type: Type) -> str:
        return self._renderer.cast(text, type)

    def literal(self, value: int, type: Type) -> str:
        return str(value)

    def _function(self, name: str, type: Type, arguments: str, result: str, note: str = "") -> str:
        name = f"_{name}_{self._renderer.library}"
        head = f"{self._renderer.decorator}def {name}(t):"
        return self._define(name, f"{note.replace('//', '#')}{head}\n    return {result}")


class ArrayRenderer(IntegerRenderer):
    """`xp` is NumPy or CuPy. `uniform` names what is the same in every lane."""

    library, decorator, forms = "xp", "", _forms("xp")
    cube_root = "xp.cbrt({0})"

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.helpers = _Helpers(self)
        self.uniform: set[str] = set()

    def cast(self, text: str, type: Type) -> str:
        return f"{text if text.isidentifier() else f'({text})'}.astype({DTYPES[type]!r})"

    def typed(self, literal: str, type: Type) -> str:
        return f"xp.asarray({literal}, {DTYPES.get(type, 'bool')!r})"

    def lookup(self, table: str, position: str, type: Type) -> str:
        return f"_table(xp, _$_{table}, {DTYPES[type]!r})[{position}]"

    def _literal(self, node: Expr) -> str:
        value = node.value % (node.type.high + 1) if node.type.wraps else node.value
        return super()._expr(ir.const(value, node.type))[0]

    def _expr(self, node: Expr) -> tuple[str, int]:
        op, args, type = node.op, node.args, node.type
        if op is Op.CONST:
            return self.typed(self._literal(node), type), CALL
        if op is Op.CAST:
            return self.cast(self.expr(args[0]), type), CALL
        if op is Op.CHOOSE:
            return (
                f"{self.helpers.choose(node.value, args[0].type, type)}({self.expr(args[0])})",
                CALL,
            )
        if op is Op.ROOT:
            root = f"{self.library}.sqrt({{0}})" if node.value == 2 else self.cube_root
            return self.applied(node, root, CALL)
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
        """Beside a typed operand, an integer needs no type of its own."""
        values = node.args[1:] if node.op is Op.SELECT else node.args
        if binding != CALL and any(value.op is not Op.CONST for value in values):
            node = Expr(node.op, tuple(map(self._bare, node.args)), node.type, node.value)
        return super().applied(node, template, binding)

    def _bare(self, node: Expr) -> Expr:
        if node.op is not Op.CONST or node.type is Type.BOOL or node.type.is_float:
            return node
        text = self._literal(node)
        self.places[text] = f"({text})" if text.startswith("-") else text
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

    def spread(self, value: Expr) -> str:
        """With one element for each lane, so that a variable keeps its shape."""
        if value.type is Type.BOOL:
            return f"(zero != 0) | ({self.expr(value)})"
        return f"{self.cast('zero', value.type)} + {self.expr(value, PRODUCT)}"

    def _bisection(self, search: Bisection) -> Iterator[str]:
        found, probe, beyond = map(self.name, (search.name, search.probe, f"{search.name}_beyond"))
        passed, where = self.name(f"{search.name}_passed"), f"{self.library}.where"
        yield f"{found} = {self.cast('zero', search.length.type)}"
        yield f"{beyond} = {self.spread(search.length)}"
        yield f"for _ in range({search.length.type.bits}):"
        yield f"    {probe} = {found} + (({beyond} - {found}) >> 1)"
        yield f"    {passed} = ({probe} == {found}) | ({self.expr(search.test)})"
        yield f"    {found} = {where}({passed}, {probe}, {found})"
        yield f"    {beyond} = {where}({passed}, {beyond}, {probe})"

    def _spreading(self, names: Sequence[str], body: Body) -> Iterator[str]:
        yield from self.block(body.statements)
        yield from (
            self.assign([n], [self.spread(r)]) for n, r in zip(names, body.results, strict=True)
        )

    def _branch(self, branch: Branch) -> Iterator[str]:
        if len(branch.tests) == 1 and branch.tests[0].names() <= self.uniform:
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
        yield self.assign(names, [self.expr(value) for value in kept])

    def _loop(self, loop: Loop) -> Iterator[str]:
        yield from self._spreading(loop.names, Body((), loop.initial))
        yield f"for _ in range({MAX_ROUNDS}):"
        yield from indented(self._keeping(loop.names, loop.test, loop.body))


class TritonRenderer(ArrayRenderer):
    library, decorator, forms = "tl", "@triton.jit\n", _forms("tl")
    cube_root = "tl.exp2(tl.log2({0}) / 3)"

    def cast(self, text: str, type: Type) -> str:
        return f"tl.cast({text}, tl.{DTYPES[type]})"

    def typed(self, literal: str, type: Type) -> str:
        return f"tl.full((), {literal}, tl.{DTYPES.get(type, 'int1')})"

    def lookup(self, table: str, position: str, type: Type) -> str:
        return self.cast(f"tl.load({self.name(f'{table}_table')} + {position})", type)

    def divided(self, node: Expr) -> tuple[str, int]:
        """Triton's division truncates, so a negative remainder is made up for."""
        if not node.type.signed:
            return super().divided(node)
        if node.op is Op.DIV:
            return self.applied(node, "{0} // {1} - tl.where({0} % {1} < 0, 1, 0)", PRODUCT)[0], SUM
        return self.applied(node, "{0} % {1} + tl.where({0} % {1} < 0, {1}, 0)", PRODUCT)[0], SUM

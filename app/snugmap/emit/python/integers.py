"""Prints lowered code as Python on unbounded integers, which is what the proof says it means."""

from collections.abc import Iterator, Sequence

from snugmap.emit.render import Renderer, indented
from snugmap.ir.expr import Expr, Op, Type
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
)

# How tightly Python binds. A template takes operands that bind more tightly than it does.
CHOICE, OR, AND, NOT, COMPARE, BITS, SUM, PRODUCT, CALL = range(9)
Forms = dict[Op, tuple[str, int]]

ARITHMETIC: Forms = {
    Op.ADD: ("{0} + {1}", SUM),
    Op.SUB: ("{0} - {1}", SUM),
    Op.MUL: ("{0} * {1}", PRODUCT),
    Op.DIV: ("{0} // {1}", PRODUCT),
    Op.MOD: ("{0} % {1}", PRODUCT),
    Op.LT: ("{0} < {1}", COMPARE),
    Op.LE: ("{0} <= {1}", COMPARE),
    Op.EQ: ("{0} == {1}", COMPARE),
}


class IntegerRenderer(Renderer):
    reserved = (*Renderer.reserved, "self", "math", "range", "tl", "xp", "torch", "zero")
    forms = ARITHMETIC | {
        Op.AND: ("{0} and {1}", AND),
        Op.OR: ("{0} or {1}", OR),
        Op.NOT: ("not {0}", NOT),
        Op.SELECT: ("{1} if {0} else {2}", CHOICE),
        Op.MIN: ("min({0}, {1})", CALL),
        Op.MAX: ("max({0}, {1})", CALL),
        Op.ABS: ("abs({0})", CALL),
        Op.CHOOSE: ("_choose({0}, {value})", CALL),
        Op.ROOT: ("math.pow({0}, 1 / {value})", CALL),
        Op.LOOKUP: ("_$_{value.name}[{0}]", CALL),
    }

    def _expr(self, node: Expr) -> tuple[str, int]:
        if node.op is Op.VAR:
            return self.places.get(node.value) or self.name(node.value), CALL
        if node.op is Op.CONST:
            kind = bool if node.type is Type.BOOL else float if node.type.is_float else int
            return repr(kind(node.value)), CALL if node.value >= 0 else PRODUCT
        if node.op is Op.CAST:
            return self._expr(node.args[0])
        floating = node.op is Op.DIV and node.type.is_float
        return self.applied(node, *(("{0} / {1}", PRODUCT) if floating else self.forms[node.op]))

    def applied(self, node: Expr, template: str, binding: int) -> tuple[str, int]:
        tighter = CHOICE if binding == CALL else CALL if binding == BITS else binding + 1
        chains = binding in (OR, AND, SUM, PRODUCT) and len(node.args) == 2
        contexts = [binding if chains else tighter, tighter, tighter]
        operands = (
            self.expr(arg, context) for arg, context in zip(node.args, contexts, strict=False)
        )
        return template.format(*operands, value=node.value), binding

    def assign(self, names: Sequence[str], values: Sequence[str]) -> str:
        return f"{', '.join(map(self.name, names))} = {', '.join(values)}"

    def results(self, names: Sequence[str], body: Body) -> Iterator[str]:
        yield from self.block(body.statements)
        yield self.assign(names, [self.expr(result) for result in body.results])

    def block(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            match statement:
                case Let(name=name, value=value):
                    yield f"{self.places.get(name) or self.name(name)} = {self.expr(value)}"
                case Require(test=test) if not test.is_const(1):
                    yield from (f"if {self.expr(~test)}:", "    raise self._refusal()")
                case Locate(method=Bisection() as search):
                    yield from self._bisection(search)
                    yield from self.block(statement.finish)
                case Locate(method=Estimate() | Reciprocal() as guess):
                    yield f"{self.name(guess.name)} = {self._guess(guess)}  # exact, or 1 over"
                    yield from self.block(statement.finish)
                case Branch(bodies=[body]):
                    yield from self.results(statement.names, body)
                case Branch():
                    yield from self._branch(statement)
                case Loop():
                    yield from self._loop(statement)

    def _guess(self, method: Estimate | Reciprocal) -> str:
        if isinstance(method, Reciprocal):
            return f"({self.expr(method.position * method.inverse)} >> {method.type.bits}) + 1"
        text = f"int({self.expr(method.value)})"
        return f"max(1, {text})" if method.raised else text

    def _bisection(self, search: Bisection) -> Iterator[str]:
        found, probe, beyond = map(self.name, (search.name, search.probe, f"{search.name}_beyond"))
        yield f"{found}, {beyond} = 0, {self.expr(search.length)}"
        yield f"while {beyond} - {found} > 1:"
        yield f"    {probe} = ({found} + {beyond}) // 2"
        passed = self.expr(search.test, OR)
        yield f"    {found}, {beyond} = ({probe}, {beyond}) if {passed} else ({found}, {probe})"

    def _branch(self, branch: Branch) -> Iterator[str]:
        heads = [
            f"{'elif' if n else 'if'} {self.expr(test)}:" for n, test in enumerate(branch.tests)
        ]
        for head, body in zip([*heads, "else:"], branch.bodies, strict=True):
            yield head
            yield from indented(self.results(branch.names, body))

    def _loop(self, loop: Loop) -> Iterator[str]:
        yield self.assign(loop.names, [self.expr(value) for value in loop.initial])
        yield f"while {self.expr(loop.test)}:"
        yield from indented(self.results(loop.names, loop.body))


class TorchRenderer(IntegerRenderer):
    """For a spec's own condition, in which every name is a tensor of 64-bit integers."""

    forms = ARITHMETIC | {
        Op.AND: ("{0} & {1}", BITS),
        Op.OR: ("{0} | {1}", BITS),
        Op.NOT: ("torch.logical_not({0})", CALL),
        Op.SELECT: ("torch.where({0}, {1}, {2})", CALL),
        Op.MIN: ("torch.minimum(zero + ({0}), zero + ({1}))", CALL),
        Op.MAX: ("torch.maximum(zero + ({0}), zero + ({1}))", CALL),
        Op.ABS: ("torch.abs({0})", CALL),
    }

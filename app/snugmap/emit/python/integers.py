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

_GLOBALS = "self math range tl xp torch zero"
# A constant is kept as self._name, beside these.
_METHODS = """
    at_points column_span contains contains_lanes full full_lanes map map_lanes mask_mod next
    next_lanes overhangs ranges rank rank_lanes refusal require_plane row_span run test
"""


class IntegerRenderer(Renderer):
    reserved = (*Renderer.reserved, *_GLOBALS.split(), *_METHODS.split())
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
    square_root = "math.sqrt({0})"

    def _expr(self, node: Expr) -> tuple[str, int]:
        if node.op is Op.VAR:
            return self.places.get(node.value) or self.name(node.value), CALL
        if node.op is Op.CONST:
            kind = bool if node.type is Type.BOOL else float if node.type.is_float else int
            return repr(kind(node.value)), CALL if node.value >= 0 else PRODUCT
        if node.op is Op.CAST:
            truncates = node.args[0].type.is_float
            return self.applied(node, "int({0})", CALL) if truncates else self._expr(node.args[0])
        if node.op is Op.SUB and node.args[0].is_const(0) and node.type.signed:
            return f"-{self.expr(node.args[1], CALL)}", PRODUCT
        if node.op is Op.ROOT and node.value == 2:
            return self.applied(node, self.square_root, CALL)
        floating = node.op is Op.DIV and node.type.is_float
        return self.applied(node, *(("{0} / {1}", PRODUCT) if floating else self.forms[node.op]))

    def applied(self, node: Expr, template: str, binding: int) -> tuple[str, int]:
        tighter = CHOICE if binding == CALL else CALL if binding == BITS else binding + 1
        chains = binding in (OR, AND, SUM, PRODUCT) or (
            binding == BITS and node.args[0].op is node.op is not Op.NOT
        )
        contexts = [binding if chains else tighter, tighter, tighter]
        operands = (
            self.expr(arg, context) for arg, context in zip(node.args, contexts, strict=False)
        )
        return template.format(*operands, value=node.value), binding

    def assign(self, names: Sequence[str], values: Sequence[Expr]) -> Iterator[str]:
        """One a line, unless a value reads a name that would have changed by then."""
        targets, texts = list(map(self.name, names)), [self.expr(value) for value in values]
        if any(not value.names().isdisjoint(names[:n]) for n, value in enumerate(values)):
            targets, texts = [", ".join(targets)], [", ".join(texts)]
        yield from (f"{target} = {text}" for target, text in zip(targets, texts, strict=True))

    def results(self, names: Sequence[str], body: Body) -> Iterator[str]:
        yield from self.block(body.statements)
        yield from self.assign(names, body.results)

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
                    yield from self.block(statement.leap)
                    yield "# Exact, or 1 over."
                    yield f"{self.name(guess.name)} = {self._guess(guess)}"
                    yield from self.block(statement.finish)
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
        arms = [list(self.results(branch.names, body)) for body in branch.bodies]
        if all(arm == arms[0] for arm in arms):  # they differ only in their machine types
            yield from arms[0]
            return
        for head, arm in zip([*heads, "else:"], arms, strict=True):
            yield from (head, *indented(arm))

    def _loop(self, loop: Loop) -> Iterator[str]:
        yield from self.assign(loop.names, loop.initial)
        yield f"while {self.expr(loop.test)}:"
        yield from indented(self.results(loop.names, loop.body))

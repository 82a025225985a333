"""Gives every operation the narrowest machine type that its bounds allow.

Sums and products commute with wrap-around, so only a value that is compared, divided, widened or
converted has to fit its type. The proof checks the outcome, and trusts none of these choices.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from snugmap.emit.estimates import AsFloat, estimate, leap
from snugmap.emit.helpers import MAX_ORDER
from snugmap.errors import NoMap
from snugmap.ir import expr as ir
from snugmap.ir.expr import COMPARISONS, LOGIC_OPS, RING_OPS, Expr, Op, Type, cast
from snugmap.ir.floats import Unbounded
from snugmap.ir.interval import Located, fits, hull, located, meet, span_of, transfer, within
from snugmap.ir.program import (
    FLOAT_EXACT,
    MAX_COUNT,
    TESTS,
    Bisection,
    Body,
    Branch,
    Estimate,
    Let,
    Locate,
    Loop,
    Program,
    Reciprocal,
    Require,
    Series,
    Span,
    Statement,
)
from snugmap.ir.symbolic import scaled_start, series_start, size_before, slab_size

_UNSIGNED = {Type.I32: Type.U32, Type.I64: Type.U64}
_MODULAR_OPS = (*RING_OPS, Op.CHOOSE, Op.SELECT)
_LOOP_SPAN = (-(2**62), 2**62)


def narrowest(span: Span) -> Type:
    for type in (Type.I32, Type.U32, Type.U64, Type.I64, Type.WIDE):
        if fits(span, type):
            return type
    raise NoMap("an intermediate value may need more than 256 bits")


def lower(program: Program) -> Program:
    constants = _Lowering(program, "init")
    init = constants.function(program.init)
    outputs = {"map": Type.U32, "next": Type.U32} | dict.fromkeys(TESTS, Type.BOOL)
    bodies = {
        name: _Lowering(program, name, constants).function(body, outputs.get(name))
        for name, body in program.functions().items()
    }
    return replace(program, init=init, **bodies)  # type: ignore[arg-type]


class _Lowering:
    def __init__(self, program: Program, function: str, outer: "_Lowering | None" = None) -> None:
        self.program = program
        self.may_be_wide = function == "init"
        self.types: dict[str, Type] = dict(outer.types) if outer else {}
        self.spans: dict[str, Span] = dict(outer.spans) if outer else {}
        self._known: dict[Expr, Span] = {}
        for name, (type, span) in program.inputs(function).items():
            self.types[name], self.spans[name] = type, span

    def function(self, body: Body, output: Type | None = None) -> Body:
        """By default the result is an index."""
        statements = self.block(body.statements)
        output = output or self.program.index_type
        if output is Type.BOOL:
            return Body(statements, tuple(map(self.test, body.results)))
        point = output is Type.U32 and len(body.results) == len(self.program.extents)
        return Body(
            statements,
            tuple(
                self.build(e, Type.I32 if point and self.native(e, Type.I32) else output)
                for e in body.results
            ),
        )

    def scope(self) -> "_Lowering":
        inner = copy(self)
        inner.types, inner.spans = dict(self.types), dict(self.spans)
        inner._known = {}
        return inner

    def span(self, expr: Expr) -> Span:
        """Remembered by identity, since each level of an expression asks about all below it."""
        if not expr.args:
            return span_of(expr, self.spans)
        if expr not in self._known:
            self._known[expr] = transfer(expr.op, [self.span(a) for a in expr.args], expr.value)
        return self._known[expr]

    def holder(self, span: Span) -> Type:
        """The type for a value that is stored or divided. What may not fit is left to the proof."""
        type = narrowest(meet(span, (Type.WIDE.low, Type.WIDE.high)))
        return Type.I64 if type is Type.WIDE else type

    def exact(self, expr: Expr) -> Expr:
        if expr.type is Type.BOOL:
            return self.test(expr)
        if expr.op is Op.VAR:
            return ir.var(expr.value, self.types[expr.value])
        if expr.op is Op.CONST or expr.op in _MODULAR_OPS:
            return self.build(expr, self.holder(self.span(expr)))
        spans = [self.span(arg) for arg in expr.args]
        if expr.op is Op.LOOKUP:
            type = Type.U32 if fits(self.span(expr), Type.U32) else Type.U64
            return Expr(Op.LOOKUP, (self.build(expr.args[0], Type.I32),), type, expr.value)
        if expr.op is Op.MOD and spans[0][0] >= 0 and spans[0][1] < spans[1][0]:
            return self.exact(expr.args[0])
        type = self.holder(hull(*spans, self.span(expr)))
        if expr.op in (Op.DIV, Op.MOD) and spans[0][0] >= 0:
            type = _UNSIGNED.get(type, type)
        return Expr(expr.op, tuple(self.build(arg, type) for arg in expr.args), type)

    def unsigned(self, expr: Expr) -> bool:
        """Whether all operands are unsigned, so that signed arithmetic would only add casts."""
        if expr.op is Op.VAR:
            return self.types[expr.value].wraps
        if expr.op in (Op.DIV, Op.MOD):
            return self.span(expr.args[0])[0] >= 0
        if expr.op not in _MODULAR_OPS:
            return expr.op is Op.LOOKUP
        operands = expr.args[1:] if expr.op is Op.SELECT else expr.args
        varying = [operand for operand in operands if operand.op is not Op.CONST]
        return bool(varying) and all(map(self.unsigned, varying))

    def reads_wide(self, expr: Expr) -> bool:
        return any(self.types[name] is Type.WIDE for name in expr.names())

    def native(self, expr: Expr, type: Type) -> bool:
        """Whether signed arithmetic is sure not to overflow."""
        if not fits(self.span(expr), type) or (expr.op is Op.CHOOSE and type is not Type.WIDE):
            return False
        operands = expr.args[1:] if expr.op is Op.SELECT else expr.args
        return expr.op not in _MODULAR_OPS or all(self.native(arg, type) for arg in operands)

    def build(self, expr: Expr, type: Type) -> Expr:
        """An expression of this type: exact if signed, and otherwise right modulo its range."""
        if expr.op is Op.CONST:
            return ir.const(expr.value, type)
        if expr.op not in _MODULAR_OPS:
            return cast(self.exact(expr), type)
        if self.unsigned(expr) and fits(self.span(expr), Type.U32):
            if type is not Type.U32:
                return cast(self.build(expr, Type.U32), type)
        elif type is not Type.I32 and self.native(expr, Type.I32):
            return cast(self.build(expr, Type.I32), type)
        if type is Type.WIDE and fits(self.span(expr), Type.I64) and not self.reads_wide(expr):
            return cast(self.build(expr, Type.I64), type)
        if type in _UNSIGNED and not self.native(expr, type):
            return cast(self.build(expr, _UNSIGNED[type]), type)
        if expr.op is Op.SELECT:
            arms = (self.build(arm, type) for arm in expr.args[1:])
            return ir.select(self.test(expr.args[0]), *arms)
        if expr.op is Op.CHOOSE:
            if expr.value > MAX_ORDER:
                raise NoMap(f"its counts are polynomials of a degree above {MAX_ORDER}")
            low, high = self.span(expr.args[0])
            top = Type.I32 if fits((low - expr.value, high), Type.I32) else Type.I64
            return Expr(Op.CHOOSE, (self.build(expr.args[0], top),), type, expr.value)
        return Expr(expr.op, tuple(self.build(arg, type) for arg in expr.args), type)

    def test(self, expr: Expr) -> Expr:
        low, high = self.span(expr)
        if low == high:
            return ir.const(low, Type.BOOL)
        if expr.op in COMPARISONS:
            span = hull(*map(self.span, expr.args))
            type = narrowest(span) if self.may_be_wide else self.holder(span)
            if span[0] >= 0 and any(map(self.unsigned, expr.args)):
                type = _UNSIGNED.get(type, type)
            return ir.apply(expr.op, *(self.build(arg, type) for arg in expr.args))
        if expr.op in LOGIC_OPS or expr.op is Op.SELECT:
            return ir.apply(expr.op, *map(self.test, expr.args))
        return expr

    def block(self, statements: Sequence[Statement]) -> tuple[Statement, ...]:
        lowered: list[Statement] = []
        for statement in statements:
            match statement:
                case Let():
                    lowered.append(self.let(statement))
                case Require():
                    lowered.append(Require(self.test(statement.test)))
                case Locate():
                    lowered += self.locate(statement)
                case Branch():
                    lowered.append(self.branch(statement))
                case Loop():
                    lowered.append(self.loop(statement))
        return tuple(lowered)

    def declare(self, name: str, span: Span, like: Expr) -> Type:
        self.types[name] = Type.BOOL if like.type is Type.BOOL else self.holder(span)
        self.spans[name] = meet(span, (self.types[name].low, self.types[name].high))
        self._known.clear()
        return self.types[name]

    def assigned(self, value: Expr, type: Type) -> Expr:
        return self.test(value) if type is Type.BOOL else self.build(value, type)

    def let(self, let: Let) -> Let:
        span, like = self.span(let.value), let.value
        claim = let.span or ((0, MAX_COUNT[self.program.bits]) if let.wraps else None)
        roomy = fits(span, Type.I64) or fits(span, Type.U64)
        if let.wraps and not (roomy and claim and within(span, claim)):
            span = meet(span, claim)
            type = Type.U32 if fits(span, Type.U32) else self.program.index_type
            value = self.build(like, type)
            self.types[let.name], self.spans[let.name] = type, span
            return replace(let, value=value)
        if self.may_be_wide and not claim and not roomy:
            self.types[let.name], self.spans[let.name] = narrowest(span), span
            return replace(let, value=self.build(like, Type.WIDE))
        type = self.declare(let.name, meet(span, claim), like)
        if type is Type.I32 and self.spans[let.name][0] >= 0 and self.unsigned(like):
            type = self.types[let.name] = Type.U32
        return replace(let, value=self.assigned(like, type))

    def branch(self, branch: Branch) -> Branch:
        tests = tuple(map(self.test, branch.tests))
        arms = [(self.scope(), body) for body in branch.bodies]
        blocks = [scope.block(body.statements) for scope, body in arms]
        types = []
        for position, (name, claim) in enumerate(zip(branch.names, branch.spans, strict=True)):
            span = hull(*(scope.span(body.results[position]) for scope, body in arms))
            types.append(self.declare(name, meet(span, claim), branch.bodies[0].results[position]))
        bodies = (
            Body(block, tuple(map(scope.assigned, body.results, types)))
            for block, (scope, body) in zip(blocks, arms, strict=True)
        )
        return replace(branch, tests=tests, bodies=tuple(bodies))

    def loop(self, loop: Loop) -> Loop:
        types = [
            self.declare(n, _LOOP_SPAN, e) for n, e in zip(loop.names, loop.initial, strict=True)
        ]
        initial = tuple(map(self.assigned, loop.initial, types))
        block = self.block(loop.body.statements)
        body = Body(block, tuple(map(self.assigned, loop.body.results, types)))
        return Loop(loop.names, initial, self.test(loop.test), body)

    def locate(self, locate: Locate) -> list[Statement]:
        bounds = located(locate, self.spans)
        series, label = locate.series, locate.slab.removesuffix("_slab")
        before = []
        position = locate.position
        if (
            position.op is not Op.VAR
            or self.types[position.value].bits > narrowest(bounds.position).bits
        ):
            before.append(self.let(Let(f"{label}_position", position, bounds.position)))
            position = ir.var(before[-1].name)

        slab, found = ir.var(locate.slab), ir.var(f"{label}_guess")
        method: Estimate | Reciprocal | Bisection | None
        leaping: tuple[Let, ...] = ()
        if series.inverse:
            type = Type.U32 if series.most <= Type.U32.high else Type.U64
            operands = self.build(position, type), self.build(series.inverse, type)
            method = Reciprocal(found.value, *operands)
        else:
            method, leaping = self._estimate(label, series, position, bounds)
        if method:
            self.declare(found.value, (0, bounds.slab[1] + 1), position)
            self.types[method.name] = method.type
            past = ir.var(f"{label}_past")
            finish = []
            if leaping:
                total = ir.var(leaping[0].name) + ir.var(method.name)
                finish.append(Let(found.value, total, (0, bounds.slab[1] + 1)))
            if bounds.size <= Type.I32.high:  # then 32 bits hold the difference, and its sign
                finish += _beyond_start(past.value, series, position, found, bounds.size)
                over, back = past < 0, size_before(series.differences, found)
            else:
                over = ir.var(f"{label}_overshot", Type.BOOL)
                before_it = series_start(series.differences, found)
                start = Let(f"{label}_guess_start", before_it, (0, series.most))
                finish += [start, Let(over.value, position < ir.var(start.name))]
                past, back = position - ir.var(start.name), slab_size(series.differences, slab)
            finish += [
                Let(locate.slab, found + ir.select(over, -1, 0), bounds.slab),
                Let(locate.rest, past + ir.select(over, back, 0), bounds.rest),
            ]
        else:
            length = (1, max(1, self.span(series.length)[1]))
            test = self._reaches(series, position, f"{label}_probe", (0, length[1]))
            count = self.build(series.length, self.types[f"{label}_probe"])
            self.types[found.value], self.spans[found.value] = count.type, (0, length[1])
            method = Bisection(found.value, f"{label}_probe", test, count)
            finish = [
                Let(locate.slab, found, bounds.slab),
                Let(locate.rest, position - series_start(series.differences, slab), bounds.rest),
            ]
        steps = tuple(map(self.let, finish))
        lowered = replace(locate, position=position, method=method, finish=steps, leap=leaping)
        return [*before, lowered]

    def _reaches(self, series: Series, position: Expr, probe: str, span: Span) -> Expr:
        """Whether a slab starts at or before the position. Scaling both sides saves divisions."""
        self.types[probe] = _UNSIGNED.get(narrowest(span), narrowest(span))
        self.spans[probe] = span
        scale, start = scaled_start(series.differences, ir.var(probe))
        exact = all(fits(self.span(d), Type.I64) for d in series.differences)
        if not exact or scale * series.most > Type.U64.high:
            scale, start = 1, series_start(series.differences, ir.var(probe))
        position *= scale
        starts = meet(self.span(start), (0, scale * series.most))
        type = self.holder(hull(starts, self.span(position)))
        if type.bits == 64:  # widened once, and not after each of the first steps
            self.spans[probe] = (0, Type.I64.high)
            self._known.clear()
            type = Type.U64
        return self.build(start, type) <= self.build(position, type)

    def _converter(self, series: Series, position: Expr, bounds: Located) -> AsFloat:
        def as_float(order: int | None, type: Type) -> Expr:
            source = position if order is None else series.differences[order]
            if order and not fits(self.span(source), Type.I64):
                raise Unbounded
            limits = {None: bounds.position, 0: (0, series.most)}
            span = meet(self.span(source), limits.get(order, (0, Type.I64.high)))
            integer = self.holder(span)
            if integer is Type.U64 and (span[1] >= FLOAT_EXACT or type is Type.F32):
                integer = Type.I64
            return cast(self.build(source, integer), type)

        return as_float

    def _estimate(
        self, label: str, series: Series, position: Expr, bounds: Located
    ) -> tuple[Estimate | None, tuple[Let, ...]]:
        """With the leap before it, if any. Most GPUs take two floats far faster than one double."""
        name, last = f"{label}_guess", bounds.slab[1]
        as_float = self._converter(series, position, bounds)
        if single := estimate(name, series, last, Type.F32, as_float):
            return single, ()
        if series.most > Type.U32.high or not (first := leap(series, last, as_float)):
            return estimate(name, series, last, Type.F64, as_float), ()
        value, reach = first
        landing, left, size = (ir.var(f"{label}_leap{role}") for role in ("", "_left", "_size"))
        self.types[landing.value], self.spans[landing.value] = value.type, bounds.slab
        differences = series.differences
        remaining = position - series_start(differences, landing)
        lets = [Let(landing.value, value), self.let(Let(left.value, remaining, bounds.position))]
        if len(differences) > 1:
            lets.append(
                self.let(Let(size.value, slab_size(differences, landing), (0, series.most)))
            )
            series = replace(series, differences=(size, *differences[1:]))
        as_float = self._converter(series, left, bounds)
        step = estimate(f"{label}_step", series, reach, Type.F32, as_float)
        if not step:
            return None, ()
        self.spans[step.name] = (0, reach + 1)
        return replace(step, reach=reach), tuple(lets)


def _beyond_start(name: str, series: Series, position: Expr, slab: Expr, size: int) -> list[Let]:
    """The position less the slab's start. Doubled, a quadratic needs one product and no halving."""
    scale, start = scaled_start(series.differences, slab)
    if scale == 2 and 2 * size <= Type.I32.high:
        doubled = Let(f"{name}_twice", position * 2 - start, (-2 * size, 2 * size))
        return [doubled, Let(name, ir.var(doubled.name) // 2)]
    start = start if scale == 1 else series_start(series.differences, slab)
    return [Let(name, position - start, (-size, size))]

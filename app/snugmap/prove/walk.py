"""Runs a lowered body symbolically, along every path, and demands that no value is lost.

Each machine value is paired with the unbounded integer that it stands for. A signed value must
equal it. An unsigned one need only agree modulo its range, until something looks at it.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import count
from typing import Protocol

from snugmap.ir.expr import COMPARISONS, LOGIC_OPS, RING_OPS, Expr, Op, Type
from snugmap.ir.interval import Located, located, meet, transfer, within
from snugmap.ir.outline import all_hold
from snugmap.ir.program import (
    FLOAT_EXACT,
    MAX_ROUNDS,
    Bisection,
    Body,
    Branch,
    Estimate,
    Let,
    Locate,
    Loop,
    Reciprocal,
    Require,
    Span,
    Statement,
)
from snugmap.ir.symbolic import NotPolynomial, combine
from snugmap.ir.terms import ALWAYS, Cond, Poly, either, every, partial_sum
from snugmap.prove.estimate import require_close, require_reciprocal
from snugmap.prove.path import Path as Path
from snugmap.prove.path import Value as Value
from snugmap.prove.verdict import Refuted, Unknown

MAX_PATHS = 20_000


class Theory(Protocol):
    def possible(self, facts: Sequence[Cond]) -> bool: ...

    def require(self, claim: str, facts: Sequence[Cond], goal: Cond) -> None: ...


class Walker:
    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        self.function = ""
        self.obligations = 0
        self._serial = count()
        self.definitions: dict[str, Cond] = {}  # true on every path, by the variable they are for
        self._paths = 0

    def require(self, claim: str, path: Path, goal: Cond) -> None:
        self.obligations += 1
        if path.states(goal):
            return
        parts = goal.args if goal.kind == "and" else (goal,)
        goal = every(part for part in parts if not path.states(part))
        self._discharge(f"{self.function}: {claim}", path, goal)

    def _discharge(self, claim: str, path: Path, goal: Cond) -> None:
        self.theory.require(claim, [*path.facts, *self._defining([goal, *path.facts])], goal)

    def _defining(self, pending: list[Cond]) -> list[Cond]:
        """The definitions of the variables in these conditions, and of those in turn."""
        found: dict[str, Cond] = {}
        while pending and self.definitions:
            for name in sorted(self.definitions.keys() & pending.pop().atoms - found.keys()):
                found[name] = self.definitions[name]
                pending.append(found[name])
        return list(found.values())

    def _fresh(self, name: str) -> Poly:
        return Poly.of(f"{name}.{next(self._serial)}")

    def bounded(self, claim: str, path: Path, value: Value, span: Span | None) -> Value:
        if span is None:
            return value
        self.require(claim, path, ALWAYS if within(value.span, span) else value.term.between(*span))
        return value._replace(span=meet(value.span, span))

    def _fitted(self, path: Path, value: Value, type: Type, what: str) -> Value:
        return self.bounded(f"{what} fits {type.name}", path, value, (type.low, type.high))

    def _seen(self, path: Path, expr: Expr) -> Value:
        value = self.value(path, expr)
        what = f"`{expr.value}`" if expr.op is Op.VAR else f"the result of {expr.op.value}"
        return self._fitted(path, value, value.type, what) if value.type.wraps else value

    def value(self, path: Path, node: Expr) -> Value:
        if not _well_typed(node, path):
            raise Refuted(f"{self.function}: the operands of {node.op.value} have its type")
        if node.op is Op.VAR:
            return path.values[node.value]
        modular = node.op in (*RING_OPS, Op.SELECT) or (
            node.op is Op.CAST and node.type.bits <= node.args[0].type.bits
        )
        args = [(self.value if modular else self._seen)(path, arg) for arg in node.args]
        if node.op in (Op.DIV, Op.MOD):
            self.bounded("a divisor is positive", path, args[1], (1, node.type.high))
        elif node.op is Op.LOOKUP:
            self.bounded(
                "a table is read within it", path, args[0], (0, len(node.value.entries) - 1)
            )
        elif node.op is Op.CHOOSE:
            room = (args[0].type.low + node.value, args[0].type.high)
            self.bounded("the factors of a binomial fit", path, args[0], room)
            if node.value >= 4:  # its helper takes an exact C(top - 1, 2) first
                self.bounded("a binomial's top is small", path, args[0], (-(2**31), 2**32))
        try:
            term = combine(node, [arg.term for arg in args])
        except NotPolynomial:
            term = self._divided(node.op, args[0].term, args[1].term)
        span = transfer(node.op, [a.span for a in args], node.value) if args else (node.value,) * 2
        result = Value(term, span, node.type)
        if node.type.signed:
            return self._fitted(path, result, node.type, f"the result of {node.op.value}")
        return result

    def _divided(self, op: Op, top: Poly, bottom: Poly) -> Poly:
        quotient = Poly.of(name := f"quotient.{top.key}.{bottom.key}")
        remainder = top - quotient * bottom
        self.definitions[name] = (bottom <= 0) | remainder.between(0, bottom - 1)
        return quotient if op is Op.DIV else remainder

    def body(self, path: Path, body: Body) -> Iterator[tuple[Path, list[Value]]]:
        for end in self._through(path, body.statements):
            yield end, [self.value(end, result) for result in body.results]

    def _through(self, path: Path, statements: Sequence[Statement]) -> list[Path]:
        paths = [path]
        for statement in statements:
            paths = [after for before in paths for after in self._step(before, statement)]
        return paths

    def _step(self, path: Path, statement: Statement) -> Iterator[Path]:
        match statement:
            case Let():
                yield self._let(path, statement)
            case Require():
                if self.function != "init":
                    raise Refuted(f"{self.function}: only init may refuse")
                yield path.given(self.value(path, statement.test).term)
            case Locate():
                yield self._locate(path, statement)
            case Branch(bodies=bodies):
                if len({tuple(result.type for result in body.results) for body in bodies}) > 1:
                    raise Refuted(f"{self.function}: the arms of a branch give the same types")
                yield from self._branch(path, statement)
            case Loop():
                yield from self._loop(path, statement)

    def _let(self, path: Path, let: Let) -> Path:
        value = self.value(path, let.value)
        return self._assign(path, [let.name], [value], [None if let.wraps else let.span])

    def _assign(
        self, path: Path, names: Sequence[str], values: list[Value], spans: Sequence[Span | None]
    ) -> Path:
        return path.binding(
            {
                name: self.bounded(f"`{name}` is within its bounds", path, value, span)
                for name, value, span in zip(names, values, spans, strict=True)
            }
        )

    def _fork(self, path: Path, test: Cond) -> Iterator[Path]:
        self._paths += 1
        if self._paths > MAX_PATHS:
            raise Unknown(f"{self.function}: has at most {MAX_PATHS:,} paths")
        if path.states(test) or (not path.states(~test) and self._possible(path, test)):
            yield path.given(test)

    def _possible(self, path: Path, test: Cond) -> bool:
        return self.theory.possible([*path.facts, test])

    def _branch(self, path: Path, branch: Branch) -> Iterator[Path]:
        for position, body in enumerate(branch.bodies):
            last = position == len(branch.tests)
            test = ALWAYS if last else self.value(path, branch.tests[position]).term
            for taken in self._fork(path, test):
                for end, results in self.body(taken, body):
                    yield self._assign(end, branch.names, results, branch.spans)
            path = path.given(~test)

    def _loop(self, path: Path, loop: Loop) -> Iterator[Path]:
        if [e.type for e in loop.initial] != [e.type for e in loop.body.results]:
            raise Refuted(f"{self.function}: a loop keeps the types of its variables")
        states = [(path, [self.value(path, value) for value in loop.initial])]
        for _ in range(MAX_ROUNDS + 1):
            previous, states = states, []
            for before, values in previous:
                start = before.binding(dict(zip(loop.names, values, strict=True)))
                test = self.value(start, loop.test).term
                yield from self._fork(start, ~test)
                states += (
                    end for again in self._fork(start, test) for end in self.body(again, loop.body)
                )
        if states:
            raise Unknown(f"{self.function}: a loop ends within {MAX_ROUNDS} rounds")

    def _require_no_fall(self, path: Path, differences: list[Poly], length: Poly) -> None:
        slab = self._fresh("slab")
        size = partial_sum(differences, slab + 1) - partial_sum(differences, slab)
        self.require("a run's length is not negative", path, length >= 0)
        self.require(
            "no slab has a negative size", path.given(slab.between(0, length - 1)), size >= 0
        )

    def _locate(self, path: Path, locate: Locate) -> Path:
        """As the sums never fall, exactly one slab holds the position; the code must find it."""
        differences = [path.ideal(difference) for difference in locate.series.differences]
        length = path.ideal(locate.series.length)
        self._require_no_fall(path, differences, length)
        position = path.ideal(locate.position)

        def start(slab: Poly | int) -> Poly:
            return partial_sum(differences, Poly.of(slab))

        total = start(length)
        inside = position.between(0, total - 1) & (total <= locate.series.most)
        self.require("a position lies within its run", path, inside)
        path = path.given(inside, length >= 1, start(1).between(0, total))
        if locate.series.width:
            self.require("a run is no wider than it says", path, length <= locate.series.width)
        if locate.series.rising:
            self.require("a run's slabs do not shrink", path, all_hold(differences))
            path = path.given(all_hold(differences))
        if locate.series.growing:
            self.require("a run's slabs grow", path, differences[-1] >= 1)
        bounds = located(locate, {name: value.span for name, value in path.values.items()})
        slab = self._fresh(locate.slab)
        rest = position - start(slab)
        path = path.given(
            position <= bounds.position[1],
            slab.between(*bounds.slab) & (slab < length),
            start(slab).between(0, position) & start(slab + 1).between(position + 1, total),
            rest <= bounds.rest[1],
            start(slab + 1) - start(slab) <= bounds.size,
        )
        if locate.leap and not isinstance(locate.method, Estimate):
            raise Refuted(f"{self.function}: only an estimate follows a leap")
        match locate.method:
            case Estimate(name=name, type=type, reach=reach) if locate.leap:
                path, landing = self._leap(path, locate, reach, slab, bounds)
                onward = [
                    partial_sum(differences[order + 1 :], landing) + difference
                    for order, difference in enumerate(differences)
                ]
                nearby = bounds._replace(slab=(0, reach))
                self._require_near(path, locate.method, onward, position - start(landing), nearby)
                outcomes = [Value(slab - landing + miss, (0, reach + 1), type) for miss in (0, 1)]
                self._fitted(path, outcomes[1], type, "an estimate")
            case Estimate(name=name, type=type) | Reciprocal(name=name, type=type):
                self._require_near(path, locate.method, differences, position, bounds)
                span = (0, bounds.slab[1] + 1)
                outcomes = [Value(slab + miss, span, type) for miss in (0, 1)]
                self._fitted(path, outcomes[1], type, "an estimate")
            case Bisection(name=name, probe=probe_name, test=test):
                slabs = self._seen(path, locate.method.length)
                self.require("a search covers its run", path, slabs.term.equals(length))
                probe = self._fresh(probe_name)
                probing = path.binding(
                    {probe_name: slabs._replace(term=probe, span=(0, slabs.span[1]))}
                )
                probing = probing.given(
                    probe.between(1, length - 1), start(probe).between(0, total)
                )
                passed, wanted = self.value(probing, test).term, start(probe) <= position
                self.require(
                    "a search tests the right thing",
                    probing,
                    (passed & wanted) | (~passed & ~wanted),
                )
                outcomes = [Value(slab, (0, slabs.span[1]), slabs.type)]
            case _:
                raise Refuted(f"{self.function}: every search has a method")
        wanted_values = {locate.slab: (slab, bounds.slab), locate.rest: (rest, bounds.rest)}
        for outcome in outcomes:
            end = path.binding({name: outcome})
            for let in locate.finish:
                end = self._let(end, let)
                if let.name in wanted_values:
                    term, span = wanted_values[let.name]
                    got = end.values[let.name]
                    self.require(f"`{let.name}` is corrected rightly", end, got.term.equals(term))
                    end = end.binding({let.name: Value(term, span, got.type)})
        return path.binding({name: end.values[name] for name in wanted_values})

    def _leap(
        self, path: Path, locate: Locate, reach: int, slab: Poly, bounds: Located
    ) -> tuple[Path, Poly]:
        """Gives the slab where it lands: any from `reach` before the wanted one up to that."""
        jump, *lets = locate.leap
        if jump.value.op is not Op.CAST or jump.value.type not in (Type.I32, Type.I64):
            raise Refuted(f"{self.function}: a leap truncates an estimate")
        differences = [path.ideal(difference) for difference in locate.series.differences]
        rough = Estimate(jump.name, jump.value.args[0], jump.value.type)
        self._require_near(path, rough, differences, path.ideal(locate.position), bounds, reach, 0)
        landing = self._fresh(jump.name)
        before, after, wanted, beyond = (
            partial_sum(differences, t) for t in (landing, landing + 1, slab, slab + 1)
        )
        path = path.given(  # the sums never fall
            landing.between(0, slab) & (slab - landing <= reach),
            before.between(0, wanted) & after.between(before, beyond),
        )
        landed = self._fitted(path, Value(landing, bounds.slab, rough.type), rough.type, "a leap")
        return reduce(self._let, lets, path.binding({jump.name: landed})), landing

    def _require_near(
        self,
        path: Path,
        method: Estimate | Reciprocal,
        differences: list[Poly],
        position: Poly,
        bounds: Located,
        *tolerance: int,
    ) -> None:
        if isinstance(method, Estimate):
            varying = all_hold(d for d in differences if d.factors)
            self.require("no difference is negative", path, varying)
            meaning = partial(self._converted, path)
            require_close(method, differences, position, bounds, meaning, *tolerance)
            return
        size, *growth = differences
        factor, inverse = self._seen(path, method.position), self._seen(path, method.inverse)
        wanted = self._divided(
            Op.DIV, Poly.of(method.type.high), either(size <= 1, Poly.of(1), size)
        )
        if (
            growth
            or not method.type.wraps
            or factor.type is not method.type
            or inverse.term != wanted
        ):
            raise Unknown(f"{self.function}: a reciprocal is that of a slab's size")
        self.require("a reciprocal multiplies the position", path, factor.term.equals(position))
        require_reciprocal(method.type.bits)

    def _converted(self, path: Path, node: Expr) -> Poly:
        value = self._seen(path, node.args[0])
        if value.type is Type.U64:
            self.bounded("an integer converts exactly", path, value, (0, FLOAT_EXACT - 1))
        term: Poly = value.term
        return term


def _well_typed(node: Expr, path: Path) -> bool:
    types = [arg.type for arg in node.args]
    if node.type is Type.INT or node.type.is_float:
        return False
    if node.op is Op.VAR:
        return node.value in path.values and path.values[node.value].type is node.type
    if node.op in COMPARISONS:
        return node.type is Type.BOOL and types[0] is types[1] is not Type.BOOL
    if node.op is Op.SELECT:
        return types == [Type.BOOL, node.type, node.type]
    if node.op is Op.CHOOSE:
        return types[0] in (Type.I32, Type.I64) and node.type not in (Type.I32, Type.I64, Type.BOOL)
    if node.op is Op.LOOKUP:
        return types == [Type.I32] and 0 <= node.value.low <= node.value.high <= node.type.high
    if node.op is Op.CAST:
        return Type.BOOL not in (node.type, *types)
    if node.op is not Op.CONST and (node.type is Type.BOOL) != (node.op in LOGIC_OPS):
        return False
    return all(type is node.type for type in types)

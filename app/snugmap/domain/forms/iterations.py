"""Which points a nest's loops reach. A loop ends at the first value that fails its condition."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import islpy as isl

from snugmap.domain import sets
from snugmap.domain.c_text import Tokens
from snugmap.domain.forms.arithmetic import Unsupported, checked
from snugmap.domain.forms.c_tokens import refusal
from snugmap.domain.forms.printer import operands
from snugmap.domain.forms.reading import Reading, products_of
from snugmap.domain.sets import SET, Space
from snugmap.domain.syntax import ExpressionReader
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op
from snugmap.ir.symbolic import to_term, to_test

_MAX_CHOICES = 12
_EARLIER = "@earlier"
_WRAPS = "relies on unsigned wrap-around{}; use a signed type, or rule that out with `assume`"
_ENDLESS = "never ends{}; bound it with < or >, or rule that out with `assume`"


@dataclass
class Loop:
    written: str  # its variable's name in the code
    variable: Expr
    start: Expr
    step: int
    test: Expr
    wraps: Expr  # where C's test differs from `test`
    code: Tokens

    def reaches(self, value: Expr) -> tuple[Expr, Expr]:
        """Whether a value lies on the right side of the start, and a whole number of steps away."""
        side = value >= self.start if self.step > 0 else value <= self.start
        stride = ((value - self.start) % abs(self.step)).equals(0)
        return side, stride if abs(self.step) > 1 else ir.TRUE

    def at(self, test: Expr, value: Expr) -> Expr:
        return test.substitute({self.variable.value: value})


@dataclass
class Level:
    """A loop, and the guards between it and the next."""

    loop: Loop | None = None
    guard: Expr = ir.TRUE
    breaks: Expr = ir.FALSE
    # Where the code relies on unsigned wrap-around: under the guards so far, and under all.
    pending: list[tuple[Expr, Tokens]] = field(default_factory=list)
    wraps: list[tuple[Expr, Tokens]] = field(default_factory=list)

    def parts(self) -> list[Expr]:
        head = [self.loop.start, self.loop.test, self.loop.wraps] if self.loop else []
        return [*head, self.guard, self.breaks, *(where for where, _ in self.wraps)]

    def restrict(self, test: Expr) -> None:
        for where, code in self.pending:
            if not where.is_const(0):
                self.wraps.append((ir.all_of([self.guard, where]), code))
        self.pending = []
        self.guard = _checked(ir.all_of([self.guard, test]))

    def stop(self, test: Expr) -> None:
        self.breaks = _checked(ir.any_of([self.breaks, ir.all_of([self.guard, test])]))


def _checked(test: Expr) -> Expr:
    try:
        return checked(test)
    except Unsupported as cause:
        raise BadInput(f"loops: its condition {cause}") from None


def settle(reading: Reading, levels: list[Level]) -> None:
    """Fills in the condition and the order."""
    for level in levels:
        level.restrict(ir.TRUE)
    loops = [level.loop for level in levels if level.loop]
    reading.keep_parameters(n for level in levels for part in level.parts() for n in part.names())
    reading.aliases = {loop.written: loop.variable.value for loop in loops} | reading.aliases
    descending = max((n + 1 for n, loop in enumerate(loops) if loop.step < 0), default=0)
    reading.order = [o.variable if o.step > 0 else -o.variable for o in loops[:descending]]
    _Iterations(reading).settle(levels)


class _Iterations:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._names = [*reading.parameters, *reading.variables]
        self._space = Space([*self._names, _EARLIER])
        self._faults: list[tuple[isl.Set, Tokens, str]] = []  # with the sizes at which each occurs
        known = {name: ir.var(name) for name in reading.parameters}
        known |= {reading.renamed(n): ir.const(value) for n, value in reading.given.fixed.items()}
        reader, assume = ExpressionReader("assume", known), reading.renamed(reading.given.assume)
        self._assumed = self._set(reader.test(reader.expression(assume)) if assume else ir.TRUE)

    def _set(self, *tests: Expr) -> isl.Set:
        """Leaves out the conjuncts that are not affine."""
        parts = (part for test in tests for part in operands(test, Op.AND))
        return self._space.set(to_term(ir.all_of(p for p in parts if not products_of(p))))

    def _forget(self, points: isl.Set, names: Iterable[str]) -> isl.Set:
        for name in names:
            position = self._space.names.index(name)
            points = points.project_out(SET, position, 1).insert_dims(SET, position, 1)
        return points

    def _fault(self, points: isl.Set, code: Tokens, cause: str) -> None:
        self._faults.append((self._forget(points, self._reading.variables), code, cause))

    def settle(self, levels: list[Level]) -> None:
        where, reached = ir.TRUE, self._assumed
        for level in levels:
            tested = reached
            if loop := level.loop:
                rounds = self._rounds(loop, level.breaks, reached)
                previous = loop.at(rounds, loop.variable - loop.step)
                tested &= self._set(ir.any_of([loop.variable.equals(loop.start), previous]))
                self._fault(tested & self._set(loop.wraps), loop.code, _WRAPS)
                tested &= self._set(loop.test)
                where, reached = ir.all_of([where, rounds]), reached & self._set(rounds)
            for wraps, code in level.wraps:
                self._fault(tested & self._set(wraps), code, _WRAPS)
            where, reached = ir.all_of([where, level.guard]), reached & self._set(level.guard)
        self._rule_out_faults(reached)
        self._reading.where = self._simplified(_checked(where), reached)

    def _rounds(self, loop: Loop, breaks: Expr, outer: isl.Set) -> Expr:
        """The values that a loop's variable takes, which count as none where it never ends."""
        running = ir.all_of([loop.test, ~breaks])
        if product := self._reading.product_in(ir.all_of([loop.start >= 0, running])):
            raise BadInput(product)
        side, stride = loop.reaches(loop.variable)
        plain = ir.all_of([side, loop.test, stride] if loop.step > 0 else [loop.test, side, stride])
        earlier = ir.var(_EARLIER)
        failing = outer & self._set(*loop.reaches(earlier), ~loop.at(running, earlier))
        ending = self._forget(failing, [_EARLIER])
        self._fault(outer - ending, loop.code, _ENDLESS)
        passed = earlier <= loop.variable if loop.step > 0 else earlier >= loop.variable
        exact = (ending & self._set(side, stride)) - self._forget(
            failing & self._set(passed), [_EARLIER]
        )
        # A `break` is among the guards as well.
        if exact.is_equal(outer & self._set(plain, ~breaks)):
            return plain
        return self._written(exact, outer)

    def _rule_out_faults(self, points: isl.Set) -> None:
        """Sizes with a fault are assumed away, if they are negative or would have no points."""
        sizes = self._forget(points, self._reading.variables)
        signs = [ir.var(name) >= 0 for name in self._reading.parameters]
        natural, sound = self._assumed & self._set(*signs), self._assumed
        for where, code, cause in self._faults:
            faulty = where & (natural if (natural & sizes).is_empty() else natural & sizes)
            if not faulty.is_empty():
                raise refusal(code, cause.format(self._example(faulty)))
            sound -= where
        needed = [] if natural.is_subset(sound) else [self._written(sound & natural, natural)]
        for sign in list(signs):
            others = [other for other in signs if other is not sign]
            if (self._assumed & self._set(*others, *needed)).is_subset(sound):
                signs = others
        self._reading.assumed = signs + needed

    def _written(self, points: isl.Set, given: isl.Set) -> Expr:
        return to_test(sets.to_cond(points.coalesce().gist(given), self._space.names))

    def _example(self, sizes: isl.Set) -> str:
        names = self._reading.parameters
        least: list[int] = []
        for _ in names:
            least.append(sets.fixed(sizes, least).dim_min_val(0).to_python())
        fixed = set(map(self._reading.renamed, self._reading.given.fixed))
        size = ", ".join(f"{n}={v}" for n, v in zip(names, least, strict=True) if n not in fixed)
        return size and f" at {size}"

    def _simplified(self, where: Expr, points: isl.Set) -> Expr:
        """Drops the second arm of each choice that has no effect, as with most of C's divisions."""
        choices = {id(node): node for node in where.nodes() if node.op is Op.SELECT}
        if products_of(where) or len(choices) > _MAX_CHOICES:
            return where
        dropped: set[int] = set()
        for group in [set(choices), *({choice} for choice in choices)]:
            if not group <= dropped:
                trial = self._assumed & self._set(_without(where, dropped | group))
                dropped |= group if trial.is_equal(points) else set()
        return _without(where, dropped)


def _without(expr: Expr, choices: set[int]) -> Expr:
    if id(expr) in choices:
        return _without(expr.args[1], choices)
    return ir.apply(expr.op, *(_without(arg, choices) for arg in expr.args)) if expr.args else expr

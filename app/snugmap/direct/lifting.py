"""Lowers a model's function, statement by statement, to the primitives of the solver's maps.

A variable that a search or a correction leaves is replaced by a slab, if it equals that slab in
every sample. What it was computed from then falls away. The result has still to be verified.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from typing import NamedTuple

from snugmap.check.function import Function, Operation, Origin
from snugmap.check.machine import Number
from snugmap.direct import bitwise
from snugmap.direct.arithmetic import Arithmetic, Target, Unliftable, chosen
from snugmap.direct.samples import Observations, Sample
from snugmap.direct.staircases import UNKNOWN, Staircase, is_plain, margins, staircase
from snugmap.direct.surds import Surd
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.interpret import Values, evaluate, run
from snugmap.ir.program import (
    MAX_ROUNDS,
    Body,
    Branch,
    Let,
    Locate,
    Loop,
    Statement,
    defines,
    statements_in,
    without_dead_code,
)
from snugmap.ir.symbolic import to_expr
from snugmap.ir.terms import Poly

_DISTINCT = 4  # values that a variable must take, for a match to mean anything
_MAX_MARGINS = 48
_LOOP_STATE = 2**40

Lifted = Expr | Surd | Unliftable


class Lowered(NamedTuple):
    body: Body
    located: list[int]  # the lines whose root or search became a Locate
    searches: set[int]  # the lines of the loops and branches that were found to be searches

    @property
    def summary(self) -> str:
        lines = f"line{'s' * (len(self.located) > 1)} {', '.join(map(str, self.located))}"
        roots = (
            f" and with snugmap's root for the root or search on {lines}" if self.located else ""
        )
        return f"on exact integers{roots}"


def lift(function: Function, observed: Observations, target: Target) -> Lowered:
    """Raises Unliftable."""
    for sample in observed.samples:
        sample.ours = {own.value: sample.theirs[name] for name, own in target.inputs.items()}
    lifter = _Lifter(function, observed, target)
    lifter.values |= target.inputs
    lifter.block(function.body.statements)
    results = tuple(lifter.simplified(lifter.number(result)) for result in function.body.results)
    body = without_dead_code(Body(tuple(lifter.statements), results))
    body = without_dead_code(_general(body, [dict(s.ours) for s in observed.samples]))
    origins = (lifter.replaced[s.slab] for s in statements_in(body) if isinstance(s, Locate))
    return Lowered(body, sorted({origin.line for origin in origins if origin}), lifter.searches)


def _general(body: Body, samples: list[Values]) -> Body:
    """Drops each special case that the samples reach, if the other arm gets it right too."""
    pending, kept = list(body.statements), []
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, Branch) and (arm := _sufficient(statement, samples)):
            pending[:0] = [*arm.statements, *map(Let, statement.names, arm.results)]
        else:
            kept.append(statement)
            for values in samples:
                run(Body((statement,), ()), values)
    return Body(tuple(kept), body.results)


def _sufficient(branch: Branch, samples: list[Values]) -> Body | None:
    if len({evaluate(branch.tests[0], values) for values in samples}) > 1:
        for arm in branch.bodies:
            with suppress(ArithmeticError):
                if all(run(arm, dict(v)) == tuple(v[n] for n in branch.names) for v in samples):
                    return arm
    return None


def _origin(statement: Statement) -> Origin | None:
    node = statement.tests[0] if isinstance(statement, Branch) else getattr(statement, "test", None)
    return node.origin if isinstance(node, Operation) else None


def _harmless(statement: Statement) -> bool:
    """Whether it may be computed where the code would have skipped it."""
    return isinstance(statement, Let) and not any(
        node.op in (Op.DIV, Op.MOD) and node.args[1].op not in (Op.CONST, Op.LOOKUP, Op.MAX)
        for node in statement.value.nodes()
    )


class _Lifter(Arithmetic):
    def __init__(self, function: Function, observed: Observations, target: Target) -> None:
        super().__init__(observed, target)
        self.searches: set[int] = set()
        self._stems = function.names
        self._margins = margins(function.body)[:_MAX_MARGINS]
        self._matches: dict[tuple[Poly, int], tuple[Staircase, list[int]] | None] = {}

    @contextmanager
    def _inside(self, samples: list[Sample]) -> Iterator[list[Statement]]:
        outer = self.statements, self.samples, self.located, self._matches
        self.statements, self.samples = [], samples
        self.located, self._matches = list(self.located), {}
        try:
            yield self.statements
        finally:
            self.statements, self.samples, self.located, self._matches = outer

    def _tried(self, write: Callable[[], Expr | Surd]) -> Lifted:
        try:
            return write()
        except Unliftable as failure:
            return failure

    def _whole(self, node: Expr) -> Expr:
        return self.simplified(self.number(node))

    def block(self, statements: tuple[Statement, ...]) -> None:
        for statement in statements:
            if isinstance(statement, Let):
                self.values[statement.name] = self._tried(partial(self._let, statement))
                if any(node.op is Op.SELECT for node in statement.value.nodes()):
                    self._match(statement.name)
                continue
            if isinstance(statement, Branch):
                self._branch(statement)
            elif isinstance(statement, Loop):
                self._loop(statement)
            self.origin = _origin(statement) or self.origin
            forked = self.statements and isinstance(self.statements[-1], Branch)
            for name in defines(statement):
                if not forked or isinstance(self.values[name], Unliftable):
                    self._match(name, defines(statement))

    def _let(self, let: Let) -> Expr | Surd:
        value = self.value(let.value)
        return value if isinstance(value, Surd) else self._named(let.name, value)

    def _named(self, name: str, value: Expr) -> Expr:
        if value.names() & self.roots.keys() and value.size <= 5 and self._plain(value):
            return value  # a division may follow, which the root's series can take in
        return self.let(self._stems.get(name, "part"), self.simplified(value))

    def _match(self, name: str, siblings: tuple[str, ...] = ()) -> None:
        """Replaces a variable that is, but for a constant, where a polynomial changes sign."""
        theirs: list[Number] = [sample.theirs.get(name) for sample in self.samples]
        if len(set(theirs)) < _DISTINCT or not all(isinstance(value, int) for value in theirs):
            return
        for margin, direction in product(self._margins, (1, -1)):
            if margin.factors.isdisjoint(siblings) and (found := self._boundary(margin, direction)):
                stairs, boundaries = found
                gaps = {value - each for value, each in zip(theirs, boundaries, strict=True)}
                if len(gaps) == 1:
                    self.searches |= {self.origin.line} if self.origin else set()
                    with suppress(Unliftable):
                        value = to_expr(self.boundary(stairs) + gaps.pop())
                        self.values[name] = self._named(name, value)
                        return

    def _boundary(self, margin: Poly, direction: int) -> tuple[Staircase, list[int]] | None:
        """None unless all that the margin reads is known here."""
        terms: dict[str, Poly] = {}
        for name in margin.factors - {UNKNOWN}:
            value = self.values.get(name)
            if not isinstance(value, Expr) or (term := self._plain(value)) is None:
                return None
            terms[name] = term
        margin = self.reduced(margin.substitute(terms))
        key = (margin, direction)
        if key not in self._matches:
            samples = [sample.ours for sample in self.samples]
            reads = margin.factors - {UNKNOWN}
            readable = is_plain(margin) and all(reads <= values.keys() for values in samples)
            stairs = staircase(margin, samples, direction) if readable else None
            self._matches[key] = (stairs, stairs.boundaries(samples)) if stairs else None
        return self._matches[key]

    def _branch(self, branch: Branch) -> None:
        """Plain arithmetic is done for both arms and then selected, so that no branch is left."""
        test = self._tried(lambda: self.let("test", self._whole(branch.tests[0])))
        if not isinstance(test, Expr):
            self.values |= dict.fromkeys(branch.names, test)
            return
        truths = self.observed_values(test)
        blocks, arms = [], []
        for wanted, body in zip((1, 0), branch.bodies, strict=True):
            taken = [s for s, truth in zip(self.samples, truths, strict=True) if truth == wanted]
            with self._inside([Sample(s.theirs, dict(s.ours)) for s in taken]) as block:
                self.block(body.statements)
                arms.append([self._tried(partial(self._whole, e)) for e in body.results])
            blocks.append(block)
        pairs = {}
        for name, yes, no in zip(branch.names, *arms, strict=True):
            if isinstance(yes, Expr) and isinstance(no, Expr):
                pairs[name] = yes, no
            else:
                self.values[name] = no if isinstance(yes, Expr) else yes
        try:
            if all(map(_harmless, blocks[0] + blocks[1])):
                self._select(test, blocks[0] + blocks[1], pairs, exercised=len(set(truths)) > 1)
            else:
                self._fork(test, blocks, pairs)
        except Unliftable as failure:
            self.values |= dict.fromkeys(pairs, failure)

    def _select(
        self,
        test: Expr,
        lets: list[Statement],
        pairs: dict[str, tuple[Expr, Expr]],
        exercised: bool,
    ) -> None:
        """A special case, which the samples reach and the other arm gets right too, is dropped."""
        for let in lets:
            self.emit(let)
        for name, arms in pairs.items():
            value = chosen(test, *arms)
            if exercised and value.op is Op.SELECT:
                seen = self.observed_values(value)
                value = next((arm for arm in arms if self.observed_values(arm) == seen), value)
            self.values[name] = self.let(self._stems.get(name, "part"), value)

    def _fork(
        self, test: Expr, blocks: list[list[Statement]], pairs: dict[str, tuple[Expr, Expr]]
    ) -> None:
        names = tuple(self.fresh(self._stems.get(name, "part")) for name in pairs)
        bodies = tuple(
            Body(tuple(block), tuple(pair[side] for pair in pairs.values()))
            for side, block in enumerate(blocks)
        )
        self.emit(Branch(names, (test,), bodies, (None,) * len(names)))
        for name, own, (yes, _) in zip(pairs, names, pairs.values(), strict=True):
            self.values[name] = ir.var(own, yes.type)

    def _loop(self, loop: Loop) -> None:
        try:
            initial = [self._whole(value) for value in loop.initial]
            names = [self.fresh(self._stems.get(name, "going")) for name in loop.names]
            state = [ir.var(own, value.type) for own, value in zip(names, initial, strict=True)]
            self.values |= dict(zip(loop.names, state, strict=True))
            with self._inside([]) as block:
                test = self.number(loop.test)
                self.block(loop.body.statements)
                results = [self._whole(result) for result in loop.body.results]
            if self.total:
                initial, results = ([_confined(e) for e in side] for side in (initial, results))
                names.append(self.fresh("round"))
                test = ir.all_of([test, ir.var(names[-1]) < MAX_ROUNDS])
                initial.append(ir.const(0))
                results.append(ir.var(names[-1]) + 1)
            self.emit(Loop(tuple(names), tuple(initial), test, Body(tuple(block), tuple(results))))
        except Unliftable as failure:
            self.values |= dict.fromkeys(loop.names, failure)


def _confined(value: Expr) -> Expr:
    return value if value.type is Type.BOOL else bitwise.clamped(value, -_LOOP_STATE, _LOOP_STATE)

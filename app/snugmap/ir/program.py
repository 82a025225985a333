"""Statements and programs of the map language. Every variable is assigned once.

Parameters are named p0, p1, ..., coordinates x0, x1, ... and the index `index`. Users' own names
appear only when a program is rendered. What `init` defines is visible in the other functions.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from snugmap.ir.expr import Expr, Type
from snugmap.ir.outline import Axis

Span = tuple[int, int]

INDEX = "index"
MAX_COUNT = {32: 2**32 - 1, 64: 2**52 - 1}
MAX_MAGNITUDE = 2**30 - 1  # of parameters and coordinates
MAX_ROUNDS = 64  # of a loop
FLOAT_EXACT = 2**52  # a U64 must be below this to be converted to a float
ON_THE_DOMAIN = ("rank", "next", "strip_length")  # other functions of a point take any point
TESTS = ("contains", "full")  # the functions that give a truth value


def parameter_names(count: int) -> list[str]:
    return [f"p{position}" for position in range(count)]


def coordinate_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


@dataclass(frozen=True)
class Let:
    name: str
    value: Expr
    span: Span | None = None  # claimed bounds: they guide the choice of type, and must be proved
    # Kept modulo its type, and proved exact where that matters. Its span is by default a count's.
    wraps: bool = False


@dataclass(frozen=True)
class Require:
    """`init` refuses the size unless the test holds."""

    test: Expr


@dataclass(frozen=True)
class Series:
    """Slabs 0 to `length` - 1, where the first t hold sum(differences[m] * C(t, m + 1)) points."""

    differences: tuple[Expr, ...]
    length: Expr
    most: int  # a claimed bound on the points of all slabs together
    rising: bool = False  # claims that no difference is negative
    inverse: Expr | None = None  # for slabs of one size: see Reciprocal
    growing: bool = False  # claims that the last difference is at least 1
    width: int | None = None  # a claimed bound on the length, whatever the size


@dataclass(frozen=True)
class Estimate:
    """Truncating the float `value` gives the slab or the one after it, as `name`."""

    name: str
    value: Expr
    type: Type = Type.I32
    raised: bool = False  # a 0 is taken for 1
    reach: int = 0  # after a leap, the slab is at most this many further on


@dataclass(frozen=True)
class Reciprocal:
    """One more than the upper half of `position` * `inverse` is the slab or the one after it.

    `inverse` is the greatest value of its type, divided by the size of a slab.
    """

    name: str
    position: Expr
    inverse: Expr

    @property
    def type(self) -> Type:
        return self.inverse.type


@dataclass(frozen=True)
class Bisection:
    """`name` is the last of `length` slabs to pass the test, in which `probe` is the slab."""

    name: str
    probe: str
    test: Expr
    length: Expr


@dataclass(frozen=True)
class Locate:
    """Finds the `slab` of a series that holds `position`, and the `rest` within that slab.

    Lowering adds the method, and the statements that turn its outcome into `slab` and `rest`.
    Where one estimate is too rough, the first of `leap` truncates a float to a slab at or before
    the wanted one, and the method counts from there.
    """

    slab: str
    rest: str
    series: Series
    position: Expr
    method: Estimate | Reciprocal | Bisection | None = None
    finish: tuple[Let, ...] = ()
    leap: tuple[Let, ...] = ()


@dataclass(frozen=True)
class Body:
    statements: tuple[Statement, ...]
    results: tuple[Expr, ...]


@dataclass(frozen=True)
class Branch:
    """Runs the body of the first test that holds, or the last body, and names its results."""

    names: tuple[str, ...]
    tests: tuple[Expr, ...]
    bodies: tuple[Body, ...]
    spans: tuple[Span | None, ...]  # claimed, as in Let


@dataclass(frozen=True)
class Loop:
    """`names` start as `initial`, and become the body's results for as long as the test holds."""

    names: tuple[str, ...]
    initial: tuple[Expr, ...]
    test: Expr
    body: Body


Statement = Let | Require | Locate | Branch | Loop


@dataclass(frozen=True)
class Program:
    bits: int
    parameters: tuple[Span, ...]  # init refuses values outside these before it computes anything
    extents: tuple[Span, ...]  # of the coordinates, at every accepted size
    init: Body  # gives the count
    map: Body
    rank: Body
    contains: Body
    next: Body | None  # None stands for map(rank(point) + 1)
    outline: tuple[Axis, ...] = ()  # of an affine domain, outermost axis first
    strip_length: Body | None = None  # so many points, from this one on, are `step` apart
    step: tuple[int, ...] = ()
    full: Body | None = None  # of tiles: whether every cell of one is a point
    row_span: Body | None = None  # so many tiles, from any on, are all empty, partial or full
    column_span: Body | None = None

    @property
    def index_type(self) -> Type:
        return Type.U32 if self.bits == 32 else Type.U64

    def functions(self) -> dict[str, Body]:
        bodies = {"map": self.map, "rank": self.rank, "contains": self.contains}
        optional = ("next", "strip_length", "full", "row_span", "column_span")
        return bodies | {name: body for name in optional if (body := getattr(self, name))}

    def inputs(self, function: str) -> dict[str, tuple[Type, Span]]:
        """The machine type of each argument of a function, and the values that it may have."""
        if function == "init":
            names = parameter_names(len(self.parameters))
            return {n: (Type.I32, span) for n, span in zip(names, self.parameters, strict=True)}
        if function == "map":
            return {INDEX: (self.index_type, (0, MAX_COUNT[self.bits] - 1))}
        anywhere = (Type.I32.low, Type.I32.high)
        return {
            name: (Type.I32, span if function in ON_THE_DOMAIN else anywhere)
            for name, span in zip(coordinate_names(len(self.extents)), self.extents, strict=True)
        }


def defines(statement: Statement) -> tuple[str, ...]:
    match statement:
        case Let():
            return (statement.name,)
        case Locate():
            return (statement.slab, statement.rest)
        case Branch() | Loop():
            return statement.names
    return ()


def inner_bodies(statement: Statement) -> tuple[Body, ...]:
    match statement:
        case Branch():
            return statement.bodies
        case Loop():
            return (statement.body,)
        case Locate():
            return (Body(statement.leap + statement.finish, ()),)
    return ()


def own_expressions(statement: Statement) -> tuple[Expr, ...]:
    """What a statement evaluates at run time, outside its inner bodies."""
    match statement:
        case Let(value=value) | Require(test=value) | Locate(method=Estimate(value=value)):
            return (value,)
        case Locate(method=Bisection(test=test, length=length)):
            return (test, length)
        case Locate(method=Reciprocal(position=position, inverse=inverse)):
            return (position, inverse)
        case Locate(series=series):
            return (statement.position, series.length, *series.differences)
        case Branch():
            return statement.tests
        case Loop():
            return (*statement.initial, statement.test)
    return ()


def statements_in(body: Body) -> Iterator[Statement]:
    for statement in body.statements:
        yield statement
        for inner in inner_bodies(statement):
            yield from statements_in(inner)


def expressions_in(body: Body) -> Iterator[Expr]:
    for statement in body.statements:
        yield from own_expressions(statement)
        for inner in inner_bodies(statement):
            yield from expressions_in(inner)
    yield from body.results


def names_read(body: Body) -> set[str]:
    return {name for expr in expressions_in(body) for name in expr.names()}


def without_dead_code(body: Body, keep: frozenset[str] = frozenset()) -> Body:
    """Drops whatever the results and the names in `keep` do not need at run time."""
    live = set(keep).union(*(result.names() for result in body.results))
    kept: list[Statement] = []
    for statement in reversed(body.statements):
        if not isinstance(statement, Require) and live.isdisjoint(defines(statement)):
            continue
        kept.append(_trimmed(statement, live))
        live |= names_read(Body((kept[-1],), ()))
    return Body(tuple(reversed(kept)), body.results)


def _trimmed(statement: Statement, live: set[str]) -> Statement:
    def narrowed(body: Body, positions: list[int]) -> Body:
        return without_dead_code(Body(body.statements, tuple(body.results[p] for p in positions)))

    match statement:
        case Locate():
            finish = without_dead_code(Body(statement.finish, ()), frozenset(live)).statements
            return replace(statement, finish=tuple(s for s in finish if isinstance(s, Let)))
        case Branch(names=names):
            used = [p for p, name in enumerate(names) if name in live]
            bodies = tuple(narrowed(body, used) for body in statement.bodies)
            spans = tuple(statement.spans[p] for p in used)
            return Branch(tuple(names[p] for p in used), statement.tests, bodies, spans)
        case Loop(names=names):
            needed = live | statement.test.names()
            while True:
                used = [p for p, name in enumerate(names) if name in needed]
                body = narrowed(statement.body, used)
                if names_read(body) <= needed:
                    initial = tuple(statement.initial[p] for p in used)
                    return Loop(tuple(names[p] for p in used), initial, statement.test, body)
                needed |= names_read(body)
    return statement

"""Nested rows whose bounds are polynomials, which isl cannot hold."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from snugmap.domain.directions import before, directions
from snugmap.domain.laws import KEY, FormulaReader, Rows
from snugmap.domain.points import Point
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op
from snugmap.ir.interpret import evaluate
from snugmap.ir.interval import span_of, within
from snugmap.ir.program import MAX_MAGNITUDE, Span, coordinate_names
from snugmap.ir.symbolic import to_expr, to_term
from snugmap.ir.terms import Cond, Poly, every, partial_sum

SIZE = "p0"  # how many values the outermost coordinate takes
_MAX_ORDER = 7  # of a binomial coefficient in a count
_SEARCHED_ROWS = 2_000


def is_polynomial(law: Rows) -> bool:
    bounds = [law.key, *(bound for pair in law.bounds for bound in pair if bound)]
    products = (node for bound in bounds for node in bound.nodes() if node.op is Op.MUL)
    return any(all(factor.names() for factor in node.args) for node in products)


class Line(NamedTuple):
    """One sweep. Its `counter` runs from 0 below `length`; both are polynomials in counters."""

    coordinate: str
    step: int
    first: Poly  # in the outer coordinates
    last: Poly  # likewise
    value: Poly
    length: Poly

    @property
    def counter(self) -> str:
        return f"{self.coordinate}_slab"


class PolynomialDomain:
    """A size is allowed only if none of its rows is empty."""

    def __init__(self, spec: Spec, law: Rows) -> None:
        self.spec, self.law = spec, law
        self.parameters, self.coordinates = [SIZE], coordinate_names(len(spec.variables))
        own = zip((*spec.variables, "n"), (*self.coordinates, SIZE), strict=True)
        self._names = {name: ir.var(ours) for name, ours in own}
        self.lines = list(self._lines())
        reader = FormulaReader("law", self._names)
        self.where = reader.test(reader.expression(spec.where))
        self.before = before(directions(spec, "rows"))

        # For each line, the points behind one value of its counter.
        self.weights = [Poly.of(1)]
        for line in reversed(self.lines):
            self.weights.insert(0, partial_sum(self.weights[0].along(line.counter), line.length))
            if self.weights[0].degree > _MAX_ORDER:
                raise BadInput(f"law: counts its points with a degree above {_MAX_ORDER}")
        self.total = self.weights.pop(0)
        if not self.top:
            raise BadInput("law: its first row is empty, or has a coordinate of 2^30 or more")

    def _lines(self) -> Iterator[Line]:
        values: dict[str, Poly] = {}
        for sweep, (lower, upper) in zip(self.law.sweeps, self.law.bounds, strict=True):
            if sweep.name == KEY:
                raise BadInput("law: with a polynomial bound, each row must run over a coordinate")
            first: Poly = to_term(lower.substitute(self._names))
            length = Poly.of(SIZE)
            if values and upper:
                extent = to_term((upper - lower).substitute(self._names)).substitute(values)
                length = extent * (1 if sweep.step > 0 else -1) // abs(sweep.step) + 1
            if any(atom.kind != "var" for atom in first.substitute(values).atoms | length.atoms):
                raise BadInput(
                    "law: with a polynomial bound, no row can depend on min, max or a remainder"
                )
            last = to_term(upper.substitute(self._names)) if values and upper else None
            line = Line(
                self._names[sweep.name].value,
                sweep.step,
                first,
                first + (length - 1) * sweep.step if last is None else last,
                Poly(),
                length,
            )
            values[line.coordinate] = first.substitute(values) + Poly.of(line.counter) * sweep.step
            yield line._replace(value=values[line.coordinate])

    def differences(self, depth: int) -> list[Poly]:
        """Of a line's weight, along its counter."""
        return self.weights[depth].along(self.lines[depth].counter)

    def below(self, depth: int) -> Poly:
        """The points behind the earlier values of a line's counter."""
        return partial_sum(self.differences(depth), Poly.of(self.lines[depth].counter))

    def region(self, depth: int) -> Cond:
        """The counters of the outer lines are each within their length."""
        return every(Poly.of(n.counter).between(0, n.length - 1) for n in self.lines[:depth])

    def spans(self, size: int) -> dict[str, Span]:
        """Bounds on the counters and the coordinates, at any size up to this one."""
        spans = {SIZE: (0, size)}
        for line in self.lines:
            spans[line.counter] = (0, max(0, span_of(to_expr(line.length), spans)[1] - 1))
            spans[line.coordinate] = span_of(to_expr(line.value), spans)
        return spans

    @cached_property
    def top(self) -> int:
        """The greatest size. Only a search for empty rows stands behind it until the proof."""

        def too_far(size: int) -> bool:
            spans = self.spans(size)
            return not all(
                within(spans[x], (-MAX_MAGNITUDE, MAX_MAGNITUDE)) for x in self.coordinates
            )

        outermost, (lower, upper) = self.lines[0], self.law.bounds[0]
        top = bisect_left(range(1, MAX_MAGNITUDE + 1), True, key=too_far)
        if upper:
            top = max(0, min(top, evaluate(upper - lower, {}) // outermost.step + 1))
        rows = range(min(top, _SEARCHED_ROWS))
        return next((t for t in rows if self._has_empty_row({outermost.counter: t})), top)

    @cached_property
    def _lengths(self) -> list[Expr]:
        return [to_expr(line.length) for line in self.lines]

    def _has_empty_row(self, counters: dict[str, int]) -> bool:
        """Looks at the ends of each row."""
        if (depth := len(counters)) == len(self.lines):
            return False
        length = evaluate(self._lengths[depth], counters)
        ends = ({**counters, self.lines[depth].counter: t} for t in {0, length - 1})
        return length < 1 or any(map(self._has_empty_row, ends))

    def allows(self, size: Sequence[int]) -> bool:
        return 0 <= size[0] <= self.top

    def count(self, size: Sequence[int]) -> int:
        return evaluate(to_expr(self.total), {SIZE: size[0]})

    def point_at(self, size: int, index: int) -> Point:
        """By bisection on exact counts."""
        values = {SIZE: size}
        for depth, line in enumerate(self.lines):
            below = to_expr(self.below(depth))

            def start(slab: int, below: Expr = below, counter: str = line.counter) -> int:
                return evaluate(below, values | {counter: slab})

            slabs = range(evaluate(self._lengths[depth], values))
            values[line.counter] = bisect_right(slabs, index, key=start) - 1
            values[line.coordinate] = evaluate(to_expr(line.value), values)
            index -= start(values[line.counter])
        return tuple(values[name] for name in self.coordinates)

    def points(self, size: Sequence[int], limit: int) -> list[Point]:
        return self.law.points(min(limit, self.count(size)))

"""Writes the program for nested rows with polynomial bounds."""

from bisect import bisect_right

from snugmap.domain.polynomial import SIZE, Line, PolynomialDomain
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import (
    INDEX,
    MAX_COUNT,
    Body,
    Branch,
    Let,
    Locate,
    Program,
    Series,
    Statement,
)
from snugmap.ir.symbolic import to_expr


def polynomial_program(domain: PolynomialDomain, bits: int) -> Program:
    writer = _Writer(domain, bits)
    innermost = domain.lines[-1]
    count = Let("points", to_expr(domain.total), (0, MAX_COUNT[bits]))
    return Program(
        bits,
        ((0, writer.top),),
        writer.extents,
        init=Body((count,), (ir.var(count.name),)),
        map=writer.map(),
        rank=writer.rank(),
        contains=writer.contains(),
        next=writer.next(),
        strip_length=writer.strip_length(),
        step=tuple(innermost.step * (x == innermost.coordinate) for x in domain.coordinates),
    )


def _is_reached(line: Line, value: Expr, last: Expr) -> Expr:
    return value <= last if line.step > 0 else value >= last


class _Writer:
    def __init__(self, domain: PolynomialDomain, bits: int) -> None:
        self.domain, self.bits, self.top = domain, bits, self._top(domain, bits)
        self.spans = domain.spans(self.top)
        self.extents = tuple(self.spans[name] for name in domain.coordinates)

    @staticmethod
    def _top(domain: PolynomialDomain, bits: int) -> int:
        sizes = range(domain.top + 1)
        return bisect_right(sizes, MAX_COUNT[bits], key=lambda n: domain.count([n])) - 1

    def map(self) -> Body:
        if self.top == (narrow_top := self._top(self.domain, 32)):
            return self._search(self.top, 32)
        # The test is the same for every thread, and most sizes pass it.
        names = tuple(f"{name}_result" for name in self.domain.coordinates)
        bodies = (self._search(narrow_top, 32), self._search(self.top, 64))
        branch = Branch(names, (ir.var(SIZE) <= narrow_top,), bodies, self.extents)
        return Body((branch,), tuple(map(ir.var, names)))

    def _search(self, top: int, bits: int) -> Body:
        """Finds one counter after another, at the sizes up to `top`."""
        domain, most, spans = self.domain, MAX_COUNT[bits], self.domain.spans(top)
        statements: list[Statement] = [Let("position", ir.var(INDEX), (0, most - 1))]
        position = ir.var("position")
        for depth, line in enumerate(domain.lines):
            size, *growth = differences = tuple(map(to_expr, domain.differences(depth)))
            rest = f"{line.coordinate}_rest"
            if not line.length.factors and line.length.constant == 1:
                statements.append(Let(line.counter, ir.const(0)))
                continue
            if growth or size.op is not Op.CONST:
                series = Series(differences, to_expr(line.length), most)
                statements.append(Locate(line.counter, rest, series, position))
            else:
                slab = Let(line.counter, position // size, spans[line.counter])
                statements += [slab, Let(rest, position % size)]
            position = ir.var(rest)
        values = {line.coordinate: to_expr(line.value) for line in domain.lines}
        return Body(tuple(statements), tuple(values[name] for name in domain.coordinates))

    @staticmethod
    def _distance(line: Line, names: dict[str, Expr]) -> Expr:
        """How far a coordinate is from the start of its row."""
        value, first = ir.var(line.coordinate), to_expr(line.first).substitute(names)
        return value - first if line.step > 0 else first - value

    def rank(self) -> Body:
        lets = []
        for line in self.domain.lines:
            farthest = self.spans[line.counter][1] * abs(line.step)
            distance = Let(f"{line.coordinate}_distance", self._distance(line, {}), (0, farthest))
            lets += [distance, Let(line.counter, ir.var(distance.name) // abs(line.step))]
        below = (to_expr(self.domain.below(depth)) for depth in range(len(self.domain.lines)))
        return Body((*lets, Let("rank", ir.total(below), wraps=True)), (ir.var("rank"),))

    def contains(self) -> Body:
        """Bounds are computed only from coordinates within their extents, so none overflows."""
        lets, tests = [], []
        tamed: dict[str, Expr] = {}
        for line in self.domain.lines:
            value, (low, high) = ir.var(line.coordinate), self.spans[line.coordinate]
            distance, last = self._distance(line, tamed), to_expr(line.last).substitute(tamed)
            tests += [distance >= 0, _is_reached(line, value, last)]
            if abs(line.step) > 1:
                tests.append((distance % abs(line.step)).equals(0))
            clamped = ir.apply(Op.MIN, ir.apply(Op.MAX, value, low), high)
            lets.append(Let(f"{line.coordinate}_clamped", clamped))
            tamed[line.coordinate] = ir.var(lets[-1].name)
        return Body(tuple(lets), (ir.all_of(tests),))

    def strip_length(self) -> Body:
        """The rest of the innermost row."""
        line = self.domain.lines[-1]
        value, last = ir.var(line.coordinate), to_expr(line.last)
        farthest = (self.spans[line.counter][1] + 1) * abs(line.step) - 1
        left = Let("left", last - value if line.step > 0 else value - last, (0, farthest))
        return Body((left,), (ir.var(left.name) // abs(line.step) + 1,))

    def next(self) -> Body:
        """An odometer: a coordinate whose row is spent starts again, as an outer one moves."""
        lets, lines = [], self.domain.lines
        moves = {lines[-1].coordinate: ir.TRUE}
        for line, outer in zip(lines[:0:-1], lines[-2::-1], strict=True):
            goes_on = _is_reached(line, ir.var(line.coordinate) + line.step, to_expr(line.last))
            lets.append(
                Let(f"{outer.coordinate}_moves", ir.all_of([moves[line.coordinate], ~goes_on]))
            )
            moves[outer.coordinate] = ir.var(lets[-1].name, Type.BOOL)
        following: dict[str, Expr] = {}
        restarts = ir.FALSE
        for line in lines:
            value, first = ir.var(line.coordinate), to_expr(line.first).substitute(following)
            moved = ir.select(moves[line.coordinate], value + line.step, value)
            following[line.coordinate] = ir.select(restarts, first, moved)
            restarts = moves[line.coordinate]
        return Body(tuple(lets), tuple(following[name] for name in self.domain.coordinates))

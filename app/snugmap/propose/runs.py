"""Writes the code for one run of an axis: its bounds, its sums, and the search along it."""

import islpy as isl

from snugmap.domain.sets import Space
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.outline import Stretch, all_hold
from snugmap.ir.program import Body, Branch, Let, Locate, Series, Statement
from snugmap.ir.symbolic import series_start, slab_size, to_expr, to_test
from snugmap.ir.terms import Poly
from snugmap.propose.direction import grows, rises
from snugmap.propose.slices import needed

_DIFFERENCES = ("size", "growth")
_ANYTHING = (Type.WIDE.low, Type.WIDE.high)


class RunWriter:
    """`reached` is what is known of the outer axes whenever this one is needed."""

    def __init__(self, stretch: Stretch, space: Space, reached: isl.Set) -> None:
        self.stretch, self.run, self.label = stretch, stretch.run, stretch.label
        self.start, self.end = to_expr(stretch.start), to_expr(stretch.end)
        self.origin, self.length = to_expr(stretch.origin), to_expr(stretch.length)
        self.rising = rises(stretch, space, reached)
        self.growing = grows(stretch, space, reached)
        self.formulas = [to_expr(difference) for difference in stretch.differences]
        self.setup = self._bounds(space, reached)
        self.differences = tuple(map(self._named, range(len(self.formulas)), self.formulas))
        self.groups = self.length
        if self.run.period > 1:
            self.groups = self._let("groups", self.length // self.run.period)

    def _let(self, role: str, value: Expr) -> Expr:
        self.setup.append(Let(f"{self.label}_{role}", value, _ANYTHING, wraps=True))
        return self._var(role)

    def _var(self, role: str) -> Expr:
        return ir.var(f"{self.label}_{role}")

    def _named(self, order: int, formula: Expr) -> Expr:
        role = _DIFFERENCES[order] if order < len(_DIFFERENCES) else f"growth{order}"
        return self._let(role, formula) if formula.args else formula

    def _bounds(self, space: Space, reached: isl.Set) -> list[Let]:
        sides = {"first": (Op.MAX, self.run.lower), "last": (Op.MIN, self.run.upper)}
        lets = [
            Let(f"{self.label}_{role}", ir.joined(op, list(map(to_expr, bounds))))
            for role, (op, bounds) in sides.items()
            if len(bounds) > 1
        ]
        guards = needed(list(self.run.guards), space, reached)
        length = to_expr(self.stretch.last - self.stretch.first + 1)
        if needed(
            [gap + 1 for gap in self.run.gaps()], space, reached & space.set(all_hold(guards))
        ):
            length = ir.apply(Op.MAX, 0, length)
        length = ir.select(to_test(all_hold(guards)), length, 0)
        claim = (0, self.run.width) if self.run.width else None
        return [*lets, Let(f"{self.label}_length", length, claim)]

    def points(self, steps: Expr, exact: bool = False) -> Expr:
        """In the first so many steps. With `exact` it reads nothing that may have wrapped."""
        differences, period = self.formulas if exact else self.differences, self.run.period
        if self.run.single:
            return ir.select(steps >= 1, differences[0], 0)
        if period == 1:
            return series_start(differences, steps)
        groups = self.groups if steps is self.length else steps // period
        tail = (
            ir.select(steps % period > phase, self._phase_weight(phase, groups), 0)
            for phase in range(period - 1)
        )
        return ir.total([series_start(differences, groups), *tail])

    def _phase_weight(self, phase: int, group: Expr) -> Expr:
        return to_expr(self.stretch.weight(phase, Poly.of("@"))).substitute({"@": group})

    def step_of(self, value: Expr) -> Expr:
        return self.origin - value if self.run.backwards else value - self.origin

    def _value_at(self, step: Expr) -> Expr:
        return self.origin - step if self.run.backwards else self.origin + step

    def points_below(self, step: Expr) -> Expr:
        if self.run.single:
            return self.start
        if self.run.backwards:
            return self.end - self.points(step + 1)
        return self.start + self.points(step)

    def find(self, position: Expr, most: int, inverse: Expr | None) -> Body:
        """Gives the axis's value, and the position among the points that have it."""
        if self.run.single:
            return Body((), (self.origin, position - self.start))
        offset = self.end - 1 - position if self.run.backwards else position - self.start
        series = Series(
            self.differences, self.groups, most, self.rising, inverse, self.growing, self.run.width
        )
        if self.run.period > 1:
            found = self._find_in_groups(series, offset)
            value = self._var("value")
            lets: tuple[Let, ...] = (Let(value.value, self._value_at(found.results[0])),)
            weight = to_expr(self.run.weight).substitute({self.run.axis: value})
        else:
            found, lets = self._find_slab(series, offset), ()
            value = self._value_at(found.results[0])
            weight = slab_size(self.differences, found.results[0])
        rest = weight - 1 - found.results[1] if self.run.backwards else found.results[1]
        return Body(found.statements + lets, (value, rest))

    def _find_slab(self, series: Series, offset: Expr) -> Body:
        size, *growth = series.differences
        if growth or size.op is not Op.CONST or size.value < 1:
            slab, into = self._var("slab"), self._var("into")
            return Body((Locate(slab.value, into.value, series, offset),), (slab, into))
        if size.is_const(1):
            return Body((), (offset, ir.const(0)))
        within = self._var("position")
        return Body(
            (Let(within.value, offset, (0, series.most - 1)),), (within // size, within % size)
        )

    def _find_in_groups(self, series: Series, offset: Expr) -> Body:
        """Finds a whole period, or the part of one at the run's end, and then the place in it."""
        period, counted = self.run.period, (0, series.most - 1)
        lets = [Let(f"{self.label}_offset", offset, counted)] if offset.args else []
        within, whole = self._var("offset") if lets else offset, self._var("whole")
        lets.append(
            Let(whole.value, series_start(series.differences, self.groups), (0, series.most))
        )
        group, left = self._var("group"), self._var("left")
        arms = (self._find_slab(series, within), Body((), (self.groups, within - whole)))
        statements: list[Statement] = [
            *lets,
            Branch((group.value, left.value), (within < whole,), arms, (None, counted)),
        ]
        edges = [ir.const(0)]
        for number in range(1, period):
            edge = edges[-1] + self._phase_weight(number - 1, group)
            edges.append(self._var(f"edge{number}"))
            statements.append(Let(edges[-1].value, edge, (0, series.most), wraps=True))
        phase, rest = self._var("phase"), self._var("spare")
        tests = tuple(left < edge for edge in edges[1:])
        phases = tuple(Body((), (ir.const(n), left - edge)) for n, edge in enumerate(edges))
        statements.append(Branch((phase.value, rest.value), tests, phases, (None, counted)))
        return Body(tuple(statements), (group * period + phase, rest))

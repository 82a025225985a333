"""Writes how far an affine domain runs on in a straight line from a point."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op
from snugmap.ir.program import MAX_MAGNITUDE, Body, Let, Program
from snugmap.ir.symbolic import to_expr, to_term, to_test
from snugmap.ir.terms import Poly, every

_MAX_PARTS = 8
_MAX_STEP = 2**12  # beyond this, a step may be the least only among the sizes in range
_OPERATIONS = 1_000_000  # isl's own steps, so that every machine gives up at the same point


def with_strips(domain: AffineDomain, program: Program) -> Program:
    """A strip need not be the longest there is, so whatever is awkward may be left out."""
    return sets.within_budget(_OPERATIONS, lambda: _write(domain, program)) or program


def _least_step(domain: AffineDomain) -> dict[str, int] | None:
    """By axis. No two points are closer in the order, so none lies between two this close."""
    points = domain.parametric(domain.sorted_set)
    steps = points.lex_lt_set(points).deltas().project_out(sets.PARAM, 0, len(domain.parameters))
    for axis in range(len(domain.axes)):
        steps = steps.lower_bound_val(sets.SET, axis, sets.value_of(-MAX_MAGNITUDE))
    least = next(sets.in_order(steps), None)
    return dict(zip(domain.axes, least, strict=True)) if least else None


def _lengths(domain: AffineDomain, step: dict[str, int]) -> Iterator[Expr]:
    """For each convex part: how far it reaches from a point of it, and otherwise 1."""
    keys = {name: to_term(key) for name, key in domain.axes.items()}
    moved = {name: Poly.of(name) + change for name, change in step.items()}
    parts = sets.conjunctions(domain.sorted_set, [*domain.parameters, *domain.axes])
    for bounds in parts[:_MAX_PARTS]:
        slopes = [bound.substitute(moved) - bound for bound in bounds]
        if any(slope.factors for slope in slopes):
            continue
        bounds = [bound.substitute(keys) for bound in bounds]
        rooms = [
            to_expr(bound // -slope.constant + 1)
            for bound, slope in zip(bounds, slopes, strict=True)
            if slope.constant < 0
        ]
        inside = domain.space.set(every(bound >= 0 for bound in bounds)).gist(domain.set)
        test = to_test(sets.to_cond(inside, domain.space.names))
        yield ir.select(test, reduce(partial(ir.apply, Op.MIN), rooms), 1)


def _write(domain: AffineDomain, program: Program) -> Program | None:
    step = _least_step(domain)
    lengths = list(_lengths(domain, step)) if step else []
    if not step or not lengths or max(map(abs, step.values())) > _MAX_STEP:
        return None
    longest = Let("length", reduce(partial(ir.apply, Op.MAX), lengths), (1, 2 * MAX_MAGNITUDE + 1))
    strip = Body((longest,), (ir.var(longest.name),))
    return replace(
        program, strip_length=strip, step=tuple(step[name] for name in domain.coordinates)
    )

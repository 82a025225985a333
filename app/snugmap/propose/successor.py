"""Writes `next` for an affine domain, from isl's successor."""

from functools import reduce

import islpy as isl

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain, Piece
from snugmap.ir import expr as ir
from snugmap.ir.program import Body, Let
from snugmap.ir.symbolic import to_expr, to_term, to_test
from snugmap.ir.terms import Cond, Poly, every

MAX_CASES = 48
_OPERATIONS = 3_000_000  # isl's own steps, so that every machine gives up at the same point


def successor(domain: AffineDomain) -> Body | None:
    """Each piece overrides the earlier ones where its test holds.

    None if there are too many, or they are wrong: isl's lexmin errs on a few strided sets.
    """
    pieces = sets.within_budget(_OPERATIONS, domain.successor)
    if pieces is None:
        return None
    body = sets.within_budget(_OPERATIONS, lambda: _write(domain, pieces))
    if body and pieces and sets.within_budget(_OPERATIONS, lambda: _is_wrong(domain, pieces)):
        return None
    return body


def _is_wrong(domain: AffineDomain, pieces: list[Piece]) -> bool:
    """By tests of emptiness alone. This only spares a refusal: the proof has the last word."""
    primed = [Poly.of(f"{name}'") for name in domain.coordinates]
    space = sets.Space([*domain.space.names, *(f"{name}'" for name in domain.coordinates)])

    def relation(origins: isl.Set, cond: Cond) -> isl.Map:
        pairs = domain.parametric(origins.add_dims(sets.SET, len(primed)) & space.set(cond))
        return isl.Map.from_range(pairs).move_dims(sets.IN, 0, isl.dim_type.out, 0, len(primed))

    later = relation(domain.set, to_term(domain.primed(domain.where)) & to_term(domain.before))
    steps = (relation(region, every(map(Poly.equals, primed, point))) for region, point in pieces)
    step = reduce(isl.Map.union, steps)
    leads_on = step.is_subset(later) and later.domain().is_subset(step.domain())
    return not (leads_on and later.apply_range(later).is_disjoint(step))


def _write(domain: AffineDomain, pieces: list[Piece]) -> Body | None:
    stay = (domain.set, [Poly.of(name) for name in domain.coordinates])
    (covered, usual), *others = pieces or [stay]
    if sum(region.n_basic_set() for region, _ in others) > MAX_CASES:
        return None
    results = [to_expr(coordinate) for coordinate in usual]
    tests = []
    for number, (region, point) in enumerate(others, 1):
        covered = (covered | region).coalesce()
        test = to_test(sets.to_cond(region.gist(covered), domain.space.names))
        tests.append(Let(f"carry{number}", test))
        for axis, value in enumerate(point):
            if value != to_term(results[axis]):
                taken = ir.var(tests[-1].name, ir.Type.BOOL)
                results[axis] = ir.select(taken, to_expr(value), results[axis])
    return Body(tuple(tests), tuple(results))

"""Adds to the map of an affine geometry's tiles which are full, and how far like ones run."""

from collections.abc import Iterator
from dataclasses import replace

from snugmap.domain import sets
from snugmap.domain.tiles import TileDomain
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import Body, Let, Program
from snugmap.ir.symbolic import to_expr, to_term, to_test
from snugmap.ir.terms import Poly, every

_FAR = Type.I32.high


def with_tile_functions(domain: TileDomain, program: Program) -> Program:
    program = replace(program, full=Body((), (domain.full,)))
    if len(domain.coordinates) != 2:
        return program
    column, row = (_span(domain, axis) for axis in domain.coordinates)
    return replace(program, row_span=row, column_span=column)


def _gaps(domain: TileDomain, axis: str) -> Iterator[tuple[str, Expr]]:
    """How far ahead along an axis each bound turns, with a key that tells equal ones."""
    names = domain.space.names
    for condition in (domain.condition, to_term(domain.full)):
        for part in domain.space.set(condition).compute_divs().get_basic_sets():
            (bounds,) = sets.conjunctions(part.to_set(), names)
            if any(axis in factor.inside for bound in bounds for factor in bound.factors - {axis}):
                (bounds,) = sets.conjunctions(part.remove_divs().to_set(), names)
                hull = every(bound >= 0 for bound in bounds)  # where any step may turn a floor
                yield hull.key, ir.as_number(to_test(hull))
            for bound in bounds:
                if slope := [*bound.along(axis), Poly()][1].constant:
                    gap = (bound if slope < 0 else -bound - 1) // abs(slope) + 1
                    yield gap.key, to_expr(gap)


def _span(domain: TileDomain, axis: str) -> Body:
    lets, nearest = [], ir.const(_FAR)
    for number, value in enumerate(dict(_gaps(domain, axis)).values()):
        gap = ir.var(f"gap{number}")
        nearer = ir.select(gap >= 1, ir.apply(Op.MIN, gap, nearest), nearest)
        lets += [Let(gap.value, value), Let(f"nearest{number}", nearer, (1, _FAR))]
        nearest = ir.var(lets[-1].name)
    return Body(tuple(lets), (nearest,))

"""Proves that a tile domain has just the tiles that hold a point, and its added functions.

isl proposes a cell of each tile that is in the geometry, and for a partial tile one that is not.
z3 checks them, so no claim has a quantifier.
"""

import islpy as isl

from snugmap.domain import sets
from snugmap.domain.tiles import TileDomain
from snugmap.ir.expr import Type
from snugmap.ir.symbolic import to_term
from snugmap.ir.terms import Cond, Poly, every, some
from snugmap.prove.functions import Functions
from snugmap.prove.path import Path
from snugmap.prove.verdict import Refuted, Unknown
from snugmap.prove.walk import Walker

_OPERATIONS = 30_000_000


def _alike(one: Cond, other: Cond) -> Cond:
    return (one & other) | (~one & ~other)


def _within(domain: TileDomain, cell: dict[str, Poly]) -> Cond:
    offsets = ((cell[x] - Poly.of(x) * side, side) for x, side in domain.sides.items())
    return every(offset.between(0, side - 1) for offset, side in offsets)


def _witnessed(domain: TileDomain, tiles: Cond, cells: Cond) -> Cond:
    """Holds of a tile only if one of its cells meets the condition `cells`."""
    space, size = domain.space, len(domain.parameters)
    pairs = domain.covering.intersect_domain(space.set(tiles & domain.assumed))
    firsts = sets.within_budget(
        _OPERATIONS, pairs.intersect_range(space.set(cells)).lexmin_pw_multi_aff
    )
    if firsts is None:
        raise Unknown("tiles: a cell of each can be named")
    choices: list[isl.MultiAff] = []
    firsts.foreach_piece(lambda _, choice: choices.append(choice))
    named = (
        {x: sets.to_poly(choice.get_at(n), space.names) for n, x in enumerate(domain.sides, size)}
        for choice in choices
    )
    return some(_within(domain, cell) & cells.substitute(cell) for cell in named)


def _prove_sets(domain: TileDomain, walker: Walker) -> None:
    walker.function = "tiles"
    held, full, member = domain.condition, to_term(domain.full), domain.base.condition
    cell = {name: Poly.of(f"{name}'") for name in domain.sides}
    assumed = Path({}).given(domain.assumed)
    covered = assumed.given(_within(domain, cell))
    walker.require("every point is in one", covered.given(member.substitute(cell)), held)
    walker.require("a full one has only points", covered.given(full), member.substitute(cell))
    walker.require("none is empty", assumed.given(held), _witnessed(domain, held, member))
    partial = held & ~full
    gap = _witnessed(domain, partial, ~member)
    walker.require("a partial one has a cell that is no point", assumed.given(partial), gap)


def prove_tiles(domain: TileDomain, functions: Functions) -> None:
    """The map itself is proved as any other."""
    spans = dict(zip(("column_span", "row_span"), domain.sides, strict=False))
    wanted = {"full", *(spans if len(domain.sides) == 2 else ())}
    if not wanted <= functions.program.functions().keys():
        raise Refuted("tiles: have all their functions")
    walker = functions.walker
    _prove_sets(domain, walker)
    full, step = to_term(domain.full), Poly.of("step@")
    for path, (answer,) in functions.run("full"):
        walker.require("is true of just the full tiles", path, _alike(answer, full))
    for name in sorted(wanted & spans.keys()):
        moved = {spans[name]: Poly.of(spans[name]) + step}
        for path, (span,) in functions.run(name):
            walker.require("is a positive int", path, span.between(1, Type.I32.high))
            same = every(_alike(cond, cond.substitute(moved)) for cond in (domain.condition, full))
            walker.require("covers only like tiles", path.given(step.between(0, span - 1)), same)

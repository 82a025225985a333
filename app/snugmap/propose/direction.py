"""Finds the end of a run from which its slabs grow, since a root is stable only from there."""

import math
from dataclasses import replace

import islpy as isl
from sympy.polys.domains import QQ
from sympy.polys.rings import ring

from snugmap.domain.sets import Space
from snugmap.ir.outline import Run, Stretch, all_hold
from snugmap.ir.terms import Poly


def _occupied(stretch: Stretch, space: Space, reached: isl.Set) -> isl.Set:
    return reached & space.set(all_hold([*stretch.run.guards, *stretch.run.gaps()]))


def grows(stretch: Stretch, space: Space, reached: isl.Set) -> bool:
    """Whether each slab exceeds the last by one positive amount, which bounds their number."""
    if len(stretch.differences) != 2:
        return False
    growth = stretch.differences[1].substitute(stretch.definitions())
    return growth.degree == 1 and _occupied(stretch, space, reached).is_disjoint(
        space.set(growth < 1)
    )


def rises(stretch: Stretch, space: Space, reached: isl.Set) -> bool:
    """Whether no difference is negative, by the signs of linear factors. The first never is."""
    occupied = _occupied(stretch, space, reached)

    def sign(factor: Poly) -> int:
        if (factor := factor.substitute(stretch.definitions())).degree > 1:
            return 0
        return next((s for s in (1, -1) if occupied.is_disjoint(space.set(factor * s < 0))), 0)

    return all(math.prod(map(sign, _factors(d))) > 0 for d in stretch.differences[1:])


def _factors(poly: Poly) -> list[Poly]:
    """Their product is a positive multiple of the polynomial."""
    if poly.degree < 2:
        return [poly]
    atoms = sorted(poly.factors)
    field, *symbols = ring([f"v{n}" for n in range(len(atoms))], QQ)
    expanded = field.zero
    for monomial, coefficient in poly.terms.items():
        falling = ((symbols[atoms.index(a)] - n) / (n + 1) for a, k in monomial for n in range(k))
        expanded += math.prod(falling, start=field(coefficient))
    scale, powers = expanded.factor_list()
    factors = [Poly.of(1 if scale > 0 else -1)]
    for factor, power in powers:
        terms = (
            math.prod(
                (Poly.of(a) for a, k in zip(atoms, ks, strict=True) for _ in range(k)),
                start=Poly.of(int(c)),
            )
            for ks, c in factor.clear_denoms()[1].terms()
        )
        factors += [sum(terms, Poly())] * power
    return factors


def directed(run: Run, space: Space, reached: isl.Set) -> Run:
    """Where both ends will do, the one with more constant differences is the cheaper."""

    def awkwardness(option: Run) -> tuple[bool, int]:
        stretch = Stretch(option, "@", Poly())
        return not rises(stretch, space, reached), sum(bool(d.factors) for d in stretch.differences)

    return min(run, replace(run, backwards=True), key=awkwardness)

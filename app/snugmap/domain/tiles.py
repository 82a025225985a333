"""The tiles of an affine geometry that hold a point. They are an affine geometry too."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce

import islpy as isl

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir.expr import Expr
from snugmap.ir.symbolic import to_term, to_test
from snugmap.ir.terms import Atom, Poly, every, some

_OPERATIONS = 30_000_000  # isl's own steps, so that every machine gives up at the same point


class TileDomain(AffineDomain):
    """Tile t covers side * t to side * t + side - 1. isl's work here is checked by the proof."""

    def __init__(self, spec: Spec) -> None:
        self.base = base = AffineDomain(replace(spec, tile=()))
        self.sides = dict(zip(base.coordinates, spec.tile, strict=True))
        found = sets.within_budget(_OPERATIONS, self._conditions)
        if found is None:
            raise BadInput("tile: the tiles of this geometry are too intricate; try other sides")
        self.occupied, self.full = found
        super().__init__(replace(spec, order=spec.order if self._keys_scale() else ()))

    def conditions(self) -> tuple[Expr, Expr]:
        return self.occupied, self.base.assume

    @cached_property
    def too_far(self) -> isl.Set:
        """As for the points, so that a tile's cells fit an int."""
        return self.base.too_far

    def _keys_scale(self) -> bool:
        """Sort keys apply to tiles if they are linear in the coordinates."""
        keys: list[Poly] = [to_term(key) for key in self.base.axes.values()]
        return all(key.atoms <= self.sides.keys() for key in keys)

    @cached_property
    def covering(self) -> isl.Map:
        """From (parameters, tile) to (parameters, cell)."""
        size = self.base.parameters
        tile, cell = ([f"{mark}{name}" for name in self.sides] for mark in "tc")
        ties = (f"0 <= c{name} - {side} t{name} < {side}" for name, side in self.sides.items())
        ends = (f"[{', '.join([*size, *names])}]" for names in (tile, cell))
        return isl.Map(f"{{ {' -> '.join(ends)} : {' and '.join(ties)} }}")

    def _conditions(self) -> tuple[Expr, Expr]:
        base, holder = self.base, self.covering.reverse()
        occupied = base.set.apply(holder).compute_divs().coalesce()
        full = (occupied - base.set.complement().apply(holder)).compute_divs().coalesce()
        return self._written(self._straightened(occupied)), self._written(full)

    def _written(self, tiles: isl.Set) -> Expr:
        space = self.base.space
        # The solver wants each part bounded, so only what is assumed of the size is left out.
        parts = sets.conjunctions(tiles.gist(space.set(self.base.assumed)), space.names)
        telling = (every(b >= 0 for b in part if space.possible(b < 0)) for part in parts)
        return to_test(some(telling))

    def _straightened(self, tiles: isl.Set) -> isl.Set:
        """A stride is seldom felt at a tile's scale. Floors of tiles go, wherever the set stays."""
        space = self.base.space
        parts = sets.conjunctions(tiles, space.names)

        def union() -> isl.Set:
            return space.set(some(every(bound >= 0 for bound in part) for part in parts))

        for part in parts:
            for position, bound in enumerate(part):
                for part[position] in self._straighter(bound):
                    if union().is_equal(tiles):
                        break
                else:
                    part[position] = bound
        return self._widened(parts, tiles)

    def _widened(self, parts: list[list[Poly]], tiles: isl.Set) -> isl.Set:
        """isl's parts meet at seams that the set lacks. Each grows over them, and some then go."""
        space = self.base.space

        def of(bounds: list[Poly]) -> isl.Set:
            return space.set(every(bound >= 0 for bound in bounds) & self.base.assumed)

        pool = list(dict.fromkeys(bound for part in parts for bound in part))
        seams = [bound for bound in pool if not tiles.is_subset(of([bound]))]
        grown = []
        for part in parts:
            bounds = [bound for bound in pool if of(part).is_subset(of([bound]))]
            for seam in seams:
                if of(fewer := [bound for bound in bounds if bound != seam]).is_subset(tiles):
                    bounds = fewer
            grown.append(of(bounds))
        for piece in reversed(grown.copy()):
            others = [other for other in grown if other is not piece]
            if others and tiles.is_subset(reduce(isl.Set.union, others)):
                grown = others
        return reduce(isl.Set.union, grown).coalesce()

    def _straighter(self, bound: Poly) -> Iterator[Poly]:
        """Guesses: a floor of the coordinates is dropped, or left to the parameters."""
        floors = [a for a in bound.factors if a.kind == "floor" and self._varies(a)]
        if len(floors) != 1:
            return
        numerator, divisor = floors[0].args
        rest, weight = bound.along(floors[0])
        relaxed = rest * divisor + numerator * weight
        yield Poly()
        slack = range(0, -weight.constant * divisor, -weight.constant)
        yield from (relaxed + shift for shift in slack[:8])
        fixed = relaxed.substitute(dict.fromkeys(self.sides, Poly()))
        for name in sorted(fixed.factors):
            factor = fixed.along(name)[1].constant
            for shift in range(min(divisor, 8)):
                rounded = (Poly.of(name) + shift) % divisor - shift
                yield from (relaxed - rounded * factor + extra for extra in slack[:8])

    def _varies(self, atom: Atom) -> bool:
        return not atom.args[0].atoms.isdisjoint(self.sides)

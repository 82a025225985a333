"""The first `count` points of a law.

Its `shape` is an ordinary geometry, each size of which opens with the points of the sizes below:
the size bounds only the outermost row, or is the level of a fractal that can grow.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from snugmap.domain.affine import AffineDomain
from snugmap.domain.fractal import FractalDomain, top_level
from snugmap.domain.laws import KEY, PointLaw, Rows, SelfSimilar, Sweep, grouped
from snugmap.domain.points import Point
from snugmap.domain.polynomial import PolynomialDomain, is_polynomial
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir.expr import Type
from snugmap.ir.prefix import Stage
from snugmap.ir.program import MAX_COUNT, MAX_MAGNITUDE, Span

Shape = AffineDomain | FractalDomain | PolynomialDomain


def _condition(sweep: Sweep, last: str | None) -> str:
    over, first = sweep.name, sweep.first
    if first == last:
        return f"{over} == {first}"
    ends = [first, over, last][:: 1 if sweep.step > 0 else -1]
    clauses = [" <= ".join(grouped(e) if " if " in e else e for e in ends if e)]
    if abs(sweep.step) > 1:
        offset = over if first == "0" else f"({over} - {grouped(first)})"
        clauses.append(f"{offset} % {abs(sweep.step)} == 0")
    return " and ".join(clauses)


def _rows_spec(name: str, law: Rows, limit: str | None) -> Spec:
    """The `where` spec, with `limit` as one more bound on the outermost row."""
    outermost, *inner = law.sweeps
    ends = [end for end in (outermost.last, limit) if end]
    nearest = f"{'min' if outermost.step > 0 else 'max'}({', '.join(ends)})"
    clauses = [_condition(outermost, nearest if len(ends) == 2 else next(iter(ends), None))]
    clauses += (_condition(sweep, sweep.last) for sweep in inner)
    where = re.sub(rf"\b{KEY}\b", grouped(outermost.over), " and ".join(clauses))
    order = [s.over if s.step > 0 else f"-{grouped(s.over)}" for s in law.sweeps]
    keys = () if tuple(order) == law.coordinates else tuple(order)
    return Spec(name, law.coordinates, ("n",) if limit else (), where, order=keys)


def _magnitude(law: SelfSimilar) -> int:
    """A sparse fractal has few points in its levels below 2^30. It gets one more that fits."""
    top = top_level(law.cells, law.scale, 64)
    side = max(map(max, law.cells)) * (law.scale ** (top + 1) - 1) // (law.scale - 1)
    fits = (
        side + max(map(abs, law.origin)) < Type.I32.high and law.scale ** (top + 1) < Type.I32.high
    )
    return side if fits and len(law.cells) ** top < MAX_MAGNITUDE else MAX_MAGNITUDE


def _shape(name: str, law: PointLaw) -> Shape:
    if isinstance(law, SelfSimilar):
        cells = tuple(law.sorted_cells)
        spec = Spec(name, law.coordinates, ("level",), "", law.scale, cells, law.order)
        return (SortedFractal if law.order else FractalDomain)(spec, _magnitude(law))
    outermost = law.sweeps[0]
    if is_polynomial(law):
        limit = f"{grouped(outermost.first)} + {outermost.step} * (n - 1)"
        unlimited = Rows((replace(outermost, last=None), *law.sweeps[1:]))
        return PolynomialDomain(_rows_spec(name, unlimited, limit), law)
    with suppress(BadInput):  # which says that the rows have no end
        finite = AffineDomain(_rows_spec(name, law, None))
        if finite.count(()) <= MAX_COUNT[32]:
            return finite
    try:
        return AffineDomain(_rows_spec(name, law, "n" if outermost.step > 0 else "-n"))
    except BadInput as error:
        raise BadInput(f"law: {str(error).partition(': ')[2]}") from error


class PrefixDomain:
    def __init__(self, spec: Spec, law: PointLaw) -> None:
        self.spec, self.law = spec, law
        if not law.points(1):
            raise BadInput("law: its first rows have no point")
        self.shape = _shape(f"{spec.name}_shape", law)
        self.parameters, self.coordinates = ["p0"], self.shape.coordinates
        self._largest = cache(self._find_largest)
        if not self._largest(64).reach:
            raise BadInput("law: its first row or level is too large for a map")

    def _sizes(self) -> Sequence[int]:
        if not isinstance(self.law, SelfSimilar):
            return range(-MAX_MAGNITUDE * isinstance(self.shape, AffineDomain), MAX_MAGNITUDE + 1)
        top = self.law.level or top_level(self.law.cells, self.law.scale, 64, _magnitude(self.law))
        return range(0 if self.law.can_grow else top, top + 1)

    def _find_largest(self, bits: int) -> Stage:
        """Of the sizes that an index of this width can count. Its reach is 0 if there is none."""

        def too_large(size: tuple[int, ...]) -> bool:
            return not self.shape.allows(size) or self.shape.count(size) > MAX_COUNT[bits]

        size: tuple[int, ...] = ()
        if self.shape.parameters:
            sizes = self._sizes()
            size = (sizes[max(0, bisect_left(sizes, True, key=lambda n: too_large((n,))) - 1)],)
        return Stage(size, 0 if too_large(size) else self.shape.count(size), self.shift(size))

    def opens_with_law(self, size: Sequence[int]) -> bool:
        """Whether the shape's points at this size are the first of the law's, once shifted."""
        return not size or size[0] in self._sizes()

    def shift(self, size: Sequence[int]) -> Point:
        """From a point of the shape at this size to the law's."""
        if isinstance(self.law, SelfSimilar):
            return self.law.shift(size[0])
        return (0,) * len(self.coordinates)

    def shape_bits(self, bits: int) -> int:
        """A 32-bit shape serves a 32-bit index if it reaches every count below 2^30."""
        needed = min(MAX_MAGNITUDE, self._largest(64).reach)
        return 32 if bits == 32 and self._largest(32).reach >= needed else 64

    def stages(self, bits: int) -> tuple[Stage, ...]:
        """A 64-bit map has shorter code for the sizes that fit 32 bits, so those come first."""
        narrow, wide = self._largest(32), self._largest(self.shape_bits(bits))
        wide = wide._replace(reach=min(wide.reach, MAX_COUNT[bits]))
        return (narrow, wide) if 0 < narrow.reach < wide.reach else (wide,)

    def specs(self) -> dict[str, Any]:
        """The law as a spec and, where one has the same points, as a spec with a size."""
        moved = any(any(stage.shift) for stage in self.stages(64))
        if moved or isinstance(self.shape, PolynomialDomain):
            return {"law": self.spec.document()}
        sized = replace(self.shape.spec, name=self.spec.name)
        return {"law": self.spec.document(), "sized": sized.document()}

    def allows(self, size: Sequence[int]) -> bool:
        return 0 <= size[0] <= self._largest(64).reach

    def count(self, size: Sequence[int]) -> int:
        return size[0]

    def points(self, size: Sequence[int], limit: int) -> list[Point]:
        return self.law.points(min(limit, size[0]))

    def box(self, size: Sequence[int]) -> list[Span] | None:
        """From a listing, so only for a small count."""
        axes = zip(*self.law.points(size[0]), strict=True)
        return [(min(axis), max(axis)) for axis in axes] or None

"""From a spec to its domain, and whether two specs mean the same."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import product

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain
from snugmap.domain.curved import CurvedDomain, is_curved
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.segments import SegmentedDomain
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.domain.spec import Spec
from snugmap.domain.tiles import TileDomain
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.symbolic import to_term

FormulaDomain = AffineDomain | FractalDomain
TableDomain = SegmentedDomain | CurvedDomain
Domain = FormulaDomain | TableDomain
AnyDomain = Domain | PrefixDomain
Size = tuple[int, ...]


def any_domain_of(spec: Spec) -> AnyDomain:
    """Points have a domain only once they have a law."""
    return PrefixDomain(spec, spec.law) if spec.law else domain_of(spec)


def domain_of(spec: Spec) -> Domain:
    """Of a `where` or `fractal` spec."""
    if spec.cells:
        return SortedFractal(spec) if spec.order else FractalDomain(spec)
    if spec.tile and not is_curved(spec):
        return TileDomain(spec)
    if spec.tile:
        raise BadInput("tile: needs an affine geometry or a fractal, and this one is curved")
    if not is_curved(spec):
        return SegmentedDomain(spec) if spec.lengths else AffineDomain(spec)
    if spec.lengths:
        raise BadInput("lengths: needs an affine `where`; map each disc or ball by itself instead")
    return CurvedDomain(spec)


def smallest_size(domain: AnyDomain) -> Size:
    """A size near the origin that has points."""
    if isinstance(domain, FractalDomain):
        return (0,)
    if isinstance(domain, PrefixDomain):
        return (1,)
    if isinstance(domain, SegmentedDomain):
        return smallest_size(domain.shape)
    if isinstance(domain, CurvedDomain):
        return domain.smallest
    sizes = domain.in_range.project_out(sets.SET, len(domain.parameters), len(domain.coordinates))
    size: list[int] = []
    for _ in domain.parameters:
        rest = sets.fixed(sizes, size)
        positive = rest.lower_bound_val(sets.SET, 0, sets.value_of(0))
        size.append(sets.extent(rest, 0)[1] if positive.is_empty() else sets.extent(positive, 0)[0])
    return tuple(size)


def sizes_near(domain: AnyDomain, offsets: range) -> Iterator[Size]:
    """The allowed sizes whose parameters are the smallest size's plus any of the offsets."""
    axes = ([value + offset for offset in offsets] for value in smallest_size(domain))
    return filter(domain.allows, product(*axes))


def fingerprint(domain: AnyDomain) -> str:
    """Equal for specs of equal meaning, and seldom for others."""
    if isinstance(domain, CurvedDomain):  # counting one takes as long as filling its table
        return sha256(repr((domain.smallest, domain.box(domain.smallest))).encode()).hexdigest()
    sizes = list(sizes_near(domain, range(1, 5, 3)))[-4:]
    samples = [(size, domain.count(size), domain.points(size, 6)) for size in sizes]
    return sha256(repr((len(domain.coordinates), samples)).encode()).hexdigest()


def same_meaning(one: AnyDomain, other: AnyDomain) -> bool:
    """Whether both have the same points in the same order at every size, whatever the names."""
    if (one.parameters, one.coordinates) != (other.parameters, other.coordinates):
        return False
    if isinstance(one, SortedFractal) and isinstance(other, SortedFractal):
        return (one.scale, {*one.cells}, one.order) == (other.scale, {*other.cells}, other.order)
    if isinstance(one, SegmentedDomain) and isinstance(other, SegmentedDomain):
        return one.position == other.position and same_meaning(one.shape, other.shape)
    if not (isinstance(one, AffineDomain) and isinstance(other, AffineDomain)):
        return replace(one.spec, name="") == replace(other.spec, name="")
    if not one.set.is_equal(other.set) or not (
        one.space.set(one.assumed).is_equal(other.space.set(other.assumed))
    ):
        return False
    swapped = [one.assume, one.where, one.primed(one.where), one.before, ~other.before]
    space = sets.Space([*one.space.names, *(f"{name}'" for name in one.coordinates)])
    return not space.possible(to_term(ir.all_of(swapped)))

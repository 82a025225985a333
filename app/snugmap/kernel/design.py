"""Lowers a kernel's spec step by step, and says what each step did. It needs no map yet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain, counter
from snugmap.domain.build import Size, domain_of, smallest_size
from snugmap.domain.spec import Spec
from snugmap.domain.tiling import Tile, tile_text, tiled
from snugmap.errors import BadInput
from snugmap.kernel import explain
from snugmap.kernel.arrange import Arrangement, Demands
from snugmap.kernel.bounds import Geometry, coordinate_ranges, geometry_of, in_bounds
from snugmap.kernel.emit.dialects import Design
from snugmap.kernel.emit.source import write_body
from snugmap.kernel.formula import Formula
from snugmap.kernel.passes import Passes, plan_passes
from snugmap.kernel.reader import read_formula
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import KernelSpec
from snugmap.kernel.tuning import choose

_TYPICAL = 8192  # of a parameter that the user has not given
_THIN = 0.2  # with fewer of the tiles' cells being points, a thread a point is better


@dataclass(frozen=True)
class Schedule:
    formula: Formula  # as it was written
    domain: Geometry
    passes: Passes
    tile: Tile
    arrangements: Sequence[Arrangement]
    notes: list[str]  # on the tiles
    size: Size


def checked_formula(spec: KernelSpec, plain: Spec) -> tuple[Formula, Geometry]:
    """The map is named after the kernel, so that kernels with other tiles can share a program."""
    formula = read_formula(spec, replace(plain, name=f"{spec.name[:50]}_shape"))
    domain = geometry_of(formula)
    return in_bounds(formula, domain), domain


def _typical_size(domain: Geometry, wishes: Mapping[str, Sequence[int]]) -> Size:
    names, least = domain.spec.parameters, smallest_size(domain)
    for name, values in wishes.items():
        if name not in names or len(values) != 1:
            raise BadInput(
                f"size: takes one integer for any of {', '.join(names) or 'no parameter'}"
            )
    if not isinstance(domain, AffineDomain):
        return least
    for grown in (_TYPICAL, 1024, 64, 0):
        size = tuple(wishes.get(name, [p + grown])[0] for name, p in zip(names, least, strict=True))
        if domain.allows(size) and domain.count(size):
            return size
    raise BadInput("size: has no points, or lies outside the geometry's range")


def contiguous_coordinate(domain: Geometry) -> int | None:
    """The coordinate along which neighbours are neighbours in the order too."""
    order = list(domain.axes) if isinstance(domain, AffineDomain) else []
    return domain.coordinates.index(order[-1]) if sorted(order) == domain.coordinates else None


def _why_no_tiles(formula: Formula, domain: Geometry) -> str:
    if not isinstance(domain, AffineDomain):
        return "a fractal's would be mostly empty"
    if len(domain.coordinates) != 2:
        return f"they are for two coordinates, and the geometry has {len(domain.coordinates)}"
    if not formula.reductions() and not any(each.at_points for each in formula.outputs):
        return "no output depends on the points"
    try:
        domain_of(tiled(domain.spec, (32, 32)))
    except BadInput as error:
        return str(error)
    return ""


def schedule(wishes: KernelRequest, plain: Spec) -> Schedule:
    formula, domain = checked_formula(wishes.spec, plain)
    size, contiguous = _typical_size(domain, wishes.size), contiguous_coordinate(domain)
    lanes = 1 if contiguous is None else contiguous
    if not (reason := _why_no_tiles(formula, domain)):
        assert isinstance(domain, AffineDomain)
        if wishes.tile:
            tiled(domain.spec, wishes.tile)
            if any(side.bit_count() != 1 or side > 256 for side in wishes.tile):
                raise BadInput("tile: a kernel's sides are powers of 2, up to 256")
        passes = plan_passes(formula, True, lanes)
        reason = "a row has too many totals for a thread's registers"
        if passes.sweeps[0].owned is not None:
            demands = [Demands(passes, sweep, lanes) for sweep in passes.sweeps]
            choice = choose(demands, domain, size, wishes.card, wishes.tile)
            if wishes.tile or choice.filled >= _THIN or any(s.repairs for s in passes.sweeps):
                return Schedule(
                    formula, domain, passes, choice.tile, choice.arrangements, choice.notes, size
                )
            reason = f"points would fill only {choice.filled:.0%} of them"
    if wishes.tile:
        raise BadInput(f"tile: this kernel has no tiles, since {reason}")
    notes = [f"There are none, since {reason}. A thread takes a point, through `map`."]
    return Schedule(formula, domain, plan_passes(formula, False, lanes), (), [], notes, size)


def _ends_heavier(domain: Geometry, size: Size) -> Iterator[bool]:
    """For each coordinate, whether its upper half has more of the points."""
    if isinstance(domain, AffineDomain):
        points = sets.fixed(domain.set, size)
        for axis, (low, high) in enumerate(domain.box(size) or ()):
            upper = points.lower_bound_val(sets.SET, axis, sets.value_of((low + high) // 2 + 1))
            yield 2 * counter(upper, 0)([]) > domain.count(size)


def design(wishes: KernelRequest, plain: Spec) -> Design:
    found = schedule(wishes, plain)
    domain, passes = found.domain, found.passes
    backwards = list(_ends_heavier(domain, found.size)) if found.tile else []
    ranges = coordinate_ranges(found.formula, domain)
    body = write_body(
        passes, ranges, found.tile, found.arrangements, contiguous_coordinate(domain), backwards
    )
    facts = {
        "tile": list(found.tile) or None,
        "passes": len(passes.sweeps),
        "tuned_for": wishes.card.name if wishes.card else "CPU",
        "layouts": [explain.layouts(each) for each in found.arrangements],
        "explanation": {
            "formula": explain.formula_lines(found.formula),
            "fused reductions": explain.pass_lines(passes),
            "tiles": [f"They are {tile_text(found.tile)}."] * bool(found.tile) + found.notes,
            "layouts": explain.layout_lines(found.arrangements),
            "source": [
                f"{name}, with {threads} threads a block"
                for name, threads in body.signature["steps"]
            ],
        },
    }
    return Design(found.formula.geometry, found.tile, body, facts)

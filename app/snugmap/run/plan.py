"""Chooses the sizes and indices to enumerate, and what to expect there, from the spec alone."""

import math
import random
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, product
from operator import add
from typing import NamedTuple

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain, counter
from snugmap.domain.build import Domain, FormulaDomain, Size, sizes_near, smallest_size
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.errors import BadInput
from snugmap.ir.program import MAX_COUNT, MAX_MAGNITUDE, Span
from snugmap.ir.terms import Poly
from snugmap.run.bundle import Trial, volume

WHOLE = 2**26
SMALL_COUNT = 2**17
SMALL_SIZES = 256
MAX_BOX = 2**17
WORKLOADS = {"cpu": 2**23, "gpu": 2**28}
FALLBACK_INDICES, FALLBACK_SIZES = 2**28, 4096
_STRETCH = 2**14
_RAYS = 3
_EDGES = 48  # at each end of an axis, and as many again in between
_ANCHORS = 6
_TILE_SIZES, _TILE_CELLS = 64, 2**15


class Plan(NamedTuple):
    trials: list[Trial]
    exhaustive: list[Trial]
    workloads: dict[str, Trial]


class _Ray:
    """The allowed sizes among start + t * direction. Other steps round down to one."""

    def __init__(self, domain: FormulaDomain, start: Size, direction: Sequence[int]) -> None:
        self.domain, self.start, self.direction = domain, start, direction
        self._steps = domain.steps(start, direction)

    def at(self, t: int) -> Size:
        allowed = self._steps.upper_bound_val(sets.SET, 0, sets.value_of(t))
        t = allowed.dim_max_val(0).to_python()
        return tuple(p + t * step for p, step in zip(self.start, self.direction, strict=True))

    @cache  # noqa: B019 (a ray lasts as long as its process)
    def last_within(self, most: int) -> int:
        """A step with at most this many points while the next has more, if any has; or -1."""
        steps = range(2 * MAX_MAGNITUDE + 1)
        return bisect_left(steps, True, key=lambda t: self.domain.count(self.at(t)) > most) - 1


def _rays(domain: FormulaDomain) -> list[_Ray]:
    """A few directions in which the domain grows, with the parameters in different proportions."""
    start = smallest_size(domain)
    ones, *others = product((1, 3, 0, -1), repeat=len(start))
    if len(start) < 2:
        others = [(-1,)] if start else []
    random.Random(0).shuffle(others)
    least = max(1000, domain.count(start))

    def growing(rule: Callable[[Iterable[bool]], bool], steps: Sequence[int]) -> list[_Ray]:
        rays = (_Ray(domain, start, direction) for direction in (ones, *others[:200]))
        kept = (ray for ray in rays if rule(domain.count(ray.at(t)) > least for t in steps))
        return list(islice(kept, _RAYS))

    # Best are rays that are large at every step: a stride may empty some sizes of the others.
    steady = growing(all, range(2**20, 2**20 + 6))
    return steady or growing(any, (1000, 1001, 5040, 2**20)) or [_Ray(domain, start, ones)]


def _lopsided(domain: FormulaDomain, rays: Sequence[_Ray]) -> Iterator[Size]:
    """The top of the 32-bit range with one parameter alone large, so that its axis is longest."""
    start, taken = smallest_size(domain), [tuple(ray.direction) for ray in rays]
    for grown in range(len(start)):
        direction = tuple(int(n == grown) for n in range(len(start)))
        if direction not in taken:
            ray = _Ray(domain, start, direction)
            size = ray.at(max(0, ray.last_within(MAX_COUNT[32])))
            if SMALL_COUNT < domain.count(size) <= MAX_COUNT[32]:
                yield size


def _whole(domain: FormulaDomain, size: Size) -> Trial:
    return Trial(list(size), domain.count(size))


def with_box(trial: Trial, spans: Sequence[Span] | None, axes: int) -> Trial:
    """Adds brute force over the bounding box and a margin, unless that is large."""
    box = [(low - 1, high + 1) for low, high in spans or [(0, 0)] * axes]
    return trial if volume(box) > MAX_BOX else replace(trial, box=box)


def _small(domain: FormulaDomain, size: Size) -> Trial:
    trial = Trial(list(size), domain.count(size), small=True)
    return with_box(trial, domain.box(size), len(domain.coordinates))


def small_offsets(domain: Domain) -> range:
    side = min(67, max(2, int(SMALL_SIZES ** (1 / max(1, len(domain.parameters))))))
    margin = min(2, (side - 1) // 2)
    return range(-margin, side - margin)


def _several_tiles(domain: FormulaDomain) -> Iterator[Size]:
    """For tiles, the small sizes are those that are a few tiles wide."""
    rng, reach = random.Random(0), 12 * max(domain.spec.tile, default=0)
    for _ in range(_TILE_SIZES if reach else 0):
        size = tuple(p + rng.randrange(reach) for p in smallest_size(domain))
        if domain.allows(size) and domain.count(size) <= SMALL_COUNT:
            yield size


def tile_samples(tile: Sequence[int]) -> int:
    return max(1, min(64, _TILE_CELLS // math.prod(tile))) if tile else 0


def plan(domain: FormulaDomain, bits: int) -> Plan:
    most = MAX_COUNT[bits]
    sizes = sizes_near(domain, small_offsets(domain))
    trials = [_small(domain, size) for size in sizes if domain.count(size) <= SMALL_COUNT]

    trials += (_small(domain, size) for size in _several_tiles(domain))

    rays = _rays(domain)
    tops = [(ray, ray.last_within(MAX_COUNT[32])) for ray in rays]
    ray, top = max(tops, key=lambda pair: domain.count(pair[0].at(pair[1])) if pair[1] >= 0 else -1)
    exhaustive = [_whole(domain, ray.at(top))] if top >= 0 else []
    if top >= 0:
        trials += _large(domain, ray.at(min(top, ray.last_within(WHOLE - 1) + 1)))
    for each in rays:
        for step in sorted({each.last_within(limit) for limit in {MAX_COUNT[32], most}} - {-1}):
            trials.append(edges_of(domain, each.at(step)))
        top_size = each.at(max(0, each.last_within(most)))
        beyond = tuple(map(add, top_size, each.direction))
        for above in sorted({beyond, each.at(each.last_within(most) + 1)}):
            if not domain.allows(above) or domain.count(above) > most:
                trials.append(Trial(list(above), None))
    trials += (edges_of(domain, size) for size in _lopsided(domain, rays))
    if not any(trial.count for trial in trials):
        remedy = "; use --bits 64" if bits < 64 else ""
        raise BadInput(f"even the smallest size has 2^{most.bit_length()} points or more{remedy}")
    workloads = {
        end: _workload(_whole(domain, ray.at(max(0, ray.last_within(limit)))), limit)
        for end, limit in WORKLOADS.items()
    }
    return Plan(trials + refusals(domain, small_offsets(domain)), exhaustive, workloads)


def _large(domain: FormulaDomain, size: Size) -> list[Trial]:
    """A sorted fractal's points are slow to check, and its first large level may be far too large.

    The level below is then run whole, and stretches of this one bring the total up to WHOLE.
    """
    count = domain.count(size)
    if not isinstance(domain, SortedFractal) or count <= WHOLE:
        return [_whole(domain, size)]
    below = _whole(domain, (size[0] - 1,))
    stretches = (WHOLE - (below.count or 0)) // _STRETCH + 1
    starts = [count // _STRETCH * n // stretches * _STRETCH for n in range(stretches)]
    return [below, Trial(list(size), count, indices=starts, stretch=_STRETCH)]


def _workload(trial: Trial, limit: int) -> Trial:
    return Trial(trial.size, min(trial.count or 0, limit))


def refusals(domain: Domain, offsets: range) -> list[Trial]:
    """Small sizes that are not allowed, and parameters that are only small once truncated."""
    start = smallest_size(domain)
    sizes = list(product(*([value + offset for offset in offsets] for value in start)))
    for n, value in enumerate(start):
        far = (MAX_MAGNITUDE + 1, -MAX_MAGNITUDE - 1, value + 2**32, value - 2**32)
        sizes += ((*start[:n], other, *start[n + 1 :]) for other in far)
    return [Trial(list(size), None) for size in sizes if not domain.allows(size)]


def fallback_ranges(domain: FormulaDomain, accepted: Sequence[Span]) -> tuple[Span, ...] | None:
    """The widest box of sizes, around the smallest, of which every index can be run."""
    best = None
    for reach in (2**n - 1 for n in range(FALLBACK_SIZES.bit_length())):
        limits = zip(smallest_size(domain), accepted, strict=True)
        ranges = tuple((max(low, p - 2), min(high, p + reach)) for p, (low, high) in limits)
        if math.prod(high - low + 1 for low, high in ranges) > FALLBACK_SIZES:
            break
        if sum(map(domain.count, _sizes_in(domain, ranges))) > FALLBACK_INDICES:
            break
        best = ranges
    return best


def _sizes_in(domain: FormulaDomain, ranges: Sequence[Span]) -> Iterator[Size]:
    return filter(domain.allows, product(*(range(low, high + 1) for low, high in ranges)))


def plan_every_size(domain: FormulaDomain, ranges: Sequence[Span]) -> Plan:
    trials = [_small(domain, size) for size in _sizes_in(domain, ranges)]
    workloads = {}
    for end, limit in WORKLOADS.items():
        workloads[end] = _workload(max(trials, key=lambda trial: trial.count or 0), limit)
    start = smallest_size(domain)
    for n, (low, high) in enumerate(ranges):
        trials += (Trial([*start[:n], p, *start[n + 1 :]], None) for p in (low - 1, high + 1))
    return Plan(trials, [], workloads)


def edges_of(domain: FormulaDomain, size: Size) -> Trial:
    """Both sides of many slab boundaries, where an estimate is likeliest to be off."""
    count = domain.count(size)
    rng = random.Random(count)
    edges = [0, count, *(rng.randrange(count + 1) for _ in range(_EDGES))]
    edges += [2**power for power in range(count.bit_length())]
    anchors: list[tuple[int, list[int]]] = []
    if isinstance(domain, SortedFractal):
        indices = [0, count - 1, *(rng.randrange(count) for _ in range(_EDGES))]
        anchors = [(index, list(domain.point_at(size[0], index))) for index in indices]
    elif isinstance(domain, FractalDomain):
        base = len(domain.cells)
        for block in (base**depth for depth in range(size[0])):
            edges += [
                edge for n in range(1, min(base, 8)) for edge in (n * block, count - n * block)
            ]
    elif count:
        for indices, points in _slab_starts(domain, size, count, rng):
            edges += indices
            anchors += points
    indices = sorted({index for edge in edges for index in (edge - 1, edge) if 0 <= index < count})
    return Trial(list(size), count, indices=indices, anchors=anchors)


def _slab_starts(
    domain: AffineDomain, size: Size, count: int, rng: random.Random
) -> Iterator[tuple[list[int], list[tuple[int, list[int]]]]]:
    """Along the outermost axis, and along inner ones within the first slab and the last."""
    points = sets.fixed(domain.sorted_set, size)
    first, last = (next(sets.in_order(points, descending)) for descending in (False, True))
    depths = range(max(1, len(domain.axes) - 1))
    for prefix in sorted({end[:depth] for end in (first, last) for depth in depths}):
        slab = sets.fixed(points, prefix)
        space = sets.Space(["edge", *list(domain.axes)[len(prefix) :]])
        earlier = space.set(Poly.of(space.names[1]) < Poly.of("edge"))
        before = counter(slab.insert_dims(sets.SET, 0, 1) & earlier, 1)
        low, high = sets.extent(slab, 0)
        offset = 0 if prefix == first[: len(prefix)] else count - before([high + 1])
        values = [rng.randint(low, high) for _ in range(_EDGES)]
        anchors = []
        for value in (high, *values[:_ANCHORS]):
            onwards = slab.lower_bound_val(sets.SET, 0, sets.value_of(value))
            point = domain.point_of(prefix + next(sets.in_order(onwards)))
            anchors.append((offset + before([value]), list(point)))
        values += [*range(low, high + 1)[:_EDGES], *range(low, high + 1)[-_EDGES:]]
        yield [offset + before([value]) for value in values], anchors

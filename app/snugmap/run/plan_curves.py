"""Chooses the sizes of a geometry with squares. The device counts their points by brute force."""

import random
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice, product

from snugmap.domain.build import Size
from snugmap.domain.curved import CurvedDomain
from snugmap.errors import BadInput
from snugmap.ir.program import MAX_COUNT
from snugmap.run.bundle import FRACTIONS, UNCOUNTED, Trial, volume
from snugmap.run.plan import MAX_BOX, WHOLE, WORKLOADS, Plan, refusals, small_offsets

_ENTRIES, _MOST_ENTRIES = 2**22, 2**24  # in a table that is chosen; in one that has to be built
_CELLS = 2**28  # in a box that is counted
_SAMPLED_ROWS = 400
_MARGIN = 2
_WINDOWS = 256
_RAYS = 12


class _Ray:
    """The sizes start + t * direction, or the last that is allowed of the few before one."""

    def __init__(self, domain: CurvedDomain, direction: Sequence[int]) -> None:
        self.domain, self.direction = domain, direction

    def at(self, t: int) -> Size | None:
        pairs = list(zip(self.domain.smallest, self.direction, strict=True))
        steps = (*range(t, max(-1, t - 4), -1), t - t % 128 or t)
        sizes = (tuple(p + step * d for p, d in pairs) for step in steps)
        return next(filter(self.domain.allows, sizes), None)

    def largest(self, cells: float, entries: int) -> Size:
        def exceeds(t: int) -> bool:
            size = self.at(t)
            return (
                size is None
                or _cells(self.domain, size) > cells
                or _entries(self.domain, size) > entries
            )

        return (
            self.at(max(0, bisect_left(range(2**30), True, key=exceeds) - 1))
            or self.domain.smallest
        )

    def density(self) -> tuple[int, float]:
        """A middling size's points, and their share of its box. They only guide the choice."""
        size = self.largest(2**40, _SAMPLED_ROWS)
        if _entries(self.domain, size) > 16 * _SAMPLED_ROWS:
            return 0, 1.0
        count = self.domain.count(size)
        return count, max(count, 1) / max(_cells(self.domain, size), 1)


def _cells(domain: CurvedDomain, size: Size) -> int:
    return volume(domain.box(size) or [(0, -1)])


def _entries(domain: CurvedDomain, size: Size) -> int:
    return domain.entries(domain.frame(size) or [])


def _counted(domain: CurvedDomain, size: Size, small: bool = False) -> Trial:
    spans = domain.box(size) or [(0, 0)] * len(domain.coordinates)
    box = [(low - _MARGIN, high + _MARGIN) for low, high in spans]
    return Trial(list(size), UNCOUNTED, small, box=box)


def _scattered(domain: CurvedDomain, rng: random.Random) -> Iterator[Size]:
    for reach in (3, 10, 30, 100):
        for _ in range(32):
            yield tuple(p + rng.randint(-reach // 3, reach) for p in domain.smallest)


def plan_curves(domain: CurvedDomain, bits: int) -> Plan:
    start, rng = domain.smallest, random.Random(0)
    if _entries(domain, start) > _MOST_ENTRIES:
        raise BadInput(
            f"where: even the smallest size needs a table of {_entries(domain, start):,} entries, "
            f"and {_MOST_ENTRIES:,} can be checked; make the radius a parameter, out of `fix`"
        )
    offsets = small_offsets(domain)
    near = product(*([value + offset for offset in offsets] for value in start))
    sizes = filter(domain.allows, dict.fromkeys([*near, *_scattered(domain, rng)]))
    trials = [_counted(domain, size, True) for size in sizes]
    trials = [trial for trial in trials if volume(trial.box) <= MAX_BOX]

    ones, *others = product((1, 3, 0), repeat=len(start))
    rng.shuffle(others)
    rays = [_Ray(domain, direction) for direction in islice((ones, *others), _RAYS)]
    (_, density), ray = max(((r.density(), r) for r in rays), key=lambda pair: _merit(*pair))

    def counted(points: float, cells: int) -> list[Trial]:
        size = ray.largest(min(points / density, cells), _ENTRIES)
        return [_counted(domain, size)] if _cells(domain, size) <= cells else []

    trials += counted(WHOLE * 1.15, _CELLS)
    fractions = [0, FRACTIONS, *(rng.randrange(FRACTIONS) for _ in range(_WINDOWS))]
    for most in sorted({MAX_COUNT[32], MAX_COUNT[bits]}):
        size = ray.largest(0.8 * most / density, _ENTRIES if most < 2**32 else _ENTRIES // 2)
        trials.append(Trial(list(size), UNCOUNTED, indices=fractions))
    for n, (low, high) in enumerate(domain.limits):
        trials += (Trial([*start[:n], p, *start[n + 1 :]], None) for p in (low - 1, high + 1))
    workloads = {
        end: Trial(list(ray.largest(limit / density, _ENTRIES)), limit)
        for end, limit in WORKLOADS.items()
    }
    exhaustive = counted(MAX_COUNT[32], MAX_COUNT[32])  # no more points than cells, so init accepts
    return Plan(trials + refusals(domain, offsets), exhaustive, workloads)


def _merit(sample: tuple[int, float], ray: _Ray) -> float:
    """Prefers a ray along which the table grows, and the points fill much of the box."""
    return sample[1] * min(_ENTRIES, _entries(ray.domain, ray.largest(2**40, _ENTRIES)))

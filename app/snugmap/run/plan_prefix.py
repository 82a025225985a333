"""Chooses the counts and indices to enumerate for the first points of a law."""

import random
from collections.abc import Iterator
from operator import add

from snugmap.domain.polynomial import PolynomialDomain
from snugmap.domain.prefix import PrefixDomain
from snugmap.ir.prefix import Stage
from snugmap.run.bundle import Trial
from snugmap.run.plan import WHOLE, WORKLOADS, Plan, edges_of, with_box

_SMALL_COUNTS = (*range(41), 64, 100, 257, 1000)
_BEYOND = 512  # points of the law that are compared, after those given
_ROWS = 48  # at each end of the outermost axis, and as many again in between


def plan_prefix(domain: PrefixDomain, bits: int, only: int | None) -> Plan:
    """`only` is the greatest count of an unproved map. Its indices are those of every other."""
    stages = domain.stages(bits)
    most = only or stages[-1].reach
    given = domain.spec.points
    listed = domain.law.points(min(most, max(*_SMALL_COUNTS, len(given)) + _BEYOND))
    known = [*given, *listed[len(given) :]]
    trials = [
        with_box(Trial([count], count, small=True), domain.box([count + 1]), len(listed[0]))
        for count in sorted({min(count, most) for count in _SMALL_COUNTS})
    ]
    anchors = [(index, list(point)) for index, point in enumerate(known)]
    trials.append(Trial([len(known)], len(known), anchors=anchors))
    whole = only or min(most, WHOLE)
    trials.append(Trial([whole], whole))
    if not only:
        trials += (_edges(domain, stage) for stage in stages)
        trials += (Trial([s.reach + 1], s.reach + 1, indices=[0, s.reach]) for s in stages[:-1])
    refused = (-1, -(2**32) + 1, -(2**63), most + 1, (most | 2**32 - 1) + 2, 2**63 - 1)
    trials += (Trial([count], None) for count in refused)
    largest = min(most, domain.stages(32)[-1].reach)
    workloads = {end: Trial([n := min(most, limit)], n) for end, limit in WORKLOADS.items()}
    return Plan(trials, [] if only else [Trial([largest], largest)], workloads)


def _edges(domain: PrefixDomain, stage: Stage) -> Trial:
    shape, count = domain.shape, stage.reach
    if isinstance(shape, PolynomialDomain):
        starts = sorted(set(_row_starts(shape, stage.size[0])))
        indices = [index for start in starts for index in (start - 1, start) if index >= 0]
        anchors = [(k, list(shape.point_at(stage.size[0], k))) for k in indices[::9] if k < count]
    else:
        trial = edges_of(shape, stage.size)
        indices, anchors = trial.indices or [], trial.anchors
    return Trial(
        [count],
        count,
        indices=[index for index in (*indices, count - 1) if index < count],
        anchors=[(k, list(map(add, point, stage.shift))) for k, point in anchors if k < count],
    )


def _row_starts(shape: PolynomialDomain, size: int) -> Iterator[int]:
    rng, rows = random.Random(size), range(size + 1)
    for row in (*rows[:_ROWS], *rows[-_ROWS:], *(rng.choice(rows) for _ in range(_ROWS))):
        yield shape.count([row])
    yield from (rng.randrange(shape.count([size])) for _ in range(_ROWS))

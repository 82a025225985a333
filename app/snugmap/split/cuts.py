"""Finds how to cut a region into equal parts that read little, from a sample of its points.

The region is cut into slabs along one coordinate, each for a whole number of parts, and then each
slab along the next. Slabs of about one width give a triangle's diagonal its own parts.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from snugmap.split.operators import Dims
from snugmap.split.routes import Numbers

_A_PART = 256  # samples that are enough
_SLACK = 0.005  # imbalance that costs nothing


class Cut(NamedTuple):
    axis: int
    slabs: tuple[tuple[int, "Cut | None"], ...]  # each with its number of parts


class Found(NamedTuple):
    """It is compared field by field."""

    imbalance: float
    cost: float
    cut: Cut | None


def strips(axis: int, parts: int) -> Cut | None:
    return Cut(axis, ((1, None),) * parts) if parts > 1 else None


class Cutter:
    """`uses` has, for each array, the bytes of an element and how the operators index it."""

    def __init__(self, uses: Sequence[tuple[int, Sequence[Dims]]], tile: Sequence[int]) -> None:
        self.tile = np.array(tile)[:, None]
        # Where an array is read along one axis, stretches that overlap count once.
        self.rows: dict[tuple[object, ...], set[tuple[int, int]]] = defaultdict(set)
        self.blocks: list[tuple[int, list[int]]] = []
        for number, (element, patterns) in enumerate(uses):
            for dims in patterns:
                weight = element * math.prod(n for x, n in dims if x < 0)
                moving = [(place, x, n) for place, (x, n) in enumerate(dims) if x >= 0]
                if len(moving) == 1:
                    self.rows[weight, number, moving[0][0]].add(moving[0][1:])
                elif moving:
                    self.blocks.append((weight, [x for _, x, _ in moving]))

    def _costs(self, lows: Numbers, ends: Numbers) -> float:
        """Of boxes, given by axis and box."""
        total = sum(
            weight * (ends - lows)[axes].prod(axis=0, dtype=float).sum()
            for weight, axes in self.blocks
        )
        for (weight, *_), shifts in self.rows.items():
            starts, stops = (
                np.sort([side[x] + n for x, n in shifts], axis=0) for side in (lows, ends)
            )
            starts[1:] = np.maximum(starts[1:], stops[:-1])
            total += weight * float((stops - starts).sum())  # type: ignore[operator]
        return float(total)

    def best(self, points: Numbers, parts: int, axes: Sequence[int], quick: bool) -> Cut | None:
        """If it must be quick, it takes the coordinates in one order alone, the widest first."""
        if points.shape[1] < 2 * parts:
            return strips(axes[0], parts)
        step = max(1, points.shape[1] // (_A_PART * parts))
        points = points[:, ::step]
        unit = points.shape[1] / parts
        orders = [[first, *(x for x in axes if x != first)] for first in axes]
        if quick:
            orders = [sorted(axes, key=lambda x: -np.ptp(points[x]))]
        return min((self._search(points, parts, order, unit) for order in orders), key=_score).cut

    def _search(self, points: Numbers, parts: int, axes: Sequence[int], unit: float) -> Found:
        axis, *others = axes
        if parts == 1 or not points.size:
            return self._leaves(
                points, np.array([0, points.shape[1]]), unit * parts, strips(axis, parts)
            )
        points = points[:, np.argsort(points[axis], kind="stable")]
        along = points[axis] // self.tile[axis]
        found = [self._leaves(points, _ends(along, [1] * parts), unit, strips(axis, parts))]
        for shares in _slabs(along, parts, len(axes)) if others else ():
            ends = _ends(along, shares)
            slabs = [
                self._search(points[:, first:end], share, others, unit)
                for first, end, share in zip(ends, ends[1:], shares, strict=False)
            ]
            cut = Cut(
                axis, tuple((share, each.cut) for share, each in zip(shares, slabs, strict=True))
            )
            found.append(Found(max(s.imbalance for s in slabs), sum(s.cost for s in slabs), cut))
        return min(found, key=_score)

    def _leaves(self, points: Numbers, ends: Numbers, unit: float, cut: Cut | None) -> Found:
        sizes = np.diff(ends)
        starts = ends[:-1][sizes > 0]
        excess = max(0.0, (sizes.max() - 3) / unit - 1 - _SLACK)  # 3 samples are within the noise
        if not len(starts):
            return Found(excess, 0.0, cut)
        lows, highs = (fold.reduceat(points, starts, axis=1) for fold in (np.minimum, np.maximum))
        return Found(excess, self._costs(lows, highs + 1), cut)


def _score(found: Found) -> tuple[float, float]:
    return round(found.imbalance, 2), found.cost


def _ends(along: Numbers, shares: Sequence[int]) -> Numbers:
    """Where slabs with these shares end, at the nearest change of value."""
    wanted = np.cumsum(shares)[:-1] * len(along) // sum(shares)
    before, after = (np.searchsorted(along, along[wanted], side) for side in ("left", "right"))
    return np.array([0, *np.where(wanted - before <= after - wanted, before, after), len(along)])


def _slabs(along: Numbers, parts: int, axes: int) -> Iterator[list[int]]:
    """The parts of each slab, for slabs of about one width, and for slabs of about one weight."""
    seen = set()
    for count in range(1, min(parts - 1, math.ceil(2 * parts ** (1 / axes))) + 1):
        edges = np.linspace(along[0], along[-1] + 1, count + 1)
        for shares in (np.searchsorted(along, edges) / len(along), np.linspace(0, 1, count + 1)):
            whole = tuple(np.diff(np.unique(np.round(shares * parts).astype(int))).tolist())
            if whole not in seen:
                seen.add(whole)
                yield list(whole)

"""Turns cuts into shards with exact counts, and proves that they divide the geometry."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import islpy as isl
import numpy as np

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain, counter
from snugmap.domain.fractal import FractalDomain, place
from snugmap.errors import NoMap
from snugmap.ir.interpret import evaluate
from snugmap.ir.symbolic import to_term
from snugmap.ir.terms import Cond, Poly
from snugmap.split.cuts import Cut
from snugmap.split.listing import Listing
from snugmap.split.problem import Stage
from snugmap.split.routes import Box

_BLOCKS_A_RANGE = 8  # a fractal's range is boxed in blocks of at most this share of it


class Piece(NamedTuple):
    """The points in a box, which is as tight as may be; or a fractal's range of indices."""

    box: Box
    points: int


Shards = list[list[Piece]]  # by rank


class Region:
    """An affine stage's points."""

    def __init__(self, stage: Stage, tile: Sequence[int]) -> None:
        assert isinstance(stage.domain, AffineDomain)
        self.stage, self.domain, self.axes = stage, stage.domain, len(stage.domain.coordinates)
        self.tile = tuple(tile) or (1,) * self.axes
        self.points = sets.fixed(stage.domain.set, stage.size)
        self.whole = self.piece(self.points, stage.count)

    def within(self, box: Box) -> isl.Set:
        points = self.points
        for axis, (first, end) in enumerate(box):
            points = points.lower_bound_val(sets.SET, axis, sets.value_of(first))
            points = points.upper_bound_val(sets.SET, axis, sets.value_of(end - 1))
        return points

    def piece(self, points: isl.Set, count: int) -> Piece:
        spans = (sets.extent(points, axis) for axis in range(self.axes))
        return Piece(tuple((low, high + 1) for low, high in spans), count)

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.domain.spec, self.stage.size)

    def divide(self, piece: Piece | None, cut: Cut | None) -> Iterator[Piece | None]:
        """One for each part, and None for one with no points."""
        if cut is None:
            yield piece
            return
        shares = [share for share, _ in cut.slabs]
        for slab, (_, inner) in zip(self._slabs(piece, cut.axis, shares), cut.slabs, strict=True):
            yield from self.divide(slab, inner)

    def _slabs(self, piece: Piece | None, axis: int, shares: list[int]) -> list[Piece | None]:
        if piece is None or len(shares) == 1:
            return [piece] * len(shares)
        space = sets.Space(["edge", *self.domain.coordinates])
        earlier = space.set(Poly.of(self.domain.coordinates[axis]) < Poly.of("edge"))
        below = counter(self.within(piece.box).insert_dims(sets.SET, 0, 1) & earlier, 1)
        (first, end), side = piece.box[axis], self.tile[axis]
        edges = range(first // side * side, end + side, side)
        marks = [(first, 0)]
        for share in list(accumulate(shares))[:-1]:
            wanted = piece.points * share / sum(shares)
            at = bisect_left(edges, wanted, key=lambda edge: below([edge]))
            near = ((edge, below([edge])) for edge in edges[max(0, at - 1) : at + 1])
            marks.append(min(near, key=lambda mark: abs(mark[1] - wanted)))
        slabs: list[Piece | None] = []
        for (start, before), (stop, through) in pairwise([*marks, (end, piece.points)]):
            box = [*piece.box[:axis], (start, stop), *piece.box[axis + 1 :]]
            slabs.append(
                self.piece(self.within(box), through - before) if through > before else None
            )
        return slabs

    def tiles(self, most: int) -> list[Piece] | None:
        """Those that hold points, unless there are more."""
        if self.whole.points > most * math.prod(self.tile):
            return None
        found, rest = list[Piece](), self.points
        while first := next(sets.in_order(rest), None):
            if len(found) == most:
                return None
            box = [
                (x // side * side, x // side * side + side)
                for x, side in zip(first, self.tile, strict=True)
            ]
            inside = self.within(box)
            found.append(self.piece(inside, counter(inside, 0)([])))
            rest = rest - inside
        return found

    def index_ranges(self, parts: int) -> Shards:
        """The boxes around equal ranges of indices, which is the plain way to split."""
        total, names = self.whole.points, list(self.domain.axes)
        ends = [total * n // parts for n in range(parts + 1)]
        ranges = [(first, end) for first, end in pairwise(ends) if first < end]
        corners = self.listing.at(np.array(ranges).ravel() - [0, 1] * len(ranges)).T.tolist()
        space = self.domain.space
        size = dict(zip(self.domain.parameters, self.stage.size, strict=True))
        keys = [to_term(self.domain.axes[name]) for name in names]
        shards: Shards = []
        for (first, end), low, high in zip(ranges, corners[::2], corners[1::2], strict=True):
            own = (
                {**size, **dict(zip(self.domain.coordinates, p, strict=True))} for p in (low, high)
            )
            least, most = (
                [evaluate(self.domain.axes[name], values) for name in names] for values in own
            )
            between = _not_before(keys, least) & _not_before(
                [-key for key in keys], [-n for n in most]
            )
            points = sets.fixed(space.set(between), self.stage.size) & self.points
            shards.append([self.piece(points, end - first)])
        return shards + [[]] * (parts - len(shards))

    def prove(self, shards: Shards) -> None:
        """No two boxes meet, and their points, counted afresh, are as many as the geometry's."""
        pieces = [piece for own in shards for piece in own]
        boxes = np.array([piece.box for piece in pieces])
        for number, box in enumerate(boxes):
            if (
                ((boxes[:number, :, 0] < box[:, 1]) & (box[:, 0] < boxes[:number, :, 1]))
                .all(1)
                .any()
            ):
                raise NoMap(f"two shards overlap in {box.tolist()}")
        for piece in pieces:
            if counter(self.within(piece.box), 0)([]) != piece.points:
                raise NoMap(f"the shard {piece.box} does not have {piece.points} points")
        if sum(piece.points for piece in pieces) != self.stage.count:
            raise NoMap("the shards leave points out")


def _not_before(keys: Sequence[Poly], values: Sequence[int]) -> Cond:
    key, *others = keys
    return (
        (key > values[0]) | (key.equals(values[0]) & _not_before(others, values[1:]))
        if others
        else key >= values[0]
    )


def fractal_ranges(stage: Stage, parts: int) -> list[tuple[int, int]]:
    """In digit order a range of indices is a few whole copies of the fractal, so it is compact."""
    return list(pairwise(stage.count * n // parts for n in range(parts + 1)))


def fractal_shards(stage: Stage, parts: int) -> Shards:
    """One piece a rank, in the box around the copies that its range meets."""
    domain, (level,) = stage.domain, stage.size
    assert isinstance(domain, FractalDomain)
    base, shards = len(domain.cells), []
    for first, end in fractal_ranges(stage, parts):
        depth = max(
            n for n in range(level + 1) if not n or base**n * _BLOCKS_A_RANGE <= end - first
        )
        if domain.spec.order:  # in rows, a range may lie anywhere
            depth = level
        copies = range(first // base**depth, -(-end // base**depth))
        corners = np.array(
            [place(domain.cells, domain.scale, n, level - depth) for n in copies] or [(0,)]
        )
        sides = zip(
            corners.min(0).tolist(),
            corners.max(0).tolist(),
            domain.box((depth,)) or (),
            strict=False,
        )
        step = domain.scale**depth
        box = tuple((low * step + near, high * step + far + 1) for low, high, (near, far) in sides)
        shards.append([Piece(box, end - first)] * (first < end))
    return shards

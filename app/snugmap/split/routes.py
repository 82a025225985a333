"""Who sends which block of an array to whom. An emitted program carries a copy of this file.

A box is a (first, end) for each axis. A block crosses to a node once, to one of the GPUs that want
it, and that one passes it on. Partial totals take the same way backwards.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Box = Sequence[Sequence[int]]
Boxes = Sequence[Sequence[Box]]  # by rank
Numbers = Any  # a NumPy array
Hops = tuple[Numbers, Numbers, Numbers]  # senders, receivers and blocks


class Blocks:
    """An array cut along every axis. `owners` has each block's rank, or -1 if nobody has it."""

    def __init__(self, edges: Iterable[Iterable[int]], owners: Numbers = None) -> None:
        self.edges = [np.array(sorted(set(each)), np.int64) for each in edges]
        self.shape = tuple(max(0, len(each) - 1) for each in self.edges)
        self.owners = np.full(self.shape, -1).ravel() if owners is None else np.asarray(owners, int)

    def cut_by(self, boxes: Boxes) -> "Blocks":
        """The same owners, in blocks that each box holds whole or not at all."""
        flat = [box for own in boxes for box in own]
        finer = Blocks(
            [*old.tolist(), *(end for box in flat for end in box[n])]
            for n, old in enumerate(self.edges)
        )
        padded = np.pad(self.owners.reshape(self.shape), 1, constant_values=-1)
        places = (
            np.searchsorted(old, new[:-1], "right")
            for old, new in zip(self.edges, finer.edges, strict=True)
        )
        finer.owners = padded[np.ix_(*places)].ravel()
        return finer

    def box(self, block: int) -> Box:
        place = np.unravel_index(block, self.shape)
        return [each[n : n + 2].tolist() for each, n in zip(self.edges, place, strict=True)]

    def sizes(self) -> Numbers:
        """In elements."""
        sizes = np.ones((), np.int64)
        for each in self.edges:
            sizes = np.multiply.outer(sizes, np.diff(each))
        return sizes.ravel()

    def touched(self, boxes: Boxes) -> tuple[Numbers, Numbers]:
        """Each block with each rank that has it in a box, sorted."""
        numbers, pairs = np.arange(self.owners.size).reshape(self.shape), [np.zeros(0, int)]
        for rank, own in enumerate(boxes):
            for box in own:
                ends = (
                    np.searchsorted(each, span) for each, span in zip(self.edges, box, strict=True)
                )
                pairs.append(
                    numbers[tuple(slice(*end) for end in ends)].ravel() * len(boxes) + rank
                )
        every = np.sort(np.concatenate(pairs))
        blocks, ranks = np.divmod(every[np.diff(every, prepend=-1) > 0], len(boxes))
        return blocks, ranks


def routes(homes: Blocks, wanted: Boxes, gpus: int) -> tuple[Blocks, Hops, Hops]:
    """From the owners to those who want the blocks: first between nodes, and then inside them."""
    blocks = homes.cut_by(wanted)
    block, rank = blocks.touched(wanted)
    block, rank = block[owned := blocks.owners[block] >= 0], rank[owned]
    owner = blocks.owners[block]
    starts = np.flatnonzero(np.diff(block * len(wanted) + rank // gpus, prepend=-1))
    counts = np.diff(starts, append=len(rank))
    entry = np.repeat(rank[starts + block[starts] % counts], counts)
    entry = np.where(owner // gpus == rank // gpus, owner, entry)
    far, near = (rank == entry) & (rank != owner), rank != entry
    return blocks, (owner[far], rank[far], block[far]), (entry[near], rank[near], block[near])


def box_of(dims: Sequence[Sequence[int]], shard: Box) -> Box:
    """What a shard touches of an array: a coordinate and an offset, or -1 and a whole length."""
    return tuple((0, n) if x < 0 else (shard[x][0] + n, shard[x][1] + n) for x, n in dims)

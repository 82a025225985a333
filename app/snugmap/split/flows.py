"""Given a stage's shards: where its arrays live, what moves, and what that costs by the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from snugmap.split.operators import Operator
from snugmap.split.problem import Problem, Stage
from snugmap.split.request import Cluster
from snugmap.split.routes import Blocks, Box, Boxes, Numbers, box_of, routes
from snugmap.split.shards import Shards

_COPIES = 2  # of what an operator touches: as blocks that arrive or leave, and as whole arrays


class Move(NamedTuple):
    """To the ranks that read an array; or, with `gathers`, from those that leave parts of it."""

    array: str
    boxes: Boxes
    gathers: bool


class Run(NamedTuple):
    operator: Operator
    boxes: Boxes


@dataclass(frozen=True)
class Traffic:
    """The bytes that each rank receives."""

    between: Numbers
    inside: Numbers

    def seconds(self, cluster: Cluster) -> float:
        far = self.between.sum() / (cluster.nodes * cluster.between)
        return float(far + self.inside.sum() / (cluster.ranks * cluster.inside))


def _volume(box: Box) -> int:
    return math.prod(max(0, end - first) for first, end in box)


def dealt(blocks: Blocks, takers: Sequence[Boxes], among: Numbers) -> Blocks:
    """Gives each of these blocks to a rank of the first takers that touch it, the least loaded.

    An owner that is also a reader saves a transfer. What nobody touches goes to anyone.
    """
    sizes, held = blocks.sizes(), np.zeros(len(takers[0]), np.int64)
    for boxes in takers:
        block, rank = blocks.touched(boxes)
        block, rank = block[wanting := among[block] & (blocks.owners[block] < 0)], rank[wanting]
        numbers, starts, counts = np.unique(block, return_index=True, return_counts=True)
        blocks.owners[numbers[counts == 1]] = rank[starts[counts == 1]]
        np.add.at(held, rank[starts[counts == 1]], sizes[numbers[counts == 1]])
        for n in np.argsort(counts, kind="stable")[np.count_nonzero(counts == 1) :]:
            options = rank[starts[n] : starts[n] + counts[n]]
            blocks.owners[numbers[n]] = taker = options[held[options].argmin()]
            held[taker] += sizes[numbers[n]]
    for number in np.flatnonzero(among & (blocks.owners < 0)):
        blocks.owners[number] = taker = held.argmin()
        held[taker] += sizes[number]
    return blocks


class Flow:
    """One stage under one choice of shards."""

    def __init__(self, problem: Problem, stage: Stage, shards: Shards, gpus: int) -> None:
        self.problem, self.stage, self.shards, self.gpus = problem, stage, shards, gpus
        self._traffic: dict[tuple[int, Blocks], Traffic] = {}
        self.ranks = len(shards)
        self.loads = np.array([sum(piece.points for piece in own) for own in shards], np.int64)
        self.runs: list[Run] = []
        for operator in stage.operators:
            pieces = [[piece.box for piece in own] for own in shards]
            self.runs.append(Run(operator, self._rows(operator) if operator.rows else pieces))

    def _touched(self, array: str, runs: Sequence[Run], writing: bool) -> Boxes:
        uses = [
            (use, run)
            for run in runs
            for use in (run.operator.writes if writing else run.operator.reads)
            if use.array == array
        ]
        return [
            list({box_of(use.dims, box): None for use, run in uses for box in run.boxes[rank]})
            for rank in range(self.ranks)
        ]

    def _rows(self, operator: Operator) -> Boxes:
        """Rows go to ranks that have parts of their totals; or evenly, if there are none."""
        whole, takers = operator.rows or (), [list[Box]() for _ in range(self.ranks)]
        for use in operator.reads:
            places = {x: (place, shift) for place, (x, shift) in enumerate(use.dims) if x >= 0}
            if len(places) < len(whole):
                continue
            for rank, own in enumerate(self._touched(use.array, self.runs, True)):
                for box in own:
                    spans = [
                        (max(first, box[place][0] - shift), min(end, box[place][1] - shift))
                        for x, (first, end) in enumerate(whole)
                        for place, shift in [places[x]]
                    ]
                    takers[rank] += [spans] if _volume(spans) else []
        if not any(takers):
            (first, end), *others = whole
            ends = (first + (end - first) * n // self.ranks for n in range(self.ranks + 1))
            slabs = ([span, *others] for span in pairwise(ends))
            return [[slab] if _volume(slab) else [] for slab in slabs]
        blocks = Blocks(whole).cut_by(takers)
        dealt(blocks, [takers], np.ones(blocks.owners.size, bool))
        boxes: list[list[Box]] = [[] for _ in range(self.ranks)]
        runs = groupby(
            range(blocks.owners.size), lambda n: (blocks.owners[n], n // blocks.shape[-1])
        )
        for (rank, _), group in runs:
            numbers = list(group)
            corners = zip(blocks.box(numbers[0]), blocks.box(numbers[-1]), strict=True)
            boxes[rank].append([(low[0], high[1]) for low, high in corners])
        return boxes

    def traffic(self, move: Move, homes: Blocks) -> Traffic:
        if (id(move), homes) not in self._traffic:
            blocks, *hops = routes(homes, move.boxes, self.gpus)
            sizes = blocks.sizes() * self.problem.element_bytes(move.array)
            received = np.zeros((2, self.ranks), np.int64)
            for own, hop in zip(received, hops, strict=True):
                np.add.at(own, hop[not move.gathers], sizes[hop[2]])
            self._traffic[id(move), homes] = Traffic(*received)
        return self._traffic[id(move), homes]

    @cached_property
    def steps(self) -> list[Move | Run]:
        """An array is fetched once a stage, before its first reader."""
        steps: list[Move | Run] = []
        fetched = set()
        for run in self.runs:
            for array in dict.fromkeys(use.array for use in run.operator.reads):
                if array not in fetched and self.problem.is_routed(array):
                    fetched.add(array)
                    steps.append(Move(array, self._touched(array, self.runs, False), False))
            steps.append(run)
            written = (
                use.array for use in run.operator.writes if self.problem.is_routed(use.array)
            )
            steps += [Move(array, self._touched(array, [run], True), True) for array in written]
        return steps

    @property
    def moves(self) -> list[Move]:
        return [step for step in self.steps if isinstance(step, Move)]

    @cached_property
    def homes(self) -> dict[str, Blocks]:
        """Of the arrays that this stage is the first to use."""
        arrays = dict.fromkeys(move.array for move in self.moves)
        return {a: self._home(a) for a in arrays if self.problem.users(a)[0] is self.stage}

    def _home(self, array: str) -> Blocks:
        buffer, uses = self.problem.buffers[array], self.stage.uses()
        writers = self._touched(array, self.runs, True)
        reading = (
            run for run in self.runs if any(use.array == array for use in run.operator.reads)
        )
        first, readers = (
            self._touched(array, list(reading)[:1], False),
            self._touched(array, self.runs, False),
        )
        axes = len(next(use for use in uses if use.array == array).dims)
        if self.problem.is_written(array):  # what nobody writes is nowhere, and reads as nothing
            blocks = Blocks([()] * axes).cut_by(writers).cut_by(first)
            among = np.zeros(blocks.owners.size, bool)
            among[blocks.touched(writers)[0]] = True
            return dealt(blocks, [first, writers], among)
        shared = len(self.problem.users(array)) > 1  # then later stages may read any of it
        blocks = (
            Blocks([(0, n) for n in buffer.shape or (1,)] if shared else [()] * axes)
            .cut_by(readers)
            .cut_by(first)
        )
        among = np.full(blocks.owners.size, shared)
        among[blocks.touched(readers)[0]] = True
        return dealt(blocks, [first, readers], among)

    def seconds(self, cluster: Cluster) -> float:
        """Of computing. Each operator waits for its busiest rank."""
        operations = 0.0
        for operator, boxes in self.runs:
            rows = max(sum(map(_volume, own)) for own in boxes)
            operations += operator.operations * float(rows if operator.rows else self.loads.max())
        return operations / cluster.rate

    def held(self, array: str) -> Numbers:
        """The bytes that each rank owns, of an array that this stage is the first to use."""
        element, held = self.problem.element_bytes(array), np.zeros(self.ranks, np.int64)
        if self.problem.buffers[array].packed:
            return self.loads * float(element)
        if homes := self.homes.get(array):
            np.add.at(held, homes.owners[homes.owners >= 0], homes.sizes()[homes.owners >= 0])
        return held * float(element)

    @cached_property
    def kept(self) -> float:
        """The most bytes that a rank owns of the arrays that this stage is the first to use.

        One that is sent counts twice, since its blocks are copied out to be sent.
        """
        problem, own = self.problem, np.zeros(self.ranks)
        for array in {use.array for use in self.stage.uses()}:
            if problem.users(array)[0] is self.stage:
                own += self.held(array) * (
                    1 + (problem.is_routed(array) and problem.is_read(array))
                )
        return float(own.max())

    @cached_property
    def working(self) -> float:
        """The most bytes that a rank needs besides, while this stage runs."""
        touched, arriving = np.zeros((2, self.ranks))
        for operator, boxes in self.runs:
            for array, dims in (*operator.reads, *operator.writes):
                if self.problem.is_routed(array):
                    cells = [sum(_volume(box_of(dims, box)) for box in own) for own in boxes]
                    touched += np.array(cells, float) * self.problem.element_bytes(array)
        for move in (each for each in self.moves if each.gathers):
            parts = self.traffic(move, self.homes[move.array])
            arriving = np.maximum(arriving, parts.between + parts.inside)
        return float((_COPIES * touched + arriving).max())

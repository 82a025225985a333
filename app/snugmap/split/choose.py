"""Chooses with z3: among each stage's candidate cuts; and, where tiles are few, tile by tile.

Every choice is a bit-vector. A plan is asked for again and again, each time a cheaper one, until
there is none or the time is up.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import z3

from snugmap.split.flows import Flow
from snugmap.split.problem import Problem, Stage
from snugmap.split.request import Cluster
from snugmap.split.routes import Blocks, box_of
from snugmap.split.shards import Piece, Shards

BALANCE = Fraction(102, 100)  # a shard may have so many times the mean, or else as few as can be

_LEAST_SECONDS = 1  # that z3 is given, however late it is


class Outcome(NamedTuple):
    model: z3.ModelRef | None  # None: nothing better than was known
    value: Fraction | None
    settled: bool  # whether nothing better exists


def minimise(
    solver: z3.Solver, cost: z3.ArithRef, known: Fraction | None, deadline: float
) -> Outcome:
    model, deadline = None, max(deadline, time.monotonic() + _LEAST_SECONDS)
    solver.push()
    while (left := deadline - time.monotonic()) > 0:
        solver.add([] if known is None else cost < _number(known))
        solver.set(timeout=max(1, int(1000 * left)))
        if (answer := solver.check()) != z3.sat:
            break
        model = solver.model()
        known = Fraction(str(model.eval(cost, True)))
    solver.pop()
    return Outcome(model, known, left > 0 and answer == z3.unsat)


def _number(value: float | Fraction) -> z3.ArithRef:
    return z3.RealVal(str(Fraction(value)))


def _choices(name: str, count: int, options: int, solver: z3.Solver) -> list[z3.BitVecRef]:
    chosen = [z3.BitVec(f"{name}{n}", max(1, options.bit_length())) for n in range(count)]
    solver.add(*(z3.ULT(each, options) for each in chosen))
    return chosen


def _greatest(terms: Sequence[z3.ArithRef]) -> z3.ArithRef:
    return reduce(lambda one, other: z3.If(one > other, one, other), terms)


def memory_of(flows: Sequence[Flow]) -> float:
    """A bound on any GPU's bytes. No array is freed before the end."""
    return sum(each.kept for each in flows) + max(each.working for each in flows)


def among_candidates(
    problem: Problem, candidates: Sequence[Sequence[Shards]], cluster: Cluster, deadline: float
) -> tuple[list[Flow], bool]:
    """`candidates` are by group. If none fits, it gives those that need the least memory."""
    solver, group = z3.Solver(), {s: n for n, own in enumerate(problem.groups) for s in own}
    chosen = _choices("cuts", len(candidates), max(map(len, candidates)), solver)
    solver.add(*(z3.ULT(each, len(own)) for each, own in zip(chosen, candidates, strict=True)))

    @cache
    def flow(stage: Stage, option: int) -> Flow:
        return Flow(problem, stage, candidates[group[stage]][option], cluster.gpus)

    def table(value: Callable[..., float], *stages: Stage) -> z3.ArithRef:
        """Of the stages' flows."""
        groups, total = sorted({group[each] for each in stages}), _number(0)
        for options in product(*(range(len(candidates[n])) for n in groups)):
            picked = dict(zip(groups, options, strict=True))
            here = value(*(flow(each, picked[group[each]]) for each in stages))
            total = z3.If(z3.And([chosen[n] == k for n, k in picked.items()]), _number(here), total)
        return total

    def moving(own: Flow, first: Flow) -> float:
        moves = (move for move in own.moves if move.array in first.homes)
        return sum(own.traffic(m, first.homes[m.array]).seconds(cluster) for m in moves)

    stages = problem.stages
    seconds = z3.Sum([table(lambda own: own.seconds(cluster), each) for each in stages])
    seconds += z3.Sum(
        [table(moving, own, first) for n, own in enumerate(stages) for first in stages[: n + 1]]
    )
    memory = z3.Sum([table(lambda own: own.kept, each) for each in stages])
    memory += _greatest([table(lambda own: own.working, each) for each in stages])
    solver.push()
    solver.add(memory <= _number(cluster.memory))
    best = minimise(solver, seconds, None, deadline)
    solver.pop()
    model = best.model or minimise(solver, memory, None, deadline).model
    assert model is not None
    return [flow(s, model.eval(chosen[group[s]], True).as_long()) for s in stages], best.settled


def can_choose_tiles(problem: Problem) -> bool:
    """Whether all that moves is inputs, so that what a tile costs is plain."""
    (stage, *later), totals = (
        problem.stages,
        [b for b in problem.buffers.values() if b.shape is None],
    )
    only_stores = not any(problem.is_written(each.name) for each in totals)
    return not later and only_stores and len(stage.operators) == 1 and not stage.operators[0].rows


def tile_by_tile(
    seed: Flow, tiles: Sequence[Piece], cluster: Cluster, deadline: float
) -> tuple[Flow, bool]:
    """The best of all ways to give the tiles out that are balanced, and whether that is certain."""
    problem, stage, solver = seed.problem, seed.stage, z3.Solver()
    (operator,), ranks = stage.operators, range(min(cluster.ranks, len(tiles) * cluster.gpus))
    owners = _choices("owner", len(tiles), len(ranks), solver)
    has = [[owner == rank for owner in owners] for rank in ranks]
    for rank in ranks[1:]:  # GPUs are alike, so a later one is used only after an earlier
        previous = has[rank - 1 if rank % cluster.gpus else rank - cluster.gpus]
        solver.add(*(z3.Implies(each, z3.Or(previous[:n])) for n, each in enumerate(has[rank])))
    loads = [
        z3.Sum([z3.If(given, t.points, 0) for given, t in zip(own, tiles, strict=True)])
        for own in has
    ]
    heaviest = z3.Int("heaviest")
    solver.add(*(load <= heaviest for load in loads))
    allowed = int(BALANCE * stage.count / cluster.ranks)
    least = max(allowed, -(-stage.count // cluster.ranks), *(each.points for each in tiles))
    solver.push()
    solver.add(heaviest >= least)
    balanced = minimise(solver, heaviest, Fraction(max(least, int(seed.loads.max()))), deadline)
    solver.pop()
    solver.add(heaviest <= int(balanced.value or 0), heaviest >= -(-stage.count // cluster.ranks))

    read_by: Counter[tuple[int, ...]] = Counter()  # bytes, by the tiles that read them
    for move in (each for each in seed.moves if not each.gathers):
        boxes = [
            [box_of(u.dims, t.box) for u in operator.reads if u.array == move.array] for t in tiles
        ]
        blocks = Blocks([()] * len(boxes[0][0])).cut_by(boxes)
        block, tile = blocks.touched(boxes)
        for number, size in enumerate(blocks.sizes().tolist()):
            read_by[tuple(tile[block == number].tolist())] += size * problem.element_bytes(
                move.array
            )
    far = 1 / Fraction(cluster.nodes * cluster.between)
    near = 1 / Fraction(cluster.ranks * cluster.inside)
    seconds = heaviest * _number(operator.operations / Fraction(cluster.rate))
    for readers, size in (each for each in read_by.items() if len(each[0]) > 1):
        reads = [z3.Or([own[n] for n in readers]) for own in has]
        nodes = [z3.Or(reads[n : n + cluster.gpus]) for n in ranks[:: cluster.gpus]]
        gpus, across = (z3.Sum([z3.If(each, 1, 0) for each in tests]) for tests in (reads, nodes))
        solver.add(across >= 1)
        seconds += (across - 1) * _number(size * far) + (gpus - across) * _number(size * near)

    def flow_of(model: z3.ModelRef) -> Flow:
        given = [model.eval(each, True).as_long() for each in owners]
        shards = [
            [t for t, o in zip(tiles, given, strict=True) if o == rank]
            for rank in range(cluster.ranks)
        ]
        return Flow(problem, stage, shards, cluster.gpus)

    best = minimise(solver, seconds, None, deadline)
    model = best.model or balanced.model
    found = flow_of(model) if model else seed
    if memory_of([found]) > cluster.memory:
        return seed, False
    settled = best.settled and balanced.settled
    return found if settled else min(
        seed, found, key=lambda each: _rank(each, cluster, allowed)
    ), settled


def _rank(flow: Flow, cluster: Cluster, allowed: int) -> tuple[int, float]:
    moves = (flow.traffic(m, flow.homes[m.array]) for m in flow.moves)
    return max(allowed, int(flow.loads.max())), flow.seconds(cluster) + sum(
        m.seconds(cluster) for m in moves
    )

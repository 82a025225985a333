"""Plans a split, proves its shards, and writes its record. It runs in a child process."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from snugmap.domain.fractal import FractalDomain
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, NoMap
from snugmap.split import choose
from snugmap.split.cuts import Cut, Cutter, strips
from snugmap.split.flows import Flow, Move, Traffic
from snugmap.split.problem import Problem, Stage, read_problem
from snugmap.split.request import Cluster, SplitRequest
from snugmap.split.routes import Blocks
from snugmap.split.shards import Piece, Region, Shards, fractal_ranges, fractal_shards

MOST_TILES, MOST_TAKERS = 24, 32  # tiles that are given out one by one, and GPUs that take them

_SAMPLES_A_RANK, _LEAST_SAMPLES, _MOST_SAMPLES = 256, 2**14, 2**18
_MOST_SEARCHES = 128  # of nodes' parts, one for each order of the coordinates

Record = dict[str, Any]


def _candidates(
    problem: Problem, group: Sequence[Stage], region: Region, cluster: Cluster
) -> Iterator[Shards]:
    """Nodes are cut first, and then each node's part. The likeliest comes first."""
    operators = [each for stage in group for each in stage.operators if not each.rows]
    axes = [x for x in range(region.axes) if all(each.uncut != x for each in operators)]
    if not axes:
        raise BadInput(f"{group[0].name} needs whole rows and whole columns, so it cannot be split")
    uses = {use for each in operators for use in (*each.reads, *each.writes)}
    arrays = sorted({use.array for use in uses if problem.is_routed(use.array)})
    cutter = Cutter(
        [(problem.element_bytes(a), [u.dims for u in uses if u.array == a]) for a in arrays],
        region.tile,
    )
    sample = region.listing.sample(
        min(_MOST_SAMPLES, max(_LEAST_SAMPLES, _SAMPLES_A_RANK * cluster.ranks))
    )

    def searched(piece: Piece | None, parts: int, quick: bool) -> Cut | None:
        if piece is None or parts == 1:
            return strips(axes[0], parts)
        first, end = np.array(piece.box).T[:, :, None]
        inside = sample[:, ((sample >= first) & (sample < end)).all(0)]
        return cutter.best(inside, parts, axes, quick or len(axes) > 3)

    seen, many = [], cluster.nodes * len(axes) > _MOST_SEARCHES
    for along in [None, *axes] if len(axes) > 1 else axes:
        outer = (
            searched(region.whole, cluster.nodes, False)
            if along is None
            else strips(along, cluster.nodes)
        )
        nodes = list(region.divide(region.whole, outer))
        inner = [
            searched(n, cluster.gpus, many) if along is None else strips(along, cluster.gpus)
            for n in nodes
        ]
        if (cuts := (outer, inner)) not in seen:
            seen.append(cuts)
            pieces = (
                piece
                for node, cut in zip(nodes, inner, strict=True)
                for piece in region.divide(node, cut)
            )
            yield [[piece] if piece else [] for piece in pieces]


def _heaviest(shards: Shards) -> int:
    return max(sum(piece.points for piece in own) for own in shards)


def _balanced(found: Iterator[Shards], count: int, ranks: int, deadline: float) -> list[Shards]:
    """As many as there is time for, and of those the ones that are balanced."""
    options = [next(found)]
    while time.monotonic() < deadline and (another := next(found, None)):
        options.append(another)
    most = max(int(choose.BALANCE * count / ranks), min(map(_heaviest, options)))
    return [each for each in options if _heaviest(each) <= most]


def plan_split(_: Spec, plains: Sequence[Spec], request: SplitRequest) -> tuple[Record, Record]:
    """The record, and the script that a program follows."""
    start, cluster = time.monotonic(), request.cluster
    problem, deadline = read_problem(request, plains), start + request.seconds
    regions = {
        stage: Region(stage, request.tile)
        for stage in problem.stages
        if not isinstance(stage.domain, FractalDomain)
    }
    candidates = []
    for number, group in enumerate(problem.groups, 1):
        if region := regions.get(group[0]):
            until = start + request.seconds * number / len(problem.groups) / 2
            found = _candidates(problem, group, region, cluster)
            candidates.append(_balanced(found, group[0].count, cluster.ranks, until))
        else:
            candidates.append([fractal_shards(group[0], cluster.ranks)])
    flows, settled = choose.among_candidates(problem, candidates, cluster, deadline)
    weighed = math.prod(map(len, candidates))
    optimal = cluster.ranks == 1
    search = f"{'the best' if settled else 'the best found'} of {weighed} ways to cut it"
    if weighed == 1:
        search = "the only way to cut it that was found"
    region = regions.get(problem.stages[0])
    if (
        1 < cluster.ranks <= MOST_TAKERS
        and region
        and choose.can_choose_tiles(problem)
        and (tiles := region.tiles(MOST_TILES))
    ):
        flows[0], optimal = choose.tile_by_tile(flows[0], tiles, cluster, deadline)
        search = (
            f"{'the best' if optimal else 'the best found'} of all "
            f"balanced ways to give out its {len(tiles)} tiles"
        )
    if (memory := choose.memory_of(flows)) > cluster.memory:
        raise NoMap(
            f"it does not fit: the leanest plan found needs {_bytes(memory)} on a GPU, which has "
            f"{_bytes(cluster.memory)}"
        )
    for group in (each for each in problem.groups if each[0] in regions):
        regions[group[0]].prove(flows[problem.stages.index(group[0])].shards)
    record: Record = _record(problem, flows, request) | {"optimal": optimal, "search": search}
    record["bytes"]["index_ranges_between_nodes"] = _by_index_ranges(problem, region, cluster)
    record["planning_seconds"] = time.monotonic() - start
    return record, _script(problem, flows, cluster)


def _bytes(count: float) -> str:
    unit = min(4, int(math.log10(max(1, count))) // 3)
    return f"{math.ceil(count / 1000**unit * 100) / 100:g} {['B', 'KB', 'MB', 'GB', 'TB'][unit]}"


def _homes(flows: Sequence[Flow]) -> dict[str, Blocks]:
    return {array: blocks for flow in flows for array, blocks in flow.homes.items()}


def _by_index_ranges(problem: Problem, region: Region | None, cluster: Cluster) -> int | None:
    """The same model and the same placing of arrays, for the plain way to split."""
    stage, *later = problem.stages
    written = (use for each in stage.operators if not each.rows for use in each.writes)
    if (
        later
        or not region
        or any(problem.is_routed(u.array) and problem.buffers[u.array].shape for u in written)
    ):
        return None
    flow = Flow(problem, stage, region.index_ranges(cluster.nodes), 1)
    return sum(int(flow.traffic(m, flow.homes[m.array]).between.sum()) for m in flow.moves)


def _shard_spec(stage: Stage, pieces: Sequence[Piece], rank: int) -> Record:
    """A spec with no parameters, whose map lists the shard's points in the geometry's order."""
    spec, plain = stage.domain.spec.document(), stage.domain.spec
    boxes = (
        " and ".join(
            f"{first} <= {x} < {end}"
            for x, (first, end) in zip(plain.variables, piece.box, strict=True)
        )
        for piece in pieces
    )
    return spec | {
        "name": f"{stage.name[:48]}_shard{rank}",
        "where": f"({plain.where}) and ({' or '.join(boxes)})",
        "fix": plain.fixed | dict(zip(plain.parameters, stage.size, strict=True)),
    }


def _record(problem: Problem, flows: Sequence[Flow], request: SplitRequest) -> Record:
    cluster, homes = request.cluster, _homes(flows)
    shards, moves, totals = [], [], []
    for number, flow in enumerate(flows):
        own = [flow.traffic(move, homes[move.array]) for move in flow.moves]
        zero = np.zeros(cluster.ranks, np.int64)
        totals.append(
            Traffic(sum((t.between for t in own), zero), sum((t.inside for t in own), zero))
        )
        moves += [
            {"stage": number, "array": move.array, "kind": "reduce" if move.gathers else "send"}
            | {"between_nodes": int(each.between.sum()), "inside_nodes": int(each.inside.sum())}
            for move, each in zip(flow.moves, own, strict=True)
        ]
        ranges = fractal_ranges(flow.stage, cluster.ranks) if flow.stage.domain.spec.cells else None
        for rank, pieces in enumerate(flow.shards):
            far, near = int(totals[-1].between[rank]), int(totals[-1].inside[rank])
            shards.append(
                {
                    "stage": number,
                    "node": rank // cluster.gpus,
                    "gpu": rank % cluster.gpus,
                    "points": int(flow.loads[rank]),
                    "bytes": far + near,
                    "bytes_from_other_nodes": far,
                    "boxes": [list(map(list, piece.box)) for piece in pieces],
                    "indices": list(ranges[rank]) if ranges else None,
                    "spec": _shard_spec(flow.stage, pieces, rank)
                    if pieces and not ranges
                    else None,
                }
            )
    return {
        "name": request.work.name,
        "size": {name: values[0] for name, values in request.size.items()},
        "cluster": asdict(cluster),
        "stages": [
            {
                "name": flow.stage.name,
                "geometry": flow.stage.domain.spec.document(),
                "size": list(flow.stage.size),
                "points": flow.stage.count,
                "imbalance": float(flow.loads.max()) * cluster.ranks / flow.stage.count - 1,
                "operators": len(flow.runs),
            }
            for flow in flows
        ],
        "shards": shards,
        "arrays": {array: _placement(blocks) for array, blocks in homes.items()},
        "moves": moves,
        "bytes": {
            key: sum(move[key] for move in moves) for key in ("between_nodes", "inside_nodes")
        },
        "memory": math.ceil(choose.memory_of(flows)),
        "modelled_seconds": {
            "computing": sum(flow.seconds(cluster) for flow in flows),
            "moving": sum(each.seconds(cluster) for each in totals),
        },
    }


def _placement(blocks: Blocks) -> Record:
    return {"edges": [each.tolist() for each in blocks.edges], "owners": blocks.owners.tolist()}


def _script(problem: Problem, flows: Sequence[Flow], cluster: Cluster) -> Record:
    stages = []
    for flow in flows:
        steps = [
            {"move": step.array, "boxes": step.boxes, "gathers": step.gathers}
            if isinstance(step, Move)
            else {
                "kernel": step.operator.spec,
                "boxes": step.boxes,
                "reads": step.operator.reads,
                "writes": step.operator.writes,
            }
            for step in flow.steps
        ]
        geometry = flow.stage.domain.spec.document()
        pieces = [[piece.points for piece in own] for own in flow.shards]
        stages.append(
            {
                "geometry": geometry,
                "size": flow.stage.size,
                "count": flow.stage.count,
                "pieces": pieces,
                "steps": steps,
            }
        )
    arrays = {}
    for name, buffer in problem.buffers.items():
        if users := problem.users(name):
            is_own = buffer.shape is None or (problem.is_written(name) and len(users) > 1)
            role = "between" if is_own else "result" if problem.is_written(name) else "input"
            arrays[name] = asdict(buffer) | {"role": role, "stage": problem.stages.index(users[0])}
    homes = {array: _placement(blocks) for array, blocks in _homes(flows).items()}
    return {
        "ranks": cluster.ranks,
        "gpus": cluster.gpus,
        "arrays": arrays,
        "homes": homes,
        "stages": stages,
    }

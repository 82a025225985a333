"""Splits: balance, bytes and optima against brute force, and programs on real MPI ranks."""

import json
import random
import shutil
from itertools import product

import pytest

from kernel_support import kernel, random_geometry
from listing import check_against_brute_force
from processes import serving
from snugmap.domain.spec import read_spec
from snugmap.errors import BadInput, NoMap
from snugmap.split.problem import read_problem
from snugmap.split.request import SplitRequest, Work, read_bytes
from snugmap.split.shards import Piece, Region
from split_support import by_reference, compare, launch, planned, saved, work, written
from support import CATALOGUE, ROOT, TRIANGLE, brute_force, derive, service, snugmap


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("lower_triangle", {"n": 100_000}),
        ("tetrahedron", {"n": 5000}),
        ("sliding_window", {"n": 10**6, "w": 512}),
        ("menger", {"level": 7}),
    ],
)
def test_shards_are_balanced(name, size):
    points = [shard["points"] for shard in planned(name, size, 3, 4)["shards"]]
    assert len(points) == 12 and max(points) < 1.02 * min(points)


def test_all_pairs_move_under_half_of_what_index_ranges_do():
    n = 100_000
    moved = planned("pairwise_distance", {"n": n}, 16, 4)["bytes"]
    # By index ranges, the k-th node from the end reads the last sqrt(k / 16) of the bodies.
    plain = 12 * n * (sum((k / 16) ** 0.5 for k in range(1, 17)) - 1)
    assert moved["index_ranges_between_nodes"] == pytest.approx(plain, rel=1e-3)
    assert moved["between_nodes"] < plain / 2


def points_in(shard, points):
    return [
        p
        for p in points
        if any(all(a <= x < b for x, (a, b) in zip(p, box, strict=True)) for box in shard["boxes"])
    ]


def moved_rows(reads, gpus):
    """Between nodes and inside them, if each row starts at one of its readers."""
    nodes = [set().union(*reads[n : n + gpus]) for n in range(0, len(reads), gpus)]
    return sum(map(len, nodes)) - len(set().union(*reads)), sum(map(len, reads)) - sum(
        map(len, nodes)
    )


@pytest.mark.parametrize("seed", range(8))
def test_shards_divide_a_random_geometry_and_their_bytes_are_counted_rightly(seed):
    rng = random.Random(seed)
    spec = read_spec({"name": "shape"} | random_geometry(rng)[0])
    size = dict(zip(spec.parameters, [3] if spec.cells else [13, 11], strict=False))
    nodes, gpus = rng.randint(1, 3), rng.randint(1, 3)
    record = planned(Work("shape", spec), size, nodes, gpus, row_bytes=1, seconds=1)
    points = brute_force(spec, list(size.values()), 14)
    owned = [
        points[slice(*s["indices"])] if spec.cells else points_in(s, points)
        for s in record["shards"]
    ]
    assert sorted(p for own in owned for p in own) == sorted(points)
    assert [shard["points"] for shard in record["shards"]] == list(map(len, owned))
    reads = [
        {x for box in shard["boxes"] for span in box for x in range(*span)}
        for shard in record["shards"]
    ]
    assert all({x for p in own for x in p} <= read for own, read in zip(owned, reads, strict=True))
    assert (record["bytes"]["between_nodes"], record["bytes"]["inside_nodes"]) == moved_rows(
        reads, gpus
    )


def test_a_shard_is_a_domain_with_a_map(tmp_path):
    shard = planned("hexagon", {"R": 9}, 2, 2)["shards"][2]
    spec = read_spec(shard["spec"])
    record = derive(spec)
    assert record["status"] == "proved" and len(brute_force(spec, (), 10)) == shard["points"]
    check_against_brute_force(spec, service().maps.source(record["id"]), tmp_path, 1, 10)


@pytest.mark.parametrize(
    ("n", "side", "nodes", "gpus"), [(4, 1, 2, 1), (4, 1, 3, 1), (5, 2, 2, 2), (7, 3, 1, 3)]
)
def test_a_small_plan_is_the_optimum(n, side, nodes, gpus):
    tiles = {}
    for point in brute_force(TRIANGLE, (n,), n):
        tiles.setdefault((point[0] // side, point[1] // side), []).append(point)
    speeds, ranks, mean = (
        {"between": 1, "inside": 10, "rate": 100},
        nodes * gpus,
        n * (n + 1) / 2 / nodes / gpus,
    )

    def judged(owners):
        shards = [
            [p for t, o in zip(tiles.values(), owners, strict=True) if o == r for p in t]
            for r in range(ranks)
        ]
        far, near = moved_rows([{x for point in own for x in point} for own in shards], gpus)
        heaviest = max(map(len, shards))
        return max(
            heaviest, int(1.02 * mean)
        ), 20 * heaviest / 100 + far / nodes + near / ranks / 10

    best = min(map(judged, product(range(ranks), repeat=len(tiles))))
    record = planned(
        "lower_triangle", {"n": n}, nodes, gpus, speeds, tile=(side, side), row_bytes=1, seconds=60
    )
    assert record["optimal"]
    assert max(shard["points"] for shard in record["shards"]) <= best[0]
    assert sum(record["modelled_seconds"].values()) == pytest.approx(best[1])


@pytest.mark.parametrize(
    ("pieces", "fault"),
    [
        ([(((0, 3), (0, 3)), 6), (((2, 4), (0, 4)), 7)], "overlap"),
        ([(((0, 3), (0, 3)), 6), (((3, 4), (0, 3)), 3)], "leave points out"),
        ([(((0, 3), (0, 3)), 6), (((3, 4), (0, 3)), 4)], "does not have 4 points"),
    ],
)
def test_wrong_shards_are_not_proved(pieces, fault):
    (stage,) = read_problem(SplitRequest(work("lower_triangle"), {"n": [4]}), [TRIANGLE]).stages
    with pytest.raises(NoMap, match=fault):
        Region(stage, ()).prove([[Piece(*piece)] for piece in pieces])


def test_memory_chooses_among_plans_or_refuses():
    size, tight = {"n": 20_000}, {"between": 1e18, "inside": 1e18}
    least = planned("nbody", size, 4, 4)["memory"]
    assert planned("nbody", size, 4, 4, tight | {"memory": least})["memory"] <= least
    with pytest.raises(NoMap, match=r"needs [\d.]+ [KM]B on a GPU, which has 1 KB"):
        planned("nbody", size, 4, 4, {"memory": 1000})


def test_a_chain_keeps_packed_arrays_in_place():
    record = planned("normalised_distances", {"n": 3000}, 2, 2)
    boxes = [[s["boxes"] for s in record["shards"] if s["stage"] == n] for n in range(3)]
    assert boxes[0] == boxes[1] == boxes[2]
    assert {move["array"] for move in record["moves"]} == {"x", "2.later", "2.earlier", "total"}


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y[i] = sum[j](x[i - j])", "an index is a coordinate plus a constant"),
        ("y[i] = sum[j](A[i - 1, j])", "read only at the point itself"),
    ],
)
def test_what_cannot_be_split_is_named(formula, cause):
    spec = kernel(formula, {"x": "f32[n]", "A": "f32[packed]"}, {"y": "f32[n]"})
    with pytest.raises(BadInput, match=cause):
        planned(Work("k", kernels=(spec,)), {"n": 100}, 2, 2)


def test_a_kernel_over_a_fractal_is_refused():
    with pytest.raises(BadInput, match="give its geometry alone"):
        planned("fractal_life", {"level": 3}, 2, 2)


def test_amounts():
    assert [read_bytes(text, "") for text in ("80", "1.5 GB/s", "2MiB", "7b")] == [
        80e9,
        1.5e9,
        2**21,
        7,
    ]
    with pytest.raises(BadInput, match="not bits"):
        read_bytes("400Gb/s", "--between")


def test_a_program_on_mpi_ranks_equals_one_process(tmp_path):
    """And again with stand-ins for CuPy and NCCL."""
    size = {"n": 300}
    inputs, results = by_reference(work("packed_matvec").kernels, size)
    record = written(ROOT / "examples/packed_matvec.toml", size, 2, 2, tmp_path)
    for starter, path in (([], "OpenCL and MPI"), ([ROOT / "tests/fake_cupy.py"], "CUDA and NCCL")):
        report = launch(tmp_path / "program.py", 4, inputs, tmp_path, *starter)
        compare(record, report["sent"], results, saved(tmp_path))
        assert report["on"] == path and min(report["sent"].values()) > 0
        shutil.rmtree(tmp_path / "out")


def test_the_command_and_the_server():
    arguments = ["split", "lower_triangle", "--size", "n=1000", "--nodes=2", "--gpus=2"]
    here = json.loads(snugmap(*arguments, "--json").stdout)
    assert [(s["node"], s["gpu"]) for s in here["shards"]] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    with serving("--roles", "none") as client:
        there = json.loads(snugmap(*arguments, "--json", "--server", client.base_url).stdout)
        assert there["shards"] == here["shards"]
        for query, body, cause in [
            ({"size": "n=9", "nodes": 5000}, TRIANGLE.document(), "4,096 GPUs"),
            ({"size": "n=9", "memory": "1B"}, {"geometry": "lower_triangle"}, "does not fit"),
            ({"size": "n=9", "program": "cpu"}, {"geometry": "lower_triangle"}, "nothing to run"),
            ({"size": "R=9"}, CATALOGUE["disc"].document(), "discs and balls"),
            ({}, {"name": "chain", "kernels": [__file__]}, "must be a table"),
        ]:
            answer = client.post("/v1/splits", params=query, json=body)
            assert (answer.status_code, cause in answer.text) == (422, True), answer.text

"""The map of a law's first points: its header, its verification, and the ways to ask for it."""

import json
import random
import re
import subprocess
from dataclasses import replace
from functools import cache
from itertools import count, islice

import pytest

from mutants import mutant, wrong_at
from processes import serving
from snugmap import stages
from snugmap.domain.spec import read_spec
from snugmap.errors import NoMap
from snugmap.prove.verdict import Verdict
from snugmap.verifier import Verifier, quiet
from support import derive, run_c, service, snugmap
from test_header import WARNINGS, nvrtc_compile


def rows(*sweeps):
    keys = ("over", "first", "last", "step")
    return {"rows": [dict(zip(keys, sweep, strict=False)) for sweep in sweeps]}


LAWS = {
    "wedge": rows(("y", 3, None, -2), ("x", "y", "7 - y")),
    "pairs": rows(("x", 0), ("y", "x + 1", 29)),
    "bowl": rows(("x", 1), ("y", "x*x", "-x", -1)),
    "horn": rows(("z", 0, None, 2), ("x", 0, "z"), ("y", "x*x", "z*z + x")),
    "cross": {"scale": 3, "cells": [[1, 1], [0, 1], [2, 1], [1, 0], [1, 2]], "origin": [5, -7]},
    "decimal": {"scale": 2, "cells": [[n >> b & 1 for b in range(4)] for n in range(10)]},
    "mirror": {"scale": 2, "cells": [[1, 0], [0, 1], [1, 1]], "order": ["y", "-x"]},
}
TRIANGLE = list(islice(([x, y] for y in count() for x in range(y + 1)), 50))


@cache
def drafted(name, bits):
    candidate, _ = stages.draft(read_spec({"name": name, "law": LAWS[name]}), bits, None)
    return candidate


def enumerate_quickly(candidate, folder):
    """Leaves out the one large count."""
    work = stages.bundle(
        candidate.spec, candidate.program.bits, candidate.header, candidate.pushed_header, None
    )
    quick = [t for t in work.trials if t.indices is not None or (t.count or 0) < 10**5]
    return stages.enumeration(replace(work, trials=quick), "cpu", folder, False)


@pytest.mark.parametrize(
    ("name", "bits"), [(name, (32, 64)[n % 2]) for n, name in enumerate(LAWS, 1)]
)
def test_proved_and_enumerated(name, bits, tmp_path):
    candidate = drafted(name, bits)
    assert stages.proof(candidate.spec, candidate.program).outcome == "proved"
    assert enumerate_quickly(candidate, tmp_path)["indices"] > 1000


@pytest.mark.parametrize("name", [name for name in LAWS if name != "pairs"])
def test_a_32_bit_map_takes_every_count_below_2_to_the_30(name):
    assert drafted(name, 32).program.parameters[0][1] >= 2**30 - 1


def test_a_sparse_fractal_takes_every_count_whose_points_are_below_2_to_the_30(tmp_path):
    spec = read_spec({"name": "cantor", "law": {"scale": 3, "cells": [[0], [2]]}})
    candidate, _ = stages.draft(spec, 32, None)
    assert candidate.range == f"0 <= count <= {2**19}"  # the last is 3**19 - 1
    assert stages.proof(spec, candidate.program).outcome == "proved"
    assert enumerate_quickly(candidate, tmp_path)


def test_the_header_against_plain_loops(tmp_path):
    main = """#include <stdio.h>
    int main(void) {
        bowl_domain d; bowl_index k = 0;
        if (bowl_init(&d, -1) || !bowl_init(&d, 1000000) || d.count != 1000000) return 1;
        for (int x = 1; x < 200; x++) for (int y = x * x + 1; y >= -x - 1; y--) {
            const bowl_point p = {x, y};
            const int inside = y <= x * x && y >= -x && k < d.count;
            if (bowl_contains(&d, p) != inside) return 2;
            if (!inside) continue;
            const bowl_point q = bowl_map(&d, k);
            if (q.x != x || q.y != y || bowl_rank(&d, p) != k++) return 3;
        }
        const bowl_point far = {2147483647, -2147483647 - 1};
        printf("%d %d", (int)k, bowl_contains(&d, far));
    }"""
    flags = ["-O1", "-fsanitize=undefined", "-fno-sanitize-recover=all"]
    assert run_c(tmp_path, drafted("bowl", 64).header + main, *flags) == "1000000 0"


def test_the_headers_compile_side_by_side(tmp_path):
    source = "".join(drafted(name, 32).header + drafted(name, 32).kernel for name in LAWS)
    (tmp_path / "all.h").write_text(source)
    for command in (["gcc", "-xc", "-std=c99"], ["g++", "-xc++", "-std=c++11"]):
        arguments = [*command, "-pedantic", *WARNINGS, "-fsyntax-only", tmp_path / "all.h"]
        assert subprocess.run(arguments, capture_output=True, text=True).stderr == ""
    assert "horn_write" in nvrtc_compile(source)


@pytest.mark.parametrize("name", ["bowl", "cross"])
def test_the_checker_compiles_for_the_gpu(name):
    candidate = drafted(name, 64)
    work = stages.bundle(candidate.spec, 64, candidate.header, None, None)
    assert "snugmap_check" in nvrtc_compile(work.source)


def with_stage(program, **changes):
    return replace(program, stages=(*program.stages[:-1], program.stages[-1]._replace(**changes)))


def test_the_proof_refutes_wrong_stages_and_a_slip_at_one_index():
    cross, bowl = drafted("cross", 64), drafted("bowl", 64)
    last = cross.program.stages[-1]
    for candidate, program in [
        (cross, with_stage(cross.program, reach=last.reach + 1)),
        (cross, with_stage(cross.program, shift=cross.program.stages[0].shift)),
        (cross, with_stage(cross.program, size=(last.size[0] + 1,))),
        (bowl, replace(bowl.program, shape=wrong_at(bowl.program.shape, 5_000_000_123))),
    ]:
        assert stages.proof(candidate.spec, program).outcome == "refuted"


@pytest.mark.parametrize("seed", range(12))
def test_no_polynomial_mutant_is_proved_unless_it_runs_rightly(seed, tmp_path):
    right = drafted(("bowl", "horn")[seed % 2], 32)
    program = replace(right.program, shape=mutant(right.program.shape, random.Random(seed)))
    if stages.proof(right.spec, program).outcome == "proved":
        assert enumerate_quickly(stages.candidate(right.spec, program, None), tmp_path)


@pytest.mark.parametrize(
    ("name", "right", "wrong", "cause"),
    [
        ("wedge", "point) < domain->count", "point) <= domain->count", "contains disagrees"),
        ("wedge", "count < 0 || ", "", "where a refusal is right"),
        ("cross", "domain->shift.x = ", "domain->shift.x = 1 + ", "brute force finds"),
    ],
)
def test_the_enumeration_catches_a_wrong_wrapper(name, right, wrong, cause, tmp_path):
    candidate = drafted(name, 32)
    assert right in candidate.header
    broken = replace(candidate, header=candidate.header.replace(right, wrong), pushed_header=None)
    with pytest.raises(NoMap, match=cause):
        enumerate_quickly(broken, tmp_path)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (rows(("y", 0), ("x", 0, "y + 1")), r"index 1 gives \(1, 0\), where \(0, 1\) is right"),
        (rows(("y", 0), ("x", 0, "min(y, 7)")), "held back"),
        (rows(("x", 0)), r"index 0 gives \(0\)"),
        ({"rows": "triangle"}, "must be a list"),
    ],
)
def test_a_model_s_wrong_law_is_never_mended(pattern, cause):
    spec = read_spec({"name": "t", "points": TRIANGLE})
    rejection, _ = stages.draft(spec, 32, {"protocol": "guided", "pattern": pattern})
    assert isinstance(rejection, NoMap)
    assert re.search(cause, str(rejection))


def test_an_undecided_proof_leaves_only_the_counts_that_were_run(monkeypatch):
    monkeypatch.setattr(Verifier, "_verdict", lambda *_: Verdict("undecided", "a claim"))
    record = derive(read_spec({"name": "pairs", "law": LAWS["pairs"]}))
    assert (record["status"], record["limits"]) == ("enumerated", {"count": [0, 435]})
    assert record["enumeration"]["largest_whole"] == 435


def test_from_a_file_to_a_law_that_can_be_kept(tmp_path):
    pairs = [(i, j) for i in range(12) for j in range(i + 1, 12)]
    path = tmp_path / "pairs.txt"
    path.write_text("".join(f"Thread {k} -> {point}\n" for k, point in enumerate(pairs[:50])))
    asked = ["derive", path, "--proposer=solver", "--bits=32"]
    record = json.loads(snugmap(*asked, "--json").stdout)
    assert (record["status"], record["range"]) == ("inferred", "0 <= count <= 66")
    assert record["notes"][0].startswith("assumed")
    again = snugmap(*asked)
    assert "inferred, O(1), by the solver, cached" in again.stderr
    assert json.dumps(record["law"]) in again.stderr
    assert service().verify(record["id"], quiet, False, True)["enumeration"]["exhaustive"]

    kept = derive(read_spec(record["law"]))
    assert kept["status"] == "proved"
    assert service().maps.source(kept["id"]).split("#ifndef", 1)[1] in again.stdout
    (sized := tmp_path / "sized.json").write_text(json.dumps(record["sized"]))
    assert json.loads(snugmap("show", sized, "--json").stdout)["points"] == list(map(list, pairs))
    shown = json.loads(snugmap("show", path, "--json", "--size", "count=60").stdout)
    assert (shown["law"], shown["points"]) == (record["law"], list(map(list, pairs[:60])))
    (tmp_path / "map.c").write_text("")
    refused = snugmap("check", path, "--code", tmp_path / "map.c")
    assert (refused.returncode, "a spec with a size" in refused.stderr) == (2, True)


def test_rest_takes_lists_and_never_a_file(tmp_path):
    (tmp_path / "points.csv").write_text("".join(f"{x},{y}\n" for x, y in TRIANGLE))
    with serving() as client:

        def post(points):
            options = {"proposer": "solver", "bits": 32, "wait": 100}
            return client.post("/v1/maps", params=options, json={"name": "t", "points": points})

        record = post(TRIANGLE).json()
        assert (record["status"], record["sized"]["order"]) == ("inferred", ["y", "x"])
        remote = ["derive", tmp_path / "points.csv", "--proposer=solver", "--bits=32", "--json"]
        assert json.loads(snugmap(*remote, "--server", client.base_url).stdout)["name"] == "points"
        for points, kind, cause in [
            (str(tmp_path / "points.csv"), "bad_input", "must be a list"),
            (TRIANGLE[:6], "no_map", "more points would settle it"),
            (random.Random(0).sample(TRIANGLE, 50), "no_map", "no law"),
        ]:
            answer = post(points)
            assert (answer.status_code, answer.json()["kind"]) == (422, kind)
            assert cause in answer.json()["detail"]

"""`check` from end to end: in this process, on the command line and over REST."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from handwritten import RIGHT, WRONG
from processes import serving
from snugmap.check import procedure
from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.spec import load_spec
from snugmap.errors import BadInput
from snugmap.web.checks import MAX_AT_ONCE
from support import TRIANGLE, service, shape, snugmap

# Right, but the proof does not follow an exponential.
OPAQUE = RIGHT["pairs_half"][2].replace("*i = row;", "*i = row + (exp(-1.0 * k) > 2);")
ANY_ORDER = shape("pairs", "i j", "n", "0 <= j <= i < n", order="any")


@pytest.fixture(autouse=True)
def shared_home(home, tmp_path_factory, monkeypatch):
    """Each geometry's own map is derived once."""
    monkeypatch.setenv("SNUGMAP_HOME", str(tmp_path_factory.getbasetemp() / "checks"))


def check(spec, filename, code, bits=32, seconds=4):
    spec = load_spec(catalogue_files()[spec]) if isinstance(spec, str) else spec
    function = procedure.read(spec, code.encode(), filename)
    return procedure.check(service(), spec, function, bits, seconds, lambda _: None)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_maps_are_refuted(name):
    *entry, wanted = WRONG[name]
    report = check(*entry, seconds=2 if name == "lost_digits" else 6)
    assert report["verdict"] == "refuted"
    assert {key: report["counterexample"][key] for key in wanted} == wanted


def test_a_narrow_index_narrows_the_range():
    code = RIGHT["pairs_half"][2].replace("long long k", "int k").replace("2 * k", "2.0 * k")
    report = check("condensed_pairs", "map.c", code, bits=64, seconds=60)
    assert (report["verdict"], report["method"]) == ("correct", "proof")
    assert report["range"].endswith("at most 2^31 points")
    assert "`int k` holds no larger index" in report["notes"][0]


def test_few_sizes_are_run_whole():
    code = OPAQUE.replace("int n", "unsigned char n")
    report = check("condensed_pairs", "map.c", code)
    assert (report["verdict"], report["method"]) == ("correct", "exhaustive")
    assert report["covered"] == ["every index for 2 <= n <= 255"]
    assert report["indices"] >= sum(n * (n - 1) // 2 for n in range(256))


def test_without_a_proof_no_failure_is_no_verdict():
    report = check("condensed_pairs", "map.c", OPAQUE, seconds=2)
    assert report["verdict"] == "undecided"
    assert "does not follow `exp(" in report["reason"]
    assert report["covered"][0].startswith("every index for 2 <= n <= ")


def test_a_slow_loop_is_not_taken_for_an_endless_one():
    assert check(*RIGHT["row_walk"], bits=64, seconds=60)["verdict"] == "correct"


def test_large_python_integers_are_no_overflow():
    code = RIGHT["pairs_isqrt"][2].replace("return n - 2", "return n * 2**60 // 2**60 - 2")
    assert check("condensed_pairs", "map.py", code, seconds=60)["verdict"] == "correct"


def test_an_approximate_intrinsic_gives_no_verdict():
    code = WRONG["single_precision"][2].replace("sqrt(8.0f * k + 1)", "__powf(8.0f * k + 1, 0.5f)")
    report = check(TRIANGLE, "map.cu", code, seconds=2)
    assert report["verdict"] == "undecided"
    assert "only a GPU knows the results of __powf" in report["reason"]


def test_an_approximate_intrinsic_leaves_smaller_sizes_in_doubt():
    code = "void map(int k, int *i, int *j) { *i = __powf(k, 0.5f); *j = k == 2; }"
    found = check(TRIANGLE, "map.cu", code, seconds=1)["counterexample"]
    assert (found["params"], found["minimal"], found["first"]) == ({"n": 3}, "searched", False)


def test_a_negative_power_is_no_fault():
    code = "def map(k, n):\n unused = 2 ** (n - 2)\n return 0, 0"
    report = check(TRIANGLE, "map.py", code, seconds=1)
    assert report["verdict"] == "undecided"
    assert "a negative power" in report["reason"]


def test_the_smallest_size_need_not_have_the_fewest_points():
    spec = shape("shifted", "i", "n", "0 <= i < n + 900000000")
    code = "void map(long k, int *i) { *i = k + (k == 1 << 29); }"
    assert check(spec, "map.c", code, seconds=1)["counterexample"]["params"] == {"n": 0}


def test_any_order_asks_only_for_a_bijection():
    folded = """
        void map(long k, int n, int *i, int *j) {
            const int width = n | 1, row = k / width, column = k % width, odd = n % 2;
            const int cut = row + 1 - odd;
            *i = column < cut ? row - odd : n - 1 - row;
            *j = column < cut ? column : column - cut;
        }"""
    report = check(ANY_ORDER, "map.c", folded.replace("int n", "signed char n"))
    assert (report["verdict"], report["method"]) == ("correct", "exhaustive")
    assert check(TRIANGLE, "map.c", folded, seconds=2)["counterexample"]["kind"] == "order"
    broken = folded.replace("column - cut;", "column - cut - (n == 9 && k == 1);")
    found = check(ANY_ORDER, "map.c", broken, seconds=2)["counterexample"]
    assert (found["params"], found["index"], found["kind"]) == ({"n": 9}, 1, "duplicate")


def test_one_size_and_fixed_parameters():
    spec = shape("stripe", "i j", "w", "0 <= i < 9 and i <= j < i + w", fix={"w": 5})
    code = "def map(k, w): return k // w, k // w + k % w"
    assert check(spec, "map.py", code)["verdict"] == "correct"
    found = check(spec, "map.py", code + " + k // 44")["counterexample"]
    assert (found["params"], found["index"], found["kind"]) == ({}, 44, "outside")


def test_a_table_is_refused():
    with pytest.raises(BadInput, match="lengths: cannot be checked"):
        check(shape("packed", "i", "n", "0 <= i < n", lengths="n"), "map.py", "")


def test_the_command(tmp_path):
    name, filename, code, wanted = WRONG["single_precision"]
    (path := tmp_path / filename).write_text(code)
    done = snugmap("check", name, "--code", path, "--bits", 32)
    assert done.returncode == 1
    assert done.stdout.startswith(f"{path}: refuted at n=4608, index {wanted['index']}\n")
    assert "line 3: `sqrt(8.0f * k + 1)` rounds 9216.99951 to 9217 in float32" in done.stdout
    replacement = done.stdout.splitlines()[-1].split()[2:]
    assert snugmap(*replacement, cwd=tmp_path).returncode == 0
    assert (tmp_path / "lower_triangle.h").exists()

    path.write_text(RIGHT["double_root"][2])
    done = snugmap("check", name, "--code", path, "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "correct")
    path.write_text(OPAQUE)
    arguments = ["check", "condensed_pairs", "--code", path, "--bits", 32, "--seconds", 1]
    assert snugmap(*arguments).returncode == 3
    path.write_text("void map(")
    done = snugmap(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"snugmap: {path}: line 1: ")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_rest():
    _, filename, code, wanted = WRONG["short_row"]
    body = {"spec": TRIANGLE.document(), "code": code, "filename": filename}
    endless = {"json": {"spec": "condensed_pairs", "code": OPAQUE}}
    endless["params"] = {"bits": 32, "seconds": 600}
    with serving() as client, ThreadPoolExecutor(MAX_AT_ONCE + 1) as callers:
        answer = client.post("/v1/checks", params={"bits": 32}, json=body)
        assert (answer.status_code, answer.json()["verdict"]) == (200, "refuted")
        assert answer.json()["counterexample"]["got"] == wanted["got"]
        for change, status in (
            ({"code": "x"}, 422),
            ({"spec": "?"}, 422),
            ({"code": " " * 70_000}, 413),
        ):
            assert client.post("/v1/checks", json=body | change).status_code == status
        assert "/v1/checks" in client.get("/openapi.json").json()["paths"]

        def workers():
            """The children of the process that children fork from."""
            helpers = psutil.Process(client.process.pid).children()
            return [worker for helper in helpers for worker in helper.children()]

        def impatient():
            with suppress(httpx.ReadTimeout):
                return client.post("/v1/checks", timeout=3, **endless).status_code

        calls = [callers.submit(impatient) for _ in range(MAX_AT_ONCE + 1)]
        wait_until(workers)
        while not all(call.done() for call in calls):
            assert len(workers()) <= 3
            time.sleep(0.05)
        assert [call.result() for call in calls if call.result()] == [503]
        wait_until(lambda: not workers())

        waiting = callers.submit(client.post, "/v1/checks", **endless)
        wait_until(workers)
        client.process.terminate()
        assert waiting.result(timeout=10).json()["detail"] == "the server is stopping"

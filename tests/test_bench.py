"""Benchmarks and the tuner. Nothing here asserts a time."""

import json
import re
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import pytest

from snugmap import stages
from snugmap.bench.clock import median_seconds
from snugmap.bench.measure import run_suite
from snugmap.bench.plan import suite
from snugmap.bench.schedules import Schedule
from snugmap.bench.suite import Suite
from snugmap.errors import BadInput
from snugmap.measuring import _repayment
from snugmap.run.devices import Cpu, Gpu
from snugmap.tune import plan
from snugmap.tune.cards import CARDS, read_card
from snugmap.tune.choose import tune
from snugmap.tune.machine_code import compile_for
from snugmap.tune.problem import Problem
from snugmap.tune.space import Configuration, before_compiling, resident_blocks
from snugmap.tune.timing import launchers
from support import brute_force, service, snugmap
from target_cases import KNOWN, drafted


def suite_of(name, *workloads, bits=32, **size):
    candidate, wishes = drafted(name, bits), {key: [value] for key, value in size.items()}
    bundle = stages.bundle(KNOWN[name], bits, candidate.header, None, None)
    made = suite(KNOWN[name], candidate.header + candidate.kernel, bundle, workloads, wishes)
    return Suite.from_json(made.to_json())


def run(work, device):
    results = run_suite(work, device, False, print)
    entries = {
        (name, entry["method"]): entry["equal"]
        for name, workload in results["workloads"].items()
        for entry in workload["entries"]
    }
    return results, entries


@pytest.fixture
def stand_in(monkeypatch):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    cupy = run_path(Path(__file__).parent / "gpu" / "stand_in" / "cupy.py")
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(**cupy))
    return Gpu()


@pytest.mark.parametrize(
    ("name", "size", "workloads", "rivals"),
    [
        ("lower_triangle", {"n": 301}, ["write"], {"Jung's fold", "NumPy tril_indices"}),
        (
            "condensed_pairs",
            {"n": 301},
            ["distances", "random"],
            {"float64 lambda", "OpenMP collapse"},
        ),
        ("tetrahedron", {"n": 40}, ["map", "walk"], {"float64 Cardano", "plain loop nest"}),
        ("gasket_by_rows", {"level": 9}, ["automaton"], {"digit loop", "stored table"}),
    ],
)
def test_every_method_computes_the_same(name, size, workloads, rivals, tmp_path):
    _, entries = run(suite_of(name, *workloads, **size), Cpu(tmp_path))
    assert rivals <= {method for _, method in entries}
    assert all(equal == (None if m == "dense box" else True) for (_, m), equal in entries.items())


def test_a_wrong_rival_is_marked_and_wasted_blocks_are_counted(tmp_path):
    work = suite_of("condensed_pairs", "write", n=700)
    formula = next(rival for rival in work.rivals if rival.locate)
    wrong = replace(formula, locate=f"if (index == 9999) index++; {formula.locate}")
    results, entries = run(replace(work, rivals=[wrong]), Cpu(tmp_path))
    assert (entries["write", "float64 lambda"], entries["write", "bounding box"]) == (False, True)
    used = {(i, (j - 1) // 256) for i, j in brute_force(KNOWN["condensed_pairs"], [700], 700)}
    assert results["box_blocks"] == {"launched": 699 * 3, "wasted": 699 * 3 - len(used)}


def test_the_gpus_kernels_compute_the_same_on_a_stand_in(stand_in):
    _, entries = run(suite_of("lower_triangle", "distances", n=205), stand_in)
    assert [equal for equal in entries.values() if equal is not None] == [True] * 6


def test_lines_longer_than_a_piece_are_covered_once(tmp_path, stand_in):
    work = suite_of("sliding_window", "write", n=9000, w=3)
    for device in (Cpu(tmp_path), stand_in):
        assert run(work, device)[1]["write", "bounding box"]


def test_launches_take_turns_and_a_slow_one_stops_early():
    order = []

    def launch(name, seconds):
        return lambda repeats: order.append(name) or seconds * repeats

    times = median_seconds({"quick": launch("quick", 1e-4), "slow": launch("slow", 1)})
    assert times == pytest.approx({"quick": 1e-4, "slow": 1})
    assert (order.count("quick"), order.count("slow"), order[:8].count("slow")) == (12, 4, 4)


def test_repayment_is_over_the_box():
    ours = {"kind": "snugmap", "seconds": 1, "joules": 9, "energy_method": "nvml"}
    entries = [ours, {"kind": "box", "seconds": 5, "joules": 8}]
    inference = {"seconds": 9, "joules": 100, "method": "estimated"}
    assert list(_repayment(inference, entries).values()) == [3, None, True]
    assert _repayment(inference, [ours, {"kind": "box", "skipped": "large"}]) is None


def test_the_command_stores_its_results_and_refuses_bad_sizes():
    arguments = ["bench", "document_causal", "--cpu", "--workload", "write", "--size"]
    results = json.loads(snugmap(*arguments, "n=30,0,50", "--json").stdout)
    assert results["workloads"]["write"]["points"] == 465 + 1275
    assert results["workloads"]["write"]["entries"][0]["joules"] > 0
    assert service().maps.benchmarks(results["map"]) == [results]
    for size, cause in [
        ("m=3", "must give n"),
        ("n=0", "has no points"),
        ("n=50000", "limit here"),
    ]:
        refused = snugmap(*arguments, size)
        assert (refused.returncode, cause in refused.stderr) == (2, True), refused.stderr


@cache
def problem_of(name, workload, backend="gpu", **size):
    suites = {bits: suite_of(name, workload, bits=bits, **size) for bits in (32, 64)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_SHAPES", {2: [(16, 32)]})
        return Problem.from_json(plan.problem(KNOWN[name], suites, backend).to_json())


def needs_compilers():
    pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC is not installed")


def test_the_tuner_needs_no_gpu_and_accounts_for_every_configuration():
    needs_compilers()
    choice = tune(problem_of("gasket", "write"), CARDS["a100"])
    best, pruned = choice["choice"], sum(reason["count"] for reason in choice["pruned"])
    assert (best["bits"], best["measured_seconds"], choice["timed_on"]) == (32, None, None)
    assert best["variant"] in ("stride", "chunk")
    assert best["modelled_seconds"] > 4 * choice["points"] / 2039e9
    ranked = re.search(r"([\d,]+) were ranked", " ".join(choice["explanation"]))[1]
    assert pruned + int(ranked.replace(",", "")) == choice["configurations"]


def test_on_the_cpu_it_walks_long_rows_and_times_what_it_is_asked_to():
    arguments = ["tune", "lower_triangle", "--device", "cpu", "--size", "n=2000", "--json"]
    choice = json.loads(snugmap(*arguments, "--time", 2).stdout)
    assert [bool(each["measured_seconds"]) for each in choice["ranking"][:3]] == [True, True, False]
    assert (choice["choice"]["variant"], choice["timed_on"]) == ("walk", choice["device"])


def test_the_index_width_follows_the_size():
    small, large = (problem_of("lower_triangle", "map", n=n) for n in (301, 100_000))
    kinds = [
        (before_compiling(problem, Configuration(Schedule("walk", 4), 256, bits)) or [None])[0]
        for problem in (small, large)
        for bits in (32, 64)
    ]
    assert kinds == [None, "redundant", "invalid", None]


def test_every_variant_gives_the_same_output_on_a_stand_in(stand_in):
    schedules = [
        Schedule("stride", 8),
        Schedule("chunk", 2),
        Schedule("walk", 16),
        Schedule("tiles", 4, (16, 32)),
    ]
    chosen = [Configuration(schedule, 96, 64) for schedule in schedules]
    launches = dict(launchers(problem_of("lower_triangle", "map", n=301), stand_in, chosen))
    assert list(launches) == chosen


@pytest.mark.parametrize(
    ("block", "registers", "blocks"),
    [(256, 32, 8), (256, 33, 6), (32, 16, 32), (1024, 65, 0), (96, 72, 9)],
)
def test_occupancy(block, registers, blocks):
    assert resident_blocks(CARDS["h100"], block, registers) == blocks


@pytest.mark.parametrize(
    "name", ["condensed_pairs", "tetrahedron", "sliding_window", "hexagon", "lapack_band"]
)
def test_a_32_bit_map_has_no_slow_instruction(name):
    needs_compilers()
    candidate = drafted(name, 32)
    code = compile_for(candidate.header + candidate.kernel, f"{name}_write", 90)
    slow = [
        op for op in code.opcodes if re.match(r"D(ADD|MUL|FMA)|LDL|STL|CALL|I2F\S*\.RP|.*F64", op)
    ]
    assert (candidate.complexity, slow, len(code.loops) > 0) == ("O(1)", [], True)


def test_an_architecture_that_nvrtc_lacks_is_refused():
    needs_compilers()
    with pytest.raises(BadInput, match="no architecture 91"):
        compile_for("", "none", 91)


def test_a_card_is_a_name_or_a_file(tmp_path):
    lines = ['name = "Mine"', "architecture = 86", "Processors = 84", "gigahertz = 2"]
    text = "\r\n".join([*lines, "gigabytes_a_second = 936.2"])
    (path := tmp_path / "card.toml").write_text(text, "utf-8-sig")
    assert (read_card(str(path)).processors, read_card("RTX 4090").architecture) == (84, 89)
    for old, new, cause in [
        ("84", "0", "processors must be an integer from 1"),
        ("86", "8.6", "as 86 for compute capability 8.6"),
        ("= 2", "= 1700", "gigahertz must be a number from 0.1 to 10"),
        ("gigahertz", "clock", "'clock' must be one of"),
        ("gigahertz = 2", "", "must have gigahertz"),
        ("gigahertz", "processors", "a key twice"),
        ('"Mine"', "Mine", "line 1"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(BadInput, match=cause):
            read_card(str(path))

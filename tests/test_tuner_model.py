"""The GPU model against timings of an H100, and the CPU model against its rules."""

from dataclasses import replace
from functools import cache

import pytest

from snugmap.bench.schedules import Schedule
from snugmap.tune.cards import CARDS
from snugmap.tune.choose import compiled, rank
from snugmap.tune.machine_code import compile_for
from snugmap.tune.model import estimate
from snugmap.tune.space import Configuration
from test_bench import needs_compilers, problem_of

H100 = CARDS["h100"]
MAPS = [Schedule("stride", 4), Schedule("chunk", 4)]
WALKS = [Schedule("walk", 4), Schedule("walk", 8)]


def word_by_word(source, kernel, architecture):
    """Loads and stores of 4 bytes, as in the kernels that were timed."""
    assert "__align__(bytes)" in source
    return compile_for(source.replace("__align__(bytes)", ""), kernel, architecture)


@cache
def problem(name, workload, backend="gpu"):
    base = problem_of(name, "write", backend)
    suites = {bits: replace(suite, workloads=[workload]) for bits, suite in base.suites.items()}
    return replace(base, suites=suites)


def picoseconds(work, schedules, compiler=word_by_word):
    """A point, by the best of these schedules."""
    needs_compilers()
    chosen = [Configuration(schedule, 256, 32) for schedule in schedules]
    codes = compiled(work, H100, chosen, compiler)
    seconds = min(estimate(work, H100, c, codes[c.schedule, 32]).seconds for c in chosen)
    return seconds / work.count * 1e12


@pytest.mark.parametrize(
    ("name", "workload", "mapping", "walking"),
    [
        ("lower_triangle", "map", 0.659, 0.293),
        ("lower_triangle", "write", 1.41, 2.19),
        ("lower_triangle", "distances", 2.3, 6.95),
        ("tetrahedron", "map", 1.47, 0.604),
        ("tetrahedron", "write", 1.56, 2.34),
        ("gasket", "map", 1.22, None),
        ("gasket", "write", 1.41, None),
    ],
)
def test_the_model_has_an_h100s_order_and_its_times_within_a_third(
    name, workload, mapping, walking
):
    work = problem(name, workload)
    modelled = picoseconds(work, MAPS)
    assert modelled == pytest.approx(mapping, rel=1 / 3)
    if walking:
        walked = picoseconds(work, WALKS)
        assert walked == pytest.approx(walking, rel=1 / 3)
        assert (walked < modelled) == (walking < mapping)


def test_a_chunk_moves_16_bytes_at_once():
    needs_compilers()
    chunk = Configuration(MAPS[1], 256, 32)
    (code,) = compiled(problem("lower_triangle", "distances"), H100, [chunk]).values()
    loop = code.own(code.loops[0])
    moves = {opcode[:9]: n for opcode, n in loop.items() if opcode.startswith(("LDG", "STG"))}
    assert moves == {"LDG.E.128": 8, "STG.E.128": 1}


def test_tiles_lose_on_packed_writes():
    tiles = [Schedule("tiles", 2, (16, 32))]
    writing = problem("lower_triangle", "write")
    assert picoseconds(writing, tiles, compile_for) > 1.5 * picoseconds(writing, MAPS, compile_for)


def test_a_cpu_walks_strips_maps_a_fractal_in_vectors_and_keeps_both_cores_busy(monkeypatch):
    monkeypatch.setattr("snugmap.tune.cpu.cores", lambda: 2)
    for name, variant in [("tetrahedron", "walk"), ("gasket", "chunk")]:
        work = problem(name, "write", "cpu")
        schedule = rank(work, None)[0][0].configuration.schedule
        assert schedule.variant == variant
        assert 4096 < schedule.points < work.count / 2

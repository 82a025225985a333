"""Tiles against brute force, wrong tiles against the verifier, and walks and launches."""

import json
import math
import random
import shutil
import subprocess
from dataclasses import replace

import pytest

from snugmap import stages
from snugmap.domain.build import domain_of
from snugmap.domain.fractal_tiles import FULL, PARTIAL
from snugmap.domain.tiles import TileDomain
from snugmap.domain.tiling import read_tile, tiled
from snugmap.emit.descent import descent_source
from snugmap.emit.lower import lower
from snugmap.errors import BadInput, NoMap
from snugmap.ir import expr as ir
from snugmap.ir.program import Body
from snugmap.propose.solver import solve
from snugmap.prove.proof import prove
from snugmap.run.devices import Cpu
from snugmap.run.enumeration import Mismatch, enumerate_bundle
from snugmap.verifier import Verifier, quiet
from support import SPECS, brute_force, bundle, derive, header, lowered, run_c, service, snugmap
from table_support import SANITIZED
from target_cases import KNOWN, brute_tiles, drafted
from test_header import WARNINGS, nvrtc_compile

LINES = """
for (int n = -40; n < 40; n++)
    for ($_range r = $_LINE(&t, n, -2147483647 - 1); r.first < r.end; r = $_LINE(&t, n, r.end))
        printf("[%d, %d, %d, %d], ", n, r.first, r.end, r.full);
puts("[]], [");"""


def listing(name, tile, size, folder):
    """Each tile with whether it is full; and in 2-D, rows, columns and the heaviest rows."""
    fields = KNOWN[name].variables
    values = ", ".join([*(f"p.{x}" for x in fields), "$_full(&t, p)"])
    shown = f'printf("[{"%d, " * len(fields)}%d], ", {values});'
    main = f"""$_domain t;
    if (!$_init(&t, {", ".join(map(str, size))})) return 1;
    puts("[[");
    for ($_index k = 0; k < t.count; k++) {{
        const $_point p = $_map(&t, k);
        if ($_rank(&t, p) != k || !$_contains(&t, p)) return 1;
        {shown}
    }}
    puts("[]], [");"""
    if len(fields) == 2:
        main += "".join(LINES.replace("LINE", line) for line in ("row", "column"))
        main += """$_load loads[80];
        $_heaviest_first(&t, -40, 80, loads);
        for (int n = 0; n < 80; n++) printf("[%d, %u], ", loads[n].row, loads[n].tiles);"""
    source = f'#include <stdio.h>\nint main(void) {{ {main}\nputs("[]]]"); }}'
    text = drafted(name, 64).header + drafted(name, 64, tile).header
    output = run_c(
        folder, text + source.replace("$", f"{name}_tiles"), *SANITIZED, "-Wall", "-Werror"
    )
    return [[tuple(item) for item in part[:-1]] for part in json.loads(output)]


def ranges_of(full):
    ranges = []
    for line, at in sorted(full):
        joined = ranges and ranges[-1][0::2] == (line, at) and ranges[-1][3] == full[line, at]
        ranges.append((line, ranges.pop()[1] if joined else at, at + 1, full[line, at]))
    return ranges


@pytest.mark.parametrize(
    ("name", "tile", "size"),
    [
        ("sliding_window", (3, 2), (50, 11)),
        ("window_with_sinks", (8, 4), (61, 20, 5)),
        ("dilated_window", (4, 2), (31, 13)),
        ("hexagon", (5, 3), (29,)),
        ("red_cells", (1, 1), (6, 9)),
        ("tetrahedron", (2, 4, 3), (17,)),
        ("carpet", (3, 2), (3,)),
        ("carpet", (16, 8), (5,)),
        ("gasket_by_rows", (4, 8), (6,)),
        ("gasket", (128, 64), (3,)),
        ("menger", (2, 3, 4), (2,)),
        ("dust", (7,), (3,)),
    ],
)
def test_tiles_are_proved_and_match_brute_force(name, tile, size, tmp_path):
    candidate = drafted(name, 64, tile)
    assert prove(domain_of(candidate.spec), candidate.program).outcome == "proved"
    counts = brute_tiles(brute_force(KNOWN[name], size, max(size) + 1), tile)
    full = {each: int(count == math.prod(tile)) for each, count in counts.items()}
    listed, *lines = listing(name, tile, size, tmp_path)
    assert sorted(listed) == [(*each, full[each]) for each in sorted(full)]
    if not KNOWN[name].cells:
        assert listed == sorted(listed)
    if len(tile) == 2:
        assert lines[0] == ranges_of(full)
        assert lines[1] == ranges_of({each[::-1]: kind for each, kind in full.items()})
        loads = [(row, sum(each[0] == row for each in full)) for row in range(-40, 40)]
        assert lines[2] == sorted(loads, key=lambda load: -load[1])


def test_tiles_follow_linear_sort_keys(tmp_path):
    listed, *_ = listing("wavefront", (4, 4), (9, 14), tmp_path)
    assert listed == sorted(listed, key=lambda tile: (tile[0] + tile[1], tile[1]))


def fails_both(spec, program, folder, claim):
    verdict = prove(domain_of(spec), program)
    assert (verdict.outcome, claim in verdict.claim) == ("refuted", True), verdict.claim
    with pytest.raises(Mismatch):
        enumerate_bundle(bundle(spec, program), Cpu(folder), False)


WINDOW = tiled(SPECS["sliding_window"], (4, 2))
X0, X1, N = ir.var("x0"), ir.var("x1"), ir.var("p0")


@pytest.mark.parametrize(
    ("wrong", "claim"),
    [
        (lambda held, full: (ir.all_of([held, ~X0.equals(5)]), full), "every point is in one"),
        (
            lambda held, full: (ir.any_of([held, ir.all_of([X0.equals(-1), X1.equals(0)])]), full),
            "none is empty",
        ),
        (lambda held, full: (held, held), "a full one has only points"),
        (lambda held, full: (held, ir.all_of([full, X1 >= 1])), "a partial one has a cell"),
    ],
)
def test_a_wrong_set_of_tiles_fails(wrong, claim, monkeypatch, tmp_path):
    right = TileDomain._conditions
    monkeypatch.setattr(TileDomain, "_conditions", lambda self: wrong(*right(self)))
    fails_both(WINDOW, lower(solve(domain_of(WINDOW), 32)), tmp_path, claim)


@pytest.mark.parametrize(
    ("function", "result", "claim"),
    [("full", X1 < X0 * 2, "just the full tiles"), ("row_span", ir.const(2), "only like tiles")],
)
def test_a_wrong_function_of_tiles_fails(function, result, claim, tmp_path):
    program = replace(solve(domain_of(WINDOW), 32), **{function: Body((), (result,))})
    fails_both(WINDOW, lower(program), tmp_path, claim)


def test_a_wrong_entry_in_a_fractals_tables_fails(tmp_path):
    right, rng = drafted("carpet", 32, (3, 2)), random.Random(0)
    for table in ["children", "before"] * 10:
        rows = list(map(list, getattr(right.program, table)))
        row = rng.choice(rows[3:])
        row[slot] = row[slot := rng.randrange(9)] ^ 1
        wrong = replace(right.program, **{table: tuple(map(tuple, rows))})
        assert prove(domain_of(right.spec), wrong).outcome == "refuted"
    swap = {PARTIAL: FULL, FULL: PARTIAL}
    children = tuple(
        tuple(swap.get(child, child) for child in row) for row in right.program.children
    )
    wrong = replace(right.program, children=children)
    fails_both(
        right.spec, replace(wrong, source=descent_source(right.spec, wrong)), tmp_path, "full"
    )


def test_a_strip_that_is_too_long_fails(tmp_path):
    spec, right = SPECS["lower_triangle"], solve(domain_of(SPECS["lower_triangle"]), 32)
    wrong = lower(replace(right, strip_length=Body((), (X0 - X1 + 2,))))
    fails_both(spec, wrong, tmp_path, "only consecutive points")


@pytest.mark.parametrize(
    ("name", "size"), [("odd", "9"), ("diamond", "6"), ("carpet", "2"), ("lower_triangle", "0")]
)
def test_walks_and_launches_visit_each_point_once(name, size, tmp_path):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    source = f"""
#define __CUDACC__
#define __host__
#define __device__
static struct {{ unsigned x; }} blockIdx, blockDim, threadIdx, gridDim;
{header(SPECS[name], lowered(name, 32))}
#include <string.h>
static $_domain d;
static int visits[999], wrong;
static void visit($_index k, $_point p) {{
    const $_point mapped = $_map(&d, k);
    visits[k]++, wrong += !!memcmp(&p, &mapped, sizeof p);
}}
int main() {{
    $_init(&d, {size});
    for (int first = 0; first < 999; first += 7)
        for ($_strip s = $_first_strip(&d, first, 7); s.length; s = $_next_strip(&d, s))
            for (int t = 0; t < s.length; t++) visit(s.index + t, $_along(s, t));
    for (int pass = 0; pass < 2; pass++) {{
        blockDim.x = 4, gridDim.x = pass ? 2 : $_grid(&d, 4, 3);
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
            for (threadIdx.x = 0; threadIdx.x < 4; threadIdx.x++) $_for_each<3>(d, visit);
    }}
    for (unsigned k = 0; k < 999; k++) wrong += visits[k] != 3 * (k < d.count);
    wrong += $_grid(&d, 4, 3) != (d.count ? (d.count + 11) / 12 : 1);
    d.count = 4294967295u;
    return wrong || $_grid(&d, 1, 1) != 2147483647u || $_grid(&d, 256, 1) != 16777215u;
}}"""
    run_c(tmp_path, source.replace("$", name), "-xc++", "-fno-exceptions", *SANITIZED)


def side_by_side():
    """Each header twice, and for a GPU a kernel that calls what tiles and launches add."""
    shapes = {"sliding_window": (3, 2), "carpet": (3, 2), "menger": (2, 3, 4), "dust": (7,)}
    kernel = """
#if defined(__CUDACC__) || defined(__HIP__)
extern "C" __global__ void $_kernel($_domain t, int *out) {
    $_for_each<2>(t, [&]($_index k, $_point tile) { out[k] = $_full(&t, tile); });
    out[$_grid(&t, 32, 2)] = $_next_strip(&t, $_first_strip(&t, 0, 9)).length;
    LINES
}
#endif
"""
    lines = "$_heaviest_first(&t, $_column(&t, *out, 0).end, *out, ($_load *)out);"
    return "".join(
        (drafted(name, 64).header + drafted(name, 64, tile).header) * 2
        + kernel.replace("LINES", lines * (len(tile) == 2)).replace("$", f"{name}_tiles")
        for name, tile in shapes.items()
    )


@pytest.mark.parametrize(
    "command",
    [
        ["gcc", "-xc", "-std=c99", "-pedantic", "-O2", *WARNINGS],
        ["g++", "-xc++", "-std=c++11", "-pedantic", *WARNINGS],
        ["nvcc", "-x", "cu", "-arch=sm_90", "-Werror", "all-warnings"],
        ["hipcc", "-xhip", "--offload-arch=gfx90a", *WARNINGS],
    ],
    ids=lambda command: command[0],
)
def test_headers_with_tiles_compile_without_warnings(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    (tmp_path / "all.cpp").write_text(side_by_side())
    done = subprocess.run([*command, "-c", "all.cpp"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_nvrtc_takes_headers_with_tiles():
    assert "carpet_tiles_kernel" in nvrtc_compile(side_by_side())


def test_a_map_that_fails_is_withdrawn_with_and_without_its_tiles(monkeypatch):
    def failing(*_):
        raise NoMap("at index 5")

    record = derive(SPECS["constant"], tile=(4, 2))
    monkeypatch.setattr(Verifier, "run", failing)
    with pytest.raises(NoMap, match="withdrawn"):
        service().verify(record["id"], quiet, False, False, cpu_only=True)
    with pytest.raises(NoMap, match="withdrawn"):
        derive(SPECS["constant"])


def test_a_tiled_map_is_stored_and_verified_again():
    plain, record = derive(SPECS["constant"]), derive(SPECS["constant"], tile=(4, 2))
    assert (record["tiles"]["of"], record["tiles"]["shape"]) == (plain["id"], [4, 2])
    assert derive(SPECS["constant"], tile=(4, 2))["cached"]
    again = json.loads(snugmap("verify", record["id"], "--cpu", "--json").stdout)
    assert [run["tiles"]["largest_whole"] for run in again["enumerations"]] == [11, 11]


@pytest.mark.parametrize("text", ["128x64", " 128 X 64", "128,64", "128\u00d764"])
def test_a_tile_is_read_as_people_type_it(text):
    assert read_tile(text) == (128, 64)


@pytest.mark.parametrize("text", ["0x4", "x4", "4x", "-1x2", "512x512", "5000x1", "1.5x2"])
def test_a_bad_tile_is_refused(text):
    with pytest.raises(BadInput, match="tile: "):
        read_tile(text)


@pytest.mark.parametrize("name", ["disc", "document_causal"])
def test_what_has_no_tiles_is_refused_by_name(name):
    with pytest.raises(BadInput, match="needs an affine geometry or a fractal"):
        stages.draft(tiled(KNOWN[name], (4, 4)), 32, None)

"""The Python and Triton targets, the BlockMask, and the Python API."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import snugmap as api
from replies import RIGHT
from snugmap.direct.drafting import draft
from snugmap.errors import BadInput, NoMap
from snugmap.stages import printed
from snugmap.targets import check_python
from support import ROOT, TRIANGLE, shape, snugmap
from target_cases import KNOWN, LAWS, NAMES, case, drafted
from target_support import check_arrays, imported, same_block_mask

TILED = [("sliding_window", (3, 2)), ("hexagon", (4, 8))]
WINDOW = KNOWN["sliding_window"]


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(("name", "tile"), [*((name, ()) for name in NAMES), *TILED])
def test_integers_and_arrays_give_the_expected_points(name, tile, bits, tmp_path):
    expected = case(name, bits, tile)
    kind = getattr(imported(expected["python"], tmp_path / "target.py"), expected["kind"])
    check_arrays(kind, expected["cases"], np)
    for size, _, points in expected["cases"]:
        domain = kind(*size)
        for index, point in points[-20:]:
            assert (domain.map(index), domain.rank(*point)) == (tuple(point), index)
            assert domain.contains(*point) is True


@pytest.mark.parametrize("name", ["lower_triangle/bisection", "lower_triangle/isqrt"])
def test_a_models_map_is_printed_too(name):
    theirs = draft(TRIANGLE, 64, RIGHT[name], False).theirs
    check_python(TRIANGLE, 64, printed(theirs)["python"], None, ())


@pytest.mark.parametrize("name", LAWS)
def test_a_law_is_printed_too(name, tmp_path):
    bits = (32, 64)[list(LAWS).index(name) % 2]
    expected, candidate = case(name, bits), drafted(name, bits)
    check_python(candidate.spec, bits, expected["python"], None, ())
    kind = imported(expected["python"], tmp_path / "law.py").Domain
    check_arrays(kind, expected["cases"], np)
    *inside, beyond = candidate.spec.law.points(8)
    assert list(kind(count=7)) == inside
    assert beyond not in kind(7)
    assert kind(7).contains(*np.array([*inside, beyond]).T).tolist() == [True] * 7 + [False]


def with_triton(check, cases, folder, interpreted):
    """In a process of its own, since Triton chooses its interpreter when it is imported."""
    pytest.importorskip("triton")
    program = f"""
import pathlib
from target_cases import case
from target_support import check_triton, compile_triton
for name, bits, tile in {cases}:
    print(name, bits)
    (folder := pathlib.Path(f"{{name}}{{bits}}").absolute()).mkdir()
    expected = case(name, bits, tile)
    {check}
"""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "app"), str(ROOT / "tests")]),
        "TRITON_CACHE_DIR": str(folder / "cache"),
        "TRITON_INTERPRET": str(int(interpreted)),
    }
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-100:] + done.stderr[-3000:]


def test_tritons_interpreter_gives_the_expected_points(tmp_path):
    names = "condensed_pairs tetrahedron menger odd diamond wedge prism gasket_by_rows eri_quartets"
    shapes = [*((name, ()) for name in names.split()), *TILED]
    cases = [(name, bits, tile) for name, tile in shapes for bits in (32, 64)]
    cases += [("law_cross", 32, ()), ("law_bowl", 64, ())]
    with_triton("check_triton(expected, folder, 'cpu')", cases, tmp_path, True)


def test_tritons_compiler_takes_the_modules(tmp_path):
    """Unlike the interpreter, it wants one type for a name, and makes a constant of a 1."""
    cases = [("condensed_pairs", 64, ()), ("law_cross", 32, ()), ("sliding_window", 64, (3, 2))]
    with_triton("assert all(compile_triton(expected, folder))", cases, tmp_path, False)


@pytest.mark.parametrize("name", ["diamond", "odd", "eri_quartets"])
def test_modules_keep_to_their_width(name):
    source = drafted(name, 64).targets["triton"]
    assert [line for line in source.splitlines() if len(line) > 100] == []


def test_what_lies_outside_is_refused(tmp_path):
    module = imported(drafted("sliding_window", 32).targets["python"], tmp_path / "window.py")
    domain = module.Domain(n=10, w=3)
    for size in [(10, 0), (2**30, 1), (10**6, 10**6)]:
        with pytest.raises(ValueError, match="outside the verified range"):
            module.Domain(*size)
    for index in (-1, domain.count, [0, 2**32], np.array([2**63], "uint64")):
        with pytest.raises(IndexError):
            domain.map(index)
    for index in (1.0, np.ones(2)):
        with pytest.raises(TypeError):
            domain.map(index)
    with pytest.raises(ValueError, match="not in the domain"):
        domain.rank([1, 9], [0, 0])
    assert domain.contains([1, 1 + 2**32, -(2**63)], 1).tolist() == [True, False, False]
    assert not domain.contains(1 + 2**64, 1)
    assert (0, 1) not in module.Domain(n=2**29, w=3)
    assert domain.map(np.arange(6).reshape(2, 3)).q.tolist() == [[0, 1, 1], [2, 2, 2]]
    assert list(module.Domain(0, 1)) == module.Domain(0, 1).map([]).q.tolist() == []


def test_names_cannot_shadow_the_modules_own():
    where = "0 <= xp <= self < math and tl <= zero < map"
    spec = shape("awkward", "self xp", "math tl zero map", where)
    domain = api.derive(spec.document(), tile=(2, 2)).module().Domain(math=3, tl=0, zero=0, map=1)
    assert domain.map(np.arange(6)).xp.tolist() == [0, 0, 1, 0, 1, 2]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("i_past < 0", "i_past < -1"),
        ("xp.sqrt(", "xp.cbrt("),
        ("self.count = ", "self.count = 1 + "),
    ],
)
def test_a_wrong_module_is_not_served(old, new):
    source = drafted("lower_triangle", 64).targets["python"]
    check_python(TRIANGLE, 64, source, None, ())
    assert old in source
    with pytest.raises(NoMap, match="as Python"):
        check_python(TRIANGLE, 64, source.replace(old, new), None, ())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def _full(self, q, v):", "def _full(self, q, v):\n        q += 1"),
        ("def _column_span(self, q, v):", "def _column_span(self, q, v):\n        return 2**30"),
    ],
)
def test_a_module_with_wrong_tiles_is_not_served(old, new):
    source = "\n\n".join(drafted("sliding_window", 64, t).targets["python"] for t in ((), (3, 2)))
    with pytest.raises(NoMap, match="cells"):
        check_python(KNOWN["sliding_window"], 64, source.replace(old, new), None, (3, 2))


def test_the_manuals_example_gives_what_it_says(tmp_path):
    module = imported(drafted("condensed_pairs", 64).targets["python"], tmp_path / "pairs.py")
    point = module.Domain(n=100_000).map(4_000_000_000)
    assert f"domain.map(4_000_000_000)  # {point}" in (ROOT / "docs/python.md").read_text()


def tiles_of(name, tile, folder):
    parts = (drafted(name, 64, each).targets["python"] for each in ((), tile))
    return imported("\n\n".join(parts), folder / "mask.py").Tiles


@pytest.mark.parametrize(
    ("name", "size", "lengths", "tile", "mask_mod"),
    [
        (
            "sliding_window",
            (1000, 300),
            (1000, 1000),
            (128, 128),
            lambda q, v: (v <= q) & (q - v < 300),
        ),
        ("causal_lower_right", (333, 700), (333, 700), (128, 64), lambda q, v: v <= q + 367),
        ("prefix_lm", (515, 130), (515, 515), (16, 32), lambda q, v: (v < 130) | (v <= q)),
    ],
)
def test_the_block_mask_is_pytorchs(name, size, lengths, tile, mask_mod, tmp_path):
    flex = pytest.importorskip("torch.nn.attention.flex_attention")
    tiles = tiles_of(name, tile, tmp_path)(*size)
    ours = tiles.block_mask(*lengths)
    their_mod = lambda b, h, q, v: mask_mod(q, v)  # noqa: E731
    assert same_block_mask(ours, flex.create_block_mask(their_mod, 1, 1, *lengths, "cpu", tile))
    dense = (flex.create_mask(mod, 1, 1, *lengths, "cpu") for mod in (ours.mask_mod, their_mod))
    assert next(dense).equal(next(dense))
    for fewer in [(200, 0), (1, 0), (0, 1)]:  # by whole tiles, and within the last
        with pytest.raises(ValueError, match="points outside"):
            tiles.block_mask(*np.subtract(lengths, fewer))
    with pytest.raises(ValueError, match="at least one query"):
        tiles.block_mask(0, lengths[1])


def test_rows_and_masks_need_two_coordinates(tmp_path):
    tiles = tiles_of("tetrahedron", (1, 1, 2), tmp_path)(5)
    for call in (lambda: tiles.row(0), lambda: tiles.column(0), lambda: tiles.block_mask(5, 5)):
        with pytest.raises(TypeError, match="two coordinates"):
            call()


def test_a_mask_spec_takes_its_lengths_from_the_call():
    flex = pytest.importorskip("torch.nn.attention.flex_attention")
    spec = {
        "name": "lag",
        "mask": "def lag(b, h, q_idx, kv_idx):\n    return kv_idx <= q_idx - LAG",
    }
    ours = api.block_mask(spec, 70, 45, tile=(8, 8), LAG=-3)
    theirs = flex.create_block_mask(lambda b, h, q, v: v <= q + 3, 1, 1, 70, 45, "cpu", (8, 8))
    assert same_block_mask(ours, theirs)


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("lower_triangle", {"bits": 16}, r"^Invalid value for '--bits'.*64'\.$"),
        ("lower_triangle", {"tile": 16}, "one side for each coordinate"),
        ({"name": "odd", "points": {(0, 0)}}, {}, "a set has no place"),
    ],
)
def test_the_api_names_a_bad_argument(spec, options, cause):
    with pytest.raises(BadInput, match=cause):
        api.derive(spec, **options)


@pytest.mark.parametrize(
    ("name", "size", "megabytes"),
    [("sliding_window", {"w": 1024}, 1), ("lower_triangle", {}, 140)],
)
def test_a_long_block_mask_keeps_only_its_tiles(name, size, megabytes, tmp_path):
    """The last row of tiles is all partial. As create_block_mask's, the tensors have 268 MB."""
    pytest.importorskip("torch")
    n = 2**19 - 1
    mask = tiles_of(name, (128, 128), tmp_path)(n=n, **size).block_mask(n, n)
    tensors = [mask.kv_indices, mask.full_kv_indices, mask.q_indices, mask.full_q_indices]
    assert {tensor.shape for tensor in tensors} == {(1, 1, 4096, 4096)}
    assert mask.kv_indices.stride() == mask.full_kv_indices.stride()
    memory = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}
    assert sum(memory.values()) < megabytes * 1e6
    last = range(4087 if size else 0, 4096)
    assert mask.kv_num_blocks[0, 0, -1] == len(last)
    assert mask.kv_indices[0, 0, -1, : len(last)].tolist() == list(last)
    assert mask.full_q_indices[0, 0, 100, :7].tolist() == list(range(101, 108))


def test_compiled_attention_takes_a_long_block_mask(tmp_path, monkeypatch):
    """Small tiles make it long. PyTorch's CPU kernel refuses index tensors that are cut short."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch = pytest.importorskip("torch")
    from torch.nn.attention.flex_attention import flex_attention

    n = 2**15 + 100
    mask = tiles_of("sliding_window", (16, 16), tmp_path)(n, 70).block_mask(n, n)
    assert not mask.kv_indices.is_contiguous()
    query, key, value = torch.randn(3, 1, 1, n, 16, generator=torch.Generator().manual_seed(0))
    ours = torch.compile(flex_attention, dynamic=False)(query, key, value, block_mask=mask)
    for start in (0, 10_000, n - 300):
        rows = torch.arange(start, start + 300)
        lag = rows[:, None] - torch.arange(n)
        scores = (query[0, 0, rows] @ key[0, 0].T / 4).masked_fill((lag < 0) | (lag >= 70), -1e30)
        torch.testing.assert_close(ours[0, 0, rows], scores.softmax(-1) @ value[0, 0])


def test_lengths_reach_the_benchmark_as_the_command_takes_them(monkeypatch):
    monkeypatch.setattr("snugmap.api._command", lambda *words: json.dumps(words))
    words = api.Map({"bits": 64}, "document_causal", "solver").bench(n=np.array([3, 40]), w=7)
    assert words[-2:] == ["--size=n=3,40", "--size=w=7"]


def test_points_give_a_module():
    points = np.argwhere(np.tri(9))
    assert api.derive({"name": "rows", "points": points}).module().Domain(99).map(55) == (10, 0)


def test_the_command_and_the_api_share_one_map():
    window = api.derive(WINDOW.document(), bits=32, tile="4x4")
    arguments = ["derive", "sliding_window", "--proposer", "solver", "--bits", 32, "--tile", "4x4"]
    for lang in ("c", "python", "triton"):
        assert snugmap(*arguments, "--lang", lang).stdout == window.source(lang)
    tiles = window.module().Tiles(n=32, w=12)
    assert tiles.row(5) == [(2, 3, False), (3, 5, True), (5, 6, False)]
    assert tiles.heaviest_first(range(5)) == [3, 4, 2, 1, 0]
    with pytest.raises(BadInput, match="one side for each of q, v"):
        api.derive("sliding_window", tile=(4,))
    with pytest.raises(BadInput, match="needs a table"):
        api.derive("document_causal").source("python")

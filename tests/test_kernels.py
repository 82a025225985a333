"""Kernels: the examples and random formulas, run on OpenCL and compiled for GPUs."""

import json
import re

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import logsumexp, softmax

from kernel_support import EXAMPLES, Made, Plain, example, kernel, random_kernel
from processes import serving
from snugmap.errors import NoMap, Undecided
from snugmap.inspection import inspect
from snugmap.kernel.design import checked_formula
from snugmap.kernel.opencl import OpenCl
from snugmap.kernel.reference import Reference, points_of
from snugmap.kernel.spec import load_kernel
from snugmap.kernel.verification import random_arrays
from support import ROOT, brute_force, service, snugmap

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype("f")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_verifies_in_one_pass_with_no_conflict_or_spill(name):
    made = example(name)
    found = made.verify()
    assert found["telling_cells"] > 0.9 * found["cells"]
    assert made.facts["passes"] == 1
    assert [each["conflicts"] for each in made.facts["layouts"]] == [0] * (name != "fractal_life")
    assert (made.spills(80), made.spills(90)) == (0, 0)


def test_distances_are_scipys():
    x = normal(150, 3)
    found = example("pairwise_distance").runner()((150,), {"x": x, "D": normal(150 * 149 // 2)})
    np.testing.assert_allclose(found["D"], pdist(x), rtol=1e-5)


def test_bodies_pull_on_each_other():
    x, mass = normal(300, 3), abs(normal(300))
    gaps = x[None].astype(float) - x[:, None]
    wanted = (mass[None, :, None] * gaps / ((gaps**2).sum(2, keepdims=True) + 0.25) ** 1.5).sum(1)
    arrays = {"x": x, "mass": mass, "softening": np.array(0.5, "f"), "acceleration": normal(300, 3)}
    np.testing.assert_allclose(
        example("nbody").runner()((300,), arrays)["acceleration"], wanted, atol=1e-3
    )


def test_attention_is_softmax_and_its_memory_is_linear():
    made, n, w = example("masked_attention"), 200, 37
    arrays = {name: normal(n, 64) * 4 for name in ("query", "key", "value", "out")}
    behind = np.subtract.outer(np.arange(n), np.arange(n))
    scores = np.where(
        (behind >= 0) & (behind < w), arrays["query"] @ arrays["key"].T.astype(float) / 8, -np.inf
    )
    device = OpenCl(made.sources["opencl"])
    bound = device.bind(made.signature, (n, w), arrays)
    bound.launch()
    np.testing.assert_allclose(
        bound.outputs()["out"], softmax(scores, 1) @ arrays["value"], atol=1e-3
    )
    long = device.bind(made.signature, (2**15, 2**15), dict.fromkeys(arrays, normal(2**15, 64)))
    assert long.workspace.size == 2**15 * (64 + 3) * 4


def test_a_row_is_done_again_where_a_running_extreme_fails():
    """Leading zeros, leading -inf, and terms that overflow until the maximum has grown."""
    formula = """
        big[i] = max[j](abs(A[i, j]))
        norm[i] = big[i] * sqrt(sum[j]((A[i, j] / big[i]) ** 2))
        top[i] = max[j](B[i, j])
        lse[i] = top[i] + log(sum[j](exp(B[i, j] - top[i])))
        other[i] = sum[j](exp(x[j] - top[i]))
    """
    box = {"vars": ["i", "j"], "params": ["n"], "where": "0 <= i < 3 and 0 <= j < n"}
    inputs = {"A": "f32[3, n]", "B": "f32[3, n]", "x": "f32[n]"}
    made = Made(kernel(formula, inputs, dict.fromkeys(("norm", "lse", "other"), "f32[3]"), box))
    assert made.facts["passes"] == 1
    a, b, x = normal(3, 700) * np.float32(1e30), normal(3, 700), normal(700) + 200
    a[:, :400], b[:, :400], b[:, -1] = 0, -np.inf, 200
    found = made.runner()(
        (700,), {"A": a, "B": b, "x": x} | dict.fromkeys(made.spec.outputs, normal(3))
    )
    np.testing.assert_allclose(found["norm"], np.linalg.norm(a.astype(float), axis=1), rtol=1e-5)
    np.testing.assert_allclose(found["lse"], logsumexp(b.astype(float), axis=1), rtol=1e-5)
    np.testing.assert_allclose(found["other"], np.exp(x - 200.0).sum(), rtol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_formula_verifies(seed):
    made = Made(random_kernel(seed))
    assert made.verify()["telling_cells"] > 0
    assert made.spills((80, 90)[seed % 2]) == 0


@pytest.mark.parametrize("name", ["nbody", "masked_attention"])
def test_a_cpus_schedule_verifies(name):
    made = Made(load_kernel(ROOT / f"examples/{name}.toml"), card=None)
    assert made.facts["layouts"][0]["threads"] == [1, 1]
    assert made.verify()["telling_cells"] > 0


def test_heads_have_their_own_blocks_and_empty_rows_give_zero():
    mask = {"mask": "def mask(b, h, q_idx, kv_idx):\n    return kv_idx + 20 <= q_idx"}
    formula = """
        s[h, q, v] = sum[d](a[h, q, d] * b[h, v, d]) + bias[q - v]
        p[h, q, v] = exp(s[h, q, v] - max[v](s[h, q, v]))
        out[h, q, e] = sum[v](p[h, q, v] / sum[v](p[h, q, v]) * b[h, v, e])
    """
    inputs = {"a": "f16[h, Q, d]", "b": "f16[h, V, d]", "bias": "f32[Q]"}
    made = Made(
        kernel(formula, inputs, {"out": "f16[h, Q, e]"}, mask, axes={"h": 12, "d": 16, "e": 16})
    )
    assert "Each value of h has its own blocks." in made.facts["explanation"]["fused reductions"]
    found = made.verify()
    assert (made.facts["passes"], found["empty_rows"] > 0) == (1, True)


def test_conditions_guard_reads_and_a_row_that_is_masked_out_gives_zero():
    """Its names are also OpenCL's."""
    formula = """
        total[i] = sum[j](local[j] ** 2 if mask[i, j] else 0)
        half[i] = sum[j](local[j] / total[i] if mask[i, j] else 0)
        step[i] = sum[j](local[j - 1] if j > 0 else local[j + 1] if inside(i, j + 1) else 7)
        nearest[i] = argmin[j](local[j] * local[j] - local[i] * local[j])
    """
    outputs = {"half": "f32[n]", "step": "f32[n]", "nearest": "i32[n]"}
    made, x = Made(kernel(formula, {"local": "f32[n]", "mask": "u8[packed]"}, outputs)), normal(300)
    mask = np.tril(RNG.random((300, 300)) < 0.01)
    arrays = {"local": x, "mask": mask[np.tril_indices(300)].astype("u1"), "half": x, "step": x}
    found = made.runner()((300,), arrays | {"nearest": np.zeros(300, "i4")})
    shares = mask @ x / np.where(mask.any(1), mask @ x**2, 1)
    np.testing.assert_allclose(found["half"], shares, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(found["step"], [7, *(x[1] + np.cumsum(x[:-1]))], atol=1e-4)
    gaps = np.where(np.tri(300), x * x - np.outer(x, x), np.inf)
    assert found["nearest"].tolist() == gaps.argmin(1).tolist()


def test_millions_of_atomic_parts_keep_their_digits():
    cube = {"vars": ["i", "j", "k"], "params": ["n"], "where": "0 <= k <= j < n and 0 <= i < 1"}
    made = Made(kernel("y[i] = sum[j, k](c)", {"c": "f32"}, {"y": "f32[1]"}, cube))
    found = made.runner()((2000,), {"c": np.array(0.1, "f"), "y": normal(1)})
    np.testing.assert_allclose(found["y"], 0.1 * 2000 * 2001 / 2, rtol=1e-6)


def test_the_explanation_and_the_source_are_as_recorded(request):
    made, golden = example("nbody"), ROOT / "tests/golden/nbody_kernel.txt"
    steps = made.facts["explanation"].values()
    text = "\n\n".join([*("\n".join(lines) for lines in steps), made.design.body.text])
    if request.config.getoption("--refresh"):
        golden.write_text(text)
    assert text == golden.read_text()


@pytest.mark.parametrize("seed", range(25))
def test_the_reference_agrees_with_plain_python(seed):
    spec = random_kernel(seed)
    formula, domain = checked_formula(spec, inspect(spec.geometry)[0])
    size = (1,) if spec.geometry.cells else (4, 3)[: len(spec.geometry.parameters)]
    listed, points = brute_force(spec.geometry, size, 5), points_of(formula, domain, size)
    assert list(map(tuple, points.T.tolist())) == listed
    arrays = random_arrays(formula, Reference(formula, size, points, {}), "signed", RNG)
    reference, plain = Reference(formula, size, points, arrays), Plain(spec, size, listed, arrays)
    for output in formula.outputs:
        found, shifts = reference.output(output), [reference.at_points(o) for o in output.offsets]
        cells = list(np.ndindex(found.shape))
        if output.at_points:
            cells = [tuple(map(int, np.add(point, shifts))) for point in listed]
            found = dict(zip(cells, found, strict=True)) if output.array.packed else found
        for cell in cells:
            assert found[cell] == pytest.approx(plain.named(output.array.name, *cell), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("pairwise_distance", "if (in[r][c]) D[place[r][c]]", "D[in[r][c] ? place[r][c] : 0]"),
        ("pairwise_distance", "tile += shares", "tile += shares + 1"),
        ("packed_matvec", "[index] = 0.0f;", "[index] += 0.0f;"),
        ("packed_matvec", "SNUGMAP_BARRIER();", ""),
        ("fractal_life", "== 2", "== 1"),
        ("masked_attention", "total[r] *= ", "total[r] += 0 * "),
        ("masked_attention", "/ 8.0f", "/ 8.02f"),
    ],
)
def test_a_wrong_kernel_is_caught(name, old, new):
    made = example(name)
    assert old in made.sources["opencl"]
    with pytest.raises(NoMap, match="where the formula gives"):
        made.verify(lambda source: source.replace(old, new))


def test_what_is_always_nan_is_not_called_verified():
    made = Made(kernel("y[i] = sum[j](sqrt(-1 - abs(x[j])))", {"x": "f32[n]"}, {"y": "f32[n]"}))
    with pytest.raises(Undecided, match="y could not be verified"):
        made.verify()


def test_the_command_and_the_server(tmp_path, database):
    spec = ROOT / "examples/packed_matvec.toml"
    unverified = json.loads(snugmap("kernel", spec, "--no-verify", "--json").stdout)
    assert (unverified["verified"], unverified["backend"]) == (False, None)
    with serving() as client:
        assert client.get("/v1/kernels").json()["items"] == []
        done = snugmap(
            "kernel",
            spec,
            "--verify",
            "--json",
            "-o",
            tmp_path / "k.cu",
            "--server",
            client.base_url,
        )
        record = json.loads(done.stdout)
        assert (record["verified"], record["backend"], record["cached"]) == (True, "opencl", False)
        assert record["execution"]["seconds"] > 0 < record["execution"]["joules"]
        assert client.post("/v1/kernels", content=spec.read_bytes()).json() == record | {
            "cached": True
        }
        source = client.get(f"/v1/kernels/{record['id']}/source").text
        assert source == (tmp_path / "k.cu").read_text() == snugmap("kernel", spec).stdout
        refused = client.post("/v1/kernels", content=spec.read_text().replace("x[j])", "x[j + 1])"))
        assert (refused.status_code, "outside its array" in refused.text) == (422, True)
        named = client.post(
            "/v1/kernels", content=spec.read_text().replace("lower_triangle", str(spec))
        )
        assert "not a name from the catalogue" in named.text
        steps = re.findall(r"(?m)^\d\. (.*)", snugmap("kernel", spec, "--explain").stdout)
        assert steps == ["Formula", "Fused reductions", "Tiles", "Layouts", "Source"]
        service().maps.withdraw(record["map_id"], "a test")
        assert client.get(f"/v1/kernels/{record['id']}/source").status_code == 422

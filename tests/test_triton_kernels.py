"""Kernels as Triton modules: run in its interpreter, and built by its compiler for GPUs."""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import pytest
from scipy.special import softmax

from gpu.export_kernels import case_of
from gpu.kernel_cases import check_case
from kernel_support import kernel
from processes import serving
from snugmap.errors import BadInput, NoMap
from support import snugmap
from triton_support import FORMULAS, Module, attention, random_product

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
SMALL = (16, 16)


def _choose(interpreted):
    os.environ["TRITON_INTERPRET"] = interpreted


def _worker(interpreted):
    """Triton settles on its interpreter or its compiler as it is imported."""
    with ProcessPoolExecutor(1, get_context("spawn"), _choose, [interpreted]) as pool:
        yield lambda *call: pool.submit(*call).result()


@pytest.fixture(scope="module")
def interpreting():
    yield from _worker("1")


@pytest.fixture(scope="module")
def compiling():
    yield from _worker("0")


def _verified(spec, tile, old="", new=""):
    module = Module(spec, tile=tile)
    assert old in module.source
    return module.products, module.verify(lambda source: source.replace(old, new))


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_verifies_with_its_products_as_dots(name, interpreting):
    spec, products = FORMULAS[name]
    dots, found = interpreting(_verified, spec, () if name == "attention" else SMALL)
    assert (dots, found["telling_cells"] > 0.7 * found["cells"]) == (products, True)


def _exported(seed):
    return check_case(case_of(Module(random_product(seed), tile=SMALL)))


def test_a_random_formula_gives_its_exported_outputs(interpreting):
    assert interpreting(_exported, 2) > 0


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("heads", "tl.dot(high, b, tl.dot(low, b))", "tl.dot(high, b)"),
        ("gram", "_tiles_full(tiles, band, tile):", "_tiles_contains(tiles, band, tile):"),
    ],
)
def test_a_wrong_module_is_caught(name, old, new, interpreting):
    with pytest.raises(NoMap):
        interpreting(_verified, FORMULAS[name][0], SMALL, old, new)


# Each operand as tensor cores would take it. The interpreter itself ignores input_precision.
_TF32 = """
    high_a = ((a.to(tl.int32, bitcast=True) + 4096) & -8192).to(tl.float32, bitcast=True)
    high_b = ((b.to(tl.int32, bitcast=True) + 4096) & -8192).to(tl.float32, bitcast=True)
    low_a = ((a - high_a).to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)
    low_b = ((b - high_b).to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)
    return tl.dot(high_a, high_b, total) + %d * (tl.dot(low_a, high_b) + tl.dot(high_a, low_b))"""


def test_three_tf32_products_are_within_the_tolerance_and_one_is_not(interpreting):
    spec = FORMULAS["linear_attention"][0]
    real = '\n    return tl.dot(a, b, total, input_precision="tf32" if COARSE else "tf32x3")'
    assert interpreting(_verified, spec, SMALL, real, _TF32 % 1)[1]["telling_cells"] > 0
    with pytest.raises(NoMap, match="where the formula gives"):
        interpreting(_verified, spec, SMALL, real, _TF32 % 0)


def _run(spec, size, arrays):
    return Module(spec, tile=SMALL).loaded().run(size, arrays)


def test_rows_are_done_again_after_minus_infinity_and_a_nan_under_the_mask(interpreting):
    formula = """
        s[i, j] = sum[d](x[i, d] * x[j, d]) + bias[j]
        p[i, j] = exp(s[i, j] - max[j](s[i, j]))
        out[i, d] = sum[j](p[i, j] * y[j, d]) / sum[j](p[i, j])
    """
    inputs = {"x": "f32[n, d]", "y": "f32[n, d]", "bias": "f32[n]"}
    spec = kernel(formula, inputs, {"out": "f32[n, d]"}, axes={"d": 5})
    x, y, out = np.random.default_rng(0).standard_normal((3, 40, 5)).astype("f")
    bias = np.where(np.arange(40) < 20, -np.inf, 0).astype("f")
    wanted = softmax(np.where(np.tri(40), x @ x.T + bias, -np.inf)[20:], 1) @ y
    y[39] = wanted[-1] = np.nan
    found = interpreting(_run, spec, (40,), {"x": x, "y": y, "bias": bias, "out": out})["out"]
    np.testing.assert_allclose(found[20:], wanted, atol=1e-5)
    assert np.isnan(found[:20]).all()


def _compiled(spec, shape, dtype):
    module = Module(spec)
    arrays = dict.fromkeys(("query", "key", "value", "out"), np.zeros(shape, dtype))
    loaded = module.loaded()
    built = [each for n in (80, 90) for each in loaded.compiled((shape[-2], 512), arrays, n)]
    return built, "_totals" in module.design.text


@pytest.mark.parametrize(
    "case",
    [(FORMULAS["attention"][0], (4096, 64), "f"), (attention("f16", 4, 64), (4, 4096, 64), "e")],
    ids=["f32", "f16"],
)
def test_attention_is_one_kernel_on_tensor_cores_with_no_spill_or_workspace(case, compiling):
    built, has_workspace = compiling(_compiled, *case)
    found = [(each["tensor_cores"], each["spilled_bytes"]) for each in built]
    assert (found, has_workspace) == ([(["mma"], 0), (["wgmma"], 0)], False)


@pytest.mark.parametrize(
    ("formula", "geometry", "tile", "message"),
    [
        ("y = sum[i, j, d]((x[0, d] - i * j) ** 2)", "lower_triangle", (), "no matrix product"),
        ("y = sum[i, j](x[0, 0] == max[d](x[0, d]))", "lower_triangle", (), "round alike"),
        ("y = sum[i, j, k](x[0, 0])", "tetrahedron", (), "the geometry has 3"),
        ("y = sum[i, j](x[0, 0])", "lower_triangle", (8, 8), "from 16 to 256"),
    ],
)
def test_what_it_cannot_do_is_refused(formula, geometry, tile, message):
    with pytest.raises(BadInput, match=message):
        Module(
            kernel(formula, {"x": "f32[1, d]"}, {"y": "f32"}, geometry, axes={"d": 4}), tile=tile
        )


def test_it_is_verified_when_first_asked_for_and_then_stored(tmp_path):
    path = tmp_path / "gram.json"
    path.write_text(json.dumps(FORMULAS["gram"][0].document()))
    command = "kernel", path, "--lang", "triton", "--tile", "16x16"
    unverified = snugmap(*command, "--no-verify")
    assert "NOT VERIFIED" in unverified.stderr
    with serving() as client:
        done = snugmap(*command, "--json", "--server", client.base_url)
        record = json.loads(done.stdout)
        assert (record["verified"], record["backend"]) == (True, "triton-interpreter")
        assert (record["compiled"][0]["tensor_cores"], record["execution"]) == (["mma"], None)
        assert client.get(f"/v1/kernels/{record['id']}").json()["backend"] == "opencl"
    again = snugmap(*command)
    assert (again.stdout, "cached" in again.stderr) == (unverified.stdout, True)

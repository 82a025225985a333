"""Runs exported bundles on a real GPU: `make gpu`. Only the last test needs the solvers."""

import json
from array import array
from pathlib import Path

import pytest

from snugmap.emit.helpers import C_TYPES, Helpers
from snugmap.errors import Unavailable
from snugmap.ir.expr import ROOT_ERROR, ROUNDING_ERROR, Type
from snugmap.run.bundle import Bundle
from snugmap.run.devices import Gpu
from snugmap.run.enumeration import Mismatch, enumerate_bundle
from snugmap.run.execution import measure_execution
from target_support import check_arrays, check_triton, imported

pytestmark = pytest.mark.gpu
BUNDLES = Path(__file__).parents[2] / "build" / "gpu"

# The greatest relative error over every float from 2^-20 to 2^120, in units of 2^-60.
_WORST_ERROR = """
extern "C" __global__ void worst(unsigned long long *out) {{
    double most = 0;
    for (unsigned bits = (107u << 23) + blockIdx.x * blockDim.x + threadIdx.x; bits < 247u << 23;
         bits += gridDim.x * blockDim.x) {{
        const {type} x = __uint_as_float(bits) * ({type})1.00000005;
        const double root = {function}(x);
        most = fmax(most, fabs(fma({lower_power}, root, -(double)x) / x) / {degree});
    }}
    atomicMax(out, (unsigned long long)ldexp(most, 60));
}}"""


@pytest.fixture(scope="module")
def gpu():
    try:
        return Gpu()
    except Unavailable as reason:
        pytest.skip(str(reason))


def exported(pattern):
    paths = sorted(BUNDLES.glob(f"{pattern}.json"))
    absent = pytest.param(None, marks=pytest.mark.skip("no bundles were exported; run `make gpu`"))
    return pytest.mark.parametrize("path", [pytest.param(p, id=p.stem) for p in paths] or [absent])


@exported("right_*")
def test_a_right_map_passes(gpu, path, record_property):
    bundle = Bundle.from_json(path.read_text())
    enumeration = enumerate_bundle(bundle, gpu, True)
    record_property("enumeration", json.dumps(enumeration))
    whole = [t.count for t in bundle.exhaustive_trials if t.indices is None]
    assert enumeration["backend"] == "gpu"
    assert enumeration["largest_whole"] >= max([1, *whole])


@exported("wrong_*")
def test_a_wrong_map_fails(gpu, path):
    with pytest.raises(Mismatch, match="maps to"):
        enumerate_bundle(Bundle.from_json(path.read_text()), gpu, True)


def worst_error(gpu, helpers, kernel):
    source = "\n".join(["#define SNUGMAP_INLINE __device__", *helpers.definitions.values(), kernel])
    out = gpu.upload(array("q", [0]))
    gpu.build(source.replace("$", "test")).launch("worst", [out], 2**30)
    return gpu.download(out)[0] / 2**60


@pytest.mark.parametrize(("type", "degree"), ROOT_ERROR)
def test_roots_are_as_accurate_as_the_proof_assumes(gpu, type, degree, record_property):
    helpers = Helpers()
    kernel = _WORST_ERROR.format(
        function=helpers.root(degree, type),
        type=C_TYPES[type],
        degree=degree,
        lower_power=" * ".join(["root"] * (degree - 1)),
    )
    worst = worst_error(gpu, helpers, kernel)
    record_property("worst", worst)
    assert 0 < worst < 2 ** -ROOT_ERROR[type, degree] * 0.75


def test_division_is_as_accurate_as_the_proof_assumes(gpu):
    helpers = Helpers()
    kernel = f"""extern "C" __global__ void worst(unsigned long long *out) {{
        double most = 0;
        for (unsigned k = blockIdx.x * blockDim.x + threadIdx.x; k < 1u << 31;
             k += gridDim.x * blockDim.x) {{
            const float a = k * 2654435761u | 1;
            const float b = __uint_as_float((127u << 23) + k % (64u << 23));
            const double quotient = {helpers.divide()}(a, b);
            most = fmax(most, fabs(fma(quotient, (double)b, -(double)a) / a));
        }}
        atomicMax(out, (unsigned long long)ldexp(most, 60));
    }}"""
    assert 0 < worst_error(gpu, helpers, kernel) <= 2 ** (1 - ROUNDING_ERROR[Type.F32])


@exported("right_lower_triangle32")
def test_energy_is_read_from_the_board(gpu, path, record_property):
    execution = measure_execution(Bundle.from_json(path.read_text()), gpu)
    record_property("execution", json.dumps(execution))
    assert execution["method"] == "nvml"
    assert 10 < execution["joules"] / execution["seconds"] < 2000


@exported("target_*")
def test_the_python_and_triton_targets_give_the_expected_points(gpu, path, tmp_path):
    cupy, case = pytest.importorskip("cupy"), json.loads(path.read_text())
    module = imported(case["python"], tmp_path / "target.py")
    check_arrays(getattr(module, case["kind"]), case["cases"], cupy)
    _needs_torch()
    check_triton(case | {"cases": [case["cases"][0], case["cases"][-1]]}, tmp_path, "cuda")


def _needs_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    return torch


@exported("target_sliding_window_tiles")
@pytest.mark.parametrize("tokens", [4000, 2**19])
def test_flex_attention_takes_the_block_mask(gpu, path, tokens, tmp_path):
    """The longer mask is of overlapping views. Its last queries are compared with dense ones."""
    torch = _needs_torch()
    from torch.nn.attention.flex_attention import flex_attention

    tiles = imported(json.loads(path.read_text())["python"], tmp_path / "mask.py").Tiles(
        tokens, 700
    )
    inputs = [torch.randn(1, 1, tokens, 64, device="cuda", requires_grad=True) for _ in range(3)]
    mask = tiles.block_mask(tokens, tokens, "cuda")
    ours = torch.compile(flex_attention, dynamic=False)(*inputs, block_mask=mask)[:, :, -1000:]
    lag = torch.arange(1000, 2000, device="cuda")[:, None] - torch.arange(2000, device="cuda")
    query, key, value = (each[:, :, -2000:] for each in inputs)
    scores = (query[:, :, 1000:] @ key.mT / 8).masked_fill((lag < 0) | (lag >= 700), -torch.inf)
    dense = scores.softmax(-1) @ value
    results = [(out, *torch.autograd.grad(out.square().sum(), inputs)) for out in (ours, dense)]
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-2)


@exported("right_tetrahedron32")
@pytest.mark.parametrize("n", [0, 300])
def test_for_each_visits_every_point_once(gpu, path, n):
    kernel = """
extern "C" __global__ void visit(unsigned long long *out) {
    tetrahedron_domain d;
    tetrahedron_init(&d, %d);
    tetrahedron_for_each<5>(d, [&](tetrahedron_index k, tetrahedron_point p) {
        atomicAdd(out + k, 1 + p.i * 1000000ull + p.j * 1000 + p.k);
    });
}"""
    expected = [
        1 + i * 10**6 + j * 1000 + k for i in range(n) for j in range(i + 1) for k in range(j + 1)
    ]
    out = gpu.zeros(len(expected) + 9)
    gpu.build(Bundle.from_json(path.read_text()).source + kernel % n).launch("visit", [out], 10**4)
    assert gpu.download(out) == expected + [0] * 9


def test_derive_and_verify_use_the_gpu(gpu):
    support = pytest.importorskip("support", reason="the solvers are not installed")
    record = support.derive(support.TRIANGLE, require_gpu=True)
    assert (record["enumeration"]["backend"], record["enumeration"]["exhaustive"]) == ("gpu", True)
    again = json.loads(support.snugmap("verify", record["id"], "--json").stdout)
    assert [run["backend"] for run in again["enumerations"]] == ["gpu", "gpu"]

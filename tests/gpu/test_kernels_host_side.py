"""A kernel's CUDA text, its launcher and its CuPy module, on the CPU."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from gpu.export_kernels import case_of, export_rivals
from gpu.fibres import cupy
from gpu.kernel_cases import check_case, through_cupy
from kernel_support import EXAMPLES, Made, example, kernel, random_kernel
from snugmap.errors import NoMap
from snugmap.kernel.design import checked_formula
from snugmap.kernel.verification import verify
from support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

_PROGRAM = """
int main() {
    packed_matvec_plan plan;
    if (packed_matvec_prepare(&plan, 1ll << 40) || !packed_matvec_prepare(&plan, 200)) return 1;
    alignas(16) static float A[200 * 201 / 2], x[200], y[200];
    for (float &each : A) each = 2;
    for (int n = 0; n < 200; n++) x[n] = n;
    void *workspace = malloc(plan.workspace_bytes);
    if (packed_matvec_launch(&plan, A, x + 1, y, workspace) != cudaErrorInvalidValue) return 2;
    if (packed_matvec_launch(&plan, A, x, y, workspace) != cudaSuccess) return 3;
    for (float each : y) if (each != 200 * 199) return 4;
}
"""


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy)


@cache
def scaled():
    """Its name is that of a function which its module calls."""
    inputs = {"x": "f16[n]", "by": "f32"}
    return Made(kernel("y[i] = sum[j](x[j] * by)", inputs, {"y": "f16[n]"}, name="tuple"))


def verified(made, change=str):
    run = through_cupy(change(made.sources["cupy"]), made.signature)
    return verify(*checked_formula(made.spec, made.plain), made.design.tile, run)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_examples_cuda_verifies(name):
    assert verified(example(name))["telling_cells"] > 0


def test_a_missing_barrier_is_caught():
    with pytest.raises(NoMap, match="where the formula gives"):
        verified(example("packed_matvec"), lambda text: text.replace("__syncthreads()", ""))


def test_an_exported_kernel_is_compared_with_its_outputs():
    assert check_case(case_of(Made(random_kernel(1)))) > 0
    case = case_of(scaled())
    assert check_case(case) > 0
    with pytest.raises(AssertionError, match="y at the size"):
        check_case(case | {"source": case["source"].replace("* by", "* by * 1.01f")})


def test_the_module_checks_its_arrays():
    module = {}
    exec(scaled().sources["cupy"], module)
    run, x = module["tuple_"], cupy.asarray(np.arange(24), "float16")
    assert run(4, x[1::6], 2).get().tolist() == [2, 16, 42, 80]
    assert run(0, x[:0], 2).shape == (0,)
    for message, size, y in [
        ("overlaps", 16, x[8:]),
        ("aligned", 4, x[9:13]),
        ("with the shape", 4, x[8:]),
        ("outside this kernel's range", 2**70, None),
    ]:
        with pytest.raises(ValueError, match=message):
            run(size, x[:size], 2, y=y)


def test_the_launcher_runs(tmp_path):
    cupy.build(example("packed_matvec").sources["cuda"] + _PROGRAM, tmp_path / "program")
    assert subprocess.run([tmp_path / "program"]).returncode == 0


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_two_kernels_share_a_program(tmp_path):
    """They have one geometry. Each unit includes both, and launches one."""
    for name in ("pairwise_distance", "nbody"):
        (tmp_path / f"{name}.cuh").write_text(example(name).sources["cuda"])
    both = '#include "pairwise_distance.cuh"\n#include "nbody.cuh"\n'
    (tmp_path / "one.cu").write_text(
        f"{both}int one(float *x) {{ nbody_plan plan; return nbody_prepare(&plan, 9)"
        " && nbody_launch(&plan, x, x, 1, x, x); }"
    )
    (tmp_path / "two.cu").write_text(
        f"{both}int one(float *);\nint main() {{ pairwise_distance_plan plan; return one(0) + "
        "pairwise_distance_prepare(&plan, 9) + pairwise_distance_launch(&plan, 0, 0, 0, 0); }"
    )
    command = "nvcc -arch=sm_80 -Werror all-warnings -Xcompiler -Wall,-Wextra one.cu two.cu"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def test_the_benchmarks_rivals_agree(tmp_path):
    pytest.importorskip("triton")
    export_rivals(tmp_path, heads=2)
    script = (
        "from formulas_on_gpu import *; once = dict(rounds=1, repeats=1);"
        "pairs(300, 'cpu', **once); attention('f16', 2, 150, 40, 'cpu', **once)"
    )
    folders = [tmp_path, Path(cupy.__file__).parent, ROOT / "benchmarks"]
    settings = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "TRITON_INTERPRET": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count(" ms; ")) == (0, 3), done.stderr

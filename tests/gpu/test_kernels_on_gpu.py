"""Runs exported kernels on a real GPU, through CuPy and Triton: `make gpu`. It needs no solver."""

import pickle
from pathlib import Path

import pytest

from gpu.kernel_cases import check_case
from gpu.test_on_gpu import _needs_torch, gpu  # noqa: F401

pytestmark = pytest.mark.gpu
CASES = sorted((Path(__file__).parents[2] / "build" / "formulas").glob("*.pickle"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("path", CASES, ids=[path.stem for path in CASES])
def test_a_kernel_gives_what_its_formula_does(path):
    case = pickle.loads(path.read_bytes())
    if case["lang"] == "triton":
        _needs_torch()
    assert check_case(case) > 0

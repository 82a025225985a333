"""The steps of making a kernel that run in child processes."""

import os
from bisect import bisect_left
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from snugmap.domain.build import Size, smallest_size
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, Unavailable
from snugmap.kernel.bounds import Geometry
from snugmap.kernel.cuda import Cuda
from snugmap.kernel.design import checked_formula, design
from snugmap.kernel.emit.dialects import Design, TritonDesign
from snugmap.kernel.formula import Formula
from snugmap.kernel.opencl import OpenCl, find_device
from snugmap.kernel.reference import Reference
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import KernelSpec
from snugmap.kernel.triton import design as triton_design
from snugmap.kernel.triton.runner import Triton
from snugmap.kernel.verification import Arrays, is_small, random_arrays, verify
from snugmap.run.devices import Gpu
from snugmap.run.execution import sustained

_TIMED = {"opencl": (2**20, 2**23), "cuda": (2**26, 2**28)}  # at most so many points, and cells
_SHARED_KILOBYTES = {80: 163, 87: 163, 90: 227, 100: 227}  # for a block. Other cards have 99


def read_kernel_formula(plain: Spec, spec: KernelSpec) -> None:
    """Refuses a bad one."""
    checked_formula(spec, plain)


def design_kernel(plain: Spec, request: KernelRequest) -> Design:
    return design(request, plain)


def why_no_opencl(_: Spec) -> str:
    try:
        find_device()
    except Unavailable as error:
        return str(error)
    return ""


def check_kernel(
    backend: str, plain: Spec, spec: KernelSpec, made: Design, sources: Mapping[str, str]
) -> dict[str, Any]:
    """Verifies it against the formula, which is read afresh, and then times it."""
    formula, domain = checked_formula(spec, plain)
    device = Cuda(sources["cupy"]) if backend == "gpu" else OpenCl(sources["opencl"])
    signature = made.body.signature

    def run(size: Size, arrays: Arrays) -> Arrays:
        bound = device.bind(signature, size, arrays)
        bound.launch()
        return bound.outputs()

    findings = verify(formula, domain, made.tile, run)
    size, arrays, at = _workload(formula, domain, device.backend)
    gpu = device.gpu if isinstance(device, Cuda) else None
    execution = vars(sustained(device.bind(signature, size, arrays).launch, gpu))
    if isinstance(device, OpenCl) and not device.is_cpu:
        execution |= {"joules": None, "method": None, "basis": "an OpenCL GPU has no meter here"}
    place = {"backend": device.backend, "device": device.name}
    return {"verification": place | findings, "execution": place | at | execution}


def design_triton(plain: Spec, request: KernelRequest) -> TritonDesign:
    return triton_design.design(request, plain)


def why_no_triton(_: Spec) -> str:
    is_there = all(map(find_spec, ("torch", "triton")))
    return "" if is_there else "a Triton source cannot be run here: install the `triton` extra"


def compile_triton(
    _: str, plain: Spec, spec: KernelSpec, made: TritonDesign, source: str, architecture: int
) -> list[dict[str, Any]]:
    """The interpreter takes much that the compiler does not, and knows no limit of a card."""
    os.environ["TRITON_INTERPRET"] = "0"
    size, arrays, _at = _workload(*checked_formula(spec, plain), "opencl")
    built = list(Triton(source, made.signature).compiled(size, arrays, architecture))
    needed, most = (
        max(each["shared_bytes"] for each in built),
        _SHARED_KILOBYTES.get(architecture, 99),
    )
    if needed > most * 1024:
        raise BadInput(
            f"tile: the Triton source needs {needed // 1024} KB of shared memory, and sm_"
            f"{architecture} has {most}; give a smaller one, or use cuda or cupy"
        )
    return built


def check_triton(
    backend: str, plain: Spec, request: KernelRequest, made: TritonDesign, source: str
) -> dict[str, Any]:
    """It is timed only on a GPU."""
    on_gpu = backend == "gpu" and import_module("torch").cuda.is_available()
    if request.require_gpu and not on_gpu:
        raise Unavailable("no GPU can be used for Triton: this build of PyTorch has no CUDA")
    os.environ["TRITON_INTERPRET"] = str(int(not on_gpu))
    formula, domain = checked_formula(request.spec, plain)
    device, execution = Triton(source, made.signature), None
    place = {"backend": device.backend, "device": device.name}
    findings = verify(formula, domain, made.tile, device.run)
    if on_gpu:
        size, arrays, at = _workload(formula, domain, "cuda")
        execution = place | at | vars(sustained(device.launcher(size, arrays), Gpu()))
    return {"verification": place | findings, "execution": execution}


def _workload(
    formula: Formula, domain: Geometry, backend: str
) -> tuple[Size, Arrays, dict[str, Any]]:
    size = _timed_size(formula, domain, *_TIMED[backend])
    points = np.broadcast_to(0, (len(formula.coordinates), domain.count(size)))
    arrays = random_arrays(
        formula, Reference(formula, size, points, {}), "positive", np.random.default_rng(0)
    )
    named = dict(zip(formula.geometry.parameters, size, strict=True))
    return size, arrays, {"size": named, "points": points.shape[1]}


def _timed_size(formula: Formula, domain: Geometry, points: int, cells: int) -> Size:
    def grown(step: int) -> Size:
        return tuple(p + step for p in smallest_size(domain))

    beyond = bisect_left(
        range(2**20), True, key=lambda n: not is_small(formula, domain, grown(n), points, cells)
    )
    return grown(max(0, beyond - 1))

"""The steps of making a kernel that run in child processes."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import numpy as np

from snugmap.domain.build import Size, smallest_size
from snugmap.domain.spec import Spec
from snugmap.errors import Unavailable
from snugmap.kernel.bounds import Geometry
from snugmap.kernel.cuda import Cuda
from snugmap.kernel.design import checked_formula, design
from snugmap.kernel.emit.dialects import Design
from snugmap.kernel.formula import Formula
from snugmap.kernel.opencl import OpenCl, find_device
from snugmap.kernel.reference import Reference
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import KernelSpec
from snugmap.kernel.verification import Arrays, is_small, random_arrays, verify
from snugmap.run.execution import sustained

_TIMED = {"opencl": (2**20, 2**23), "cuda": (2**26, 2**28)}  # at most so many points, and cells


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
    size = _timed_size(formula, domain, *_TIMED[device.backend])
    points = np.broadcast_to(0, (len(formula.coordinates), domain.count(size)))
    arrays = random_arrays(
        formula, Reference(formula, size, points, {}), "positive", np.random.default_rng(0)
    )
    gpu = device.gpu if isinstance(device, Cuda) else None
    execution = vars(sustained(device.bind(signature, size, arrays).launch, gpu))
    if isinstance(device, OpenCl) and not device.is_cpu:
        execution |= {"joules": None, "method": None, "basis": "an OpenCL GPU has no meter here"}
    place = {"backend": device.backend, "device": device.name}
    at = {"size": dict(zip(plain.parameters, size, strict=True)), "points": points.shape[1]}
    return {"verification": place | findings, "execution": place | at | execution}


def _timed_size(formula: Formula, domain: Geometry, points: int, cells: int) -> Size:
    def grown(step: int) -> Size:
        return tuple(p + step for p in smallest_size(domain))

    beyond = bisect_left(
        range(2**20), True, key=lambda n: not is_small(formula, domain, grown(n), points, cells)
    )
    return grown(max(0, beyond - 1))

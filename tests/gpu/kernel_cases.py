"""Runs an exported kernel against its expected outputs. It needs no solver."""

import numpy as np

from snugmap.kernel.cuda import Cuda
from snugmap.kernel.triton.runner import Triton


def through_cupy(source, signature):
    device = Cuda(source)

    def run(size, arrays):
        bound = device.bind(signature, size, arrays)
        bound.launch()
        return bound.outputs()

    return run


def check_case(case):
    """Gives the number of cells compared."""
    made = case["source"], case["signature"]
    run, cells = Triton(*made).run if case["lang"] == "triton" else through_cupy(*made), 0
    for size, arrays, expected in case["trials"]:
        found = run(size, arrays)
        for name, (wanted, allowed) in expected.items():
            got = found[name]
            wanted = wanted if got.dtype.kind == "f" else wanted.astype(got.dtype)
            with np.errstate(all="ignore"):
                close = (got == wanted) | (abs(got.astype(float) - wanted) <= allowed)
            right = close | np.isinf(allowed) | (np.isnan(wanted) & ~np.isfinite(got))
            assert right.all(), f"{name} at the size {size}: {np.argwhere(~right)[:3].tolist()}"
            cells += wanted.size
    return cells

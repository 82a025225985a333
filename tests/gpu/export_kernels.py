"""`python -m gpu.export_kernels FOLDER` writes kernels, with inputs and the formula's outputs."""

import pickle
import sys
from pathlib import Path

import numpy as np

from kernel_support import EXAMPLES, Made, example, random_kernel
from snugmap.kernel.design import checked_formula
from snugmap.kernel.reference import Reference
from snugmap.kernel.verification import _tolerances, _trials, awkward_sizes, random_arrays
from triton_support import FORMULAS, Module, attention, random_product


def case_of(made):
    formula, domain = checked_formula(made.spec, made.plain)
    rng, trials = np.random.default_rng(0), []
    for size, points, kind in _trials(
        formula, domain, awkward_sizes(formula, domain, made.design.tile)
    ):
        arrays, expected = (
            random_arrays(formula, Reference(formula, size, points, {}), kind, rng),
            {},
        )
        for output in formula.outputs:
            name = output.array.name
            wanted, *shaken = (
                Reference(formula, size, points, arrays, noise).output(output)
                for noise in [None, *[rng] * 8]
            )
            with np.errstate(all="ignore"):
                expected[name] = wanted, _tolerances(wanted, shaken, arrays[name].dtype)
        trials.append((size, arrays, expected))
    if isinstance(made, Module):
        own = {"lang": "triton", "source": made.source, "signature": made.design.signature}
    else:
        own = {"lang": "cupy", "source": made.sources["cupy"], "signature": made.signature}
    return own | {"trials": trials}


def export_rivals(folder, heads=16):
    """What benchmarks/formulas_on_gpu.py times."""
    for name in ("pairwise_distance", "nbody"):
        (folder / f"{name}.py").write_text(example(name).sources["cupy"])
    for element in ("f16", "f32"):
        (folder / f"attention_{element}.py").write_text(
            Module(attention(element, heads, 64)).source
        )


def export(folder):
    folder.mkdir(parents=True, exist_ok=True)
    export_rivals(folder)
    kernels = {f"cupy_{name}": example(name) for name in EXAMPLES}
    kernels |= {f"cupy_random{seed}": Made(random_kernel(seed)) for seed in range(12)}
    kernels |= {f"triton_{name}": Module(spec) for name, (spec, _) in FORMULAS.items()}
    kernels |= {f"triton_random{seed}": Module(random_product(seed)) for seed in range(6)}
    for name, made in kernels.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(case_of(made)))


if __name__ == "__main__":
    export(Path(sys.argv[1]))

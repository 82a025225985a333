"""Plans without a child process, and programs on real MPI ranks."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import softmax

from snugmap.inspection import inspect
from snugmap.kernel.design import checked_formula
from snugmap.kernel.reference import Reference, points_of
from snugmap.kernel.verification import random_arrays
from snugmap.split.plan import plan_split
from snugmap.split.request import Cluster, SplitRequest, Work, load_work
from support import CATALOGUE, ROOT, snugmap


def work(name):
    return (
        Work(name, CATALOGUE[name])
        if name in CATALOGUE
        else load_work(ROOT / f"examples/{name}.toml")
    )


def planned(*arguments, **options):
    return with_script(*arguments, **options)[0]


def with_script(what, size, nodes, gpus, cluster=None, **options):
    what = work(what) if isinstance(what, str) else what
    sizes = {name: [value] for name, value in size.items()}
    request = SplitRequest(what, sizes, Cluster(nodes, gpus, **cluster or {}), **options)
    return plan_split(None, [inspect(each)[0] for each in what.geometries], request)


def case(name, n):
    """The size, the inputs, and the results as one process gets them in float64."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape).astype("f")

    x, size = normal(n, 3), {"n": n}
    distances = pdist(x)
    if name == "pairwise_distance":
        return size, {"x": x}, {"D": distances}
    if name == "normalised_distances":
        total = squareform(distances).sum(1)
        return (
            size,
            {"x": x},
            {"P": distances / squareform(np.sqrt(np.outer(total, total)), checks=False)},
        )
    if name == "nbody":
        mass, gaps = abs(normal(n)), x[None].astype(float) - x[:, None]
        pulls = mass[None, :, None] * gaps / ((gaps**2).sum(2, keepdims=True) + 0.25) ** 1.5
        return (
            size,
            {"x": x, "mass": mass, "softening": np.array(0.5)},
            {"acceleration": pulls.sum(1)},
        )
    if name == "matrix_chain":
        a, b, d = normal(n, 256), normal(256, 256), normal(256, n)
        return size, {"A": a, "B": b, "D": d}, {"E": a.astype(float) @ b @ d}
    inputs, w = {each: normal(n, 64) for each in ("query", "key", "value")}, n // 3
    behind = np.subtract.outer(np.arange(n), np.arange(n))
    scores = np.where(
        (behind >= 0) & (behind < w), inputs["query"].astype(float) @ inputs["key"].T / 8, -np.inf
    )
    return size | {"w": w}, inputs, {"out": softmax(scores, 1) @ inputs["value"]}


def launch(program, ranks, inputs, folder, *starter):
    """Gives its report, and leaves its results in the folder `out`."""
    for each, values in inputs.items():
        np.save(folder / f"{each}.npy", values)
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks), sys.executable, "-I"]
    command = [*mpiexec, *starter, program, folder, folder / "out", *["--cpu"] * (not starter)]
    return json.loads(subprocess.check_output(command, timeout=300))


def saved(folder):
    return {path.stem: np.load(path) for path in folder.glob("out/*.npy")}


def compare(record, sent, results, outputs):
    """The results, and the bytes that were sent with those planned."""
    assert set(outputs) == set(results)
    for each, wanted in results.items():
        found, exact = outputs[each], wanted.dtype.kind == "i"
        error = 0 if exact else 1e-3 if found.dtype == "float16" else 1e-4
        largest = abs(wanted[np.isfinite(wanted)]).max()
        np.testing.assert_allclose(found, wanted, error, error / 10 * largest, err_msg=each)
    assert sent == {key: record["bytes"][key] for key in ("between_nodes", "inside_nodes")}
    assert sum(shard["bytes"] for shard in record["shards"]) == sum(sent.values())


def written(spec, size, nodes, gpus, folder):
    options = [f"--nodes={nodes}", f"--gpus={gpus}", "--json", "-o", folder / "program.py"]
    done = snugmap("split", spec, *options, "--size", *(f"{k}={v}" for k, v in size.items()))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def run_on_ranks(name, n, nodes, gpus, folder, *starter):
    """An example. It gives the program's report."""
    size, inputs, results = case(name, n)
    record = written(ROOT / f"examples/{name}.toml", size, nodes, gpus, folder)
    report = launch(folder / "program.py", nodes * gpus, inputs, folder, *starter)
    compare(record, report["sent"], results, saved(folder))
    return report


def by_reference(kernels, size):
    """Random inputs of a chain, and the results of its formulas in one process."""
    inputs, results, rng = {}, {}, np.random.default_rng(0)
    for spec in kernels:
        formula, domain = checked_formula(spec, inspect(spec.geometry)[0])
        own = [size[name] for name in formula.geometry.parameters]
        points = points_of(formula, domain, own)
        fresh = random_arrays(formula, Reference(formula, own, points, {}), "signed", rng)
        for name in spec.inputs:
            fresh[name] = results[name] if name in results else inputs.setdefault(name, fresh[name])
        reference = Reference(formula, own, points, {name: fresh[name] for name in spec.inputs})
        results |= {each.array.name: reference.output(each) for each in formula.outputs}
    read = {name for spec in kernels for name in spec.inputs}
    return inputs, {name: values for name, values in results.items() if name not in read}

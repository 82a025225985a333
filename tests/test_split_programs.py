"""The program's runtime on threads, with the reference for each operator, which needs no build."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from queue import Queue
from threading import Lock
from types import SimpleNamespace

import numpy as np
import pytest

from kernel_support import kernel
from snugmap.inspection import inspect
from snugmap.kernel.design import checked_formula
from snugmap.kernel.reference import Reference, points_of
from snugmap.kernel.spec import read_kernel
from snugmap.split import routes
from snugmap.split.request import Work
from split_support import by_reference, compare, with_script, work


def read(spec):
    return checked_formula(spec, inspect(spec.geometry)[0])


class Device:
    xp, solving = np, Lock()

    def __init__(self, comm):
        self.rank, self.mail = comm.rank, comm.mail

    def launch(self, step, size, inputs, outputs):
        formula, domain = step["read"]
        with self.solving:
            assert domain.allows(size)
            given = {a.name: each for a, each in zip(formula.inputs, inputs, strict=True)}
            reference = Reference(formula, size, points_of(formula, domain, size), given)
            for array, values in zip(formula.arrays, [*inputs, *outputs], strict=True):
                assert values.shape == reference.shape(array)
            for output, values in zip(formula.outputs, outputs, strict=True):
                values[...] = reference.output(output)

    def exchange(self, sending, receiving):
        for peer, values in sending:
            self.mail[self.rank, peer].put(values.copy())
        for peer, values in receiving:
            values[:] = self.mail[peer, self.rank].get(timeout=20)

    def to_host(self, array):
        return array

    def wait(self):
        pass


def simulated(kernels, script, inputs):
    """The results, and the bytes that were sent."""
    for step in (s for stage in script["stages"] for s in stage["steps"] if "kernel" in s):
        step["read"] = formula, _ = read(read_kernel(step["kernel"]))
        arrays = [
            {"axes": len(a.shape) + a.packed, "output": a not in formula.inputs}
            for a in formula.arrays
        ]
        step["signature"] = {"arrays": arrays}
    names = vars(routes) | {"PLAN": script, "MPI": SimpleNamespace(COMM_WORLD=None)}
    exec("import functools\n" + files("snugmap.split").joinpath("runtime.txt").read_text(), names)

    @cache
    def points(stage):
        return points_of(*read(kernels[stage]), script["stages"][stage]["size"]).T

    def places(shard, name):
        stage = script["arrays"][name]["stage"]
        sweep = next(step for step in script["stages"][stage]["steps"] if "kernel" in step)
        for first, end in (np.array(box).T for box in sweep["boxes"][shard.rank]):
            yield np.flatnonzero(((points(stage) >= first) & (points(stage) < end)).all(1))

    names["_Cpu"], names["Shard"]._ranks, ranks = Device, places, script["ranks"]
    mail = {pair: Queue() for pair in np.ndindex(ranks, ranks)}
    comms = (SimpleNamespace(rank=rank, size=ranks, mail=mail) for rank in range(ranks))
    shards = [names["Shard"](lambda name, at: inputs[name][at], comm, True) for comm in comms]
    with ThreadPoolExecutor(ranks) as pool:
        list(pool.map(names["Shard"].run, shards))
    outputs, sent = {}, Counter()
    for name, facts in script["arrays"].items():
        if facts["role"] == "result":
            outputs[name] = np.zeros(names["_shape"](facts), names["_TYPES"][facts["element"]])
            for where, values in (part for shard in shards for part in shard.results(name)):
                outputs[name][where] = values
    for shard in shards:
        sent.update(shard.sent)
    return outputs, dict(sent)


PACKED, ROWS = {"A": "f32[packed]"}, {"y": "f32[n]"}
SOLID = {"vars": ["i", "j", "k"], "params": ["n"], "where": "0 <= j <= k <= i < n"}
CASES = {
    "a softmax over all points, at negative coordinates": [
        kernel(
            """w[r, q] = exp(t * A[r, q] - max[r, q](t * A[r, q]))
            z = sum[r, q](w[r, q])
            E[r + n, q + n] = w[r, q] / z
            c[q + n + 1] = sum[r](u[r + n] % 7 * (A[r, q] > 0))""",
            {"A": "f16[packed]", "u": "i32[2 * n + 1]", "t": "f32"},
            {"E": "f32[2 * n + 1, 2 * n + 1]", "c": "i64[2 * n + 3]", "z": "f64"},
            {"vars": ["r", "q"], "params": ["n"], "where": "abs(q) + abs(r) <= n"},
        )
    ],
    "a variance over a mask": [
        kernel(
            """mean[i] = sum[j](A[i, j]) / sum[j](1)
            y[i] = sum[j]((A[i, j] - mean[i]) ** 2) / sum[j](1)
            least[j] = min[i](A[i, j] - mean[j])""",
            PACKED,
            ROWS | {"least": "f32[n]"},
        )
    ],
    "totals of one name": [
        kernel(
            """sum1[j] = sum[i](A[i, j] * x[i])
            y[i] = sum[j](A[i, j] * x[j]) + sum1[i]""",
            PACKED | {"x": "f32[n]"},
            ROWS,
        )
    ],
    "three coordinates": [
        kernel("C[i, j] = sum[k](A[i, k] * A[k, j])", {"A": "f32[n, n]"}, {"C": "f32[n, n]"}, SOLID)
    ],
    "a scalar and a dense array with holes, handed on": [
        kernel("s = max[i, j](A[i, j])\nD[i, j] = A[i, j]", PACKED, {"s": "f32", "D": "f32[n, n]"}),
        kernel(
            "y[i, d] = s * sum[j]((D[j, i] + D[i, j]) * (x[j + 1, d] - x[i, d] + x[0, d]))",
            {"s": "f32", "D": "f32[n, n]", "x": "f32[n + 1, d]"},
            {"y": "f32[n, d]"},
            axes={"d": 3},
        ),
    ],
    "normalised_distances": None,
}


@pytest.mark.parametrize("name", CASES)
def test_operators_and_their_transfers_give_the_formula(name):
    kernels = CASES[name] or work(name).kernels
    for n, nodes, gpus in ((19, 3, 2), (2, 2, 4)):  # the second has more GPUs than points
        inputs, results = by_reference(kernels, {"n": n})
        record, script = with_script(Work("k", kernels=tuple(kernels)), {"n": n}, nodes, gpus)
        outputs, sent = simulated(kernels, script, inputs)
        compare(record, sent, results, outputs)


def test_an_operator_computes_in_the_type_of_its_kernel():
    spec = kernel("y[i] = sum[j](A[i, j] * 0.1 < 0.3)", PACKED, {"y": "f64[n]"})
    record, script = with_script(Work("k", kernels=(spec,)), {"n": 9}, 1, 2)
    inputs, results = by_reference([spec], {"n": 9})
    outputs, sent = simulated([spec], script, inputs)
    compare(record, sent, results, outputs)
    steps = script["stages"][0]["steps"]
    assert [step["read"][0].real for step in steps if "read" in step] == ["f64", "f64"]

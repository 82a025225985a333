"""`random [COUNT [SEED]]` verifies random formulas. `speed` times two examples beside their rivals.

Run it with PYTHONPATH=tests, as `make formulas` does.
"""

import sys
import time
from collections import Counter
from statistics import median

import numpy as np
from scipy.spatial.distance import pdist

from kernel_support import Made, random_kernel
from snugmap.errors import SnugmapError
from snugmap.kernel.opencl import OpenCl
from snugmap.kernel.spec import load_kernel
from support import ROOT

# A thread for each cell of the square; and for each body, over its whole row of the square.
BOXES = """
__kernel void pairwise_distance(int n, __global const float *x, __global float *D) {
    const long across = (n + 255) / 256;
    const int i = get_group_id(0) / across, j = get_group_id(0) % across * 256 + get_local_id(0);
    if (j <= i || j >= n) return;
    const float a = x[3 * i] - x[3 * j], b = x[3 * i + 1] - x[3 * j + 1];
    const float c = x[3 * i + 2] - x[3 * j + 2];
    D[(long)i * (2 * n - i - 1) / 2 + j - i - 1] = sqrt(a * a + b * b + c * c);
}
__kernel void nbody(int n, __global const float *x, __global const float *mass, float softening,
                    __global float *acceleration) {
    const int i = get_global_id(0);
    if (i >= n) return;
    float p = 0, q = 0, r = 0;
    for (int j = 0; j < n; j++) {
#pragma clang fp reassociate(on)
        const float a = x[3 * j] - x[3 * i], b = x[3 * j + 1] - x[3 * i + 1];
        const float c = x[3 * j + 2] - x[3 * i + 2];
        const float root = rsqrt(a * a + b * b + c * c + softening * softening);
        const float pull = mass[j] * root * root * root;
        p += pull * a, q += pull * b, r += pull * c;
    }
    acceleration[3 * i] = p, acceleration[3 * i + 1] = q, acceleration[3 * i + 2] = r;
}
"""


def judged(seed):
    try:
        made = Made(random_kernel(seed))
        made.verify()
    except SnugmapError as error:
        return [f"seed {seed} FAILED: {error}"]
    conflicts = any(each["conflicts"] for each in made.facts["layouts"])
    facts = [
        "verified",
        f"{made.facts['passes']} passes",
        "tiled" if made.facts["tile"] else "flat",
    ]
    facts += [f"seed {seed} spills on sm_{n}" for n in (80, 90) if made.spills(n)]
    return facts + ["with a bank conflict"] * conflicts


def random(count=50, first=1000):
    outcomes = Counter()
    for seed in range(first, first + count):
        facts = judged(seed)
        print(seed, "; ".join(facts), flush=True)
        outcomes.update(facts)
    for fact, times in sorted(outcomes.items()):
        print(times, fact)


def in_turns(launches, rounds=7):
    times = {name: [] for name in launches}
    for _ in range(rounds + 1):
        for name, launch in launches.items():
            start = time.perf_counter()
            launch()
            times[name].append(time.perf_counter() - start)
    return {name: median(each[1:]) for name, each in times.items()}


def compared(name, n, boxes):
    x, mass = np.random.default_rng(0).random((n, 3), "f"), np.ones(n, "f")
    arrays = {"x": x, "D": np.zeros(n * (n - 1) // 2, "f")}
    blocks, launches = n * -(-n // 256), {"SciPy's pdist": lambda: pdist(x)}
    if name == "nbody":
        arrays = {"x": x, "mass": mass, "softening": np.array(0.1, "f"), "acceleration": 0 * x}
        blocks, launches = -(-n // 256), {}
    spec, output = load_kernel(ROOT / f"examples/{name}.toml"), list(arrays)[-1]
    buffers = [np.int32(n), *(boxes.upload(a) if a.shape else a[()] for a in arrays.values())]
    launches["Bounding box"] = lambda: boxes.launch([(name, 256, blocks)], buffers)
    launches["Bounding box"]()
    wanted = boxes.download(buffers[-1], arrays[output], output)
    for label, made in (("GPU's schedule", Made(spec)), ("snugmap", Made(spec, card=None))):
        bound = OpenCl(made.sources["opencl"]).bind(made.signature, (n,), arrays)
        (launch := bound.launch)()
        np.testing.assert_allclose(bound.outputs()[output], wanted, atol=1e-4 * abs(wanted).max())
        launches[label] = launch
    times = in_turns(launches)
    rivals = ", ".join(
        f"{label} {seconds / times['snugmap']:.2f}x" for label, seconds in times.items()
    )
    print(f"{name}, n={n}: {times['snugmap'] * 1e3:.2f} ms; {rivals}", flush=True)


def speed():
    boxes = OpenCl(BOXES)
    print(boxes.name)
    for name in ("pairwise_distance", "nbody"):
        for n in (1000, 5000, 12_000):
            compared(name, n, boxes)


if __name__ == "__main__":
    for command in sys.argv[1:2] or ["random", "speed"]:
        {"random": random, "speed": speed}[command](*map(int, sys.argv[2:]))

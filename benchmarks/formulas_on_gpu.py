"""`FOLDER` times the kernels that gpu.export_kernels wrote there, beside their rivals, on a GPU.

It needs CuPy, PyTorch and Triton, and no solver. Each rival must first give the same outputs.
"""

import sys
import time
from functools import partial
from importlib import import_module
from statistics import median

import cupy
import numpy as np
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

# A thread for each cell of the square; and for each body, over its row, through shared memory.
BOXES = """
extern "C" __global__ void pairwise_distance(int n, const float *x, float *D) {
    const unsigned across = (n + 255) / 256;
    const int i = blockIdx.x / across, j = blockIdx.x % across * 256 + threadIdx.x;
    if (j <= i || j >= n) return;
    const float a = x[3 * i] - x[3 * j], b = x[3 * i + 1] - x[3 * j + 1];
    const float c = x[3 * i + 2] - x[3 * j + 2];
    D[(long long)i * (2 * n - i - 1) / 2 + j - i - 1] = sqrt(a * a + b * b + c * c);
}
extern "C" __global__ void nbody(int n, const float *x, const float *mass, float softening,
                                 float *acceleration) {
    __shared__ float4 others[256];
    const int i = blockIdx.x * 256 + threadIdx.x, own = i < n ? i : 0;
    const float u = x[3 * own], v = x[3 * own + 1], w = x[3 * own + 2];
    float p = 0, q = 0, r = 0;
    for (int first = 0; first < n; first += 256) {
        const int j = first + threadIdx.x, at = j < n ? j : 0;
        __syncthreads();
        others[threadIdx.x] = float4{x[3 * at], x[3 * at + 1], x[3 * at + 2], j < n ? mass[j] : 0};
        __syncthreads();
        for (int k = 0; k < 256; k++) {
            const float a = others[k].x - u, b = others[k].y - v, c = others[k].z - w;
            const float root = rsqrt(a * a + b * b + c * c + softening * softening);
            const float pull = others[k].w * root * root * root;
            p += pull * a, q += pull * b, r += pull * c;
        }
    }
    if (i < n) acceleration[3 * i] = p, acceleration[3 * i + 1] = q, acceleration[3 * i + 2] = r;
}
"""


def on_host(array):
    return array.float().cpu().numpy() if isinstance(array, torch.Tensor) else array.get()


def race(title, launches, tolerance, device, rounds=7, repeats=10):
    """In turns, with the launches' own cost. The first is snugmap's."""
    wanted, times = on_host(launches["snugmap"]()), {name: [] for name in launches}
    for name, launch in launches.items():
        error = abs(on_host(launch()) - wanted).max()
        assert error <= tolerance * abs(wanted).max(), f"{title}: {name} differs by {error}"
    wait = torch.get_device_module(device).synchronize
    for _ in range(rounds):
        for name, launch in launches.items():
            wait()
            start = time.perf_counter()
            for _ in range(repeats):
                launch()
            wait()
            times[name].append((time.perf_counter() - start) / repeats)
    ours = median(times.pop("snugmap"))
    rivals = ", ".join(f"{name} {median(each) / ours:.2f}x" for name, each in times.items())
    print(f"{title}: {ours * 1e3:.3f} ms; as multiples of that, {rivals}", flush=True)


def boxed(kernel, blocks, *arguments):
    kernel((blocks,), (256,), arguments)
    return arguments[-1]


def pairs(n, device, **turns):
    points = np.random.default_rng(0).random((n, 3), "f")
    x, mass, softening = cupy.asarray(points), cupy.asarray(np.ones(n, "f")), np.float32(0.1)
    box, blocks = cupy.RawModule(code=BOXES).get_function, -(-n // 256)
    ours, theirs = (cupy.empty(n * (n - 1) // 2, "float32") for _ in range(2))
    launches = {
        "snugmap": partial(import_module("pairwise_distance").pairwise_distance, n, x, D=ours),
        "bounding box": partial(
            boxed, box("pairwise_distance"), n * blocks, np.int32(n), x, theirs
        ),
        "torch.pdist": partial(torch.pdist, torch.from_numpy(points).to(device)),
    }
    race(f"pairwise distances, n={n}", launches, 1e-5, device, **turns)
    ours, theirs = (cupy.empty((n, 3), "float32") for _ in range(2))
    launches = {
        "snugmap": partial(import_module("nbody").nbody, n, x, mass, softening, acceleration=ours),
        "bounding box": partial(
            boxed, box("nbody"), blocks, np.int32(n), x, mass, softening, theirs
        ),
    }
    race(f"n-body, n={n}", launches, 1e-3, device, **turns)


def attention(element, heads, n, w, device, **turns):
    """FlexAttention rounds its weights to f16, as `coarse` does."""
    dtype = {"f16": torch.float16, "f32": torch.float32}[element]
    inputs = [torch.randn(heads, n, 64, dtype=dtype, device=device) for _ in range(3)]
    mask = create_block_mask(lambda b, h, q, v: (v <= q) & (q - v < w), None, None, n, n, device)
    flex = torch.compile(flex_attention, dynamic=False, disable=device == "cpu")
    ours = partial(import_module(f"attention_{element}").k, n, w, *inputs)
    launches = {
        "snugmap": ours,
        "snugmap with coarse=True": partial(ours, coarse=True),
        "FlexAttention": lambda: flex(*(each[None] for each in inputs), block_mask=mask)[0],
    }
    race(f"attention, {element}, {heads} heads, n={n}, w={w}", launches, 5e-3, device, **turns)


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    print(torch.cuda.get_device_name())
    for size in (4096, 20_000):
        pairs(size, "cuda")
    for kind in ("f16", "f32"):
        for size in ((4096, 512), (16_384, 1024), (16_384, 4096)):
            attention(kind, 16, *size, "cuda")

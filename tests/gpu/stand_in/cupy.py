"""The few CuPy calls that snugmap makes, on the CPU: CUDA source is built by g++, and its threads
run one after another. It tests the host's side and the kernels' indexing, and nothing of a GPU.
"""

import ctypes
import subprocess
import time
from array import array
from tempfile import TemporaryDirectory
from types import SimpleNamespace

_CUDA = """
#define __CUDACC__
#define __host__
#define __device__
#define __global__
static struct { unsigned x; } blockIdx, blockDim, threadIdx, gridDim;
typedef unsigned long long word;
static void atomicMin(word *place, word value) { if (value < *place) *place = value; }
static void atomicAdd(word *place, word value) { *place += value; }
extern "C" void launch(void (*kernel)(void *, void *, void *, void *, void *), unsigned grid,
                       unsigned block, void *a, void *b, void *c, void *d, void *e) {
    gridDim.x = grid, blockDim.x = block;
    for (blockIdx.x = 0; blockIdx.x < grid; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < block; threadIdx.x++) kernel(a, b, c, d, e);
}
"""


class _Buffer(array):
    def get(self):
        return self


def asarray(words, dtype):
    return _Buffer({"int64": "q"}[dtype], words)


def zeros(size, dtype):
    return asarray(bytes(8 * size), dtype)


class RawModule:
    def __init__(self, *, code):
        with TemporaryDirectory() as folder:
            command = ["g++", "-O2", "-shared", "-fPIC", "-xc++", "-", "-o", f"{folder}/module.so"]
            subprocess.run(command, input=_CUDA + code, text=True, check=True)
            self._library = ctypes.CDLL(f"{folder}/module.so")

    def compile(self):
        pass

    def get_function(self, name):
        def call(grid, block, args):
            pointers = [ctypes.c_void_p(buffer.buffer_info()[0]) for buffer in args]
            self._library.launch(self._library[name], *grid, *block, *(pointers + [None] * 5)[:5])

        return call


class _Event:
    def record(self):
        self.milliseconds = time.perf_counter() * 1000

    def synchronize(self):
        pass


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0, pci_bus_id="0000:00:00.0"),
    Event=_Event,
    get_elapsed_time=lambda start, end: end.milliseconds - start.milliseconds,
    runtime=SimpleNamespace(
        getDeviceProperties=lambda _: {"name": b"stand-in", "multiProcessorCount": 1}
    ),
)

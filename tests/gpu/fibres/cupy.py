"""The CuPy calls of a kernel's module, on the CPU. g++ builds the CUDA text itself, and its
barriers are real. Warps, the memory model and a GPU's own rounding are not there.
"""

import ctypes
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

_MARGIN, _POISON = 256, 0x7B
_REWRITES = [
    (r'asm\("cvt.f32.f16 .*', "value = __builtin_bit_cast(_Float16, array[at]);"),
    (r'asm\("cvt.rn.f16.f32 .*', "array[at] = __builtin_bit_cast(short, (_Float16)value);"),
    (r"(\w+)<<<(.*), 0, stream>>>(.*;)", r"cpu::launch(\2, [&] { \1\3 });"),
]
_FLAGS = "-std=c++20 -O1 -w -U_FORTIFY_SOURCE -fno-strict-aliasing -ffp-contract=off"
_TRAPS = "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"


def build(code, target, *options):
    for pattern, replacement in _REWRITES:
        code = re.sub(pattern, replacement, code)
    command = ["g++", *f"{_FLAGS} {_TRAPS}".split(), *options, "-xc++", "-", "-o", target]
    prelude = Path(__file__).with_name("cuda_on_cpu.h").read_text()
    subprocess.run(command, input=prelude + code, text=True, check=True)


class ndarray:
    """`room` is its allocation, with a margin at each end."""

    device = SimpleNamespace(id=0)

    def __init__(self, cells, room):
        self._cells, self._room = cells, room
        self.data = SimpleNamespace(ptr=cells.ctypes.data if cells.size else 0)
        self.dtype, self.shape, self.flags = cells.dtype, cells.shape, cells.flags
        self.nbytes = cells.nbytes

    def __getitem__(self, index):
        return ndarray(self._cells[index], self._room)

    def copy(self, order):
        return asarray(self._cells)

    def get(self):
        return self._cells.copy()

    def is_whole(self):
        return (self._room[:_MARGIN] == _POISON).all() and (self._room[-_MARGIN:] == _POISON).all()


def empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.full(size + 2 * _MARGIN, _POISON, np.uint8)
    return ndarray(room[_MARGIN:-_MARGIN].view(dtype).reshape(shape), room)


def asarray(given, dtype=None):
    given = np.asarray(given, dtype)
    array = empty(given.shape, given.dtype)
    array._cells[...] = given
    return array


def zeros(shape, dtype):
    return asarray(np.zeros(shape, dtype))


def _by_value(argument):
    """CuPy takes its own arrays, NumPy's scalars, and NumPy's arrays of one element."""
    if isinstance(argument, ndarray):
        return np.array(argument.data.ptr, np.uint64)
    assert isinstance(argument, np.generic | np.ndarray) and argument.size == 1
    return np.array(argument)


class RawModule:
    def __init__(self, *, code):
        names = re.findall(r'(?m)^(?:SNUGMAP_STEP\(|extern "C" __global__ void )(\w+)', code)
        entries = "".join(
            f'\nextern "C" int call_{name}(unsigned blocks, unsigned threads, void **given, '
            f"size_t *sizes) {{ return cpu::call({name}, blocks, threads, given, sizes); }}"
            for name in names
        )
        with TemporaryDirectory() as folder:
            build(code + entries, f"{folder}/module.so", "-D__CUDACC_RTC__", "-shared", "-fPIC")
            self._library = ctypes.CDLL(f"{folder}/module.so")

    def get_function(self, name):
        def launch(grid, block, arguments):
            values = list(map(_by_value, arguments))
            given = np.array([each.ctypes.data for each in values], np.uint64)
            sizes = np.array([*(each.nbytes for each in values), 0], np.uint64)
            if self._library[f"call_{name}"](*grid, *block, given.ctypes, sizes.ctypes):
                raise RuntimeError(f"{name} has other arguments, or its threads miss a barrier")
            if not all(each.is_whole() for each in arguments if isinstance(each, ndarray)):
                raise RuntimeError(f"{name} wrote outside an array")

        return launch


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
        getDeviceProperties=lambda _: {"name": b"a CPU's stand-in", "multiProcessorCount": 1}
    ),
)

"""The two places where an emitted kernel can run."""

import ctypes
import os
import platform
import re
import shlex
import subprocess
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from snugmap.errors import Unavailable

# gcc vectorises a root within a branch only if floats cannot trap. The parameter lets it lift a
# header's test of the size out of a loop.
FAST_FLAGS = (
    "-O3",
    "-march=native",
    "-fno-math-errno",
    "-fno-trapping-math",
    "--param=max-unswitch-insns=2000",
)
_QUICK_BUILD = (*FAST_FLAGS, "--param=vect-epilogues-nomask=0")
# Unrolling the checker's loops whole takes a quarter of its build, and does not speed its run.
_BRIEF = "--param=max-completely-peel-times=1"
_TRAPPING = (
    "-O1",
    "-fsanitize=undefined,float-cast-overflow",
    "-fsanitize-undefined-trap-on-error",
)
BLOCK = 256
THREADS_A_PROCESSOR = 4096  # that a grid holds at most: twice what can be resident

Launch = Callable[[int], float]  # runs a kernel so many times, and gives the seconds taken


class Kernels(Protocol):
    def launch(
        self, name: str, buffers: Sequence[Any], work: int, repeats: int = 1, block: int = BLOCK
    ) -> float:
        """Runs a kernel with at most about `work` workers, waits, and gives the seconds taken."""


class Device(Protocol):
    backend: str
    name: str
    most_workers: int  # of any launch

    def build(self, source: str, optimise: bool = True) -> Kernels: ...

    def upload(self, words: "array[int]") -> Any: ...

    def zeros(self, size: int) -> Any:
        """A buffer of this many 64-bit words."""

    def download(self, buffer: Any) -> list[int]:
        """The buffer as signed 64-bit words."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cpu:
    """With `trapping`, undefined behaviour ends the process. `brief` is for code that runs once."""

    backend = "cpu"

    def __init__(self, folder: Path, trapping: bool = False, brief: bool = False) -> None:
        self._folder, self._trapping, self._brief = folder, trapping, brief
        facts = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", facts.read_text() if facts.exists() else "")
        self.most_workers = cores()
        self.name = f"{model[1] if model else platform.machine()}, {cores()} cores"

    def build(self, source: str, optimise: bool = True) -> Kernels:
        flags: tuple[str, ...] = (
            _TRAPPING if self._trapping else _QUICK_BUILD if optimise else ("-O1",)
        )
        flags += (_BRIEF,) * self._brief
        flags += ("-fopenmp",) if "\n#pragma omp" in source else ()
        library = self._folder / f"{sha256(repr((flags, source)).encode()).hexdigest()}.so"
        compiler = os.environ.get("CC", "").strip() or "cc"
        try:
            if not library.exists():
                command = [*shlex.split(compiler), *flags, "-pipe", "-shared", "-fPIC", "-xc", "-"]
                command += ["-o", str(library), "-lm"]
                subprocess.run(command, input=source, text=True, capture_output=True, check=True)
            return _CpuKernels(ctypes.CDLL(str(library)))
        except subprocess.CalledProcessError as failure:
            errors = [line for line in failure.stderr.splitlines() if "error" in line]
            cause = (errors or [failure.stderr])[0][:300]
            raise Unavailable(f"{compiler} failed: {cause}") from failure
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"no C compiler: {compiler} built nothing ({error}); install one, or set CC"
            ) from error

    def upload(self, words: "array[int]") -> Any:
        return words

    def zeros(self, size: int) -> Any:
        return array("q", [0]) * size

    def download(self, buffer: Any) -> list[int]:
        return list(buffer)


class _CpuKernels:
    """ctypes releases the interpreter's lock, so plain threads use every core."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._threads = ThreadPoolExecutor(cores())

    def launch(
        self, name: str, buffers: Sequence[Any], work: int, repeats: int = 1, block: int = BLOCK
    ) -> float:
        kernel = self._library[name]
        pointers = [ctypes.c_void_p(buffer.buffer_info()[0]) for buffer in buffers]
        workers = cores() if work > 64 else 1

        def share(worker: int) -> None:
            for _ in range(repeats):
                kernel(*pointers, ctypes.c_uint64(worker), ctypes.c_uint64(workers))

        start = time.perf_counter()
        list((self._threads.map if workers > 1 else map)(share, range(workers)))
        return time.perf_counter() - start


class Gpu:
    backend = "gpu"

    def __init__(self) -> None:
        try:
            self._cupy = import_module("cupy")
        except ImportError as error:
            raise Unavailable(
                "no GPU can be used: CuPy is missing; install the `cuda` extra"
            ) from error
        try:
            device = self._cupy.cuda.Device()
            properties = self._cupy.cuda.runtime.getDeviceProperties(device.id)
        except (RuntimeError, OSError) as error:
            raise Unavailable(f"no GPU can be used: {error}") from error
        self.name: str = properties["name"].decode()
        self.bus_id: str = device.pci_bus_id
        self.properties: dict[str, Any] = properties
        self._device = device
        self.most_workers: int = properties["multiProcessorCount"] * THREADS_A_PROCESSOR

    @property
    def attributes(self) -> dict[str, int]:
        return dict(self._device.attributes)

    def build(self, source: str, optimise: bool = True) -> Kernels:
        module = self._cupy.RawModule(code=source)
        module.compile()
        return _GpuKernels(self._cupy, module, self.most_workers)

    def upload(self, words: "array[int]") -> Any:
        return self._cupy.asarray(words, dtype="int64")

    def zeros(self, size: int) -> Any:
        return self._cupy.zeros(size, dtype="int64")

    def download(self, buffer: Any) -> list[int]:
        return list(buffer.get().tolist())


class _GpuKernels:
    def __init__(self, cupy: Any, module: Any, threads: int) -> None:
        self._cuda, self._module, self._threads = cupy.cuda, module, threads

    def launch(
        self, name: str, buffers: Sequence[Any], work: int, repeats: int = 1, block: int = BLOCK
    ) -> float:
        kernel = self._module.get_function(name)
        blocks = min(self._threads // block, max(1, -(-work // block)))
        start, end = self._cuda.Event(), self._cuda.Event()
        start.record()
        for _ in range(repeats):
            kernel((blocks,), (block,), tuple(buffers))
        end.record()
        end.synchronize()
        return float(self._cuda.get_elapsed_time(start, end)) / 1000


def best_device(folder: Path, require_gpu: bool) -> Device:
    try:
        return Gpu()
    except Unavailable:
        if require_gpu:
            raise
        return Cpu(folder)

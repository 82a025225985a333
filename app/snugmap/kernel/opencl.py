"""Runs a kernel's OpenCL source, as the CuPy module runs its CUDA."""

import time
import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from snugmap.errors import NoMap, Unavailable

NUMPY_TYPES = {
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
}
POISON = 0x7B  # in every byte, it makes a large number of any type
REMEDY = "install the `opencl` extra, and an OpenCL driver such as Debian's pocl-opencl-icd"

_PLAN_WORDS = 4096
_MARGIN = 256  # bytes after every buffer, which must stay as they are


def find_device() -> Any:
    try:
        cl = import_module("pyopencl")
    except ImportError as error:
        raise Unavailable(f"a kernel cannot be run here: {REMEDY}") from error
    try:
        return next(device for platform in cl.get_platforms() for device in platform.get_devices())
    except (cl.Error, StopIteration) as error:
        raise Unavailable(f"a kernel cannot be run here: {REMEDY}") from error


class OpenCl:
    backend = "opencl"

    def __init__(self, source: str) -> None:
        device, self._cl = find_device(), import_module("pyopencl")
        self.name = f"{device.platform.name}: {device.name}"
        self.is_cpu = device.type == self._cl.device_type.CPU
        self._context = self._cl.Context([device])
        self._queue = self._cl.CommandQueue(self._context)
        try:
            with warnings.catch_warnings(action="ignore"):
                program = self._cl.Program(self._context, source).build(["-cl-std=CL3.0", "-w"])
        except self._cl.Error as error:
            told = next((line for line in str(error).splitlines() if "error" in line), str(error))
            raise Unavailable(f"OpenCL could not build the kernel: {told[:300]}") from error
        self._kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}

    def upload(self, array: Any) -> Any:
        padded = np.append(
            np.ascontiguousarray(array).reshape(-1).view(np.uint8),
            np.full(_MARGIN, POISON, np.uint8),
        )
        flags = self._cl.mem_flags
        return self._cl.Buffer(
            self._context, flags.READ_WRITE | flags.COPY_HOST_PTR, hostbuf=padded
        )

    def download(self, buffer: Any, like: Any, name: str) -> Any:
        padded = np.empty(buffer.size, np.uint8)
        self._cl.enqueue_copy(self._queue, padded, buffer)
        if (padded[-_MARGIN:] != POISON).any():
            raise NoMap(f"it wrote beyond the end of {name}")
        return padded[:-_MARGIN].view(like.dtype).reshape(like.shape)

    def launch(
        self, steps: Sequence[tuple[str, int, int]], arguments: Sequence[Any], repeats: int = 1
    ) -> float:
        """Each step is a name, threads and blocks. It waits, and gives the seconds taken."""
        start = time.perf_counter()
        for _ in range(repeats):
            for name, threads, blocks in (step for step in steps if step[2]):
                self._kernels[name](self._queue, (threads * blocks,), (threads,), *arguments)
        self._queue.finish()
        return time.perf_counter() - start

    def bind(
        self, signature: Mapping[str, Any], size: Sequence[int], arrays: Mapping[str, Any]
    ) -> "Bound":
        return Bound(self, signature, size, arrays)


class Bound:
    """A kernel at one size, with its arrays on the device. The outputs are among `arrays`."""

    def __init__(
        self,
        device: OpenCl,
        signature: Mapping[str, Any],
        size: Sequence[int],
        arrays: Mapping[str, Any],
    ) -> None:
        self._device, self._arrays, self._facts = device, arrays, signature["arrays"]
        blank = np.zeros(_PLAN_WORDS, np.int64)
        plan = device.upload(blank)
        device.launch(
            [(f"{signature['name']}_setup", 1, 1)], [device.upload(np.array(size, np.int64)), plan]
        )
        numbers = device.download(plan, blank, "its plan").tolist()
        if not numbers[0]:
            raise NoMap("it refuses the size")
        self._steps = [
            (*step, blocks) for step, blocks in zip(signature["steps"], numbers[3:], strict=False)
        ]
        shapes = [length for each in self._facts for length in arrays[each["name"]].shape]
        if numbers[3 + len(self._steps) :][: len(shapes)] != shapes:
            raise NoMap("its plan has other shapes than the formula")
        self.workspace = np.full(numbers[1], POISON, np.uint8)
        self._buffers = {
            each["name"]: device.upload(array) if each["axes"] or each["output"] else array[()]
            for each in self._facts
            for array in [arrays[each["name"]]]
        }
        self._arguments = [plan, *self._buffers.values(), device.upload(self.workspace)]

    def launch(self, repeats: int = 1) -> float:
        return self._device.launch(self._steps, self._arguments, repeats)

    def outputs(self) -> dict[str, Any]:
        self._device.download(self._arguments[-1], self.workspace, "its workspace")
        names = (each["name"] for each in self._facts if each["output"])
        return {n: self._device.download(self._buffers[n], self._arrays[n], n) for n in names}

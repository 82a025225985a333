"""Runs the very module that users get: on a GPU, or in Triton's interpreter. It needs no solver."""

import math
import re
import subprocess
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from snugmap.errors import NoMap
from snugmap.kernel.opencl import NUMPY_TYPES, POISON

_MARGIN = 4096  # bytes on each side of every array, which must stay as they are


class Triton:
    """Triton reads TRITON_INTERPRET as it is imported, and a kernel's text from its file."""

    def __init__(self, source: str, signature: Mapping[str, Any]) -> None:
        self._torch, self._triton = import_module("torch"), import_module("triton")
        self._folder, self.signature = TemporaryDirectory(), signature
        path = Path(self._folder.name, "kernel.py")
        path.write_text(source)
        location = spec_from_file_location("kernel", path)
        assert location and location.loader
        self.module: Any = module_from_spec(location)
        location.loader.exec_module(self.module)
        self.function = getattr(self.module, signature["name"])
        self.is_interpreted = bool(self._triton.knobs.runtime.interpret)
        self.device = (
            "cuda" if self._torch.cuda.is_available() and not self.is_interpreted else "cpu"
        )
        self.backend = "triton-interpreter" if self.is_interpreted else "triton"
        self._guarded: list[Any] = []
        self._plain_empty = self.module._empty

    @property
    def name(self) -> str:
        place = "the CPU" if self.device == "cpu" else self._torch.cuda.get_device_name()
        return f"Triton {self._triton.__version__} on {place}"

    def _poisoned(self, shape: Sequence[int], dtype: str, device: Any) -> Any:
        shape = [max(0, length) for length in shape]
        size = math.prod(shape) * np.dtype(dtype).itemsize + 2 * _MARGIN
        self._guarded.append(
            self._torch.full([size], POISON, dtype=self._torch.uint8, device=device)
        )
        return self._guarded[-1][_MARGIN:-_MARGIN].view(getattr(self._torch, dtype)).view(shape)

    def _arguments(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        found = {}
        for facts in self.signature["arrays"]:
            name, array = facts["name"], arrays[facts["name"]]
            if facts["axes"] or facts["output"]:
                found[name] = self._poisoned(
                    array.shape, NUMPY_TYPES[facts["element"]], self.device
                )
                found[name].copy_(self._torch.from_numpy(array))
            else:
                found[name] = array.item()
        return found

    def run(self, size: Sequence[int], arrays: Mapping[str, Any], **options: Any) -> dict[str, Any]:
        """The outputs are among `arrays`. The workspace starts poisoned."""
        self._guarded, self.module._empty = [], self._poisoned
        arguments = self._arguments(arrays)
        with warnings.catch_warnings(action="ignore"):  # NumPy's, in the interpreter
            self.function(*size, **arguments, **options)
        self.module._empty = self._plain_empty
        for each in self._guarded:
            if (each[:_MARGIN] != POISON).any() or (each[-_MARGIN:] != POISON).any():
                raise NoMap("it wrote outside an array")
        outputs = (each["name"] for each in self.signature["arrays"] if each["output"])
        return {name: arguments[name].cpu().numpy() for name in outputs}

    def launcher(self, size: Sequence[int], arrays: Mapping[str, Any]) -> Any:
        """Launches it so many times on the GPU, waits, and gives the seconds taken."""
        arguments = self._arguments(arrays)

        def launch(repeats: int) -> float:
            self._torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                self.function(*size, **arguments)
            self._torch.cuda.synchronize()
            return time.perf_counter() - start

        return launch

    def compiled(
        self, size: Sequence[int], arrays: Mapping[str, Any], architecture: int, **options: Any
    ) -> Iterator[dict[str, Any]]:
        """Builds each kernel as a launch at that size would, with no GPU, and says what it uses."""
        launches, launch = [], self.module._launch
        self.module._launch = lambda kernel, _, __, *given, **named: launches.append(
            (kernel, given, named)
        )
        self.function(*size, **self._arguments(arrays), **options)
        self.module._launch = launch
        compiler = import_module("triton.compiler")
        target = import_module("triton.backends.compiler").GPUTarget("cuda", architecture, 32)
        backend = compiler.make_backend(target)
        for kernel, given, named in launches:
            binder = self._triton.runtime.jit.create_function_from_signature
            bound = binder(kernel.signature, kernel.params, backend)(*given, **named)
            with warnings.catch_warnings(action="ignore"):  # of changes to come in Triton
                settings, *signature = kernel._pack_args(backend, named, *bound)
                built = compiler.compile(
                    compiler.ASTSource(kernel, *signature), target, vars(settings)
                )
            yield {"name": built.name, "architecture": architecture} | self._usage(built)

    def _usage(self, built: Any) -> dict[str, Any]:
        binary = Path(self._folder.name, "kernel.cubin")
        binary.write_bytes(built.asm["cubin"])
        command = [self._triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary]
        told = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        registers, stack = map(int, re.findall(r"REG:(\d+) STACK:(\d+)", told)[0])
        return {
            "registers": registers,
            "spilled_bytes": stack,
            "shared_bytes": built.metadata.shared,
            "tensor_cores": sorted(
                set(re.findall(r"\b(wgmma|mma)\.(?:mma_async|sync)", built.asm["ptx"]))
            ),
        }

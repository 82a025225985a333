"""Runs a kernel on the GPU, through the very module that users get."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from snugmap.run.devices import Gpu


class Cuda:
    backend = "cuda"

    def __init__(self, module: str) -> None:
        self.gpu, self._names = Gpu(), dict[str, Any]()
        self.name = self.gpu.name
        exec(module, self._names)  # snugmap wrote it

    def bind(
        self, signature: Mapping[str, Any], size: Sequence[int], arrays: Mapping[str, Any]
    ) -> "Bound":
        return Bound(self._names["_run"], signature, size, arrays)


class Bound:
    def __init__(
        self, run: Any, signature: Mapping[str, Any], size: Sequence[int], arrays: Mapping[str, Any]
    ) -> None:
        self._cupy, self._run, self._size = import_module("cupy"), run, size
        self._outputs = [each["name"] for each in signature["arrays"] if each["output"]]
        self._arrays = {
            each["name"]: self._cupy.asarray(array) if each["axes"] or each["output"] else array[()]
            for each in signature["arrays"]
            for array in [arrays[each["name"]]]
        }

    def launch(self, repeats: int = 1) -> float:
        start, end = self._cupy.cuda.Event(), self._cupy.cuda.Event()
        start.record()
        for _ in range(repeats):
            self._run(self._size, list(self._arrays.values()))
        end.record()
        end.synchronize()
        return float(self._cupy.cuda.get_elapsed_time(start, end)) / 1000

    def outputs(self) -> dict[str, Any]:
        return {name: self._arrays[name].get() for name in self._outputs}

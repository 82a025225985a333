"""Runs a function that was read, or a header, on many inputs. The model's text is never run."""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from snugmap.check.function import Function
from snugmap.check.printer import OPENING, Printer, function_source
from snugmap.domain.spec import Spec
from snugmap.ir.expr import Type
from snugmap.run.devices import Cpu, Kernels

Integers = NDArray[np.int64]

MAX_ROUNDS = 2**16  # of all the loops in one call
_STRETCH = 2**18

_PRELUDE = """\
#include <math.h>
#include <stdbool.h>
#define SNUGMAP_INLINE static inline __attribute__((always_inline, unused))
#define SNUGMAP_PARAMETERS 6
"""

# A row of `in` is the index, or else the coordinates. A row of `out` is the results, and then the
# rounds of loops, complemented if the call is flagged.
_CALLS = """
void snugmap_calls(const long long *job, const long long *in, long long *out,
                   unsigned long long worker, unsigned long long workers) {
    snugmap_size size;
    for (int n = 0; n < 6; n++) size.value[n] = job[1 + n];
    for (long long block = worker * 64; block < job[0]; block += workers * 64)
        for (long long row = block; row < block + 64 && row < job[0]; row++) {
            snugmap_call call = {false};
            for (int n = 0; n < SNUGMAP_AXES; n++) size.value[n] = in[row * SNUGMAP_AXES + n];
            long long *results = out + row * (SNUGMAP_RESULTS + 1);
            snugmap_user(&call, size, SNUGMAP_AXES ? 0 : in[row], results);
            results[SNUGMAP_RESULTS] = call.flags || call.wide_flags ? ~call.rounds : call.rounds;
        }
}
"""

_POINTS = """
void snugmap_calls(const long long *job, const long long *in, long long *out,
                   unsigned long long worker, unsigned long long workers) {{
    $_domain domain;
    if (!$_init(&domain{arguments})) return;
    for (long long row = job[0] * worker / workers; row < job[0] * (worker + 1) / workers; row++) {{
        const $_point point = $_map(&domain, ($_index)in[row]);
        {stores}
    }}
}}
"""


def stretches(count: int, length: int = _STRETCH) -> Iterator[Integers]:
    """Every index below a count, in arrays of a bounded size."""
    return (np.arange(start, min(count, start + length)) for start in range(0, count, length))


class _Buffer(NamedTuple):
    """What a launch needs of an array."""

    values: Integers

    def buffer_info(self) -> tuple[int, int]:
        return self.values.ctypes.data, self.values.size


def _launch(kernels: Kernels, size: Sequence[int], inputs: Integers, width: int) -> Integers:
    out = np.zeros((len(inputs), width), np.int64)
    job = array("q", [len(inputs), *size, *[0] * 6])
    buffers = [job, _Buffer(np.ascontiguousarray(inputs, np.int64)), _Buffer(out)]
    kernels.launch("snugmap_calls", buffers, len(inputs))
    return out


class Results(NamedTuple):
    values: Integers  # a row for each call
    rounds: Integers
    flagged: NDArray[np.bool_]  # it raised, ran too long, or outgrew 128 bits


class Compiled:
    """`axes` is for a function of a point."""

    def __init__(self, function: Function, folder: Path, axes: int = 0) -> None:
        self.function, self._device, self._axes = function, Cpu(folder), axes
        self._narrow = self._build(wide=False)

    @cached_property
    def _wide(self) -> Kernels:
        return self._build(wide=True)

    def _build(self, wide: bool) -> Kernels:
        spans = dict.fromkeys(self.function.arguments, (Type.I64.low, Type.I64.high))
        code = function_source(self.function, Printer(Spec("snugmap", (), ()), spans), wide)
        settings = {
            "ROUNDS": MAX_ROUNDS,
            "AXES": self._axes,
            "RESULTS": len(self.function.body.results),
        }
        defines = "".join(f"#define SNUGMAP_{name} {value}\n" for name, value in settings.items())
        return self._device.build(OPENING + _PRELUDE + defines + code + _CALLS, optimise=False)

    def __call__(self, inputs: Integers, size: Sequence[int] = ()) -> Results:
        width = len(self.function.body.results) + 1
        out = _launch(self._narrow, size, inputs, width)
        doubtful = np.flatnonzero((out[:, -1] < 0) & (out[:, -1] >= ~MAX_ROUNDS))
        if doubtful.size:
            out[doubtful] = _launch(self._wide, size, inputs[doubtful], width)
        flagged = out[:, -1] < 0
        return Results(out[:, :-1], np.where(flagged, ~out[:, -1], out[:, -1]), flagged)


class Header:
    """The points of emitted code."""

    def __init__(self, spec: Spec, header: str, folder: Path) -> None:
        self._axes = len(spec.variables)
        kernel = _POINTS.format(
            arguments="".join(f", job[{1 + n}]" for n in range(len(spec.parameters))),
            stores=" ".join(
                f"out[row * {self._axes} + {n}] = point.{name};"
                for n, name in enumerate(spec.variables)
            ),
        )
        self._kernels = Cpu(folder).build(header + kernel.replace("$", spec.name), optimise=False)

    def __call__(self, indices: Integers, size: Sequence[int]) -> Integers:
        return _launch(self._kernels, size, indices, self._axes)

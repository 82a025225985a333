"""What every part of a kernel's source shares: its names, its types, and its workspace."""

import re
from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from snugmap.domain.names import usable_name
from snugmap.emit.helpers import literal
from snugmap.ir.expr import Type
from snugmap.kernel import nodes
from snugmap.kernel.nodes import FOLDS, FUNCTIONS, REACH, Array, Node, Reduction, apply, const
from snugmap.kernel.passes import Passes

C_TYPES = {"f32": "float", "f64": "double", "i32": "int", "i64": "long long"}
_STORED = C_TYPES | {"f16": "unsigned short", "u8": "unsigned char"}
# What the emitted code, CUDA and OpenCL have names of their own for.
_OWN = """
    at attempt band bands barrier blockDim blockIdx blocks bytes c cell cells domain extent fabs
    first float2 float4 given_plan gridDim in index job low offset other parameters part plan point
    pow r range redo result shapes share shares stream thread threadIdx tile tiles valid
    workspace workspace_bytes atomicAdd atomicCAS warpSize both_ all_ given line deep
"""
_FOREIGN = re.compile(
    r"kernel|global|local|constant|generic|pipe|uniform|(read|write)_only|read_write|complex|quad"
    r"|imaginary|(u?(char|short|int|long|longlong)|float|double|half|bool|dim)\d*|\w+_t"
    r"|v(load|store)_half|get_\w+|(CLK?|FLT|DBL|HALF|U?INT|U?LONG|CHAR|SHRT)_\w+|(cl_|cuda)\w+"
)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(lines), "}"]


def planned(field: str) -> Node:
    """A field of the plan that is about as large as a coordinate."""
    return nodes.node("plan", (), field, (2 * REACH[0], 2 * REACH[1]))


@dataclass
class Step:
    """One launch. `blocks` is C, over the plan."""

    name: str
    threads: int
    blocks: str
    lines: list[str]
    remark: str
    setup: list[str] = field(default_factory=list)  # of the plan, before `blocks`


class Program:
    def __init__(self, passes: Passes) -> None:
        self.passes, self.formula = passes, passes.formula
        self.shape = self.formula.geometry.name  # the prefix of the map's functions
        self._taken = {*_OWN.split(), *FUNCTIONS}
        self._names: dict[Hashable, str] = {}
        for name in [*(a.name for a in self.formula.arrays), *self.formula.sizes]:
            self.name(name)
        self.totals = {r: self.fresh(name) for r, name in self.formula.reduction_names().items()}

    def fresh(self, wish: str) -> str:
        stem = re.sub(r"\W", "_", wish, flags=re.ASCII)[:40]
        stem = usable_name(stem, "snugmap")
        if _FOREIGN.fullmatch(stem) or stem.startswith(f"{self.formula.name}_"):
            stem = f"my_{stem}"
        options: Iterator[str] = (f"{stem}{n if n > 1 else ''}" for n in count(1))
        name = next(
            each
            for each in options
            if each not in self._taken and usable_name(each, "snugmap") == each
        )
        self._taken.add(name)
        return name

    def name(self, given: str) -> str:
        """Of an array, a parameter, a coordinate or an axis."""
        if given not in self._names:
            self._names[given] = self.fresh(given.rstrip("'"))
        return self._names[given]

    def scratch(self) -> "Program":
        """A copy whose fresh names are its own, for a block that no other sees into."""
        inner = copy(self)
        inner._taken, inner._names = set(self._taken), dict(self._names)
        return inner

    def suffix(self, each: Node) -> str:
        return self.formula.real if not each.span else "i32" if each.is_narrow else "i64"

    def type(self, each: Node) -> str:
        return C_TYPES[self.suffix(each)]

    def literal(self, each: Node) -> str:
        if each.span:
            return literal(each.value, Type.I32 if each.is_narrow else Type.I64)
        single = self.formula.real == "f32"
        with np.errstate(over="ignore"):
            value = np.float32(each.value) if single else np.float64(each.value)
        if not np.isfinite(value):
            special = (
                "SNUGMAP_NAN" if np.isnan(value) else "-" * bool(value < 0) + "SNUGMAP_INFINITY"
            )
            return special if single else f"(double){special}"
        return f"{value!s}{'f' * single}"

    def identity(self, reduction: Reduction) -> str:
        return self.literal(nodes.identity(reduction.fold, reduction.node))

    def folded(self, fold: str, total: Node, target: str, part: str) -> str:
        """The statement that folds `part` into `target`."""
        if fold == "sum":
            return f"{target} += {part};"
        return f"{target} = snugmap_{fold}_{self.suffix(total)}({target}, {part});"

    def arguments(self, kernel: bool = True) -> list[str]:
        """After the plan."""
        space, restrict = ("SNUGMAP_GLOBAL ", "SNUGMAP_RESTRICT ") if kernel else ("", "")
        found = []
        for array in self.formula.arrays:
            type, name = _STORED[array.element], self.name(array.name)
            constant = "const " * (array in self.formula.inputs)
            plain = self.formula.by_value(array)
            found.append(
                f"const {type} {name}" if plain else f"{space}{constant}{type} *{restrict}{name}"
            )
        return [*found, f"{space}char *{restrict}workspace" if kernel else "void *workspace"]

    def stored(self, array: Array, address: str, value: str) -> str:
        name = self.name(array.name)
        if array.element == "f16":
            return f"snugmap_store_f16((float)({value}), {address}, {name});"
        same = array.element == self.formula.real
        return f"{name}[{address}] = {value if same else f'({_STORED[array.element]})({value})'};"

    def kept_as(self, reduction: Reduction) -> str:
        """In the workspace. A cell that takes millions of atomic parts would stall in f32."""
        crowded = not reduction.kept or self.passes.sweeps[0].owned is None
        is_wide = crowded and reduction.fold == "sum" and not reduction.node.span
        return "f64" if is_wide else self.suffix(reduction.node)

    def workspace(self, reduction: Reduction) -> str:
        offset = f"plan.offset[{list(self.totals).index(reduction)}]"
        return f"((SNUGMAP_GLOBAL {C_TYPES[self.kept_as(reduction)]} *)(workspace + {offset}))"

    def slot(self, result: Node) -> tuple[Node, Node]:
        """Where a result is in its workspace, and whether it is there at all."""
        reduction: Reduction = result.value
        address, tests = const(0), [const(1)]
        for own, index in zip(reduction.node.args, result.args, strict=True):
            length = const(own.extent)
            if own.op == "coordinate":
                position = self.formula.coordinates.index(own)
                length = planned(f"extent[{position}]")
                index = apply("sub", index, planned(f"low[{position}]"))
                tests += [apply("le", 0, index), apply("lt", index, length)]
            address = (
                index if address.is_const(0) else apply("add", apply("mul", address, length), index)
            )
        return address, nodes.combined("and", tests[len(tests) > 1 :])

    def atomically(self, reduction: Reduction, address: str, part: str) -> str:
        cell, suffix = f"{self.workspace(reduction)} + ({address})", self.kept_as(reduction)
        if reduction.fold == "sum" and not reduction.node.span:
            return f"SNUGMAP_ADD_REAL({suffix}, {cell}, {part});"
        if reduction.fold == "sum" and suffix == "i64":
            return f"SNUGMAP_ADD_LONG({cell}, {part});"
        return f"snugmap_swap_{FOLDS[reduction.fold]}_{suffix}({cell}, {part});"

    def batch_lines(self) -> list[str]:
        """They take the batch's axes out of `job`."""
        lines = []
        for axis in self.passes.batch:
            lines += [
                f"const int {self.name(axis.value)} = (int)(job % {axis.extent});",
                f"job /= {axis.extent};",
            ]
        return lines

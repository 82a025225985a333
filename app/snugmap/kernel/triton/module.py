"""Puts a Triton module together: its kernels, the function that launches them, and the map."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from snugmap.emit.python.layout import WIDTH, folded
from snugmap.kernel.emit.dialects import python_name
from snugmap.kernel.emit.program import indented
from snugmap.kernel.formula import Formula, Output, written
from snugmap.kernel.nodes import Array, Node, apply
from snugmap.kernel.opencl import NUMPY_TYPES
from snugmap.kernel.triton.plan import Launch, Plan
from snugmap.kernel.triton.sweeps import FINISHED_ROWS, Kernel
from snugmap.kernel.triton.values import Values, extent_of, low_of

_IMPORTS = "import functools\n\nimport torch\nimport triton\nimport triton.language as tl"
_TORCH_FOLDS = {"sum": "sum", "max": "amax", "min": "amin"}


@dataclass(frozen=True)
class Step:
    name: str
    kernel: Kernel
    warps: int
    stages: int


def _call(head: str, arguments: Iterable[str], tail: str = "", room: int = WIDTH - 4) -> list[str]:
    listed = list(arguments)
    if len(whole := f"{head}({', '.join(listed)}){tail}") <= room:
        return [whole]
    lines = [""]
    for each in listed:
        lines += [""] * (bool(lines[-1]) and len(lines[-1] + each) > room - 5)
        lines[-1] += f"{each}, "
    return [f"{head}(", *indented(line.rstrip() for line in lines), f"){tail}"]


def _laid_out(lines: Iterable[str]) -> str:
    """A long call is broken as the value of an assignment would be."""

    def parts(line: str) -> list[str]:
        if len(line) > WIDTH and line.lstrip().startswith("tl.store("):
            pieces = folded(line.replace("tl.store(", "_ = tl.store(", 1))
            return [pieces[0].replace("_ = ", "", 1), *pieces[1:]]
        return folded(line)

    return "\n".join(part for line in lines for part in parts(line))


def _is_coarsened(step: Step) -> bool:
    return any(dot.method in ("split", "tf32x3") for dot in step.kernel.dots)


def _jitted(step: Step) -> str:
    declared = [*step.kernel.arguments, *["COARSE: tl.constexpr"] * _is_coarsened(step)]
    body = [f'"""{step.kernel.remark}"""', *step.kernel.lines]
    return _laid_out(
        ["@triton.jit", *_call(f"def {step.name}", declared, ":", WIDTH), *indented(body)]
    )


def module_text(plan: Plan, ranges: Sequence[tuple[Node, Node]], steps: Sequence[Step]) -> str:
    own = "\n\n\n".join([_laid_out(_Host(plan, ranges).function(steps)), *map(_jitted, steps)])
    runtime = files(__package__).joinpath("runtime.txt").read_text().strip()
    helpers = runtime.replace("$", plan.passes.formula.geometry.name).split("\n\n\n")
    used = (h for h in helpers if re.findall(r"def (\w+\()", h)[0] in f"{own} _empty( _launch(")
    return "\n\n\n".join([_IMPORTS, own, *used]) + "\n"


class _Host:
    """Its own names start with an underscore, as the user's cannot."""

    def __init__(self, plan: Plan, ranges: Sequence[tuple[Node, Node]]) -> None:
        self.plan, self.ranges = plan, ranges
        self.formula: Formula = replace(plan.passes.formula, labels={})
        self.parameters = list(self.formula.geometry.parameters)
        self.coarse = "coarse"
        while self.coarse in (*self.parameters, *(each.name for each in self.formula.arrays)):
            self.coarse += "_"

    def _text(self, size: Node) -> str:
        return written(size, self.formula, {})

    def _shape(self, array: Array, first: Sequence[str] = ()) -> str:
        lengths = [*first, *["_points"] * array.packed, *map(self._text, array.shape)]
        return f"[{', '.join(lengths)}]"

    def _listed(self, arrays: Iterable[Array]) -> Iterator[str]:
        yield "["
        for each in arrays:
            type = NUMPY_TYPES[each.element]
            yield f'    ("{each.name}", {each.name}, "{type}", {self._shape(each)}),'
        yield "],"

    def function(self, steps: Sequence[Step]) -> Iterator[str]:
        outputs = [each.array.name for each in self.formula.outputs]
        declared = [*self.parameters, *(each.name for each in self.formula.inputs), "*"]
        declared += [*(f"{name}=None" for name in outputs), f"{self.coarse}=False"]
        yield from _call(f"def {python_name(self.formula.name)}", declared, ":", WIDTH)
        yield f'    """Gives {", ".join(outputs)}. One that is passed in is filled.'
        yield ""
        yield f"    With `{self.coarse}`, products keep 11 bits. That is not verified."
        yield '    """'
        yield from indented(self._preparation())
        for launch, step in zip(self.plan.launches, steps, strict=False):
            yield from indented(self._sweep(launch, step))
        for output, step in zip(self.plan.finishes, steps[len(self.plan.launches) :], strict=True):
            blocks = (f"max(0, ({n} - 1) // {FINISHED_ROWS} + 1)" for _, n in self._rows(output))
            yield from indented(self._launched(step, next(blocks, "1")))
        yield f"    return {', '.join(outputs)}"

    def _preparation(self) -> Iterator[str]:
        formula = self.formula
        yield from (f"{name} = _index({name})" for name in self.parameters)
        for each in filter(formula.by_value, formula.inputs):
            yield f'{each.name} = _number({each.name}, "{NUMPY_TYPES[each.element]}")'
        yield f"_size = ({''.join(f'{name}, ' for name in self.parameters).strip()})"
        yield "_domain, _tiles, _points, _tile_count = _maps(*_size)"
        inputs = [each for each in formula.inputs if not formula.by_value(each)]
        outputs = [each.array for each in formula.outputs]
        yield f"_device, {', '.join(each.name for each in inputs + outputs)} = _checked("
        yield from indented([*self._listed(inputs), *self._listed(outputs)])
        yield ")"
        yield "_domain, _tiles = _domain.arguments(_device), _tiles.arguments(_device)"
        for n, (low, high) in enumerate(self.ranges):
            length = self._text(apply("add", apply("sub", high, low_of(n)), 1))
            yield f"{low_of(n).value} = {self._text(low)} if _points else 0"
            yield f"{extent_of(n).value} = {length} if _points else 0"
        for output in formula.outputs:
            yield from [f"{output.array.name}.zero_()"] * (
                output.at_points and not output.array.packed
            )

    def _rows(self, output: Output) -> Iterator[tuple[str, str]]:
        """The least value of its coordinate, if it has one, and how many there are."""
        for x, offset, length in zip(
            output.variables, output.offsets, output.array.shape, strict=True
        ):
            if x.op == "coordinate":
                yield self._text(apply("sub", 0, offset)), self._text(length)

    def _sweep(self, launch: Launch, step: Step) -> Iterator[str]:
        if not launch.reductions:
            yield from self._launched(step, "_tile_count")
            return
        owned = launch.owned or 0
        spans = [(low_of(owned).value, extent_of(owned).value)]
        spans += [span for output in launch.finishes for span in self._rows(output)]
        listed = ", ".join(f"({low}, {length})" for low, length in dict.fromkeys(spans))
        yield f"_first, _step, _count = _bands(_size, {owned}, {listed})"
        names, stored = Values(self.formula, []), self.plan.stored()
        arrays = {each: names.workspace(each)[0] for each in launch.reductions if each in stored}
        for each, array in arrays.items():
            shape = self._shape(array, ["_count"] * (not each.kept))
            yield f'{array.name} = _empty({shape}, "{NUMPY_TYPES[array.element]}", _device)'
        yield from self._launched(step, "_count")
        for each, array in arrays.items():
            folding = (
                f"{array.name} = {array.name}.{_TORCH_FOLDS[each.fold]}(0).to({array.name}.dtype)"
            )
            yield from [folding] * (not each.kept)

    def _launched(self, step: Step, programs: str) -> list[str]:
        programs += f" * {step.kernel.copies}" * (step.kernel.copies > 1)
        options = [f"COARSE={self.coarse}"] * _is_coarsened(step)
        options += [f"num_warps={step.warps}", f"num_stages={step.stages}"]
        return _call(
            "_launch", [step.name, "_device", programs, *step.kernel.arguments.values(), *options]
        )

"""A map as a Python module, and as one for Triton. Tiles add a second part to each."""

import re
from collections.abc import Iterator
from importlib.resources import files

from snugmap.domain.conditions import read_conditions
from snugmap.domain.spec import Spec
from snugmap.domain.syntax import ExpressionReader
from snugmap.emit.header import opening, verified_range
from snugmap.emit.helpers import table_rows
from snugmap.emit.python.integers import IntegerRenderer, TorchRenderer
from snugmap.emit.python.lanes import DTYPES, ArrayRenderer, TritonRenderer
from snugmap.emit.render import indented
from snugmap.ir import expr as ir
from snugmap.ir.expr import Op, Table, Type
from snugmap.ir.program import (
    TESTS,
    Body,
    Let,
    Program,
    coordinate_names,
    expressions_in,
    names_read,
    parameter_names,
    without_dead_code,
)

_ARGUMENTS = """\
def arguments(self, device="cuda"):
    \"""What a kernel takes as `domain`. Tables, if there are any, go to the device.\"""
    tables = [{tables}]
    if tables:
        import torch

        tables = [torch.tensor(table, dtype=torch.int64, device=device) for table in tables]
    return ({constants} *tables)"""


def _text(name: str) -> str:
    return files("snugmap.emit.python").joinpath(name).read_text().strip()


def _define(head: str, lines: Iterator[str] | list[str]) -> list[str]:
    return [f"def {head}:", *indented(lines)]


class _Writer:
    def __init__(self, spec: Spec, program: Program) -> None:
        self.spec, self.program, self.plain = spec, program, IntegerRenderer(spec)
        self.bodies = {
            name: without_dead_code(body)
            for name, body in program.functions().items()
            if name != "strip_length"
        }
        read = frozenset().union(*map(names_read, self.bodies.values()))
        self.init = without_dead_code(program.init, read)
        self.parameters = parameter_names(len(spec.parameters))
        self.constants = dict.fromkeys(self.parameters, Type.I32) | {
            let.name: let.value.type
            for let in self.init.statements
            if isinstance(let, Let) and let.name in read
        }
        self.plain.places = {name: f"self._{name}" for name in self.constants}
        self.axes = coordinate_names(len(spec.variables))

    @staticmethod
    def tables(*bodies: Body) -> dict[str, Table]:
        nodes = (node for body in bodies for e in expressions_in(body) for node in e.nodes())
        return {node.value.name: node.value for node in nodes if node.op is Op.LOOKUP}

    def _stored(self, name: str) -> str:
        """A constant, as its machine type holds it."""
        type = self.constants[name]
        return f"self._{name} % 2**{type.bits}" if type.wraps else f"self._{name}"

    def _arguments(self, renderer: IntegerRenderer, function: str) -> str:
        return ", ".join(map(renderer.name, self.program.inputs(function)))

    def _initialiser(self) -> Iterator[str]:
        for name, (low, high) in zip(self.parameters, self.program.parameters, strict=True):
            yield f"self._{name} = _index({self.plain.name(name)})"
            yield from (f"if not {low} <= self._{name} <= {high}:", "    raise self._refusal()")
        yield from self.plain.block(self.init.statements)
        yield f"self.count = {self.plain.expr(self.init.results[0])}"

    def _plain(self, function: str) -> Iterator[str]:
        body = self.bodies[function]
        yield from self.plain.block(body.statements)
        results = ", ".join(self.plain.expr(result) for result in body.results)
        yield f"return {results}" + "," * (function in ("map", "next") and len(self.axes) == 1)

    def _lanes(self, renderer: ArrayRenderer, function: str) -> Iterator[str]:
        body, point = self.bodies[function], function in ("map", "next")
        type = Type.I32 if point else Type.BOOL if function in TESTS else self.program.index_type
        renderer.uniform = set(self.constants)
        yield from renderer.block(body.statements)
        results = ", ".join(renderer.spread(ir.cast(result, type)) for result in body.results)
        yield f"return {results}" + "," * (point and len(self.axes) == 1)

    def _used(self, function: str) -> dict[str, Type]:
        read = names_read(self.bodies[function])
        return {name: type for name, type in self.constants.items() if name in read}

    def _mask_mod(self) -> Iterator[str]:
        renderer = TorchRenderer(self.spec)
        where, _ = read_conditions(self.spec, ExpressionReader)
        for name in self.parameters:
            yield f"{renderer.name(name)} = torch.tensor(self._{name}, device=_device)"
        query, key = map(renderer.name, self.axes)
        lines = [f"{query}, {key} = {query}.long(), {key}.long()", f"zero = 0 * {query}"]
        yield ""
        yield from _define(
            f"_mask(_b, _h, {query}, {key})", [*lines, f"return {renderer.expr(where)}"]
        )
        yield from ("", "return _mask")

    def methods(self, arrays: ArrayRenderer) -> Iterator[list[str]]:
        spec, program = self.spec, self.program
        yield [
            f'Point = collections.namedtuple("Point", "{" ".join(spec.variables)}")',
            f'index_type = "{DTYPES[program.index_type]}"',
            f"verified_range = {' '.join(verified_range(spec, program).split())!r}",
            *([f"shape = {spec.tile}"] if spec.tile else []),
        ]
        signature = "".join(f", {self.plain.name(name)}" for name in self.parameters)
        yield _define(f"__init__(self{signature})", self._initialiser())
        for name in self.bodies:
            yield _define(f"_{name}(self, {self._arguments(self.plain, name)})", self._plain(name))
            if not name.endswith("_span"):
                loads = [
                    f"{arrays.name(constant)} = {arrays.typed(self._stored(constant), type)}"
                    for constant, type in self._used(name).items()
                ]
                head = f"_{name}_lanes(self, xp, zero, {self._arguments(arrays, name)})"
                yield _define(head, [*loads, *self._lanes(arrays, name)])
        if len(spec.tile) == 2:
            yield _define("_mask_mod(self, torch, _device)", self._mask_mod())

    def host_arguments(self) -> list[str]:
        constants = "".join(f"{self._stored(name)}, " for name in self.constants)
        tables = ", ".join(f"_$_{name}" for name in self.tables(*self.bodies.values()))
        return _ARGUMENTS.format(
            tables=tables, constants=f"self.count, {constants}".strip()
        ).splitlines()

    def kernels(self, renderer: TritonRenderer) -> Iterator[list[str]]:
        index_type = self.program.index_type
        yield _define("$_count(domain)", [f"return {renderer.cast('domain[0]', index_type)}"])
        places = [*self.constants, *(f"{t}_table" for t in self.tables(*self.bodies.values()))]
        for function, body in self.bodies.items():
            inputs = {
                renderer.name(n): type for n, (type, _) in self.program.inputs(function).items()
            }
            lines = [f"{name} = {renderer.cast(name, type)}" for name, type in inputs.items()]
            total = " + ".join(inputs)
            lines.append(f"zero = {renderer.cast(f'({total}) * 0', Type.I32)}")
            for name, type in self._used(function).items():
                place = f"domain[{places.index(name) + 1}]"
                place = (
                    f"{renderer.cast(place, Type.I32)} != 0"
                    if type is Type.BOOL
                    else renderer.cast(place, type)
                )
                lines.append(f"{renderer.name(name)} = {place}")
            for name in (f"{table}_table" for table in self.tables(body)):
                lines.append(f"{renderer.name(name)} = domain[{places.index(name) + 1}]")
            yield _define(
                f"$_{function}(domain, {', '.join(inputs)})",
                [*lines, *self._lanes(renderer, function)],
            )


def python_sources(spec: Spec, program: Program, remarks: list[str]) -> dict[str, str]:
    """By language. Those of tiles are to be appended to the geometry's own."""
    writer, arrays, triton = _Writer(spec, program), ArrayRenderer(spec), TritonRenderer(spec)
    methods = list(writer.methods(arrays))
    kernels = ["\n".join(["@triton.jit", *lines]) for lines in writer.kernels(triton)]
    tables = [
        f"_$_{name} = (\n{table_rows(table, 4)}\n)"
        for name, table in writer.tables(writer.init, *writer.bodies.values()).items()
    ]

    def module(runtime: str, more_methods: list[list[str]], *end: str) -> str:
        head = "class Tiles(_Tiles):\n" if spec.tile else "class Domain(_Map):\n"
        members = "\n\n".join("\n".join(indented(lines)) for lines in methods + more_methods)
        parts = [runtime, *tables, *arrays.helpers.definitions.values(), head + members, *end]
        code = re.sub(r" +\n", "\n", "\n\n\n".join(parts)).replace("$", spec.name)
        return f"{opening(spec, program, remarks, '#')}{code}\n"

    runtime = _text("tiles.txt" if spec.tile else "runtime.txt")
    imports = runtime.replace(
        "import operator\n", "import operator\n\nimport triton\nimport triton.language as tl\n"
    )
    return {
        "python": module(runtime, []),
        "triton": module(
            imports, [writer.host_arguments()], *triton.helpers.definitions.values(), *kernels
        ),
    }

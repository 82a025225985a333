"""Writes a program's functions, as the methods of a class and as Triton's."""

import json
import textwrap
from collections.abc import Iterable, Iterator

from snugmap.domain.conditions import read_conditions
from snugmap.domain.spec import Spec
from snugmap.domain.syntax import ExpressionReader
from snugmap.emit.header import verified_range
from snugmap.emit.python.integers import IntegerRenderer
from snugmap.emit.python.lanes import DTYPES, ArrayRenderer, TorchRenderer, TritonRenderer
from snugmap.emit.python.layout import WIDTH
from snugmap.emit.render import indented
from snugmap.ir.expr import Op, Table, Type
from snugmap.ir.prefix import PrefixProgram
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

_PURPOSES = {
    "count": "The number of points. `domain` is what the class's `arguments` gives.",
    "map": "The point at an index below the count.",
    "rank": "The index of a point of the domain.",
    "contains": "Whether any point at all lies in the domain.",
    "next": "The point after a point of the domain. After the last, the result means nothing.",
    "full": "Whether every cell of a tile is a point, so that it needs no guard.",
    "row_span": "So many tiles of a row, from this one on, are all empty, partial or full.",
    "column_span": "So many tiles of a column, from this one on, are all empty, partial or full.",
}
_OF_POINTS = ("map", "next")  # the functions that give one


def _define(head: str, lines: Iterator[str] | list[str]) -> list[str]:
    return [f"def {head}:", *indented(lines)]


def attributes(spec: Spec, program: Program | PrefixProgram) -> list[str]:
    limits = " ".join(verified_range(spec, program).split())
    return [
        f'Point = collections.namedtuple("Point", "{" ".join(spec.variables)}")',
        f'index_type = "uint{program.bits}"',
        "verified_range = (",
        *indented(map(json.dumps, textwrap.wrap(limits, WIDTH - 12, drop_whitespace=False))),
        ")",
        *([f"shape = {spec.tile}"] if spec.tile else []),
    ]


def host_arguments(values: list[str]) -> list[str]:
    purpose = '"""What a kernel takes as `domain`, with any tables on the device."""'
    result = f"return ({', '.join(values)}{',' * (len(values) == 1)})"
    return _define('arguments(self, device="cuda")', [purpose, result])


def jitted(function: str, arguments: str, lines: Iterable[str]) -> list[str]:
    body = [f'"""{_PURPOSES[function]}"""', *lines]
    return ["@triton.jit", *_define(f"$_{function}({arguments})", body)]


class Writer:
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
        self.plain.places = {name: f"self._{self.plain.name(name)}" for name in self.constants}
        self.axes = coordinate_names(len(spec.variables))

    @staticmethod
    def tables(*bodies: Body) -> dict[str, Table]:
        nodes = (node for body in bodies for e in expressions_in(body) for node in e.nodes())
        return {node.value.name: node.value for node in nodes if node.op is Op.LOOKUP}

    def _stored(self, name: str) -> str:
        """A constant, as its machine type holds it."""
        type, place = self.constants[name], self.plain.places[name]
        return f"{place} % 2**{type.bits}" if type.wraps else place

    def _arguments(self, renderer: IntegerRenderer, function: str) -> str:
        return ", ".join(map(renderer.name, self.program.inputs(function)))

    def _initialiser(self) -> list[str]:
        """Its arguments have the user's names, which the body may be unable to use."""
        program, lines = self.program, []
        arguments = [
            self.plain.name(own) if name == "self" else name
            for own, name in zip(self.parameters, self.spec.parameters, strict=True)
        ]
        for own, name, span in zip(self.parameters, arguments, program.parameters, strict=True):
            place = self.plain.places[own]
            lines += [f"{place} = _index({name})", f"if not {span[0]} <= {place} <= {span[1]}:"]
            lines += ["    raise self._refusal()"]
        lines += self.plain.block(self.init.statements)
        lines += [f"self.count = {self.plain.expr(self.init.results[0])}"]
        return _define(f"__init__({', '.join(['self', *arguments])})", lines)

    def _returned(self, function: str, results: str) -> str:
        return f"return {results}" + "," * (function in _OF_POINTS and len(self.axes) == 1)

    def _plain(self, function: str) -> Iterator[str]:
        body = self.bodies[function]
        yield from self.plain.block(body.statements)
        yield self._returned(function, ", ".join(map(self.plain.expr, body.results)))

    def _lanes(self, renderer: ArrayRenderer, function: str) -> list[str]:
        type = Type.BOOL if function in TESTS else self.program.index_type
        type = Type.I32 if function in _OF_POINTS else type
        *lines, results = renderer.function(self.bodies[function], type, self.constants)
        return [*lines, self._returned(function, results)]

    def _used(self, function: str) -> dict[str, Type]:
        read = names_read(self.bodies[function])
        return {name: type for name, type in self.constants.items() if name in read}

    def _mask_mod(self) -> Iterator[str]:
        renderer = TorchRenderer(self.spec)
        where, _ = read_conditions(self.spec, ExpressionReader)
        for name in self.parameters:
            yield f"{renderer.name(name)} = torch.tensor({self.plain.places[name]}, device=_device)"
        query, key = map(renderer.name, self.axes)
        widened = f"{query}, {key} = {query}.long(), {key}.long()"
        lines = [widened, f"return {renderer.expr(where)}"]
        yield from ("", *_define(f"_mask(_b, _h, {query}, {key})", lines), "", "return _mask")

    def methods(self, arrays: ArrayRenderer) -> Iterator[list[str]]:
        yield attributes(self.spec, self.program)
        yield self._initialiser()
        for name in self.bodies:
            yield _define(f"_{name}(self, {self._arguments(self.plain, name)})", self._plain(name))
            if not name.endswith("_span"):
                loads = [
                    f"{arrays.name(constant)} = {arrays.typed(self._stored(constant), type)}"
                    for constant, type in self._used(name).items()
                ]
                head = f"_{name}_lanes(self, xp, {self._arguments(arrays, name)})"
                yield _define(head, [*loads, *self._lanes(arrays, name)])
        if len(self.spec.tile) == 2:
            yield _define("_mask_mod(self, torch, _device)", self._mask_mod())

    def kernel_arguments(self) -> list[str]:
        tables = (f"_on_device(_$_{name}, device)" for name in self.tables(*self.bodies.values()))
        return ["self.count", *map(self._stored, self.constants), *tables]

    def _kernel(self, renderer: TritonRenderer, function: str) -> Iterator[str]:
        """An argument may be a Python number, as Triton makes of a 1. tl.cast takes those too."""
        places = [*self.constants, *(f"{t}_table" for t in self.tables(*self.bodies.values()))]
        inputs = {renderer.name(n): type for n, (type, _) in self.program.inputs(function).items()}
        yield from (f"{name} = tl.cast({name}, tl.{DTYPES[type]})" for name, type in inputs.items())
        together = " + ".join(inputs)
        yield f"zero = tl.zeros({f'({together})' if len(inputs) > 1 else together}.shape, tl.int32)"
        for name, type in self._used(function).items():
            value = f"tl.cast(domain[{places.index(name) + 1}], tl.{DTYPES.get(type, 'int32')})"
            yield f"{renderer.name(name)} = {value}{' != 0' * (type is Type.BOOL)}"
        for name in (f"{table}_table" for table in self.tables(self.bodies[function])):
            yield f"{renderer.name(name)} = domain[{places.index(name) + 1}]"
        yield from self._lanes(renderer, function)

    def kernels(self, renderer: TritonRenderer) -> Iterator[list[str]]:
        count = f"return tl.cast(domain[0], tl.{DTYPES[self.program.index_type]})"
        yield jitted("count", "domain", [count])
        for function in self.bodies:
            arguments = f"domain, {self._arguments(renderer, function)}"
            yield jitted(function, arguments, self._kernel(renderer, function))

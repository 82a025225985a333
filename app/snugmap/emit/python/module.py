"""A map as a Python module, and as one for Triton. Tiles add a second part to each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.resources import files

from snugmap.domain.spec import Spec
from snugmap.emit.header import opening
from snugmap.emit.helpers import table_rows
from snugmap.emit.python.lanes import ArrayRenderer, TritonRenderer
from snugmap.emit.python.layout import folded
from snugmap.emit.python.writer import Writer, attributes, host_arguments, jitted
from snugmap.emit.render import indented
from snugmap.ir.prefix import PrefixProgram
from snugmap.ir.program import Program

Sections = dict[str, list[str]]  # by language

_TRITON_IMPORTS = "import operator\n\nimport triton\nimport triton.language as tl\n"


def _text(name: str) -> str:
    return files("snugmap.emit.python").joinpath(name).read_text().strip()


def _laid_out(spec: Spec, lines: Iterable[str]) -> str:
    named = (line.replace("$", spec.name).rstrip() for line in lines)
    return "\n".join(part for line in named for part in folded(line))


def _class(spec: Spec, head: str, members: Iterable[list[str]]) -> str:
    return f"class {head}:\n" + "\n\n".join(_laid_out(spec, indented(lines)) for lines in members)


def _formula(spec: Spec, program: Program, head: str) -> Sections:
    writer, arrays, triton = Writer(spec, program), ArrayRenderer(spec), TritonRenderer(spec)
    kind, kernels = _class(spec, head, writer.methods(arrays)), list(writer.kernels(triton))
    tables = (
        f"_{spec.name}_{name} = (\n{table_rows(table, 4)}\n)"
        for name, table in writer.tables(writer.init, *writer.bodies.values()).items()
    )

    def helpers(renderer: ArrayRenderer) -> Iterator[str]:
        return (_laid_out(spec, text.split("\n")) for text in renderer.helpers.definitions.values())

    shared = [*tables, *helpers(arrays)]
    arguments = _laid_out(spec, indented(host_arguments(writer.kernel_arguments())))
    return {
        "python": [*shared, kind],
        "triton": [
            *shared,
            f"{kind}\n\n{arguments}",
            *helpers(triton),
            *(_laid_out(spec, lines) for lines in kernels),
        ],
    }


def _prefix_kernels(spec: Spec, program: PrefixProgram) -> Iterator[list[str]]:
    """The shape's functions read `domain` from the front, and these from the back."""
    names, index_type = spec.variables, f"uint{program.bits}"
    point = ", ".join(names)
    shifts = [f"tl.cast(domain[{n - len(names) - 1}], tl.int32)" for n in range(len(names))]
    moved = [
        f"{x} = tl.cast({x}, tl.int32) - {shift}" for x, shift in zip(names, shifts, strict=True)
    ]
    found = ", ".join(f"point[{n}] + {shift}" for n, shift in enumerate(shifts))
    found += "," * (len(names) == 1)
    rank = f"$_shape_rank(domain, {point})"
    yield jitted("count", "domain", [f"return tl.cast(domain[-1], tl.{index_type})"])
    yield jitted("map", "domain, index", ["point = $_shape_map(domain, index)", f"return {found}"])
    yield jitted("rank", f"domain, {point}", [*moved, f"return {rank}.to(tl.{index_type})"])
    test = f"return $_shape_contains(domain, {point}) & ({rank} < $_count(domain))"
    yield jitted("contains", f"domain, {point}", [*moved, test])


def _prefix(spec: Spec, program: PrefixProgram) -> Sections:
    shape = replace(spec, name=f"{spec.name}_shape", parameters=program.shape_parameters)
    inner = _formula(shape, program.shape, "_Shape(_Map)")
    stages = (f"    {(stage.reach, stage.size, stage.shift)}," for stage in program.stages)
    members = [[*attributes(spec, program), "stages = (", *stages, ")"]]
    arguments = host_arguments(["*self._shape.arguments(device)", "*self._shift", "self.count"])
    return {
        "python": [*inner["python"], _text("prefix.txt"), _class(spec, "Domain(_Prefix)", members)],
        "triton": [
            *inner["triton"],
            _text("prefix.txt"),
            _class(spec, "Domain(_Prefix)", [*members, arguments]),
            *(_laid_out(spec, lines) for lines in _prefix_kernels(spec, program)),
        ],
    }


def python_sources(
    spec: Spec, program: Program | PrefixProgram, remarks: list[str]
) -> dict[str, str]:
    """By language. Those of tiles are to be appended to the geometry's own."""
    if isinstance(program, PrefixProgram):
        own = _prefix(spec, program)
    else:
        own = _formula(spec, program, "Tiles(_Tiles)" if spec.tile else "Domain(_Map)")
    first = dict.fromkeys(own, _text("tiles.txt" if spec.tile else "runtime.txt"))
    if not spec.tile:
        imported = first["triton"].replace("import operator\n", _TRITON_IMPORTS)
        first["triton"] = f"{imported}\n\n\n{_text('triton.txt')}"
    comment = opening(spec, program, remarks, "#")
    return {lang: comment + "\n\n\n".join([first[lang], *own[lang]]) + "\n" for lang in own}

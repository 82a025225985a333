"""Puts a kernel's source together: its plan, its steps and its launcher, for CUDA and OpenCL."""

from collections.abc import Iterator, Sequence

from snugmap.domain.tiling import Tile
from snugmap.kernel import nodes
from snugmap.kernel.arrange import Arrangement
from snugmap.kernel.emit import flat
from snugmap.kernel.emit.dialects import Body
from snugmap.kernel.emit.program import C_TYPES, Program, Step, braced, indented
from snugmap.kernel.emit.tiles import TileSweep
from snugmap.kernel.nodes import Node
from snugmap.kernel.passes import Passes

_ALIGNMENT, _SHORT = 256, 8


def write_body(
    passes: Passes,
    ranges: Sequence[tuple[Node, Node]],
    tile: Tile,
    arrangements: Sequence[Arrangement],
    contiguous: int | None,
    backwards: Sequence[bool],
) -> Body:
    program, formula = Program(passes), passes.formula
    name, sweeps, shared = formula.name, [], []
    for number, sweep in enumerate(passes.sweeps):
        own = f"{name}_sweep{number + 1}"
        if tile:
            writer = TileSweep(program, arrangements[number], contiguous)
            sweeps.append(writer.step(own, number, backwards[writer.owned]))
            shared += [each for each in sweep.reductions if writer.is_shared or not each.kept]
        else:
            sweeps.append(flat.point_sweep(program.scratch(), sweep, own))
            shared += sweep.reductions
    steps = [*flat.clearing(program, shared, f"{name}_clear"), *sweeps]
    steps += [
        flat.finish(program.scratch(), output, f"{name}_finish{number}")
        for number, output in enumerate(passes.finishes, 1)
    ]
    parts = [
        _plan_type(program, steps, tile),
        _prepare(program, steps, ranges, tile),
        _place(program),
        *(_kernel(program, step) for step in steps),
    ]
    signature = {
        "name": name,
        "parameters": list(formula.geometry.parameters),
        "arrays": [
            {
                "name": array.name,
                "element": array.element,
                "axes": len(array.shape) + array.packed,
                "output": array not in formula.inputs,
            }
            for array in formula.arrays
        ],
        "steps": [[step.name, step.threads] for step in steps],
    }
    text = "\n\n".join("\n".join(part) for part in parts)
    depth = max(nodes.width(nodes.dense_axes(each)) for each in formula.nodes())
    in_vectors = depth <= _SHORT and any(each.blocking.count == 1 for each in arrangements)
    in_vectors = in_vectors and not formula.ties
    return Body(f"{text}\n", "\n".join(_launcher(program, steps)) + "\n", signature, in_vectors)


def _lengths(program: Program) -> list[list[Node]]:
    count = nodes.node("plan", (), "count", (0, 2**52))
    return [[*[count] * array.packed, *array.shape] for array in program.formula.arrays]


def _plan_type(program: Program, steps: list[Step], tile: Tile) -> Iterator[str]:
    formula, axes = program.formula, len(program.formula.coordinates)
    yield f"// One size. Fill it with {formula.name}_prepare."
    yield "typedef struct {"
    yield "    long long bytes;            // of this struct, and 0 if the size was refused"
    yield "    long long workspace_bytes;  // that a launch needs"
    yield "    long long count;            // of the points, and so of a packed array"
    yield f"    long long blocks[{len(steps)}];"
    yield (
        f"    long long shapes[{max(1, sum(map(len, _lengths(program))))}]; "
        " // of the arrays, one after another"
    )
    yield f"    long long low[{axes}], extent[{axes}], offset[{max(1, len(program.totals))}];"
    if tile:
        yield f"    long long first[2], bands[2], shares[{len(program.passes.sweeps)}];"
    for name, size in formula.sizes.items():
        yield f"    {program.type(size)} {program.name(name)};"
    yield f"    {program.shape}_domain domain;"
    if tile:
        yield f"    {program.shape}_tiles_domain tiles;"
    yield f"}} {formula.name}_plan;"


def _prepare(
    program: Program, steps: list[Step], ranges: Sequence[tuple[Node, Node]], tile: Tile
) -> Iterator[str]:
    formula, name = program.formula, program.formula.name
    parameters = [program.name(each) for each in formula.geometry.parameters]
    passed = "".join(f", {each}" for each in parameters)
    lines = [f"{name}_plan plan = {{0}};", "*result = plan;"]
    lines.append(f"if (!{program.shape}_init(&plan.domain{passed})) return false;")
    lines += [f"if (!{program.shape}_tiles_init(&plan.tiles{passed})) return false;"] * bool(tile)
    lines += [f"plan.{each} = (int){each};" for each in parameters]
    lines.append("plan.count = (long long)plan.domain.count;")
    if formula.geometry.cells:
        side = f"plan.{program.name('side')}"
        lines.append(f"{side} = 1;")
        lines.append(
            f"for (int at = 0; at < {parameters[0]}; at++) {side} = "
            f"snugmap_times({side}, {formula.geometry.scale});"
        )
    for n, (low, high) in enumerate(ranges):
        lines.append(f"plan.low[{n}] = {flat.plain(program, low)};")
        lines.append(
            f"plan.extent[{n}] = plan.count ? ({flat.plain(program, high)}) "
            f"- plan.low[{n}] + 1 : 0;"
        )
    for n, length in enumerate(tile):
        last = f"snugmap_div(plan.low[{n}] + plan.extent[{n}] - 1, {length})"
        lines.append(f"plan.first[{n}] = snugmap_div(plan.low[{n}], {length});")
        lines.append(f"plan.bands[{n}] = plan.count ? {last} - plan.first[{n}] + 1 : 0;")
    every = _lengths(program)
    for n, length_node in enumerate(length for lengths in every for length in lengths):
        lines.append(f"plan.shapes[{n}] = snugmap_max_i64(0, {flat.plain(program, length_node)});")
    sizes = [flat.cells_of(program, lengths) for lengths in every if len(lengths) > 1]
    for n, each in enumerate(program.totals):
        size = (
            f"snugmap_times({flat.workspace_cells(program, each)}, "
            f"sizeof({C_TYPES[program.kept_as(each)]}))"
        )
        lines.append(f"plan.offset[{n}] = plan.workspace_bytes;")
        lines.append(
            f"plan.workspace_bytes += ({size} + {_ALIGNMENT - 1}) / {_ALIGNMENT} * {_ALIGNMENT};"
        )
    lines += [
        f"if ({each} >= SNUGMAP_HUGE) return false;"
        for each in dict.fromkeys([*sizes, "plan.workspace_bytes"])
    ]
    rows = [
        length
        for output in program.passes.finishes
        for variable, length in zip(output.variables, output.array.shape, strict=True)
        if variable.op == "coordinate"
    ]
    lines += [
        f"if (({flat.plain(program, each)}) > {2**30}) return false;"
        for each in dict.fromkeys(rows)
    ]
    for n, step in enumerate(steps):
        lines += [*step.setup, f"plan.blocks[{n}] = {step.blocks};"]
    lines += [
        f"for (int at = 0; at < {len(steps)}; at++) if "
        "(plan.blocks[at] > 2147483647) return false;",
        "plan.bytes = sizeof plan;",
        "*result = plan;",
        "return true;",
    ]
    declared = "".join(f", long long {each}" for each in parameters)
    yield "// False outside the map's verified range, or if an array or a grid would be too large."
    yield from braced(f"SNUGMAP_INLINE bool {name}_prepare({name}_plan *result{declared})", lines)
    yield ""
    yield "// The same, for a host that cannot call it. Launch it with one thread."
    given = "".join(f", parameters[{n}]" for n in range(len(parameters)))
    head = (
        f"SNUGMAP_STEP({name}_setup, 1)(SNUGMAP_GLOBAL const long long "
        f"*parameters, SNUGMAP_GLOBAL {name}_plan *result)"
    )
    yield from braced(
        head, [f"{name}_plan plan;", f"{name}_prepare(&plan{given});", "*result = plan;"]
    )


def _place(program: Program) -> Iterator[str]:
    shape, axes = program.shape, [f"x{n}" for n in range(len(program.formula.coordinates))]
    yield "// The rank of a point, or -1 for any other cell."
    yield from braced(
        f"SNUGMAP_DEVICE long long {program.formula.name}_place(const {shape}_domain *domain, "
        f"{', '.join(f'long long {x}' for x in axes)})",
        [
            f"const {shape}_point point = {{{', '.join(f'(int){x}' for x in axes)}}};",
            f"if ({' || '.join(f'{x} != (int){x}' for x in axes)}) return -1;",
            f"return {shape}_contains(domain, point) ? (long "
            f"long){shape}_rank(domain, point) : -1;",
        ],
    )


def _kernel(program: Program, step: Step) -> Iterator[str]:
    plan = f"{program.formula.name}_plan"
    yield f"// {step.remark}"
    yield f"SNUGMAP_STEP({step.name}, {step.threads})("
    yield from indented(f"{each}," for each in [f"SNUGMAP_PLAN({plan})", *program.arguments()[:-1]])
    yield f"    {program.arguments()[-1]}"
    yield from braced(")", [f"SNUGMAP_TAKE_PLAN({plan})", *step.lines])


def _launcher(program: Program, steps: list[Step]) -> Iterator[str]:
    formula = program.formula
    names = [program.name(array.name) for array in formula.arrays]
    pointers = [program.name(a.name) for a in formula.arrays if not formula.by_value(a)]
    addresses = " | ".join(f"(unsigned long long){each}" for each in [*pointers, "workspace"])
    lines = [f"if (!plan->bytes || ({addresses}) % 16) return cudaErrorInvalidValue;"]
    for n, step in enumerate(steps):
        grid = f"(unsigned)plan->blocks[{n}], {step.threads}, 0, stream"
        lines.append(
            f"if (plan->blocks[{n}]) {step.name}<<<{grid}>>>(*plan, "
            f"{', '.join(names)}, (char *)workspace);"
        )
    arguments = ", ".join(
        [
            f"const {formula.name}_plan *plan",
            *program.arguments(kernel=False),
            "cudaStream_t stream = 0",
        ]
    )
    yield "#ifndef __CUDACC_RTC__"
    yield (
        "// Arrays are in device memory, row-major and aligned "
        "to 16 bytes, and no output overlaps another"
    )
    yield (
        "// array. `workspace` has plan->workspace_bytes, and "
        "belongs to this launch until it has run."
    )
    yield from braced(
        f"[[maybe_unused]] static inline cudaError_t {formula.name}_launch({arguments})",
        [*lines, "return cudaGetLastError();"],
    )
    yield "#endif"

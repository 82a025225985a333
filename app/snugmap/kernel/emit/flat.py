"""The steps that need no tiles: a thread a point, or a thread a cell of an array."""

import re
from collections.abc import Iterator, Sequence

from snugmap.kernel import nodes
from snugmap.kernel.emit.program import Program, Step, braced, planned
from snugmap.kernel.emit.values import Values
from snugmap.kernel.formula import Output
from snugmap.kernel.nodes import Node, Reduction
from snugmap.kernel.passes import ROW_WORDS, Sweep

_THREADS, _MOST_BLOCKS = 256, 4096
_STRIDING = "for (long long index = {first}; index < {end}; index += {blocks} * {threads})"


def _blocks(cells: str) -> str:
    """A thread has two cells at least, so that small sizes run the loop as large ones do."""
    return f"snugmap_min_i64({_MOST_BLOCKS}, ({cells} + {2 * _THREADS - 1}) / {2 * _THREADS})"


def _striding(end: str, block: str = "SNUGMAP_BLOCK", blocks: str = "SNUGMAP_BLOCKS") -> str:
    first = f"{block} * {_THREADS} + SNUGMAP_THREAD"
    return _STRIDING.format(first=first, end=end, blocks=blocks, threads=_THREADS)


def declared_totals(program: Program, reduction: Reduction, cells: int | None = None) -> str:
    lengths = [*[cells] * bool(cells), *(axis.extent for axis in program.passes.held(reduction))]
    return (
        f"{program.type(reduction.node)} "
        f"{program.totals[reduction]}{''.join(f'[{n}]' for n in lengths)};"
    )


def total_of(program: Program, reduction: Reduction, cell: str = "", name: str = "") -> str:
    indices = [
        *[cell] * bool(cell),
        *(program.name(a.value) for a in program.passes.held(reduction)),
    ]
    return (name or program.totals[reduction]) + "".join(f"[{index}]" for index in indices)


def each_total(program: Program, reduction: Reduction, statement: str) -> str:
    axes = program.passes.held(reduction)
    return "".join(f"SNUGMAP_EACH({program.name(a.value)}, {a.extent}) " for a in axes) + statement


def point_sweep(program: Program, sweep: Sweep, name: str) -> Step:
    """What is totalled over all points stays in registers until the end; the rest is atomic."""
    formula, passes, shape = program.formula, program.passes, program.shape
    places = {x: f"point.{x.value}" for x in formula.coordinates}
    places[nodes.place(formula.coordinates)] = "index"
    whole = [each for each in sweep.reductions if not each.kept]
    whole = whole if passes.words(whole) <= ROW_WORDS else []
    values, ending = Values(program, places, sweep.roots()), Values(program, {})
    opening = ["long long job = SNUGMAP_BLOCK;", *program.batch_lines()]
    for reduction in sweep.reductions:
        address = program.slot(reduction.node)[0]
        with values.looping(passes.held(reduction), unrolled=reduction in whole):
            part, total = values.text(reduction.body), total_of(program, reduction)
            values.lines.append(
                program.folded(reduction.fold, reduction.node, total, part)
                if reduction in whole
                else program.atomically(reduction, values.text(address), part)
            )
        if reduction in whole:
            opening.append(declared_totals(program, reduction))
            opening.append(
                each_total(program, reduction, f"{total} = {program.identity(reduction)};")
            )
            with ending.looping(passes.held(reduction), unrolled=True):
                ending.lines.append(program.atomically(reduction, ending.text(address), total))
    for output in sweep.stores:
        values.store(output)
    point = f"const {shape}_point point = {shape}_map(&plan.domain, ({shape}_index)index);"
    batch = nodes.width(passes.batch)
    loop = _striding(
        "plan.count", "job", f"SNUGMAP_BLOCKS / {batch}" if batch > 1 else "SNUGMAP_BLOCKS"
    )
    mapped = [point] * any("point." in line for line in values.lines)
    lines = [*opening, *braced(loop, mapped + values.lines), *ending.lines]
    blocks = _blocks("plan.count") + f" * {batch}" * (batch > 1)
    return Step(
        name, _THREADS, blocks, lines, "A thread takes a point at a time, in the map's order."
    )


def cells_of(program: Program, lengths: Sequence[Node]) -> str:
    """C for their product, which cannot overflow."""
    product, *others = (
        plain(program, each) for each in [*lengths, *[nodes.const(1)] * (2 - len(lengths))]
    )
    for text in others:
        product = f"snugmap_times({product}, {text})"
    return product


def plain(program: Program, size: Node) -> str:
    """An expression of the parameters, in one piece."""
    values = Values(program, {})
    text = values.text(size)
    assert not values.lines
    return text


def finish(program: Program, output: Output, name: str) -> Step:
    places, lines = {}, ["long long job = index;"] * bool(output.variables)
    parts = zip(output.variables, output.offsets, output.array.shape, strict=True)
    for position, (variable, offset, length) in reversed(list(enumerate(parts))):
        own, end = program.name(variable.value), f"({plain(program, length)})"
        shift = "" if offset.is_const(0) else f" - ({plain(program, offset)})"
        lines.append(f"const long long {own} = job{f' % {end}' * bool(position)}{shift};")
        lines += [f"job /= {end};"] * bool(position)
        places[variable] = own
    values = Values(
        program, places, [output.body, *(program.slot(r)[1] for r in nodes.results_in(output.body))]
    )
    stored = program.stored(output.array, "index", values.text(output.body))
    cells = cells_of(program, output.array.shape)
    used = [
        line
        for line in lines
        if not line.startswith("const") or _reads(line.split()[3], [*values.lines, stored])
    ]
    body = [
        f"const long long cells = {cells};",
        *braced(_striding("cells"), [*used, *values.lines, stored]),
    ]
    return Step(
        name, _THREADS, _blocks(cells), body, f"A thread takes a cell of {output.array.name}."
    )


def _reads(name: str, lines: list[str]) -> bool:
    return any(re.search(rf"\b{name}\b", line) for line in lines)


def workspace_cells(program: Program, reduction: Reduction) -> str:
    own = program.formula.coordinates
    kept = [planned(f"extent[{own.index(x)}]") for x in reduction.kept]
    return cells_of(program, [*kept, nodes.const(nodes.width(reduction.dense))])


def clearing(program: Program, shared: Sequence[Reduction], name: str) -> Iterator[Step]:
    """For totals that several blocks add to, and a dense output's cells that are not points."""
    fills = [
        (
            workspace_cells(program, each),
            f"{program.workspace(each)}[index] = {program.identity(each)};",
        )
        for each in shared
    ]
    for output in program.formula.outputs:
        if output.at_points and not output.array.packed:
            zero = program.stored(output.array, "index", "0")
            fills.append((cells_of(program, output.array.shape), zero))
    if fills:
        lines = [
            line
            for cells, fill in fills
            for line in braced(
                "", [f"const long long cells = {cells};", f"{_striding('cells')} {fill}"]
            )
        ]
        blocks = _blocks(" + ".join(cells for cells, _ in fills))
        yield Step(
            name, _THREADS, blocks, lines, "Sets what later steps add to, or write only in part."
        )

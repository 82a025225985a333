"""Says what each step of the lowering made, and checks the layouts cell by cell."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from snugmap.errors import NoMap
from snugmap.kernel import layout
from snugmap.kernel.arrange import Arrangement, Table
from snugmap.kernel.formula import Formula, Output, written
from snugmap.kernel.nodes import Node, Reduction, walk
from snugmap.kernel.passes import Passes


def _head(name: str, variables: Sequence[Node], formula: Formula) -> str:
    indices = ", ".join(written(each, formula, {}) for each in variables)
    return f"{name}[{indices}]" if variables else name


def _reduction(each: Reduction, formula: Formula, names: dict[Reduction, str]) -> str:
    over = ", ".join(x.value for x in formula.coordinates if x not in each.kept)
    body = _inner(each.body, formula, names)
    return f"{written(each.node, formula, names)} = {each.fold}[{over}]({body})"


def _inner(body: Node, formula: Formula, names: dict[Reduction, str]) -> str:
    return written(body, formula, names, as_name=True)


def _output(each: Output, formula: Formula, names: dict[Reduction, str]) -> str:
    body = written(each.body, formula, names, formula.labels.get(each.body) != each.array.name)
    return f"{_head(each.array.name, each.indices, formula)} = {body}"


def _definitions(roots: list[Node], formula: Formula, names: dict[Reduction, str]) -> Iterator[str]:
    outputs = {
        each.body for each in formula.outputs if formula.labels.get(each.body) == each.array.name
    }
    for each in walk(roots):
        if (
            each in formula.labels
            and each.args
            and each.op not in ("result", "load")
            and each not in outputs
        ):
            yield f"{_inner(each, formula, names)} = {written(each, formula, names)}"


def _telling(lines: Iterable[str]) -> list[str]:
    """Each once, without those that set a name to itself."""
    return [line for line in dict.fromkeys(lines) if len(set(line.split(" = ", 1))) > 1]


def formula_lines(formula: Formula) -> list[str]:
    names, lines = formula.reduction_names(), []
    for each in names:
        lines += [*_definitions([each.body], formula, names), _reduction(each, formula, names)]
    for output in formula.outputs:
        lines += [*_definitions([output.body], formula, names), _output(output, formula, names)]
    return [
        *_telling(lines),
        f"Reals are computed in {formula.real}. Every index is proved to lie in its array.",
    ]


def pass_lines(passes: Passes) -> list[str]:
    formula, lines = passes.formula, list(passes.notes)
    names = formula.reduction_names()
    for number, sweep in enumerate(passes.sweeps, 1):
        lines.append(f"Pass {number} over the points:")
        steps = [*_definitions(sweep.roots(), formula, names)]
        steps += [_reduction(each, formula, names) for each in sweep.reductions]
        lines += [
            f"  {step}" for step in (*steps, *(_output(o, formula, names) for o in sweep.stores))
        ]
    if passes.finishes:
        lines.append("Then, for each cell:")
        steps = [*_definitions([each.body for each in passes.finishes], formula, names)]
        steps += [_output(each, formula, names) for each in passes.finishes]
        copied = f"its total goes to {', '.join(each.array.name for each in passes.finishes)}"
        lines += [f"  {step}" for step in _telling(steps) or [copied]]
    if passes.batch:
        lines.append(
            f"Each value of {', '.join(axis.value for axis in passes.batch)} has its own blocks."
        )
    return lines


def _table(name: str, table: Table) -> dict[str, Any]:
    shared = table.shared
    lines, deep = np.indices(shared.layout.shape)
    offsets = shared(lines, deep)
    if len(np.unique(offsets)) != offsets.size or offsets.max() >= shared.elements:
        raise NoMap(f"the layout of {name} does not give each element a place of its own")
    fill, read = table.accesses
    return {
        "name": name,
        "text": str(shared),
        "shape": list(shared.layout.shape),
        "stride": list(shared.layout.stride),
        "swizzle": vars(shared.swizzle) if shared.swizzle else None,
        "element_bytes": table.element,
        "bytes": table.bytes,
        "load_bytes": table.loaded * table.element,
        "fill_bytes": fill.width * table.element,
        "read_bytes": read.width * table.element,
        "accesses": int(sum((np.asarray(each.line) >= 0).sum() for each in table.accesses)),
        "conflicts": table.conflicts,
    }


def layouts(arrangement: Arrangement) -> dict[str, Any]:
    demands, blocking, whole = arrangement.demands, arrangement.blocking, arrangement.thread_value
    cells = np.arange(blocking.tile[0] * blocking.tile[1])
    if whole.size != cells.size or (whole(layout.inverse(whole)(cells)) != cells).any():
        raise NoMap("the threads' cells do not cover the tile once")
    formula = demands.passes.formula
    names = formula.reduction_names()
    reads = {operand: written(read, formula, names) for read, operand in demands.operands.items()}
    tables = [(reads[operand], table) for operand, table in arrangement.panels.items()]
    tables += [
        (f"the rows' {kind} totals", table) for kind, table in arrangement.row_exchanges.items()
    ]
    tables += [
        (f"the parts of {names[r]}", table) for r, table in arrangement.column_exchanges.items()
    ]
    return {
        "coordinates": [each.value for each in demands.coordinates],
        "tile": list(blocking.tile),
        "threads": list(blocking.threads),
        "lanes_along": demands.coordinates[demands.lanes].value,
        "runs": list(arrangement.runs),
        "thread_value": {
            "text": str(whole),
            "shape": list(whole.shape),
            "stride": list(whole.stride),
        },
        "shared": [_table(*each) for each in tables],
        "in_place": [text for operand, text in reads.items() if operand not in arrangement.panels],
        "conflicts": arrangement.conflicts,
    }


def layout_lines(arrangements: Sequence[Arrangement]) -> list[str]:
    lines = []
    for number, each in enumerate(map(layouts, arrangements), 1):
        threads = " by ".join(
            f"{n} along {x}" for n, x in zip(each["threads"], each["coordinates"], strict=True)
        )
        lines.append(
            f"Pass {number}: threads are {threads}, with neighbours along {each['lanes_along']}."
        )
        lines.append(f"  From thread and value to cell: {each['thread_value']['text']}")
        lines += [
            f"  {t['name']}: {t['text']}; written {t['fill_bytes']} "
            f"and read {t['read_bytes']} bytes "
            f"at a time, with {t['conflicts']} bank conflicts in {t['accesses']:,} accesses"
            for t in each["shared"]
        ]
        lines += [f"  {text} is too large for shared memory" for text in each["in_place"]]
    return lines or [
        "Neighbouring threads take neighbouring ranks, and nothing is in shared memory."
    ]

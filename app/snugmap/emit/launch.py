"""The end of every header: walks and launches, written over `map` and `next`."""

from collections.abc import Sequence
from importlib.resources import files

from snugmap.ir.program import Program
from snugmap.ir.table import TableProgram


def launch_helpers(fields: Sequence[str], program: Program | TableProgram) -> str:
    formula = program if isinstance(program, Program) else None
    parts = {
        "onto": "(void)index;\n    return $_next(domain, before);",
        "along": "(void)t;",
        "length": "(void)domain, (void)point;\n    const $_index length = 1;",
        "zeros": ", ".join("0" for _ in fields),
    }
    if formula and not formula.next:
        parts["onto"] = "(void)before;\n    return $_map(domain, index);"
    if formula and formula.strip_length:
        moves = (
            f"strip.point.{field} {'+-'[step < 0]}= {f'{abs(step)} * ' * (abs(step) > 1)}t;"
            for field, step in zip(fields, formula.step, strict=True)
            if step
        )
        parts["along"] = "\n    ".join(moves)
        parts["length"] = "const $_index length = $_strip_length(domain, point);"
    text = files("snugmap.emit").joinpath("launch.h").read_text().strip()
    for name, part in parts.items():
        text = text.replace(f"@{name}@", part)
    return text

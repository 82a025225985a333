"""The command that checks a hand-written map."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from snugmap.check import MAX_SECONDS, SECONDS
from snugmap.cli.common import AsJson, open_service
from snugmap.cli.output import say, show
from snugmap.cli.specs import SpecArgument, spec_from
from snugmap.errors import BadInput

commands = typer.Typer()


@commands.command()
def check(
    spec: SpecArgument,
    code: Annotated[Path, Option(help="A C, C++, CUDA or Python file with a function `map`.")],
    bits: Annotated[Literal["32", "64"], Option(help="The range of sizes, as in derive.")] = "64",
    seconds: Annotated[
        float, Option(min=1, max=MAX_SECONDS, help="About how long to search and prove.")
    ] = SECONDS,
    as_json: AsJson = False,
) -> None:
    """Find where a hand-written map breaks. Exits 0 if correct, 1 if refuted, 3 if undecided."""
    from snugmap.check import procedure, report
    from snugmap.check.function import MAX_BYTES

    geometry = spec_from(spec)
    try:
        with code.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{code}: {error.strerror}") from error
    if not geometry.is_plain:
        geometry = open_service().resolve(geometry)
    function = procedure.read(geometry, text, str(code))
    answer = procedure.check(open_service(), geometry, function, int(bits), seconds, say)
    answer = report.with_replacement(answer, shlex.quote(str(spec)))
    show(json.dumps(answer, indent=2) + "\n" if as_json else _text(answer, code))
    raise typer.Exit(report.EXIT_STATUS[answer["verdict"]])


def _point(point: list[int] | None, otherwise: str) -> str:
    return f"({', '.join(map(str, point))})" if point else otherwise


def _text(answer: dict[str, Any], code: Path) -> str:
    head = f"{code}: {answer['verdict']}"
    rows = [("why", answer["reason"])] if "reason" in answer else []
    if found := answer.get("counterexample"):
        size = "".join(f"{name}={value}, " for name, value in found["params"].items())
        head += f" at {size}index {found['index']}"
        smallest = (
            "no smaller size fails" if found["minimal"] == "proved" else "a smaller size may fail"
        )
        first = "" if found["first"] else "; an earlier index may fail"
        rows += [
            ("expected", _point(found["expected"], "a new point of the domain")),
            ("got", _point(found["got"], "no point")),
            (found["kind"], (f"line {found['line']}: " if found["line"] else "") + found["cause"]),
            ("minimal", f"{found['minimal']}: {smallest}{first}"),
        ]
    else:
        rows.append(("range", answer["range"]))
    rows += [("covered", text) for text in answer["covered"]]
    rows += [("note", text) for text in answer["notes"]]
    rows += [("replace", answer["replacement"])] if "replacement" in answer else []
    lines = [head, *(f"  {label:<10}{text}" for label, text in rows)]
    return "".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) + "\n" for line in lines)

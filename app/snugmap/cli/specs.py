"""The commands that look at geometries."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from snugmap.cli.common import AsJson
from snugmap.cli.output import law_lines, reading_of, say, show
from snugmap.domain.catalogue import catalogue_files, near_misses
from snugmap.domain.sizes import read_sizes
from snugmap.domain.spec import Spec, load_spec
from snugmap.errors import BadInput

commands = typer.Typer()

SpecArgument = Annotated[
    Path, Argument(help="A JSON or TOML spec, a file of points, or a name from the catalogue.")
]
Sizes = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE ...", help="As in n=8 w=3; for `lengths`, as in n=3,1,4."),
]
MoreSizes = Annotated[list[str] | None, Argument(hidden=True, metavar="[NAME=VALUE]...")]


def spec_from(argument: Path) -> Spec:
    """A file comes before the catalogue's entry of the same name."""
    is_file = os.path.exists(argument) and not argument.is_dir()  # noqa: PTH110, as it never raises
    if is_file or len(argument.parts) != 1:
        return load_spec(argument)
    if entry := catalogue_files().get(argument.name):
        return load_spec(entry)
    near = " or ".join(near_misses(argument.stem))
    advice = f"did you mean {near}?" if near else "`snugmap catalogue` lists the names"
    raise BadInput(f"{argument}: No such file, and no such name in the catalogue; {advice}")


@commands.command()
def catalogue(as_json: AsJson = False) -> None:
    """List the named geometries. A name works wherever a SPEC does."""
    specs = [load_spec(path) for path in catalogue_files().values()]
    if as_json:
        entries = [spec.document() | {"description": spec.description} for spec in specs]
        show(json.dumps(entries, indent=2) + "\n")
        return
    calls = [f"{spec.name}({', '.join(spec.parameters)})" for spec in specs]
    width = max(map(len, calls))
    for call, spec in zip(calls, specs, strict=True):
        show(f"{call:{width}}  {spec.description}\n")


@commands.command("show")
def show_geometry(
    spec: SpecArgument,
    more: MoreSizes = None,
    size: Sizes = None,
    as_json: AsJson = False,
) -> None:
    """Draw a small size, with each point's index and the points per row."""
    from snugmap.verifier import examine

    drawing = examine(spec_from(spec), "draw", read_sizes(size, more))
    if as_json:
        show(json.dumps(drawing) + "\n")
        return
    for note in drawing["notes"]:
        say(note)
    title, _, grids = drawing["picture"].partition("\n")
    meaning = [reading_of(drawing["spec"])] if "where" in drawing["spec"] else law_lines(drawing)
    show("\n".join([title, *meaning, grids]))

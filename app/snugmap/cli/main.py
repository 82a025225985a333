"""The program."""

import sys
from typing import Annotated

import typer
from typer import Option

from snugmap import __version__
from snugmap.cli import (
    batch,
    check,
    describe,
    evaluate,
    kernel,
    maps,
    measure,
    servers,
    specs,
    split,
    sync,
)
from snugmap.cli.output import say
from snugmap.errors import SnugmapError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(maps.commands)
app.add_typer(batch.commands)
app.add_typer(sync.commands)
app.add_typer(kernel.commands)
app.add_typer(split.commands)
app.add_typer(check.commands)
app.add_typer(specs.commands)
app.add_typer(measure.commands)
app.add_typer(describe.commands)
app.add_typer(evaluate.commands)
app.add_typer(servers.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Verified thread maps for geometries that are not boxes."""


def run() -> None:
    try:
        app(prog_name="snugmap")
    except SnugmapError as error:
        say(f"snugmap: {error}")
        sys.exit(error.exit_status)

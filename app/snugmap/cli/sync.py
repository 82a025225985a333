"""The command that keeps a project's generated files in step with its manifest."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from snugmap.cli import options
from snugmap.cli.output import say
from snugmap.errors import BadInput

commands = typer.Typer()


@commands.command()
def sync(
    manifest: Annotated[Path, Argument(help="A TOML manifest, or its folder.")] = Path(
        "snugmap.toml"
    ),
    check: Annotated[
        bool, Option("--check", help="Write nothing. Fail on stale, missing or edited output.")
    ] = False,
    update: Annotated[
        bool, Option("--update", help="Take this version's code for locked maps, in their order.")
    ] = False,
    reorder: Annotated[
        bool, Option("--reorder", help="As --update, but choose orders and infer laws afresh.")
    ] = False,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Update or reorder just this map.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Overwrite outputs that were edited, or not written by sync.")
    ] = False,
    server: options.Server = None,
) -> None:
    """Write the headers that a manifest lists, and a lock that fixes their bytes and order."""
    from snugmap.builds.manifest import MANIFEST_NAME
    from snugmap.cli.sync_project import Project, Wishes, sole_writer

    if check and (update or reorder or force):
        raise BadInput("--check: writes nothing, so it takes no --update, --reorder or --force")
    if only and not (update or reorder):
        raise BadInput("--only: needs --update or --reorder")
    manifest = manifest / MANIFEST_NAME if manifest.is_dir() else manifest
    if check:
        project = Project(manifest)
        faults = list(project.faults())
        for fault in faults:
            say(fault)
        say("run `snugmap sync`" if faults else f"{len(project.wanted)} up to date")
        raise typer.Exit(bool(faults))
    with sole_writer(manifest):
        Project(manifest).sync(Wishes(update or reorder, reorder, only or [], force), server)

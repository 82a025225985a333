"""The command that derives many geometries."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from snugmap.budget import Budget
from snugmap.cli import options
from snugmap.cli.common import AsJson
from snugmap.cli.output import printable, say, show, write
from snugmap.cli.specs import spec_from
from snugmap.domain import spec_lists
from snugmap.domain.spec_lists import Entry
from snugmap.domain.tiling import read_tile
from snugmap.errors import BadInput, TooLarge
from snugmap.request import Request
from snugmap.store.record import ACTIVE, Record, batch_item, batch_record

commands = typer.Typer()


@commands.command()
def batch(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="INPUT...",
            help="Specs, folders of them, JSON Lines (- is standard input), or catalogue names.",
        ),
    ],
    proposer: options.Proposer = "auto",
    protocol: options.Protocol = "auto",
    bits: options.Bits = "64",
    tile: options.TileShape = "",
    exhaustive: options.Exhaustive = False,
    require: options.Require = None,
    refresh: options.Refresh = False,
    attempts: options.Attempts = Budget.attempts,
    max_tokens: options.MaxTokens = None,
    max_seconds: options.MaxSeconds = None,
    max_joules: options.MaxJoules = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the headers to this .zip, or folder.")
    ] = None,
    as_json: AsJson = False,
    server: options.Server = None,
) -> None:
    """Derive many geometries. A bad one fails alone, and Ctrl-C cancels those that are left."""
    from snugmap.cli.batch_runs import open_run

    budget, shape = Budget(attempts, max_tokens, max_seconds, max_joules), read_tile(tile)
    entries = list(islice(_entries(inputs), spec_lists.MAX_LISTED + 1))
    if len(entries) > spec_lists.MAX_LISTED:
        raise TooLarge(f"a batch may have at most {spec_lists.MAX_LISTED:,} specs")
    if not entries:
        raise BadInput(f"no specs: a folder's must end in {', '.join(spec_lists.SPEC_SUFFIXES)}")
    if output:
        _check_target(output)
    requests, items = {}, []
    for position, (origin, spec) in enumerate(entries):
        if isinstance(spec, BadInput):
            items.append({"input": origin} | batch_item(None, "failed", error=spec.document()))
        else:
            choices = (int(bits), proposer, protocol, exhaustive, bool(require), refresh)
            requests[position] = Request(spec, *choices, budget, shape)
            items.append({"input": origin} | batch_item(spec.name, "queued"))

    with ExitStack() as stack:
        run = open_run(stack, server)
        with suppress(KeyboardInterrupt), closing(run.changes(requests)) as changes:
            _watch(items, changes)
        interrupted = [item for item in items if item["state"] in ACTIVE]
        for item in interrupted:
            item |= {"state": "cancelled", "stage": None}
        record = batch_record(run.batch_id, items)
        _report(record, as_json)
        if output and not interrupted:
            from snugmap.archive import batch_files, zipped

            if output.suffix.lower() == ".zip":
                write(output, zipped(record, run.source))
            else:
                output.mkdir(exist_ok=True)
                for name, text in batch_files(record, run.source):
                    write(output / name, text)
    raise typer.Exit(130 if interrupted else int(record["counts"]["succeeded"] < len(items)))


def _entries(inputs: Sequence[Path]) -> Iterator[Entry]:
    for path in inputs:
        if str(path) == "-":
            data = sys.stdin.buffer.read(spec_lists.MAX_LIST_BYTES + 1)
            yield from spec_lists.entries_of_file(Path("stdin.jsonl"), data, Path())
        elif os.path.exists(path):  # noqa: PTH110, as it never raises
            yield from spec_lists.entries_at(path)
        else:
            yield spec_lists.entry(str(path), spec_from, path)


def _check_target(output: Path) -> None:
    is_archive = output.suffix.lower() == ".zip"
    if not output.absolute().parent.is_dir() or (output.exists() and output.is_dir() == is_archive):
        raise BadInput(f"-o {output}: must be a .zip file or a folder, in a folder that exists")


def _watch(items: list[Record], changes: Iterator[tuple[int, Record]]) -> None:
    """A bar on a terminal, and elsewhere a line for each item that ends."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    plain = not sys.stderr.isatty()
    ended = sum(item["state"] not in ACTIVE for item in items)
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, disable=plain) as bar:
        task = bar.add_task("", total=len(items), completed=ended)
        for position, change in changes:
            item = items[position]
            item |= change
            if item["state"] not in ACTIVE:
                ended += 1
                say(f"{ended}/{len(items)} {item['name']}: {item['state']}" if plain else None)
            doing = f"{item['name']}: {item['stage'] or item['state']}"
            bar.update(task, completed=ended, description=printable(doing)[:60])


def _report(record: Record, as_json: bool) -> None:
    if as_json:
        show(json.dumps(record, indent=2) + "\n")
    else:
        width = min(40, max(len(item["input"]) for item in record["items"]))
        for item in record["items"]:
            found = [item["map_id"], item["status"], item["name"], item["cached"] and "(cached)"]
            detail = item["error"]["detail"] if item["error"] else "  ".join(filter(None, found))
            show(printable(f"{item['state']:9}  {item['input']:{width}}  {detail}") + "\n")
    say(", ".join(f"{count} {state}" for state, count in record["counts"].items() if count))

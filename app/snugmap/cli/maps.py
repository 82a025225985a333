"""The commands that derive maps and look after them."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from snugmap.budget import Budget
from snugmap.cli import options
from snugmap.cli.common import AsJson, open_service, sole_deriver
from snugmap.cli.output import check_target, report, say, show, write
from snugmap.cli.specs import SpecArgument, spec_from
from snugmap.domain.tiling import read_tile
from snugmap.errors import BadInput
from snugmap.request import Request
from snugmap.settings import Settings
from snugmap.store.record import Record, peek

commands = typer.Typer()

Language = Annotated[
    Literal["c", "python", "triton"],
    Option(help="c: a header for C, C++, CUDA and HIP. python: integers, NumPy and CuPy."),
]


@commands.command()
def derive(
    spec: SpecArgument,
    proposer: options.Proposer = "auto",
    protocol: options.Protocol = "auto",
    bits: options.Bits = "64",
    tile: options.TileShape = "",
    lang: Language = "c",
    exhaustive: options.Exhaustive = False,
    require: options.Require = None,
    refresh: options.Refresh = False,
    attempts: options.Attempts = Budget.attempts,
    max_tokens: options.MaxTokens = None,
    max_seconds: options.MaxSeconds = None,
    max_joules: options.MaxJoules = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the source here.")] = None,
    certificate: Annotated[
        Path | None, Option(metavar="FILE", help="Write the proof's queries here, as SMT-LIB.")
    ] = None,
    as_json: AsJson = False,
    server: options.Server = None,
) -> None:
    """Derive, verify and cache a map. Its source goes to standard output, unless -o or --json."""
    budget = Budget(attempts, max_tokens, max_seconds, max_joules)
    request = Request(
        spec_from(spec),
        int(bits),
        proposer,
        protocol,
        exhaustive,
        bool(require),
        refresh,
        budget,
        read_tile(tile),
    )
    for option, target in (("-o", output), ("--certificate", certificate)):
        if target:
            check_target(option, target, spec)
    if output and certificate and output.resolve() == certificate.resolve():
        raise BadInput("--certificate: must not be the file that -o names")
    record, (source, *queries) = obtain(request, lang, server, bool(certificate))
    if certificate:
        write(certificate, queries[0])
    if output:
        write(output, source)
    elif not as_json:
        show(source)
    report(record, as_json)
    if output and not as_json:
        say(f"  {'header' if lang == 'c' else 'module'}      {output.absolute()}")


def obtain(
    request: Request, lang: str, server: str | None, certified: bool
) -> tuple[Record, list[str]]:
    """The record, with the source and, if asked for, the certificate."""
    settings = Settings.from_environment()
    if server:
        from snugmap.cli.remote import derive_remotely

        parts = [f"source?lang={lang}", *["certificate"] * certified]
        return derive_remotely(server, settings.token, request, parts)
    cached = peek(settings.database_url, request.key(settings.model), lang)
    if cached and not certified and request.satisfied_by(cached[0]):
        return cached[0], [cached[1]]
    service = open_service()
    with sole_deriver(settings, request.key(settings.model)):
        record = service.derive(request, say)
    certificates = [service.maps.certificate(record["id"])] if certified else []
    return record, [service.source(record["id"], lang), *certificates]


@commands.command("source")
def print_source(map_id: Annotated[str, Argument(metavar="ID")], lang: Language = "c") -> None:
    """Print a cached map's source."""
    show(open_service().source(map_id, lang))


@commands.command()
def verify(
    map_id: Annotated[str, Argument(metavar="ID")],
    cpu: Annotated[bool, Option("--cpu", help="Run on the CPU instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Enumerate a cached map exhaustively on the GPU, and measure its energy there."""
    report(
        open_service().verify(map_id, say, require_gpu=True, exhaustive=True, cpu_only=cpu), as_json
    )


@commands.command()
def attempts(
    map_id: Annotated[str | None, Argument(metavar="[ID]", help="Only this map's.")] = None,
    limit: Annotated[int, Option(min=1, max=100_000)] = 200,
) -> None:
    """Print the latest attempts, rejected ones included, as JSON Lines."""
    maps = open_service().maps
    match = {"map_id": maps.get(map_id)["id"]} if map_id else {}
    for attempt in maps.attempts(limit, **match):
        show(json.dumps(attempt) + "\n")

"""The commands that derive maps and look after them."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from snugmap.budget import Budget
from snugmap.cli.common import AsJson, open_service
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
    proposer: Annotated[
        Literal["auto", "llm", "solver"], Option(help="auto: the model, then the solver.")
    ] = "auto",
    protocol: Annotated[
        Literal["auto", "direct", "guided"], Option(help="How to ask the model.")
    ] = "auto",
    bits: Annotated[Literal["32", "64"], Option(help="The width of the index.")] = "64",
    tile: Annotated[str, Option(metavar="AxB", help="Also map the tiles that hold a point.")] = "",
    lang: Language = "c",
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Also run the largest 32-bit size whole.")
    ] = False,
    require: Annotated[
        Literal["gpu"] | None, Option(help="Fail unless a GPU enumerates the map.")
    ] = None,
    refresh: Annotated[
        bool, Option("--refresh", help="Derive again, whatever the cache holds.")
    ] = False,
    attempts: Annotated[
        int, Option(help="How many functions `direct` may ask the model for.")
    ] = Budget.attempts,
    max_tokens: Annotated[
        int | None, Option(help="The model's budget of tokens, prompts and reasoning included.")
    ] = None,
    max_seconds: Annotated[float | None, Option(help="The model's budget of time.")] = None,
    max_joules: Annotated[float | None, Option(help="The model's budget of energy.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the source here.")] = None,
    certificate: Annotated[
        Path | None, Option(metavar="FILE", help="Write the proof's queries here, as SMT-LIB.")
    ] = None,
    as_json: AsJson = False,
    server: Annotated[str | None, Option(metavar="URL", help="Derive on this server.")] = None,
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
    record, (source, *queries) = _obtain(request, lang, server, bool(certificate))
    if certificate:
        write(certificate, queries[0])
    if output:
        write(output, source)
    elif not as_json:
        show(source)
    report(record, as_json)
    if output and not as_json:
        say(f"  {'header' if lang == 'c' else 'module'}      {output.absolute()}")


def _obtain(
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

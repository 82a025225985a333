"""The program, and the command that serves."""

import socket
import sys
from typing import Annotated

import typer
from typer import Option

from snugmap import __version__
from snugmap.cli import check, describe, evaluate, maps, measure, specs
from snugmap.cli.common import open_service
from snugmap.cli.output import say
from snugmap.errors import BadInput, SnugmapError, Unavailable
from snugmap.settings import Settings, is_loopback

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(maps.commands)
app.add_typer(check.commands)
app.add_typer(specs.commands)
app.add_typer(measure.commands)
app.add_typer(describe.commands)
app.add_typer(evaluate.commands)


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


@app.command()
def serve(
    host: Annotated[str, Option(help="Any but loopback needs SNUGMAP_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 picks a free one.")] = 8765,
) -> None:
    """Serve the REST API, and run its jobs."""
    if not is_loopback(host) and not Settings.from_environment().token:
        raise BadInput(f"--host {host}: is not loopback, so SNUGMAP_TOKEN must be set")
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {shown}:{port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    service = open_service()
    _ = service.model  # so that a slip in its settings shows now
    import uvicorn

    from snugmap.web.app import create_app

    api = create_app(service, closing=lambda: server.should_exit)
    server: uvicorn.Server = uvicorn.Server(
        uvicorn.Config(api, log_level="warning", timeout_graceful_shutdown=2)
    )
    print(f"http://{shown}:{listener.getsockname()[1]}", flush=True)
    say("serving, with the API's description at /docs; Ctrl-C stops")
    server.run([listener])


def run() -> None:
    try:
        app(prog_name="snugmap")
    except SnugmapError as error:
        say(f"snugmap: {error}")
        sys.exit(error.exit_status)

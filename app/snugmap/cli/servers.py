"""The commands that run a service: its server, its workers, and moving into its database."""

import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from snugmap.cli.common import open_service
from snugmap.cli.output import say, show
from snugmap.errors import BadInput, Unavailable
from snugmap.settings import Settings, is_loopback

if TYPE_CHECKING:
    from snugmap.service import Service

commands = typer.Typer()

Roles = Annotated[
    str,
    Option(
        metavar="LIST",
        help="The jobs to run here: any of model,proof,gpu; or none. By default all that can run.",
        show_default=False,
    ),
]


def _prepare(wanted: str) -> tuple["Service", list[str]]:
    from snugmap.logs import start_logging

    start_logging(Settings.from_environment().log_level)
    service = open_service()
    from snugmap.jobs.queue import ROLES, possible_roles

    if (roles := wanted.lower().replace(",", " ").split()) == ["none"]:
        return service, []
    possible = possible_roles(service)  # it waits for the solvers to be imported
    roles = roles or possible
    for role in roles:
        if role not in ROLES:
            raise BadInput(f"--roles: {role[:40]!r} is not one of {', '.join(ROLES)}; or give none")
        if role not in possible:
            raise Unavailable(
                f"--roles {role}: no {'GPU' if role == 'gpu' else role} can be used here"
            )
    return service, list(dict.fromkeys(roles))


@commands.command()
def serve(
    host: Annotated[str, Option(help="Any but loopback needs SNUGMAP_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 picks a free one.")] = 8765,
    roles: Roles = "",
) -> None:
    """Serve the dashboard and the REST API, and run jobs."""
    if not is_loopback(host) and not Settings.from_environment().token:
        raise BadInput(f"--host {host}: is not loopback, so SNUGMAP_TOKEN must be set")
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {shown}:{port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    service, own_roles = _prepare(roles)
    import uvicorn

    from snugmap.web.app import create_app

    api = create_app(service, own_roles, closing=lambda: server.should_exit)
    server: uvicorn.Server = uvicorn.Server(
        uvicorn.Config(api, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    )
    print(f"http://{shown}:{listener.getsockname()[1]}", flush=True)
    if sys.stderr.isatty():
        say("serving the dashboard there, and the API's description at /docs; Ctrl-C stops")
    server.run([listener])


@commands.command()
def worker(roles: Roles = "") -> None:
    """Run the jobs of the servers that share this database, until stopped."""
    service, own_roles = _prepare(roles)
    if not own_roles:
        raise BadInput("--roles: a worker needs at least one")
    from snugmap.jobs.queue import JobQueue

    stopped = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    queue = JobQueue(service, own_roles)
    queue.start()
    show(f"{queue.id}\n")
    stopped.wait()
    queue.stop()


@commands.command("import-cache")
def import_cache(
    file: Annotated[
        Path | None, Argument(help="A SQLite cache. By default the data folder's snugmap.db.")
    ] = None,
) -> None:
    """Copy a SQLite cache, whole, into the empty PostgreSQL database of SNUGMAP_DATABASE_URL."""
    from snugmap.store.database import open_database
    from snugmap.store.transfer import is_cache, transfer

    settings = Settings.from_environment()
    file = file or settings.home / "snugmap.db"
    if not settings.database_url.startswith("postgresql"):
        raise BadInput("SNUGMAP_DATABASE_URL: must name the new database, as postgresql://...")
    if not is_cache(file):
        raise BadInput(f"{file}: is not a cache of snugmap's")
    source = open_database(replace(settings, database_url=f"sqlite:///{file.absolute()}"))
    for table, rows in transfer(source, open_database(settings)).items():
        show(f"{table:12}{rows:10,}\n")
    say(f"copied; {file} is still there")

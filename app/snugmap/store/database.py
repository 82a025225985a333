"""Opens the database, and brings its schema up to date."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, IntegrityError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from snugmap.errors import BadInput, DatabaseDown, Unavailable
from snugmap.resources import resource_folder
from snugmap.settings import Settings
from snugmap.store.record import REVISION


class _Pool(QueuePool):
    def connect(self) -> PoolProxiedConnection:
        try:
            return super().connect()
        except PoolTimeout as error:
            raise DatabaseDown("the database is too slow: every connection is in use") from error


_LOCK = int.from_bytes(b"snugmap")
_SESSION_SETUP = {
    "sqlite": ("PRAGMA busy_timeout = 30000", "PRAGMA foreign_keys = ON"),
    # So that a frozen worker does not keep its locks.
    "postgresql": ("SET idle_in_transaction_session_timeout = '15s'", "COMMIT"),
}
_ENGINE_OPTIONS: dict[str, dict[str, Any]] = {
    "sqlite": {"max_overflow": -1},
    "postgresql": {
        "poolclass": _Pool,
        "pool_size": 10,
        "max_overflow": 0,
        "pool_pre_ping": True,
        "connect_args": {"connect_timeout": 5},
    },
}


def _explain(failure: ExceptionContext) -> None:
    """A full disk or a damaged file may show at any query."""
    error, cause = failure.sqlalchemy_exception, failure.original_exception
    if not failure.engine or not error or failure.is_pre_ping or isinstance(error, IntegrityError):
        return
    if failure.engine.name == "sqlite":
        passing = getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    else:
        passing = failure.is_disconnect or isinstance(error, OperationalError | InterfaceError)
    place = failure.engine.url.set(query={})  # a password may be there too
    kind = DatabaseDown if passing else Unavailable
    raise kind(f"the database {place} cannot be used: {' '.join(str(cause).split())}")


def _parsed(url: str) -> URL:
    """A misread address has part of its password elsewhere, so the refusal quotes nothing."""
    with suppress(ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.get_backend_name() == "sqlite" or "@" not in f"{parsed.host}{parsed.database}":
            return parsed
    raise BadInput(
        "SNUGMAP_DATABASE_URL: must look like postgresql://USER:PASSWORD@HOST:PORT/NAME, "
        "with any @ in the password written as %40; or like sqlite:///FILE"
    )


def _connect(url: str) -> Engine:
    try:
        if (backend := _parsed(url).get_backend_name()) not in _ENGINE_OPTIONS:
            raise ValueError("it must start with sqlite:/// or postgresql://")
        engine = create_engine(url, **_ENGINE_OPTIONS[backend])
    except (ArgumentError, ImportError, TypeError, ValueError) as error:
        raise BadInput(f"SNUGMAP_DATABASE_URL: {error}") from error

    def set_up(connection: Any, _: object) -> None:
        for statement in _SESSION_SETUP[backend]:
            connection.execute(statement)

    event.listen(engine, "connect", set_up)
    event.listen(engine, "handle_error", _explain)
    return engine


@contextmanager
def one_process_at_a_time(settings: Settings, purpose: str = "migration") -> Iterator[None]:
    """Among those with the same data folder. A parallel build starts many at once."""
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock = (settings.home / f"{purpose}.lock").open("w")
    except OSError as error:
        raise Unavailable(
            f"the data folder {settings.home} cannot be used: {error.strerror}"
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def exclusively(engine: Engine) -> Iterator[Connection]:
    """A transaction that no other of this kind overlaps, on any machine."""
    with engine.begin() as connection:
        sqlite = engine.name == "sqlite"
        connection.execute(
            text("BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_LOCK})")
        )
        yield connection


def open_database(settings: Settings) -> Engine:
    engine = _connect(settings.database_url)
    with one_process_at_a_time(settings):
        if not _is_current(engine):
            _migrate(engine)
    return engine


def ping(engine: Engine) -> bool:
    with suppress(Unavailable):
        return _is_current(engine)
    return False


def _is_current(engine: Engine) -> bool:
    with engine.connect() as connection:
        query = text("SELECT version_num FROM alembic_version")
        return inspect(connection).has_table("alembic_version") and (
            connection.scalar(query) == REVISION
        )


def _migrate(engine: Engine) -> None:
    from alembic import command  # its import takes 0.1 s
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    if engine.name == "sqlite":
        with engine.connect() as connection:
            connection.execute(text("PRAGMA journal_mode = WAL"))
    with exclusively(engine) as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise Unavailable(f"the database is from a newer snugmap: {error}") from error

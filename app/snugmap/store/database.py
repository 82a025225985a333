"""Opens the database, and brings its schema up to date."""

import fcntl
from typing import Any

from sqlalchemy import Engine, create_engine, event, inspect, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, IntegrityError

from snugmap.errors import BadInput, Unavailable
from snugmap.resources import resource_folder
from snugmap.settings import Settings
from snugmap.store.record import REVISION


def _tune_sqlite(connection: Any, _: object) -> None:
    for pragma in ("busy_timeout = 30000", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _explain(failure: ExceptionContext) -> None:
    """A full disk or a damaged file may show at any query."""
    error = failure.sqlalchemy_exception
    if failure.engine and error and not (failure.is_pre_ping or isinstance(error, IntegrityError)):
        cause = failure.original_exception
        raise Unavailable(f"the database {failure.engine.url} cannot be used: {cause}")


def open_database(settings: Settings) -> Engine:
    try:
        engine = create_engine(settings.database_url, pool_pre_ping=True)
    except (ArgumentError, ImportError, ValueError) as error:
        raise BadInput(f"SNUGMAP_DATABASE_URL: {error}") from error
    event.listen(engine, "handle_error", _explain)
    if engine.name == "sqlite":
        event.listen(engine, "connect", _tune_sqlite)
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (settings.home / "migration.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # a parallel build starts many processes at once
            if not _is_current(engine):
                _migrate(engine)
    except OSError as error:
        raise Unavailable(
            f"the data folder {settings.home} cannot be used: {error.strerror}"
        ) from error
    return engine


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
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.execute(text("PRAGMA journal_mode = WAL"))
            connection.execute(text("BEGIN IMMEDIATE"))  # else each DDL statement commits alone
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise Unavailable(
                f"the database {engine.url} is from a newer snugmap: {error}"
            ) from error

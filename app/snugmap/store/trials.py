"""Queries on the trials of evaluations. A stored trial never changes."""

from contextlib import suppress

from sqlalchemy import Engine, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from snugmap.store.record import Record
from snugmap.store.tables import TrialRow

_COLUMNS = [c for c in TrialRow.__table__.columns if c.key not in ("serial", "created_at")]


class Trials:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, trial: Record) -> None:
        """Where two processes ran the same trial, the first result stands."""
        with suppress(IntegrityError), Session(self._engine) as session, session.begin():
            session.add(TrialRow(**trial))

    def all(self) -> list[Record]:
        """Oldest first."""
        with self._engine.connect() as connection:
            rows = connection.execute(select(*_COLUMNS).order_by(TrialRow.serial))
            return [dict(row) for row in rows.mappings()]

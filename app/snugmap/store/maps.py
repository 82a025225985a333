"""Queries on maps, their runs and attempts."""

import zlib
from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Engine, Row, bindparam, func, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from snugmap.errors import NoMap, NotFound, SnugmapError, Undecided
from snugmap.store.record import Record, compose
from snugmap.store.tables import AttemptRow, BenchmarkRow, MapRow, RunRow, TargetRow

_MAX_NAMESAKES = 50
_MAX_BENCHMARKS = 100
_HEAD = (MapRow.id, MapRow.withdrawn)
_SOURCES = select(*_HEAD, MapRow.source).where(MapRow.id.in_(bindparam("ids", expanding=True)))

Found = TypeVar("Found", bound=MapRow | Row[*tuple[Any, ...]])


def _served(row: Found | None, map_id: str) -> Found:
    if row is None:
        raise NotFound(f"there is no map with the id {map_id[:40]!r}")
    if row.withdrawn:
        raise NoMap(f"map {row.id} was withdrawn, because it failed {row.withdrawn}")
    return row


def tiles_fingerprint(map_id: str) -> str:
    """Of the rows that add tiles to this map, and so hold its text."""
    return f"tiles of {map_id}"


class Maps:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def _records(self, which: ColumnElement[bool]) -> list[tuple[Any, Record]]:
        """Newest first."""
        query = (
            select(*_HEAD, MapRow.request_key, MapRow.serial, MapRow.facts, RunRow.findings)
            .join(RunRow, RunRow.map_id == MapRow.id)
            .where(which)
            .order_by(MapRow.serial.desc(), RunRow.serial)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        maps = (list(runs) for _, runs in groupby(rows, lambda row: row.id))
        return [(runs[0], compose(runs[0].facts, [run.findings for run in runs])) for runs in maps]

    def _existing(self, session: Session, map_id: str) -> MapRow:
        return _served(session.scalar(select(MapRow).filter_by(id=map_id)), map_id)

    def find(self, request_key: str) -> Record | None:
        for row, record in self._records(MapRow.request_key == request_key):
            _served(row, row.id)
            return record
        return None

    def find_all(self, request_keys: Sequence[str]) -> dict[str, Record]:
        """By key, without those that were withdrawn."""
        found = self._records(MapRow.request_key.in_(request_keys) & MapRow.withdrawn.is_(None))
        return {row.request_key: record for row, record in found}

    def get(self, map_id: str) -> Record:
        found = self._records(MapRow.id == map_id)
        _served(found[0][0] if found else None, map_id)
        return found[0][1]

    def source(self, map_id: str, with_kernel: bool = False) -> str:
        with Session(self._engine) as session:
            row = self._existing(session, map_id)
            return row.source + (row.kernel if with_kernel else "")

    def sources(self, map_ids: Sequence[str]) -> dict[str, str | SnugmapError]:
        """For each id, its header or the reason why there is none."""
        with self._engine.connect() as connection:
            rows = {row.id: row for row in connection.execute(_SOURCES, {"ids": map_ids})}
        found: dict[str, str | SnugmapError] = {}
        for map_id in map_ids:
            try:
                found[map_id] = _served(rows.get(map_id), map_id).source
            except SnugmapError as error:
                found[map_id] = error
        return found

    def count(self) -> int:
        with self._engine.connect() as connection:
            return connection.execute(select(func.count(MapRow.serial))).scalar_one()

    def pushed_source(self, map_id: str) -> str | None:
        with Session(self._engine) as session:
            return self._existing(session, map_id).pushed

    def targets(self, map_id: str) -> dict[str, tuple[str, bool]]:
        """By language: the source, and whether it has been checked."""
        with Session(self._engine) as session:
            return {t.lang: (t.source, t.checked) for t in self._existing(session, map_id).targets}

    def mark_checked(self, map_id: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(update(TargetRow).filter_by(map_id=map_id).values(checked=True))

    def add_benchmark(self, map_id: str, results: Record) -> None:
        with Session(self._engine) as session, session.begin():
            session.add(BenchmarkRow(map_id=map_id, device=results["device"], results=results))

    def benchmarks(self, map_id: str) -> list[Record]:
        """The latest, newest first."""
        query = select(BenchmarkRow.results).filter_by(map_id=self.get(map_id)["id"])
        with Session(self._engine) as session:
            return list(
                session.scalars(query.order_by(BenchmarkRow.serial.desc()).limit(_MAX_BENCHMARKS))
            )

    def certificate(self, map_id: str) -> str:
        with Session(self._engine) as session:
            stored = self._existing(session, map_id).certificate
        if stored is None:
            raise Undecided(f"map {map_id} has no certificate, since its proof was undecided")
        return zlib.decompress(stored).decode()

    def page(self, limit: int, before: int | None) -> tuple[list[Record], int | None]:
        """Newest first, with the cursor of the next page."""
        serials = select(MapRow.serial).where(MapRow.withdrawn.is_(None))
        if before is not None:
            serials = serials.where(MapRow.serial < before)
        serials = serials.order_by(MapRow.serial.desc()).limit(limit + 1)
        found = self._records(MapRow.serial.in_(serials.correlate(None)))
        cursor = found[limit - 1][0].serial if len(found) > limit else None
        return [record for _, record in found[:limit]], cursor

    def inquiries(self, fingerprint: str) -> list[tuple[Record, Record]]:
        """The facts and the inquiry of the maps that may have the same meaning, newest first."""
        query = select(MapRow).where(
            MapRow.fingerprint == fingerprint,
            MapRow.inquiry.is_not(None),
            MapRow.withdrawn.is_(None),
        )
        with Session(self._engine) as session:
            rows = session.scalars(query.order_by(MapRow.serial.desc()).limit(_MAX_NAMESAKES))
            return [(row.facts, row.inquiry) for row in rows if row.inquiry]

    def add(self, row: MapRow, findings: Record, supersede: bool) -> str:
        """Gives the id that now answers the request: another process's, if that came first."""
        map_id, key = row.id, row.request_key
        try:
            with Session(self._engine) as session, session.begin():
                if supersede:
                    earlier = update(MapRow).where(MapRow.request_key == key)
                    session.execute(earlier.values(request_key=None))
                if supersede and (same := session.scalar(select(MapRow).filter_by(id=map_id))):
                    same.request_key = key
                else:
                    session.add(row)
                session.flush()
                session.add(RunRow(map_id=map_id, findings=findings))
        except IntegrityError:
            if not (first := self.find(key or "")):
                raise
            return str(first["id"])
        return map_id

    def add_run(self, map_id: str, findings: Record) -> None:
        with Session(self._engine) as session, session.begin():
            session.add(RunRow(map_id=map_id, findings=findings))

    def withdraw(self, map_id: str, reason: str) -> None:
        holders = (MapRow.id == map_id) | (MapRow.fingerprint == tiles_fingerprint(map_id))
        with self._engine.begin() as connection:
            connection.execute(update(MapRow).where(holders).values(withdrawn=reason))

    def attempts(self, limit: int, **match: str) -> list[Record]:
        """The latest attempts, oldest first. `match` is a map_id or a job_id."""
        query = (
            select(AttemptRow).filter_by(**match).order_by(AttemptRow.serial.desc()).limit(limit)
        )
        columns = [
            c.key for c in AttemptRow.__table__.columns if c.key not in ("serial", "created_at")
        ]
        with Session(self._engine) as session:
            return [{key: getattr(row, key) for key in columns} for row in session.scalars(query)][
                ::-1
            ]

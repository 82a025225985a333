"""Queries on maps, their runs and attempts."""

import zlib
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Engine, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from snugmap.errors import NoMap, NotFound, Undecided
from snugmap.store.record import Record, compose
from snugmap.store.tables import AttemptRow, BenchmarkRow, MapRow, RunRow, TargetRow

_MAX_NAMESAKES = 50
_MAX_BENCHMARKS = 100


def tiles_fingerprint(map_id: str) -> str:
    """Of the rows that add tiles to this map, and so hold its text."""
    return f"tiles of {map_id}"


class Maps:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @staticmethod
    def _records(session: Session, rows: Sequence[MapRow]) -> list[Record]:
        runs: dict[str, list[Record]] = {row.id: [] for row in rows}
        for run in session.scalars(
            select(RunRow).where(RunRow.map_id.in_(runs)).order_by(RunRow.serial)
        ):
            runs[run.map_id].append(run.findings)
        return [compose(row.facts, runs[row.id]) for row in rows]

    @staticmethod
    def _row(session: Session, condition: ColumnElement[bool]) -> MapRow | None:
        row = session.scalar(select(MapRow).where(condition))
        if row and row.withdrawn:
            raise NoMap(f"map {row.id} was withdrawn, because it failed {row.withdrawn}")
        return row

    def _existing(self, session: Session, map_id: str) -> MapRow:
        row = self._row(session, MapRow.id == map_id) if map_id.isalnum() else None
        if row is None:
            raise NotFound(f"there is no map with the id {map_id[:40]!r}")
        return row

    def find(self, request_key: str) -> Record | None:
        with Session(self._engine) as session:
            row = self._row(session, MapRow.request_key == request_key)
            return self._records(session, [row])[0] if row else None

    def get(self, map_id: str) -> Record:
        with Session(self._engine) as session:
            return self._records(session, [self._existing(session, map_id)])[0]

    def source(self, map_id: str, with_kernel: bool = False) -> str:
        with Session(self._engine) as session:
            row = self._existing(session, map_id)
            return row.source + (row.kernel if with_kernel else "")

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
        query = select(MapRow).where(MapRow.withdrawn.is_(None)).order_by(MapRow.serial.desc())
        if before is not None:
            query = query.where(MapRow.serial < before)
        with Session(self._engine) as session:
            rows = session.scalars(query.limit(limit + 1)).all()
            cursor = rows[limit - 1].serial if len(rows) > limit else None
            return self._records(session, rows[:limit]), cursor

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

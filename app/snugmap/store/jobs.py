"""Queries on jobs. A job that has ended never changes again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, Engine, func, insert, select, update
from sqlalchemy.orm import Session

from snugmap.errors import Busy, NotFound
from snugmap.store.database import exclusively
from snugmap.store.record import ACTIVE, Record
from snugmap.store.tables import JobRow

MAX_ACTIVE = 10_000

IS_ACTIVE = JobRow.state.in_(ACTIVE)


class Work(NamedTuple):
    work_key: str
    role: str
    request: Record | None = None
    map_id: str | None = None


class Ticket(NamedTuple):
    """A place in a queue. It is void once its job has been given a later turn."""

    id: str
    turn: int
    role: str
    solo: bool


Enqueue = Callable[[Connection, Ticket], None]

TICKET = [getattr(JobRow, name) for name in Ticket._fields]


class JobStore:
    """A job and its ticket are always written in one transaction."""

    def __init__(self, engine: Engine, enqueue: Enqueue) -> None:
        self._engine, self._enqueue = engine, enqueue

    def add(self, work: Work) -> str:
        """Gives the id of an active job that does the same work, or else of a new one."""
        with exclusively(self._engine) as connection:
            job_id = self.add_all(connection, [work], solo=True)[work.work_key]
            waiting = (JobRow.id == job_id) & (JobRow.state == "queued") & ~JobRow.solo
            self._queue_again(connection, waiting, solo=True)  # ahead of the batch that it is in
            connection.execute(update(JobRow).filter_by(id=job_id).values(solo=True))
            return job_id

    def add_all(self, exclusive: Connection, works: Sequence[Work], solo: bool) -> dict[str, str]:
        """The jobs' ids, by work key."""
        wanted = {work.work_key: work for work in works}
        twins = select(JobRow.work_key, JobRow.id).where(JobRow.work_key.in_(wanted), IS_ACTIVE)
        ids = {row.work_key: row.id for row in exclusive.execute(twins)}
        new = {uuid4().hex: work for key, work in wanted.items() if key not in ids}
        if not new:
            return ids
        active = exclusive.execute(select(func.count()).where(IS_ACTIVE)).scalar_one()
        if active + len(new) > MAX_ACTIVE:
            raise Busy(
                f"{active:,} jobs are waiting, and the queue holds {MAX_ACTIVE:,}; try later"
            )
        rows = [work._asdict() | {"id": job_id} for job_id, work in new.items()]
        exclusive.execute(insert(JobRow).values(state="queued", solo=solo), rows)
        for job_id, work in new.items():
            self._enqueue(exclusive, Ticket(job_id, 0, work.role, solo))
        return ids | {work.work_key: job_id for job_id, work in new.items()}

    def _queue_again(
        self, connection: Connection, which: ColumnElement[bool], **fields: Any
    ) -> None:
        change = update(JobRow).where(which, IS_ACTIVE).returning(*TICKET)
        fields |= {"turn": JobRow.turn + 1, "state": "queued", "stage": None, "worker": None}
        for ticket in connection.execute(change.values(fields)).all():
            self._enqueue(connection, Ticket(*ticket))

    def pass_on(self, job_id: str, worker: str, role: str, map_id: str) -> None:
        with self._engine.begin() as connection:
            own = (JobRow.id == job_id) & (JobRow.worker == worker)
            self._queue_again(connection, own, role=role, map_id=map_id)

    def queue_imported(self) -> None:
        """An imported job has no ticket, and is marked by a negative turn."""
        with self._engine.begin() as connection:
            self._queue_again(connection, JobRow.turn < 0)

    def get(self, job_id: str) -> JobRow:
        with Session(self._engine) as session:
            row = session.get(JobRow, job_id)
        if row is None:
            raise NotFound(f"there is no job with the id {job_id[:40]!r}")
        return row

    def advance(self, job_id: str, only_if: Record | None = None, **fields: Any) -> bool:
        """False if the job had already ended, or did not have these values."""
        change = update(JobRow).filter_by(id=job_id, **only_if or {}).where(IS_ACTIVE)
        with self._engine.begin() as connection:
            return bool(connection.execute(change.values(fields)).rowcount)

    def is_held(self, job_id: str, worker: str) -> bool:
        query = select(JobRow.id).filter_by(id=job_id, worker=worker).where(IS_ACTIVE)
        with self._engine.connect() as connection:
            return connection.scalar(query) is not None

    def counts(self) -> dict[tuple[str, str], int]:
        """Of the active jobs, by role and state."""
        keys = JobRow.role, JobRow.state
        with self._engine.connect() as connection:
            rows = connection.execute(select(*keys, func.count()).where(IS_ACTIVE).group_by(*keys))
            return {(role, state): count for role, state, count in rows}

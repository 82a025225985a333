"""Queries on batches. Items that want the same work share a job, also across batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import Engine, exists, func, insert, select, update

from snugmap.errors import NoMap, NotFound
from snugmap.store.database import exclusively
from snugmap.store.jobs import IS_ACTIVE, TICKET, JobStore, Ticket, Work
from snugmap.store.record import Record, batch_item
from snugmap.store.tables import BatchRow, ItemRow, JobRow, MapRow


class NewItem(NamedTuple):
    """It has one of work to do, a cached map and an error."""

    name: str | None
    work: Work | None = None
    map_id: str | None = None
    error: Record | None = None


class BatchStore:
    def __init__(self, engine: Engine, jobs: JobStore) -> None:
        self._engine, self._jobs = engine, jobs

    def add(self, items: Sequence[NewItem]) -> str:
        batch_id = uuid4().hex
        with exclusively(self._engine) as connection:
            works = [item.work for item in items if item.work]
            job_ids = self._jobs.add_all(connection, works, solo=False)
            rows = [
                {"position": position, "name": name, "map_id": map_id, "error": error}
                | {"job_id": job_ids[work.work_key] if work else None}
                for position, (name, work, map_id, error) in enumerate(items)
            ]
            connection.execute(insert(BatchRow).values(id=batch_id))
            connection.execute(insert(ItemRow).values(batch_id=batch_id), rows)
        return batch_id

    def items(self, batch_id: str) -> list[tuple[Record, str | None]]:
        """In the order given, each with the role of its job."""
        job = (JobRow.state, JobRow.stage, JobRow.role, JobRow.error.label("failure"))
        found = (MapRow.id, MapRow.status, MapRow.withdrawn)
        query = (
            select(ItemRow.name, ItemRow.job_id, ItemRow.error, ItemRow.cancelled, *job, *found)
            .outerjoin(JobRow, JobRow.id == ItemRow.job_id)
            .outerjoin(MapRow, MapRow.id == func.coalesce(ItemRow.map_id, JobRow.map_id))
            .where(ItemRow.batch_id == batch_id)
            .order_by(ItemRow.position)
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        if not rows:
            raise NotFound(f"there is no batch with the id {batch_id[:40]!r}")
        return [(_item(row) | {"job_id": row.job_id}, row.role) for row in rows]

    def cancel(self, batch_id: str) -> list[Ticket]:
        """Gives the tickets that now wait in vain. A job that anyone else wants goes on."""
        own = ItemRow.batch_id == batch_id
        unfinished = exists().where(JobRow.id == ItemRow.job_id, IS_ACTIVE)
        wanted = exists().where(ItemRow.job_id == JobRow.id, ~ItemRow.cancelled)
        unwanted = JobRow.id.in_(select(ItemRow.job_id).where(own)) & ~JobRow.solo & ~wanted
        with exclusively(self._engine) as connection:
            connection.execute(update(ItemRow).where(own, unfinished).values(cancelled=True))
            stop = update(JobRow).where(unwanted, IS_ACTIVE).values(state="cancelled", stage=None)
            stopped = connection.execute(stop.returning(JobRow.worker, *TICKET)).all()
        return [Ticket(*ticket) for worker, *ticket in stopped if not worker]


def _item(row: Any) -> Record:
    if row.cancelled:
        return batch_item(row.name, "cancelled")
    if row.withdrawn:
        error = NoMap(f"map {row.id} was withdrawn, because it failed {row.withdrawn}")
        return batch_item(row.name, "failed", error=error.document())
    if row.error or row.failure:
        return batch_item(row.name, "failed", error=row.error or row.failure)
    if row.state in (None, "succeeded"):
        cached = row.state is None
        return batch_item(row.name, "succeeded", map_id=row.id, status=row.status, cached=cached)
    return batch_item(row.name, row.state, stage=row.stage)

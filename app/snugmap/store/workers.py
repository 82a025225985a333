"""Queries on the processes that share the jobs."""

from sqlalchemy import Engine, delete, insert, select, update

from snugmap.store.record import Record
from snugmap.store.tables import WorkerRow


class WorkerStore:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def beat(self, worker: str, facts: Record) -> None:
        """One that was taken for dead joins again."""
        count = update(WorkerRow).filter_by(id=worker).values(beats=(WorkerRow.beats + 1) % 2**30)
        with self._engine.begin() as connection:
            if not connection.execute(count).rowcount:
                connection.execute(insert(WorkerRow).values(id=worker, beats=0, facts=facts))

    def all(self) -> dict[str, tuple[int, Record]]:
        """The beats and the facts of each, oldest first."""
        query = select(WorkerRow.id, WorkerRow.beats, WorkerRow.facts)
        with self._engine.connect() as connection:
            rows = connection.execute(query.order_by(WorkerRow.created_at))
            return {worker: (beats, facts) for worker, beats, facts in rows}

    def remove(self, worker: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(delete(WorkerRow).filter_by(id=worker))

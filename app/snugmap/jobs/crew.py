"""Who is working. Each process beats in the database, and takes back the jobs of any that stop."""

import logging
from threading import Event, Thread

from snugmap.errors import Unavailable
from snugmap.jobs.engine import MAX_RECOVERIES, Engine
from snugmap.logs import log
from snugmap.store.jobs import JobStore
from snugmap.store.record import Record
from snugmap.store.workers import WorkerStore

BEAT_SECONDS = 1
# Counted in the observer's own beats, so clocks need not agree, and an outage kills nobody.
MISSED_BEATS = 6


class Crew:
    def __init__(
        self, store: WorkerStore, jobs: JobStore, engine: Engine, worker: str, facts: Record
    ) -> None:
        self._store, self._jobs, self._engine = store, jobs, engine
        self._worker, self._facts = worker, facts
        self._heard: dict[str, tuple[int, int]] = {}  # the last beat of each, and the silence since
        self.members: dict[str, Record] = {}

    def join(self) -> None:
        """Before the engine starts, or the others would take its first job away."""
        self._store.beat(self._worker, self._facts)
        self.members = {worker: facts for worker, (_, facts) in self._store.all().items()}

    def watch(self, stopping: Event) -> None:
        Thread(target=self._keep_watch, args=(stopping,), daemon=True, name="crew").start()

    def leave(self) -> None:
        self._store.remove(self._worker)

    def has(self, role: str) -> bool:
        return any(role in facts["roles"] for facts in self.members.values())

    def _keep_watch(self, stopping: Event) -> None:
        while not stopping.is_set():
            try:
                self._round()
            except Exception as error:
                if not stopping.is_set():
                    unforeseen = not isinstance(error, Unavailable)
                    log("heartbeat failed", logging.WARNING, unforeseen, cause=str(error))
            stopping.wait(BEAT_SECONDS)

    def _round(self) -> None:
        self._store.beat(self._worker, self._facts)
        busy = self._engine.busy_workers()  # read first: a worker joins before it takes a job
        members, heard = {}, {}
        for worker, (beats, facts) in self._store.all().items():
            last, silence = self._heard.get(worker, (None, 0))
            heard[worker] = (beats, silence + 1 if beats == last else 0)
            if heard[worker][1] < MISSED_BEATS:
                members[worker] = facts
            else:
                log("worker lost", logging.WARNING, worker=worker, host=facts["host"])
                self._store.remove(worker)
        self.members, self._heard = members, heard
        if gone := sorted(busy - members.keys()):
            self._engine.take_back(gone)
        self._jobs.queue_imported()
        for job_id, turn in self._engine.abandoned():
            error = Unavailable(f"the job was given up: up to {MAX_RECOVERIES} workers died on it")
            self._jobs.advance(
                job_id, {"turn": turn}, state="failed", stage=None, error=error.document()
            )

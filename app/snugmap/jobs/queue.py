"""This process's part in the shared jobs: it submits and reads them, and may work on them."""

import gc
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from threading import Event
from uuid import uuid4

from snugmap import __version__
from snugmap.errors import BadInput, TooLarge, Unavailable
from snugmap.jobs.crew import Crew
from snugmap.jobs.engine import Engine
from snugmap.jobs.runner import Runner
from snugmap.kernel.request import KernelRequest
from snugmap.logs import log
from snugmap.request import MAX_BATCH, Request
from snugmap.service import Service
from snugmap.store.batches import BatchStore, NewItem
from snugmap.store.jobs import JobStore, Work
from snugmap.store.record import Record, batch_record
from snugmap.store.workers import WorkerStore
from snugmap.verifier import has_gpu

ROLES = ("model", "proof", "gpu")

_JOB_FIELDS = ("id", "state", "stage", "map_id", "kernel_id", "error")


def possible_roles(service: Service) -> list[str]:
    able = {"model": service.model is not None, "proof": True, "gpu": has_gpu()}
    return [role for role in ROLES if able[role]]


class JobQueue:
    """It runs one job at a time in each of its roles."""

    def __init__(self, service: Service, roles: Sequence[str]) -> None:
        self.id, self._service, self._stopping = uuid4().hex, service, Event()
        self._engine = Engine(service.settings, self.id, roles)
        self.jobs = JobStore(service.engine, self._engine.enqueue)
        self._batches = BatchStore(service.engine, self.jobs)
        working = service if "model" in roles else service.without_model()
        self._facts: Record = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "version": __version__,
            "roles": list(roles),
            "model": working.model_name,
        }
        self.crew = Crew(WorkerStore(service.engine), self.jobs, self._engine, self.id, self._facts)
        self._runner = Runner(
            working,
            self.jobs,
            self.id,
            self._stopping,
            lambda: "gpu" not in roles and self.crew.has("gpu"),
        )

    def start(self) -> None:
        self.crew.join()
        self._engine.start(self._runner.run)
        # A look through all that the libraries hold would stall every call for 0.1 s.
        gc.collect()
        gc.freeze()
        self.crew.watch(self._stopping)
        log("started", worker=self.id, **self._facts)

    def stop(self) -> None:
        """A job in hand is cut off, and goes back to its queue."""
        self._stopping.set()
        self._engine.stop()
        with suppress(Unavailable):
            self.crew.leave()
        log("stopped", worker=self.id)

    @property
    def model(self) -> str | None:
        """The one that jobs will ask: that of a model worker, or else of these settings."""
        offered = (facts["model"] for facts in self.crew.members.values())
        return next(filter(None, [self._facts["model"], *offered]), self._service.model_name)

    def key(self, request: Request) -> str:
        return request.key(self.model)

    def _gpu_role(self) -> str:
        """With no GPU in the crew, any worker will say so, and the job does not wait for ever."""
        return "gpu" if self.crew.has("gpu") else "proof"

    def _work(self, request: Request) -> Work:
        demands = (request.exhaustive, request.require_gpu, request.refresh)
        work_key = sha256(repr((self.key(request), demands)).encode()).hexdigest()
        role = self._gpu_role() if request.require_gpu else "proof"
        asks_model = request.proposer != "solver" and self.model
        return Work(work_key, "model" if asks_model else role, request.document())

    def derive(self, request: Request) -> str:
        return self._submit(self._work(request))

    def build_kernel(self, request: KernelRequest) -> str:
        role = self._gpu_role() if request.require_gpu else "proof"
        work_key = f"kernel {request.key()} {request.refresh}"
        return self._submit(Work(work_key, role, {"kernel": request.document()}))

    def verify_on_gpu(self, map_id: str) -> str:
        return self._submit(Work(map_id, self._gpu_role(), map_id=map_id))

    def _submit(self, work: Work) -> str:
        job_id = self.jobs.add(work)
        self._engine.wake()
        return job_id

    def _explained(self, job: Record, role: str | None) -> Record:
        if job["state"] == "queued" and role and not self.crew.has(role):
            return job | {"stage": f"waiting for a worker with the role `{role}`"}
        return job

    def get(self, job_id: str) -> Record:
        row = self.jobs.get(job_id)
        return self._explained({name: getattr(row, name) for name in _JOB_FIELDS}, row.role)

    def cancel(self, job_id: str) -> Record:
        """Its worker sees that within a moment, and kills its child processes."""
        self.jobs.advance(job_id, state="cancelled", stage=None)
        return self.get(job_id)

    def add_batch(self, requests: Sequence[Request | BadInput]) -> str:
        """An error stands for a spec that could not be read."""
        if not 1 <= len(requests) <= MAX_BATCH:
            kind = TooLarge if requests else BadInput
            raise kind(f"specs: a batch has from 1 to {MAX_BATCH:,}, and not {len(requests):,}")
        keys = [self.key(each) if isinstance(each, Request) else "" for each in requests]
        cached = self._service.maps.find_all(keys)

        def item(request: Request | BadInput, key: str) -> NewItem:
            if isinstance(request, BadInput):
                return NewItem(None, error=request.document())
            if key in cached and request.satisfied_by(cached[key]):
                return NewItem(request.spec.name, map_id=cached[key]["id"])
            return NewItem(request.spec.name, self._work(request))

        batch_id = self._batches.add(list(map(item, requests, keys)))
        self._engine.wake()
        return batch_id

    def batch(self, batch_id: str) -> Record:
        items = self._batches.items(batch_id)
        return batch_record(batch_id, [self._explained(*item) for item in items])

    def cancel_batch(self, batch_id: str) -> Record:
        self._engine.withdraw(self._batches.cancel(batch_id))
        return self.batch(batch_id)

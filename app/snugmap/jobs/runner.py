"""Does a job's work in this process, and outlasts what may pass: an outage, or a crash."""

import gc
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any

from snugmap.errors import Cancelled, Crashed, DatabaseDown, ModelDown, SnugmapError
from snugmap.kernel.request import KernelRequest
from snugmap.kernels import Kernels
from snugmap.logs import log
from snugmap.request import Request
from snugmap.service import Service
from snugmap.store.jobs import JobStore
from snugmap.store.record import Record
from snugmap.store.tables import JobRow
from snugmap.verifier import Progress

OUTAGE_SECONDS = 600  # of a model, after which jobs fail and no longer wait

_LOOK_SECONDS = 0.2  # between looks at whether the job is still wanted
_LONGEST_PAUSE = 15
_SAME_OUTAGE_SECONDS = 120


class _Stopping(BaseException):
    """Not an Exception, so that the engine records no outcome, and the job is resumed."""


class Runner:
    def __init__(
        self,
        service: Service,
        jobs: JobStore,
        worker: str,
        stopping: Event,
        gpu_is_elsewhere: Callable[[], bool],
    ) -> None:
        self._service, self._jobs, self._worker = service, jobs, worker
        self._stopping, self._gpu_is_elsewhere = stopping, gpu_is_elsewhere
        self._model_has_answered = False
        self._outage = (-math.inf, -math.inf)  # when the model first failed, and last

    def run(self, job_id: str, turn: int) -> None:
        while not self._stopping.is_set():
            try:
                start = {"state": "running", "stage": "starting", "worker": self._worker}
                if self._jobs.advance(job_id, {"turn": turn}, **start):
                    self._finish(self._jobs.get(job_id))
                    gc.collect()  # left to itself, it waits for hundreds of jobs' cycles
                return
            except DatabaseDown as error:
                log("job waiting", logging.WARNING, job=job_id, cause=str(error))
                self._stopping.wait(1)
        raise _Stopping

    def _finish(self, job: JobRow) -> None:
        began = time.monotonic()
        log("job started", job=job.id, role=job.role)
        outcome: dict[str, Any]
        try:
            record = self._persevere(job, self._progress(job.id))
            needs_gpu = job.request and job.request.get("require_gpu")
            if needs_gpu and record["enumeration"]["backend"] != "gpu":
                self._jobs.pass_on(job.id, self._worker, "gpu", record["id"])
                return
            made = "kernel_id" if "kernel" in (job.request or {}) else "map_id"
            outcome = {"state": "succeeded", made: record["id"]}
        except DatabaseDown:
            raise
        except SnugmapError as error:
            outcome = {"state": "failed", "error": error.document()}
        except Exception:
            log("job crashed", logging.ERROR, trace=True, job=job.id)
            fault = SnugmapError("snugmap itself failed; the worker's log has the cause")
            outcome = {"state": "failed", "error": fault.document()}
        if not self._jobs.advance(job.id, {"worker": self._worker}, stage=None, **outcome):
            outcome = {"state": "dropped"}  # cancelled, or taken over
        log("job ended", job=job.id, seconds=round(time.monotonic() - began, 3), **outcome)

    def _progress(self, job_id: str) -> Progress:
        looked = time.monotonic()

        def progress(stage: str | None) -> None:
            nonlocal looked
            if self._stopping.is_set():
                raise _Stopping
            if not stage and time.monotonic() < looked + _LOOK_SECONDS:
                return
            looked = time.monotonic()
            with suppress(DatabaseDown):
                if not (
                    self._jobs.advance(job_id, {"worker": self._worker}, stage=stage)
                    if stage
                    else self._jobs.is_held(job_id, self._worker)
                ):
                    raise Cancelled("the job was cancelled")

        return progress

    def _persevere(self, job: JobRow, progress: Progress) -> Record:
        crashed, pause = False, 1.0
        while True:
            try:
                return self._work(job, progress)
            except ModelDown as error:
                # A model that has never answered is likelier misconfigured, and a caller waits.
                hopeful = self._model_has_answered or not job.solo
                if self._outage_so_far() > OUTAGE_SECONDS or not hopeful:
                    raise
                log("job waiting", logging.WARNING, job=job.id, cause=str(error))
                progress(f"waiting for the model: {error}")
            except SnugmapError as error:
                # A child that died is also what a signal to the whole service looks like at first.
                if crashed or Crashed not in (type(error), type(error.__cause__)):
                    raise
                crashed = True
            for _ in range(round(pause / _LOOK_SECONDS)):
                self._stopping.wait(_LOOK_SECONDS)
                progress(None)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _outage_so_far(self) -> float:
        """One outage spans jobs, so that a batch does not wait for it once an item."""
        (first, last), now = self._outage, time.monotonic()
        self._outage = (first if now - last < _SAME_OUTAGE_SECONDS else now, now)
        return now - self._outage[0]

    def _work(self, job: JobRow, progress: Progress) -> Record:
        if job.map_id or not job.request:
            return self._service.verify(job.map_id or "", progress, True, True)
        if kernel := job.request.get("kernel"):
            return Kernels(self._service).build(KernelRequest.from_document(kernel), progress)[0]
        request = Request.from_document(job.request)
        if self._gpu_is_elsewhere():  # that worker takes over afterwards
            request = replace(request, require_gpu=False)
        record = self._service.derive(request, progress, job.id)
        if record["proposer"] == "llm" and not record["cached"] and not record["derived_from"]:
            self._model_has_answered, self._outage = True, (-math.inf, -math.inf)
        return record

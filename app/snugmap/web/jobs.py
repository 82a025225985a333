"""The routes of jobs, and waiting for one."""

from typing import Any

from fastapi import APIRouter
from fastapi import Request as Call

from snugmap.errors import BY_KIND, Cancelled
from snugmap.store.record import ACTIVE, Record
from snugmap.web.context import looked_up, polled, queue_of, service_of
from snugmap.web.schemas import Job, answers

MAX_ATTEMPTS = 1000
MAY_WAIT: dict[int | str, dict[str, Any]] = {202: answers(Job, "Not ready: see Location")}

routes = APIRouter(tags=["jobs"])


class NotReady(Exception):
    def __init__(self, job: Record) -> None:
        self.job = job


async def succeeded(call: Call, job_id: str, wait: float) -> Record:
    """The job. Raises its error, or NotReady."""
    queue = queue_of(call)
    job = await polled(call, lambda: queue.get(job_id), lambda j: j["state"] not in ACTIVE, wait)
    if job["state"] in ACTIVE:
        raise NotReady(job)
    if job["error"]:
        raise BY_KIND[job["error"]["kind"]](job["error"]["detail"])
    if job["state"] == "cancelled":
        raise Cancelled("the job was cancelled")
    return job


async def outcome(call: Call, job_id: str, wait: float) -> Record:
    """The job's map."""
    job = await succeeded(call, job_id, wait)
    return await looked_up(call, service_of(call).maps.get, job["map_id"])


@routes.get("/jobs/{job_id}", response_model=Job)
def get_job(call: Call, job_id: str) -> Record:
    return queue_of(call).get(job_id)


@routes.get("/jobs/{job_id}/attempts")
def get_job_attempts(call: Call, job_id: str) -> list[Record]:
    """Those so far, whether or not the job finds a map."""
    return service_of(call).maps.attempts(MAX_ATTEMPTS, job_id=queue_of(call).get(job_id)["id"])


@routes.delete("/jobs/{job_id}", response_model=Job)
def cancel_job(call: Call, job_id: str) -> Record:
    """A job that has already ended stays as it is."""
    return queue_of(call).cancel(job_id)


@routes.get("/workers")
def list_workers(call: Call) -> list[Record]:
    """The servers and workers that are alive, each with its roles."""
    return [{"id": worker} | facts for worker, facts in queue_of(call).crew.members.items()]

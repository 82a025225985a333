"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.exceptions import HTTPException

from snugmap import __version__
from snugmap.domain.points import MAX_POINT_BYTES
from snugmap.domain.spec import parse_spec
from snugmap.domain.tiling import read_tile
from snugmap.errors import BY_KIND, BadInput, Cancelled, NotFound, SnugmapError
from snugmap.jobs.queue import JobQueue
from snugmap.request import Request
from snugmap.service import Service
from snugmap.store.record import ACTIVE, Record
from snugmap.web import checks, drafts
from snugmap.web.body import read_body
from snugmap.web.guard import Guard
from snugmap.web.schemas import Demand, Job, Options, Page, Paging, Problem, SourceQuery

_POLL_SECONDS = 0.05
_MAX_ATTEMPTS = 1000
_MAY_WAIT: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "Not ready: see Location"}
}
_EXAMPLE = {"name": "triangle", "vars": ["i", "j"], "params": ["n"], "where": "0 <= j <= i < n"}
_SPEC_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {"type": "object"}, "example": _EXAMPLE},
            "application/toml": {"schema": {"type": "string"}},
        },
    }
}


class _NotReady(Exception):
    def __init__(self, job: Job) -> None:
        self.job = job


def _service(call: Call) -> Service:
    service: Service = call.app.state.service
    return service


def _queue(call: Call) -> JobQueue:
    queue: JobQueue = call.app.state.queue
    return queue


def _job(call: Call, job_id: str) -> Job:
    return Job.model_validate(_queue(call).get(job_id), from_attributes=True)


async def _outcome(call: Call, job_id: str, wait: float) -> Record:
    deadline = time.monotonic() + wait
    while (job := await run_in_threadpool(_job, call, job_id)).state in ACTIVE:
        if time.monotonic() >= deadline or call.app.state.closing() or await call.is_disconnected():
            raise _NotReady(job)
        await asyncio.sleep(_POLL_SECONDS)
    if job.error:
        raise BY_KIND[job.error.kind](job.error.detail)
    if job.state == "cancelled" or not job.map_id:
        raise Cancelled("the job was cancelled")
    return await run_in_threadpool(_service(call).maps.get, job.map_id)


async def _demanded(call: Call, map_id: str, demand: Demand) -> Record:
    record = await run_in_threadpool(_service(call).maps.get, map_id)
    if demand.require and record["enumeration"]["backend"] != "gpu":
        job_id = await run_in_threadpool(_queue(call).verify_on_gpu, map_id)
        return await _outcome(call, job_id, demand.wait)
    return record


routes = APIRouter(prefix="/v1", responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}})
routes.include_router(checks.routes)
routes.include_router(drafts.routes)


@routes.post("/maps", responses=_MAY_WAIT, openapi_extra=_SPEC_BODY)
async def derive_map(call: Call, options: Annotated[Options, Query()]) -> Record:
    """Gives the map of a spec, from the cache or from a new derivation."""
    body = await read_body(call, MAX_POINT_BYTES)
    choices = (int(options.bits), options.proposer, options.protocol, options.exhaustive)
    request = Request(
        parse_spec(body), *choices, bool(options.require), options.refresh, options.budget
    )
    request = replace(request, tile=read_tile(options.tile))
    service = _service(call)
    key = service.key(request)
    cached = None if request.refresh else await run_in_threadpool(service.maps.find, key)
    if cached and request.satisfied_by(cached):
        return cached
    if not cached:
        await run_in_threadpool(service.inspect, request)
    job_id = await run_in_threadpool(_queue(call).derive, request)
    return await _outcome(call, job_id, options.wait) | {"cached": bool(cached)}


@routes.get("/maps")
def list_maps(call: Call, paging: Annotated[Paging, Query()]) -> Page:
    """Newest first."""
    items, cursor = _service(call).maps.page(paging.limit, paging.before)
    return Page(items=items, next=cursor)


@routes.get("/maps/{map_id}", responses=_MAY_WAIT)
async def get_map(call: Call, map_id: str, demand: Annotated[Demand, Query()]) -> Record:
    return await _demanded(call, map_id, demand)


def _immutable(call: Call, tag: str, text: str) -> Response:
    headers = {"ETag": f'"{tag}"', "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
    known = [t.strip().removeprefix("W/") for t in call.headers.get("if-none-match", "").split(",")]
    if headers["ETag"] in known or "*" in known:
        return Response(status_code=304, headers=headers)
    return PlainTextResponse(text, headers=headers)


@routes.get("/maps/{map_id}/source", response_class=PlainTextResponse, responses=_MAY_WAIT)
async def get_source(call: Call, map_id: str, query: Annotated[SourceQuery, Query()]) -> Response:
    """The header, or a module. An id always gives the same bytes."""
    if query.require:
        await _demanded(call, map_id, query)
    source = await run_in_threadpool(_service(call).source, map_id, query.lang)
    return _immutable(call, map_id if query.lang == "c" else f"{map_id}-{query.lang}", source)


@routes.get("/maps/{map_id}/kernel", response_class=PlainTextResponse)
def get_kernel(call: Call, map_id: str) -> Response:
    """The header, followed by the kernel whose execution was measured."""
    return _immutable(
        call, f"{map_id}-kernel", _service(call).maps.source(map_id, with_kernel=True)
    )


@routes.get("/maps/{map_id}/certificate", response_class=PlainTextResponse)
def get_certificate(call: Call, map_id: str) -> Response:
    """The proof's queries, as SMT-LIB."""
    return _immutable(call, f"{map_id}-certificate", _service(call).maps.certificate(map_id))


@routes.get("/maps/{map_id}/benchmarks")
def get_benchmarks(call: Call, map_id: str) -> list[Record]:
    """What `snugmap bench` stored for this map, newest first."""
    return _service(call).maps.benchmarks(map_id)


@routes.get("/maps/{map_id}/attempts")
def get_map_attempts(call: Call, map_id: str) -> list[Record]:
    maps = _service(call).maps
    return maps.attempts(_MAX_ATTEMPTS, map_id=maps.get(map_id)["id"])


@routes.get("/jobs/{job_id}")
def get_job(call: Call, job_id: str) -> Job:
    return _job(call, job_id)


@routes.get("/jobs/{job_id}/attempts")
def get_job_attempts(call: Call, job_id: str) -> list[Record]:
    """Those so far, whether or not the job finds a map."""
    return _service(call).maps.attempts(_MAX_ATTEMPTS, job_id=_job(call, job_id).id)


@routes.delete("/jobs/{job_id}")
def cancel_job(call: Call, job_id: str) -> Job:
    """A job that has already ended stays as it is."""
    _queue(call).cancel(job_id)
    return _job(call, job_id)


async def _answer_problem(call: Call, error: Exception) -> Response:
    if isinstance(error, _NotReady):
        headers = {"Location": f"/v1/jobs/{error.job.id}", "Retry-After": "1"}
        return JSONResponse(error.job.model_dump(), 202, headers)
    if isinstance(error, HTTPException):
        if error.status_code == NotFound.http_status:
            error = NotFound(f"there is no call at {call.url.path[:80]!r}; /docs lists them")
        else:
            problem = {"kind": BadInput.kind, "detail": error.detail}
            return JSONResponse(problem, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        error = BadInput("; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))
    status, kind = (
        (error.http_status, error.kind) if isinstance(error, SnugmapError) else (500, "error")
    )
    detail = str(error).encode(errors="replace").decode()
    return JSONResponse({"kind": kind, "detail": detail}, status)


def create_app(service: Service, closing: Callable[[], bool]) -> FastAPI:
    """Once `closing` holds, whoever waits for a job is answered 202."""
    queue = JobQueue(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(queue.start)
        yield
        await run_in_threadpool(queue.stop)

    app = FastAPI(title="snugmap", version=__version__, lifespan=lifespan, redoc_url=None)
    app.state.service, app.state.queue, app.state.closing = service, queue, closing
    app.state.checks = checks.Line()
    app.include_router(routes, dependencies=[Depends(Guard(service.settings.token))])
    for error in (SnugmapError, _NotReady, HTTPException, RequestValidationError):
        app.add_exception_handler(error, _answer_problem)

    @app.get("/healthz")
    def health() -> dict[str, str]:
        return {"status": "ok", "version": __version__}

    return app

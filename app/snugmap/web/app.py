"""Puts the routes together, and turns errors into answers."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from snugmap import __version__
from snugmap.errors import BadInput, Busy, NotFound, SnugmapError
from snugmap.jobs.queue import JobQueue
from snugmap.run.devices import cores
from snugmap.service import Service
from snugmap.web import batches, builds, checks, drafts, jobs, kernels, maps, monitoring, splits
from snugmap.web.dashboard.site import install
from snugmap.web.guard import Guard
from snugmap.web.headers import HeaderReader
from snugmap.web.schemas import Problem, answers

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": answers(Problem, "The call is at fault"),
    "5XX": answers(Problem, "The server cannot do it now"),
}


async def _answer_problem(call: Call, error: Exception) -> Response:
    if isinstance(error, jobs.NotReady):
        headers = {"Location": f"/v1/jobs/{error.job['id']}", "Retry-After": "1"}
        return JSONResponse(error.job, 202, headers)
    if isinstance(error, HTTPException):
        if error.status_code == NotFound.http_status:
            error = NotFound(f"there is no call at {call.url.path[:80]!r}; /docs lists them")
        else:
            problem = {"kind": BadInput.kind, "detail": error.detail}
            return JSONResponse(problem, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        error = BadInput("; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))
    assert isinstance(error, SnugmapError)
    later = {"Retry-After": "10"} if isinstance(error, Busy) else None
    return JSONResponse(error.document(), error.http_status, later)


def create_app(service: Service, roles: Sequence[str], closing: Callable[[], bool]) -> FastAPI:
    """Once `closing` holds, whoever waits for a job is answered 202."""
    queue = JobQueue(service, roles)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(queue.start)
        yield
        await run_in_threadpool(queue.stop)

    app = FastAPI(
        title="snugmap", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.state.service, app.state.queue, app.state.closing = service, queue, closing
    app.state.checks, app.state.inspections = checks.Line(), CapacityLimiter(2 * cores())
    app.state.headers = HeaderReader(service.maps)
    guarded = [Depends(Guard(service.settings.token))]
    for module in (maps, kernels, splits, builds, batches, jobs, checks, drafts):
        app.include_router(module.routes, prefix="/v1", dependencies=guarded, responses=_PROBLEMS)
    app.include_router(monitoring.routes, dependencies=guarded, responses=_PROBLEMS)
    app.include_router(monitoring.open_routes, responses=_PROBLEMS)
    app.add_middleware(monitoring.Observer)
    for error in (SnugmapError, jobs.NotReady, HTTPException, RequestValidationError):
        app.add_exception_handler(error, _answer_problem)
    install(app, service.settings)
    return app

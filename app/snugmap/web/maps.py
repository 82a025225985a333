"""The routes of maps."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from snugmap.domain.points import MAX_POINT_BYTES
from snugmap.domain.spec import parse_spec
from snugmap.store.record import Record
from snugmap.web.body import read_body
from snugmap.web.context import inspecting, looked_up, queue_of, service_of
from snugmap.web.jobs import MAX_ATTEMPTS, MAY_WAIT, outcome
from snugmap.web.schemas import EXAMPLE, Demand, Options, Page, Paging, SourceQuery


def spec_body(example: Record) -> Record:
    """What OpenAPI says of a body in JSON or TOML."""
    content = {
        "application/json": {"schema": {"type": "object"}, "example": example},
        "application/toml": {"schema": {"type": "string"}},
    }
    return {"requestBody": {"required": True, "content": content}}


SPEC_BODY = spec_body(EXAMPLE)

routes = APIRouter(tags=["maps"])


async def _demanded(call: Call, map_id: str, demand: Demand) -> Record:
    record = await looked_up(call, service_of(call).maps.get, map_id)
    if demand.require and record["enumeration"]["backend"] != "gpu":
        job_id = await run_in_threadpool(queue_of(call).verify_on_gpu, map_id)
        return await outcome(call, job_id, demand.wait)
    return record


@routes.post("/maps", responses=MAY_WAIT, openapi_extra=SPEC_BODY)
async def derive_map(call: Call, options: Annotated[Options, Query()]) -> Record:
    """Gives the map of a spec, from the cache or from a new derivation."""
    request = options.request(parse_spec(await read_body(call, MAX_POINT_BYTES)))
    service, queue = service_of(call), queue_of(call)
    key = queue.key(request)
    cached = None if request.refresh else await looked_up(call, service.maps.find, key)
    if cached and request.satisfied_by(cached):
        return cached
    if not cached:
        await inspecting(call, service.inspect, request)
    job_id = await run_in_threadpool(queue.derive, request)
    return await outcome(call, job_id, options.wait) | {"cached": bool(cached)}


@routes.get("/maps")
def list_maps(call: Call, paging: Annotated[Paging, Query()]) -> Page:
    """Newest first."""
    items, cursor = service_of(call).maps.page(paging.limit, paging.before)
    return Page(items=items, next=cursor)


@routes.get("/maps/{map_id}", responses=MAY_WAIT)
async def get_map(call: Call, map_id: str, demand: Annotated[Demand, Query()]) -> Record:
    return await _demanded(call, map_id, demand)


def immutable(call: Call, tag: str, text: str) -> Response:
    headers = {"ETag": f'"{tag}"', "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
    known = [t.strip().removeprefix("W/") for t in call.headers.get("if-none-match", "").split(",")]
    if headers["ETag"] in known or "*" in known:
        return Response(status_code=304, headers=headers)
    return PlainTextResponse(text, headers=headers)


@routes.get("/maps/{map_id}/source", response_class=PlainTextResponse, responses=MAY_WAIT)
async def get_source(call: Call, map_id: str, query: Annotated[SourceQuery, Query()]) -> Response:
    """The header, or a module. An id always gives the same bytes."""
    if query.require:
        await _demanded(call, map_id, query)
    if query.lang == "c":
        return immutable(call, map_id, await call.app.state.headers.read(map_id))
    source = await run_in_threadpool(service_of(call).source, map_id, query.lang)
    return immutable(call, f"{map_id}-{query.lang}", source)


@routes.get("/maps/{map_id}/kernel", response_class=PlainTextResponse)
def get_kernel(call: Call, map_id: str) -> Response:
    """The header, followed by the kernel whose execution was measured."""
    return immutable(
        call, f"{map_id}-kernel", service_of(call).maps.source(map_id, with_kernel=True)
    )


@routes.get("/maps/{map_id}/certificate", response_class=PlainTextResponse)
def get_certificate(call: Call, map_id: str) -> Response:
    """The proof's queries, as SMT-LIB."""
    return immutable(call, f"{map_id}-certificate", service_of(call).maps.certificate(map_id))


@routes.get("/maps/{map_id}/benchmarks")
def get_benchmarks(call: Call, map_id: str) -> list[Record]:
    """What `snugmap bench` stored for this map, newest first."""
    return service_of(call).maps.benchmarks(map_id)


@routes.get("/maps/{map_id}/attempts")
def get_map_attempts(call: Call, map_id: str) -> list[Record]:
    maps = service_of(call).maps
    return maps.attempts(MAX_ATTEMPTS, map_id=maps.get(map_id)["id"])

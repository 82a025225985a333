"""The routes for build tools, which want a spec's source in as few steps as can be."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from snugmap.errors import Busy, SnugmapError
from snugmap.web.context import service_of
from snugmap.web.jobs import MAY_WAIT, NotReady
from snugmap.web.maps import SPEC_BODY, derive_map
from snugmap.web.schemas import Options, Problem

routes = APIRouter(tags=["builds"])


class SourceOptions(Options):
    lang: Literal["c", "python", "triton"] = "c"
    wait: float = Field(600, ge=0, le=600, description="Seconds to wait before answering 429.")


class Outcome(BaseModel):
    state: Literal["succeeded", "failed"]
    map_id: str | None = None
    error: Problem | None = None


@routes.post("/maps/source", response_class=PlainTextResponse, openapi_extra=SPEC_BODY)
async def derive_source(call: Call, options: Annotated[SourceOptions, Query()]) -> Response:
    """Gives a spec's source. Nothing else has a status of success: it is 429 until it is ready."""
    try:
        record = await derive_map(call, options)
    except NotReady as pending:
        job = f"job {pending.job['id']} ({pending.job['stage'] or pending.job['state']})"
        raise Busy(f"the map is not ready; {job} goes on, so ask again") from None
    source = await run_in_threadpool(service_of(call).source, record["id"], options.lang)
    headers = {"Content-Location": f"/v1/maps/{record['id']}/source?lang={options.lang}"}
    return PlainTextResponse(source, headers=headers | {"X-Content-Type-Options": "nosniff"})


@routes.put("/builds", responses=MAY_WAIT, openapi_extra=SPEC_BODY)
async def derive_for_cmake(call: Call, options: Annotated[Options, Query()]) -> Outcome:
    """As `POST /v1/maps`, for CMake, which cannot POST or read the body of a failure."""
    try:
        return Outcome(state="succeeded", map_id=(await derive_map(call, options))["id"])
    except SnugmapError as error:
        return Outcome(state="failed", error=Problem(**error.document()))

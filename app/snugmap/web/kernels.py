"""The routes of kernels."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from snugmap.kernel.spec import MAX_KERNEL_BYTES, parse_kernel
from snugmap.kernels import Kernels
from snugmap.store.record import Record
from snugmap.web.body import read_body
from snugmap.web.context import inspecting, looked_up, queue_of, service_of
from snugmap.web.jobs import MAY_WAIT, succeeded
from snugmap.web.maps import immutable, spec_body
from snugmap.web.schemas import KernelOptions, KernelSourceQuery, Page, Paging

_EXAMPLE = {
    "name": "gaps",
    "geometry": "condensed_pairs",
    "inputs": {"x": "f32[n]"},
    "outputs": {"gap": "f32[packed]"},
    "formula": "gap[i, j] = abs(x[i] - x[j])",
}

routes = APIRouter(tags=["kernels"])


@routes.post("/kernels", responses=MAY_WAIT, openapi_extra=spec_body(_EXAMPLE))
async def build_kernel(call: Call, options: Annotated[KernelOptions, Query()]) -> Record:
    """Gives the verified kernel of a formula, from the cache or newly made."""
    request = options.request(parse_kernel(await read_body(call, MAX_KERNEL_BYTES)))
    kernels = Kernels(service_of(call))
    if cached := await looked_up(call, kernels.cached, request):
        return cached
    await inspecting(call, kernels.inspect, request)
    job_id = await run_in_threadpool(queue_of(call).build_kernel, request)
    job = await succeeded(call, job_id, options.wait)
    return await looked_up(call, kernels.store.get, job["kernel_id"]) | {"cached": False}


@routes.get("/kernels")
def list_kernels(call: Call, paging: Annotated[Paging, Query()]) -> Page:
    """Newest first."""
    items, cursor = Kernels(service_of(call)).store.page(paging.limit, paging.before)
    return Page(items=items, next=cursor)


@routes.get("/kernels/{kernel_id}")
def get_kernel_record(call: Call, kernel_id: str) -> Record:
    return Kernels(service_of(call)).store.get(kernel_id)


@routes.get("/kernels/{kernel_id}/source", response_class=PlainTextResponse)
def get_kernel_source(
    call: Call, kernel_id: str, query: Annotated[KernelSourceQuery, Query()]
) -> Response:
    """An id always gives the same bytes."""
    source = Kernels(service_of(call)).source(kernel_id, query.lang)
    return immutable(call, f"{kernel_id}-{query.lang}", source)

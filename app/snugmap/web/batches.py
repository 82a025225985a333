"""The routes of batches."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool

from snugmap.archive import zipped
from snugmap.domain.spec_lists import MAX_LIST_BYTES, read_list
from snugmap.request import MAX_BATCH
from snugmap.store.record import Record
from snugmap.web.body import json_body, read_body
from snugmap.web.context import inspecting, polled, queue_of, service_of
from snugmap.web.schemas import Batch, BatchOptions, Patience, Specs

_ZIP = "application/zip"
_ACCEPTED: dict[int | str, dict[str, Any]] = {202: {"model": Batch, "description": "Not done yet"}}

routes = APIRouter(tags=["batches"])


async def _awaited(call: Call, batch_id: str, wait: float) -> Record:
    return await polled(call, lambda: queue_of(call).batch(batch_id), lambda b: b["done"], wait)


@routes.post("/batches", response_model=Batch, responses=_ACCEPTED, openapi_extra=json_body(Specs))
async def add_batch(
    call: Call, answer: Response, options: Annotated[BatchOptions, Query()]
) -> Record:
    """Derives every spec. A bad one fails alone, and equal ones are derived once."""
    body = await read_body(call, MAX_LIST_BYTES)

    def submit() -> str:
        return queue_of(call).add_batch(options.requests(read_list(body, most=MAX_BATCH)))

    batch = await _awaited(call, await inspecting(call, submit), options.wait)
    answer.status_code = 200 if batch["done"] else 202
    answer.headers["Location"] = f"/v1/batches/{batch['id']}"
    return batch


@routes.get("/batches/{batch_id}", response_model=Batch)
async def get_batch(call: Call, batch_id: str, query: Annotated[Patience, Query()]) -> Record:
    """Its items, in the order given."""
    return await _awaited(call, batch_id, query.wait)


@routes.delete("/batches/{batch_id}", response_model=Batch)
def cancel_batch(call: Call, batch_id: str) -> Record:
    """Cancels the items that have not ended. Work that another client also wants goes on."""
    return queue_of(call).cancel_batch(batch_id)


@routes.get(
    "/batches/{batch_id}/archive", response_class=Response, responses={200: {"content": {_ZIP: {}}}}
)
async def get_archive(call: Call, batch_id: str, query: Annotated[Patience, Query()]) -> Response:
    """The headers of a batch that is done, and `index.json`."""
    batch = await _awaited(call, batch_id, query.wait)
    archive = await run_in_threadpool(zipped, batch, service_of(call).maps.source)
    name = {"Content-Disposition": f'attachment; filename="snugmap-{batch_id[:8]}.zip"'}
    return Response(archive, media_type=_ZIP, headers=name)

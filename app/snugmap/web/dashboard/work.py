"""The pages of jobs and batches. While one is not done, a script fetches its page again."""

from pathlib import PurePath
from typing import Any

from fastapi import Request as Call
from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from snugmap.domain.spec_lists import MAX_LIST_BYTES, Entry, entries_of_file, read_lines
from snugmap.errors import BadInput, SnugmapError, TooLarge
from snugmap.request import MAX_BATCH
from snugmap.store.gallery import catalogue
from snugmap.store.record import ACTIVE
from snugmap.web.context import inspecting, queue_of
from snugmap.web.dashboard.kernel_pages import spec_text
from snugmap.web.dashboard.map_page import SHOWN_ATTEMPTS
from snugmap.web.dashboard.pages import (
    csv_file,
    gallery_of,
    options_of,
    page,
    read_form,
    router,
    see,
    texts,
)
from snugmap.web.schemas import Options

_LISTED = 40
_COLUMNS = ("name", "state", "status", "map_id", "cached")

routes = router()


@routes.get("/jobs")
async def jobs_page(call: Call) -> Response:
    queue = queue_of(call)
    jobs = await run_in_threadpool(gallery_of(call).latest_jobs, _LISTED)
    counts = await run_in_threadpool(queue.jobs.counts)
    return await page(
        call, "jobs.html", jobs=jobs, counts=counts, workers=queue.crew.members, live=bool(counts)
    )


@routes.get("/jobs/{job_id}")
async def job_page(call: Call, job_id: str) -> Response:
    job, gallery = await run_in_threadpool(queue_of(call).get, job_id), gallery_of(call)
    if job["state"] == "succeeded":
        return see(f"/kernels/{job['kernel_id']}" if job["kernel_id"] else f"/maps/{job['map_id']}")
    request = await run_in_threadpool(gallery.job_request, job_id) or {}
    kernel = request.get("kernel")
    attempts = await run_in_threadpool(gallery.attempts, SHOWN_ATTEMPTS, job_id=job_id)
    return await page(
        call,
        "job.html",
        job=job,
        request=kernel or request,
        kernel_text=kernel and spec_text(kernel["spec"]),
        attempts=attempts,
        live=job["state"] in ACTIVE,
    )


@routes.post("/jobs/{job_id}/cancel")
def cancel_from_page(call: Call, job_id: str) -> Response:
    return see(f"/jobs/{queue_of(call).cancel(job_id)['id']}")


async def _batch_form(call: Call, fields: dict[str, str], status: int, **more: Any) -> Response:
    more["batches"] = await run_in_threadpool(gallery_of(call).latest_batches, _LISTED)
    more |= {"model": queue_of(call).model, "most": MAX_BATCH, "most_bytes": MAX_LIST_BYTES}
    return await page(call, "batches.html", status, fields=fields, **more)


@routes.get("/batches")
async def batches_page(call: Call, of: str = "") -> Response:
    whole = {"specs": "\n".join(catalogue()), "proposer": "solver"}
    return await _batch_form(call, whole if of == "catalogue" else {}, 200)


def _entries(files: list[tuple[str, bytes]], typed: str) -> list[Entry]:
    """No folder is passed, so no spec can name a file of the server's."""
    entries = []
    for name, data in files:
        entries += entries_of_file(PurePath(PurePath(name).name[-100:]), data)
        if len(entries) > MAX_BATCH:
            raise TooLarge(f"a batch has at most {MAX_BATCH:,} specs")
    lines = read_lines(typed.encode(), "typed")
    if lines and all(isinstance(entry.spec, BadInput) for entry in lines):
        whole = entries_of_file(PurePath("typed.toml"), typed.encode())  # one spec, or a list
        lines = lines if isinstance(whole[0].spec, BadInput) else whole
    if not entries + lines:
        raise BadInput("choose some files, or type some specs")
    return [
        Entry(origin, BadInput(f"{origin}: {spec}") if isinstance(spec, BadInput) else spec)
        for origin, spec in entries + lines
    ]


@routes.post("/batches")
async def submit_batch(call: Call) -> Response:
    form = await read_form(call, MAX_LIST_BYTES)
    fields, uploads = texts(form), form.getlist("files")
    files = [
        (f.filename, await f.read()) for f in uploads if isinstance(f, UploadFile) and f.filename
    ]
    await form.close()

    def submit() -> str:
        entries = _entries(files, fields.get("specs", ""))
        return queue_of(call).add_batch(options_of(Options, fields).requests(entries))

    try:
        return see(f"/batches/{await inspecting(call, submit)}")
    except SnugmapError as error:
        return await _batch_form(call, fields, error.http_status, error=str(error))


@routes.get("/batches/{batch_id}")
async def batch_page(call: Call, batch_id: str) -> Response:
    batch = await run_in_threadpool(queue_of(call).batch, batch_id)
    return await page(call, "batch.html", batch=batch, live=not batch["done"])


@routes.get("/batches/{batch_id}/results.csv")
def batch_results(call: Call, batch_id: str) -> Response:
    rows = [
        [*(item[key] for key in _COLUMNS), item["error"] and item["error"]["detail"]]
        for item in queue_of(call).batch(batch_id)["items"]
    ]
    return csv_file(f"snugmap-{batch_id[:8]}.csv", [(*_COLUMNS, "error"), *rows])


@routes.post("/batches/{batch_id}/cancel")
def cancel_batch_from_page(call: Call, batch_id: str) -> Response:
    return see(f"/batches/{queue_of(call).cancel_batch(batch_id)['id']}")

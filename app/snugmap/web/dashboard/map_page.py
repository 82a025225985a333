"""A map's page."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastapi import Request as Call
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from snugmap import measuring
from snugmap.bench.workloads import WORKLOADS
from snugmap.domain.spec import read_spec
from snugmap.errors import BadInput, SnugmapError
from snugmap.records import is_novel, predates_targets, stored_spec, tile_of, why_only_c
from snugmap.request import PROPOSERS, Request
from snugmap.store.record import Record
from snugmap.web.context import inspecting, queue_of, service_of
from snugmap.web.dashboard.easel import easel_of
from snugmap.web.dashboard.pages import download, gallery_of, page, router, see
from snugmap.web.dashboard.sources import Target, source_panel
from snugmap.web.dashboard.subject import Subject, View

SHOWN_ATTEMPTS = 1000
_TARGETS = {
    "c": Target("C, CUDA, HIP", "cuda", ".h"),
    "python": Target("Python", "python", ".py"),
    "triton": Target("Triton", "python", "_triton.py"),
    "kernel": Target("Measured kernel", "cuda", ".cu"),
}

routes = router()


def subject_of(record: Record) -> Subject:
    function = record["law"]["function"] if is_novel(record) else ""
    return Subject(stored_spec(record), record["limits"], tile_of(record), function)


async def explored(
    call: Call, subject: Subject, fields: Mapping[str, str], still: bool
) -> dict[str, Any]:
    """What explorer.html needs. If the wished size is at fault, the usual one stands in."""
    view, size_error = View(still=still), None
    try:
        view = View.of(fields, still)
        picture = await easel_of(call).ask(call, "picture", subject, view)
    except BadInput as error:
        if not any(key.startswith("size.") for key in fields):
            raise
        size_error = str(error)
        picture = await easel_of(call).ask(call, "picture", subject, replace(view, wishes={}))
    return {"subject": subject, "picture": picture, "view": view, "size_error": size_error}


async def _explorer(call: Call, record: Record, still: bool) -> dict[str, Any]:
    try:
        return await explored(call, subject_of(record), call.query_params, still)
    except SnugmapError as error:
        return {"picture_error": str(error)}


async def _source(call: Call, record: Record) -> dict[str, Any]:
    if record["withdrawn"]:
        return {}
    service, map_id = service_of(call), record["id"]
    stored = ["c", "kernel", *await run_in_threadpool(service.maps.targets, map_id)]

    async def read(lang: str) -> str:
        if lang in ("c", "kernel"):
            return await run_in_threadpool(service.maps.source, map_id, lang == "kernel")
        return await inspecting(call, service.source, map_id, lang)  # first run against the spec

    targets = {key: target for key, target in _TARGETS.items() if key in stored}
    panel = await source_panel(call, f"/maps/{map_id}", targets, read)
    return panel | {"only_c": "python" not in stored and why_only_c(record)}


def _history(call: Call, record: Record) -> dict[str, Any]:
    """Tiles share the attempts and the benchmarks of the map that they were added to."""
    gallery = gallery_of(call)
    base = gallery.entry(record["tiles"]["of"]) if "tiles" in record else record
    given = read_spec(base.get("given", base["spec"]))
    keys = {queue_of(call).key(Request(given, base["bits"], p)): p for p in PROPOSERS}
    latest: dict[str, Record] = {}
    for results in [] if base["withdrawn"] else gallery.benchmarks(base["id"]):
        workloads = latest.setdefault(results["device"], results)["workloads"]
        for name, workload in results["workloads"].items():
            workloads.setdefault(name, workload)
    return {
        "attempts": gallery.attempts(SHOWN_ATTEMPTS, map_id=base["id"]),
        "benchmarks": list(latest.values()),
        "asked_as": keys.get(base["request_key"]),
    }


async def _page(call: Call, map_id: str, status: int = 200, **more: Any) -> Response:
    record = await run_in_threadpool(gallery_of(call).entry, map_id)
    shape = record.get("sized", record["spec"])
    has_formula = "where" in shape and not record["withdrawn"]
    return await page(
        call,
        "map.html",
        status,
        record=record,
        spec=stored_spec(record),
        shape=shape,
        formula=await easel_of(call).extra(call, "formula", read_spec(shape))
        if has_formula
        else None,
        is_old=predates_targets(record),
        workloads=WORKLOADS,
        **await _explorer(call, record, still=True),
        **await _source(call, record),
        **await run_in_threadpool(_history, call, record),
        **more,
    )


@routes.get("/maps/{map_id}")
async def map_page(call: Call, map_id: str) -> Response:
    return await _page(call, map_id)


@routes.get("/maps/{map_id}/explorer")
async def map_explorer(call: Call, map_id: str) -> Response:
    record = await run_in_threadpool(gallery_of(call).entry, map_id)
    return await page(call, "explorer.html", **await _explorer(call, record, still=False))


@routes.get("/maps/{map_id}/source")
async def map_source(call: Call, map_id: str) -> Response:
    record = await run_in_threadpool(gallery_of(call).entry, map_id)
    return await page(call, "source.html", record=record, **await _source(call, record))


@routes.get("/maps/{map_id}/spec.json")
def map_spec(call: Call, map_id: str) -> Response:
    record = gallery_of(call).entry(map_id)
    text = json.dumps(record.get("given", record["spec"])) + "\n"
    return download(text, f"{record['name']}.json", "application/json")


@routes.post("/maps/{map_id}/benchmark")
async def benchmark_map(call: Call, map_id: str) -> Response:
    """It waits in line with the checks."""
    service, line = service_of(call), call.app.state.checks
    record = await run_in_threadpool(service.maps.get, map_id)
    if "tiles" in record:
        record = await run_in_threadpool(service.maps.get, record["tiles"]["of"])
    try:
        await line.serve(
            call,
            lambda progress: line.take_turn(
                progress,
                lambda: measuring.bench(service, record, ["map", "write"], {}, False, progress),
            ),
        )
    except SnugmapError as error:
        return await _page(call, map_id, error.http_status, bench_error=str(error))
    return see(f"/maps/{map_id}#speed")

"""The forms that submit a geometry and check a map. Each hands over to its REST route."""

import json
from typing import Any

from fastapi import Request as Call
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from snugmap.check import SECONDS
from snugmap.domain.points import MAX_POINT_BYTES
from snugmap.errors import SnugmapError
from snugmap.store.gallery import catalogue
from snugmap.web.checks import check_map
from snugmap.web.context import queue_of, service_of
from snugmap.web.dashboard.map_page import explored
from snugmap.web.dashboard.pages import (
    gallery_of,
    options_of,
    page,
    read_form,
    router,
    see,
    texts,
    with_body,
)
from snugmap.web.dashboard.spec_form import (
    FORMS,
    Fields,
    fields_of,
    opening_fields,
    spec_of,
    spec_of_text,
)
from snugmap.web.dashboard.subject import Subject
from snugmap.web.drafts import describe_geometry
from snugmap.web.jobs import NotReady
from snugmap.web.maps import derive_map
from snugmap.web.schemas import CheckOptions, Options

_MAX_BYTES = 2 * MAX_POINT_BYTES  # beyond a field's own limit, so that its refusal keeps the input
_LANGUAGES = {"code": "From the text", "map.c": "C", "map.cpp": "C++", "map.cu": "CUDA"}
_LANGUAGES |= {"map.py": "Python"}
_FLOAT_ROOT = """\
__device__ void map(unsigned k, int n, int *i, int *j) {
    int row = (int)((sqrtf(8.0f * k + 1.0f) - 1.0f) / 2.0f);
    *i = row;
    *j = k - (unsigned long long)row * (row + 1) / 2;
}
"""

routes = router()


def _as_json(call: Call, document: object) -> Call:
    return with_body(call, json.dumps(document).encode())


async def _spec_fields(call: Call) -> Fields:
    fields = texts(await read_form(call, _MAX_BYTES))
    return fields if fields.get("form") in FORMS else fields | {"form": "spec"}


async def _preview(call: Call, fields: Fields, still: bool) -> dict[str, Any]:
    if fields["form"] == "words":
        return {}
    try:
        subject = Subject(await run_in_threadpool(spec_of, fields))
        return await explored(call, subject, fields, still)
    except SnugmapError as error:
        return {"picture_error": str(error)}


async def _form(call: Call, fields: Fields, status: int = 200, **more: Any) -> Response:
    more |= await _preview(call, fields, still=True)
    more |= {"model": queue_of(call).model, "can_draft": service_of(call).model_name}
    return await page(call, "new.html", status, fields=fields, forms=FORMS, **more)


@routes.get("/new")
async def new_page(call: Call, form: str = "", name: str = "", like: str = "") -> Response:
    if not like:
        return await _form(call, opening_fields(form, name))
    record = await run_in_threadpool(gallery_of(call).entry, like)
    return await _form(call, fields_of(record.get("given", record["spec"])))


@routes.post("/new/preview")
async def preview(call: Call) -> Response:
    facts = await _preview(call, await _spec_fields(call), still=False)
    return await page(call, "explorer.html", is_preview=True, **facts)


@routes.post("/new")
async def submit_geometry(call: Call) -> Response:
    fields = await _spec_fields(call)
    if fields.get("do") == "preview":
        return await _form(call, fields)
    try:
        if fields["form"] == "words":
            draft = await describe_geometry(_as_json(call, {"words": fields.get("text", "")}))
            return await _form(call, fields_of(draft["spec"]), draft=draft)
        options = options_of(Options, fields, wait=0)
        spec = await run_in_threadpool(spec_of, fields)
        record = await derive_map(_as_json(call, spec.document()), options)
    except NotReady as waiting:
        return see(f"/jobs/{waiting.job['id']}")
    except SnugmapError as error:
        return await _form(call, fields, error.http_status, error=str(error))
    return see(f"/maps/{record['id']}")


async def _check_form(call: Call, fields: Fields, status: int = 200, **more: Any) -> Response:
    more |= {"languages": _LANGUAGES, "names": catalogue(), "usual": SECONDS}
    return await page(call, "check.html", status, fields=fields, **more)


@routes.get("/check")
async def check_page(call: Call, like: str = "") -> Response:
    if not like:
        example = {"spec": "lower_triangle", "code": _FLOAT_ROOT, "bits": "32"}
        return await _check_form(call, example)
    record = await run_in_threadpool(gallery_of(call).entry, like)
    spec = json.dumps(record.get("sized", record["spec"]))
    return await _check_form(call, {"spec": spec, "bits": str(record["bits"])})


@routes.post("/check")
async def submit_check(call: Call) -> Response:
    fields = texts(await read_form(call, _MAX_BYTES))
    try:
        options, text = options_of(CheckOptions, fields), fields.get("spec", "").strip()
        spec = await run_in_threadpool(spec_of_text, text)
        submission = {
            "spec": text if text in catalogue() else spec.document(),
            "code": fields.get("code", ""),
            "filename": fields.get("filename", "code"),
        }
        report = await check_map(_as_json(call, submission), options)
    except SnugmapError as error:
        return await _check_form(call, fields, error.http_status, error=str(error))
    return await _check_form(call, fields, report=report)

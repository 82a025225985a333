"""The list of kernels, the form that submits one, and a kernel's page."""

import tomllib
from functools import cache
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool

from snugmap.builds.lock import toml_lines, toml_value
from snugmap.errors import SnugmapError
from snugmap.kernel.spec import MAX_KERNEL_BYTES
from snugmap.kernels import Kernels
from snugmap.resources import resource_folder
from snugmap.store.record import Record
from snugmap.tune.cards import CARDS
from snugmap.web.context import inspecting, service_of
from snugmap.web.dashboard.easel import easel_of
from snugmap.web.dashboard.gallery import PAGE
from snugmap.web.dashboard.pages import options_of, page, read_form, router, see, texts, with_body
from snugmap.web.dashboard.sources import Target, source_panel
from snugmap.web.jobs import NotReady
from snugmap.web.kernels import build_kernel
from snugmap.web.schemas import KernelOptions

_TARGETS = {
    "cuda": Target("CUDA", "cuda", ".cuh"),
    "cupy": Target("CuPy", "python", ".py"),
    "opencl": Target("OpenCL", "c", ".cl"),
    "triton": Target("Triton", "python", "_triton.py"),
}
_DEVICES = {key: card.name for key, card in CARDS.items()} | {"cpu": "A CPU"}
_FIRST_EXAMPLE = "pairwise_distance"
_MAX_BYTES = 4 * MAX_KERNEL_BYTES  # beyond a spec's own limit, so that its refusal keeps the input

routes = router()


@cache
def _examples() -> dict[str, Record]:
    """By name: the keys of each, and its text."""
    files = sorted(resource_folder("examples").glob("*.toml"))
    specs = (tomllib.loads(text := path.read_text()) | {"text": text} for path in files)
    return {spec["name"]: spec for spec in specs if "formula" in spec}


def spec_text(document: Record) -> str:
    """As TOML, with the formula's lines as they were written."""
    formula = "\n".join(toml_value(line)[1:-1] for line in document["formula"].split("\n"))
    head = toml_lines({"name": document["name"]})
    tables = [
        "\n".join([f"[{key}]", *toml_lines(document[key])])
        for key in ("geometry", "axes", "inputs", "outputs")
        if document[key]
    ]
    return "\n\n".join([*head, f'formula = """\n{formula}"""', *tables]) + "\n"


def _kernels(call: Call) -> Kernels:
    return Kernels(service_of(call))


@routes.get("/kernels")
async def kernels_page(
    call: Call, before: Annotated[int | None, Query(ge=0, lt=2**31)] = None
) -> Response:
    records, older = await run_in_threadpool(_kernels(call).store.page, PAGE, before)
    facts: dict[str, Any] = {"records": records, "older": older, "before": before}
    return await page(call, "kernels.html", examples=_examples(), **facts)


async def _form(call: Call, fields: dict[str, str], status: int = 200, **more: Any) -> Response:
    more |= {"examples": _examples(), "devices": _DEVICES}
    return await page(call, "new_kernel.html", status, fields=fields, **more)


@routes.get("/kernels/new")
async def new_kernel_page(call: Call, example: str = "", like: str = "") -> Response:
    if like:
        record = await run_in_threadpool(_kernels(call).store.get, like)
        return await _form(call, {"text": spec_text(record["spec"]), "bits": str(record["bits"])})
    example = example if example in _examples() else _FIRST_EXAMPLE
    return await _form(call, {"text": _examples()[example]["text"]}, example=example)


@routes.post("/kernels/new")
async def submit_kernel(call: Call) -> Response:
    fields = texts(await read_form(call, _MAX_BYTES))
    if fields.get("do") == "edit":
        return await _form(call, fields)
    try:
        options = options_of(KernelOptions, fields, wait=0)
        spec = fields.get("text", "").encode(errors="replace")
        record = await build_kernel(with_body(call, spec), options)
    except NotReady as waiting:
        return see(f"/jobs/{waiting.job['id']}")
    except SnugmapError as error:
        return await _form(call, fields, error.http_status, error=str(error))
    return see(f"/kernels/{record['id']}")


async def _source(call: Call, kernel_id: str) -> dict[str, Any]:
    async def read(lang: str) -> str:
        return await inspecting(call, _kernels(call).source, kernel_id, lang)

    return await source_panel(call, f"/kernels/{kernel_id}", _TARGETS, read)


@routes.get("/kernels/{kernel_id}")
async def kernel_page(call: Call, kernel_id: str) -> Response:
    record = await run_in_threadpool(_kernels(call).store.get, kernel_id)
    drawings = [await easel_of(call).extra(call, "layouts", each) for each in record["layouts"]]
    source = await _source(call, record["id"])
    return await page(call, "kernel.html", record=record, drawings=drawings, **source)


@routes.get("/kernels/{kernel_id}/source")
async def kernel_source(call: Call, kernel_id: str) -> Response:
    record = await run_in_threadpool(_kernels(call).store.get, kernel_id)
    return await page(call, "source.html", record=record, **await _source(call, record["id"]))

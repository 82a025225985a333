"""The form that splits work, and the plan that it gives. Plans are not stored."""

import json
import re
from functools import cache
from typing import Any

from fastapi import Request as Call
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from snugmap.domain.spec_lists import spec_of_value
from snugmap.errors import SnugmapError
from snugmap.resources import resource_folder
from snugmap.split.request import MAX_WORK_BYTES, Work, parse_work
from snugmap.store.record import Record
from snugmap.tune.cards import CARDS
from snugmap.web.dashboard.easel import easel_of
from snugmap.web.dashboard.pages import download, options_of, page, read_form, router, texts
from snugmap.web.dashboard.studio.ranks import Ranks, skyline
from snugmap.web.splits import SplitOptions, planned

_DEVICES = {key: card.name for key, card in CARDS.items()} | {"cpu": "A CPU"}
_EXAMPLES = {
    "lower_triangle": "n=100000",
    "sliding_window": "n=1000000 w=4096",
    "tetrahedron": "n=5000",
    "menger": "level=6",
    "nbody": "n=1000000",
    "masked_attention": "n=100000 w=4096",
    "normalised_distances": "n=100000",
    "matrix_chain": "n=20000",
}
_MAX_BYTES = 2 * MAX_WORK_BYTES  # beyond a spec's own limit, so that its refusal keeps the input

routes = router()


@cache
def _text_of(example: str) -> str:
    path = resource_folder("examples") / f"{example}.toml"
    return path.read_text() if path.exists() else example


def _work(text: str) -> Work:
    if not re.fullmatch(r"\w*", name := text.strip()):
        return parse_work(text.encode(errors="replace"))
    geometry = spec_of_value(name)
    return Work(geometry.name, geometry)


async def _form(call: Call, fields: dict[str, str], status: int = 200, **more: Any) -> Response:
    more |= {
        "examples": _EXAMPLES,
        "devices": _DEVICES,
        "usual": options_of(SplitOptions, {}),
        "skyline": skyline,
    }
    return await page(call, "split.html", status, fields=fields, **more)


@routes.get("/splits")
async def split_page(call: Call, example: str = "") -> Response:
    example = example if example in _EXAMPLES else next(iter(_EXAMPLES))
    fields = {"text": _text_of(example), "size": _EXAMPLES[example], "nodes": "4", "gpus": "4"}
    return await _form(call, fields, example=example)


async def _stages(call: Call, record: Record, ranks: Ranks) -> list[Record]:
    """Each with its shards, and their picture unless an earlier stage has the same."""
    stages: list[Record] = []
    for number, stage in enumerate(record["stages"]):
        shards = [each for each in record["shards"] if each["stage"] == number]
        ends = [each["indices"][1] for each in shards if each["indices"]]
        cuts = (stage["geometry"], stage["size"], [each["boxes"] for each in shards], ends)
        like = next((each["name"] for each in stages if each["cuts"] == cuts), None)
        picture = None if like else await easel_of(call).extra(call, "shards", *cuts, ranks)
        stages.append(stage | {"shards": shards, "cuts": cuts, "like": like, "picture": picture})
    return stages


@routes.post("/splits")
async def submit_split(call: Call) -> Response:
    fields = texts(await read_form(call, _MAX_BYTES))
    try:
        device = fields.get("device", "h100") if fields.get("do") == "program" else None
        options = options_of(SplitOptions, fields, program=device)
        work = await run_in_threadpool(_work, fields.get("text", ""))
        record = await planned(call, work, options)
    except SnugmapError as error:
        return await _form(call, fields, error.http_status, error=str(error))
    if device:
        return download(record["program"], f"{record['name']}_mpi.py", "text/x-python")
    if fields.get("do") == "json":
        return download(json.dumps(record), f"{record['name']}_plan.json", "application/json")
    ranks, arrays = Ranks(options.nodes, options.gpus), record["arrays"].items()
    homes = await run_in_threadpool(
        lambda: {name: ranks.homes(**each) for name, each in arrays if each["owners"]}
    )
    facts: Record = {"stages": await _stages(call, record, ranks), "homes": homes, "ranks": ranks}
    return await _form(call, fields, record=record, runnable=bool(work.kernels), **facts)

"""The comparison of models, from the trials that `snugmap evaluate` stored."""

from collections import defaultdict

from fastapi import Request as Call
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from snugmap.evaluate.summary import FIGURES, figures, is_exact, label, summarise
from snugmap.store.record import Record
from snugmap.store.trials import Trials
from snugmap.web.context import service_of
from snugmap.web.dashboard.pages import csv_file, page, router

_EXPORTED: tuple[str, ...] = (
    "suite",
    "domain",
    "points",
    "seed",
    "proposer",
    "model",
    "protocol",
    "accepted",
)
_EXPORTED += ("ordered", "any_order", "prompt_tokens", "completion_tokens")
_EXPORTED += ("seconds", "joules", "energy_method")

routes = router()


def _comparison(call: Call) -> Record:
    trials = Trials(service_of(call).engine).all()
    groups, grids = defaultdict(list), defaultdict[str, Record](dict)
    for row in summarise(trials):
        texts = {"label": label(row), "figures": figures(row)}
        groups[row["suite"], row["points"]].append(row | texts)
    for trial in trials:
        by_domain = grids[trial["suite"]].setdefault(label(trial), {})
        by_domain.setdefault(trial["domain"], []).append(is_exact(trial))
    domains = {
        suite: list(dict.fromkeys(name for row in grid.values() for name in row))
        for suite, grid in grids.items()
    }
    return {"heads": FIGURES, "groups": groups, "grids": grids, "domains": domains}


@routes.get("/models")
async def models_page(call: Call) -> Response:
    return await page(call, "models.html", **await run_in_threadpool(_comparison, call))


@routes.get("/models/trials.csv")
def trials_file(call: Call) -> Response:
    rows = ([trial[key] for key in _EXPORTED] for trial in Trials(service_of(call).engine).all())
    return csv_file("snugmap-trials.csv", [_EXPORTED, *rows])

"""The log and the metrics of calls, and the server's health."""

import logging
import time
from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi import Request as Call
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from snugmap import __version__
from snugmap.errors import Unavailable
from snugmap.jobs.queue import ROLES
from snugmap.logs import log
from snugmap.store.database import ping
from snugmap.store.record import ACTIVE
from snugmap.web.context import queue_of, service_of

_SECONDS = Histogram(
    "snugmap_call_seconds",
    "The time that calls took.",
    ["call", "status"],
    buckets=(0.001, 0.005, 0.02, 0.05, 0.25, 1, 5, 30, 120, 600),
)

open_routes = APIRouter(tags=["monitoring"])
routes = APIRouter(tags=["monitoring"])


class Observer:
    """Neither a query nor a header is logged. A read that succeeds is logged only at `debug`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            seconds, method = time.perf_counter() - began, scope["method"]
            _SECONDS.labels(getattr(scope.get("endpoint"), "__name__", "other"), status).observe(
                seconds
            )
            level = logging.DEBUG if method == "GET" and status < 400 else logging.INFO
            facts = {"method": method, "path": scope["path"][:200], "status": status}
            log("call", level, seconds=round(seconds, 4), **facts)


class _Stored(Collector):
    """These figures are of the whole database, so every server gives the same."""

    def __init__(self, call: Call) -> None:
        self._maps, self._queue = service_of(call).maps, queue_of(call)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily(
            "snugmap_jobs", "Jobs that have not ended.", labels=["role", "state"]
        )
        workers = GaugeMetricFamily("snugmap_workers", "Live workers.", labels=["role"])
        counts, members = self._queue.jobs.counts(), self._queue.crew.members.values()
        for role in ROLES:
            workers.add_metric([role], sum(role in facts["roles"] for facts in members))
            for state in ACTIVE:
                jobs.add_metric([role, state], counts.get((role, state), 0))
        yield from (
            jobs,
            workers,
            GaugeMetricFamily("snugmap_maps", "Stored maps.", self._maps.count()),
        )


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(call: Call) -> Response:
    """For Prometheus."""
    text = generate_latest(REGISTRY) + generate_latest(_Stored(call))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@open_routes.get("/healthz")
def health(call: Call) -> dict[str, str]:
    """503 while the database cannot be used. It needs no token, so it names no cause."""
    if not ping(service_of(call).engine):
        raise Unavailable("the database cannot be used")
    return {"status": "ok", "version": __version__}

"""What the routes reach through a call."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool

from snugmap.errors import Busy
from snugmap.jobs.queue import JobQueue
from snugmap.service import Service
from snugmap.store.record import Record

MAX_WAITING = 256
_POLL_SECONDS = 0.05

Result = TypeVar("Result")


def service_of(call: Call) -> Service:
    service: Service = call.app.state.service
    return service


def queue_of(call: Call) -> JobQueue:
    queue: JobQueue = call.app.state.queue
    return queue


async def looked_up(call: Call, query: Callable[..., Result], *arguments: Any) -> Result:
    """For a read by key. SQLite answers one sooner than a thread could be handed it."""
    if service_of(call).engine.name == "sqlite":
        return query(*arguments)
    return await run_in_threadpool(query, *arguments)


async def inspecting(call: Call, work: Callable[..., Result], *arguments: Any) -> Result:
    """For a look at a geometry in a child process. These take turns, apart from the look-ups."""
    turns: CapacityLimiter = call.app.state.inspections
    if turns.statistics().tasks_waiting >= MAX_WAITING:
        raise Busy(f"{MAX_WAITING} geometries are waiting to be read; try later, or send a batch")
    return await to_thread.run_sync(work, *arguments, limiter=turns)


async def polled(
    call: Call, read: Callable[[], Record], ended: Callable[[Record], bool], wait: float
) -> Record:
    """Reads until it has ended, the time is up, the client has left or the server is stopping."""
    deadline = time.monotonic() + wait
    while True:
        began = time.monotonic()
        found = await run_in_threadpool(read)
        if ended(found) or time.monotonic() >= deadline:
            return found
        if call.app.state.closing() or await call.is_disconnected():
            return found
        await asyncio.sleep(min(1, max(_POLL_SECONDS, 20 * (time.monotonic() - began))))

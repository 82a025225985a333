"""The route that checks a hand-written map. Checks run one at a time, and are not stored."""

import asyncio
from collections.abc import Callable
from threading import Event, Lock
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from snugmap.check import function, procedure
from snugmap.check.report import Report, with_replacement
from snugmap.domain import spec
from snugmap.domain.spec_lists import spec_of_value
from snugmap.errors import Cancelled, Unavailable
from snugmap.service import Service
from snugmap.verifier import Progress
from snugmap.web.body import json_body, read_json
from snugmap.web.schemas import CheckOptions, Strict

MAX_AT_ONCE = 8  # one running, and the others waiting
_MAX_BYTES = spec.MAX_BYTES + 6 * function.MAX_BYTES  # JSON may spell a byte with six
_POLL_SECONDS = 0.05

Result = TypeVar("Result")


class Submission(Strict):
    spec: dict[str, Any] | str = Field(description="A spec, or a name from the catalogue.")
    code: str = Field(description="C, C++, CUDA or Python, with a function named `map`.")
    filename: str = Field("code", max_length=200, description="Its ending gives the language.")


class Line:
    """The checks and drafts that have been accepted and not yet answered."""

    def __init__(self) -> None:
        self._length = 0
        self._turn = Lock()

    def take_turn(self, progress: Progress, work: Callable[[], Result]) -> Result:
        while not self._turn.acquire(timeout=_POLL_SECONDS):
            progress(None)
        try:
            return work()
        finally:
            self._turn.release()

    async def serve(self, call: Call, work: Callable[[Progress], Result]) -> Result:
        """The work is cut off once the client has left or the server is stopping."""
        if self._length >= MAX_AT_ONCE:
            raise Unavailable(f"{MAX_AT_ONCE} checks or drafts are in hand; try again later")
        abandoned = Event()

        def progress(_: str | None) -> None:
            if call.app.state.closing():
                raise Unavailable("the server is stopping")
            if abandoned.is_set():
                raise Cancelled("the client has left")

        self._length += 1
        task = asyncio.ensure_future(run_in_threadpool(work, progress))
        try:
            while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
                if await call.is_disconnected():
                    abandoned.set()
            return task.result()
        finally:
            abandoned.set()
            self._length -= 1


routes = APIRouter(tags=["checks"])


@routes.post("/checks", openapi_extra=json_body(Submission))
async def check_map(call: Call, options: Annotated[CheckOptions, Query()]) -> Report:
    """Finds where a hand-written map breaks. Any verdict is answered 200."""
    given = await read_json(call, Submission, _MAX_BYTES)
    geometry = spec_of_value(given.spec)
    service: Service = call.app.state.service
    line: Line = call.app.state.checks

    def work(progress: Progress) -> Report:
        plain = (
            geometry
            if geometry.is_plain
            else line.take_turn(progress, lambda: service.resolve(geometry))
        )
        code = procedure.read(plain, given.code.encode(), given.filename)
        bits, seconds = int(options.bits), options.seconds
        return line.take_turn(
            progress, lambda: procedure.check(service, plain, code, bits, seconds, progress)
        )

    name = given.spec if isinstance(given.spec, str) else f"{geometry.name}.json"
    return with_replacement(await line.serve(call, work), name)

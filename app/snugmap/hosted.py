"""Keeps a model in a child process: it cannot stall the server, and can be cut off at once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

from snugmap.errors import BadInput, Unavailable, Undecided
from snugmap.isolate import Child, Heartbeat
from snugmap.propose.embedded import EmbeddedModel
from snugmap.propose.model import Backend, Question, Reply
from snugmap.run.energy import Energy
from snugmap.settings import LLM_SECONDS, Settings

_LOAD_SECONDS = 6 * 3600  # a large download on a slow line
_GRACE_SECONDS = 5  # so that a back end can report its own time-out, with the energy spent
_POLL_SECONDS = 0.05
# mistralrs caches 16 prompts whatever their length, and a long one takes most of a gigabyte.
_MAX_GROWTH = 5 << 30
_SHARES_MACHINE = {"same": True, "other": False, "": None}

_loaded: Backend  # in the child


def _load(backend: Backend) -> None:
    global _loaded
    backend.load()
    _loaded = backend


def _ask(question: Question) -> tuple[Reply | Unavailable, Energy]:
    meter = _loaded.meter()
    try:
        return _loaded.ask(question), meter.stop()
    except Unavailable as error:
        return error, meter.stop()


class HostedModel:
    """The process stays, so that the next derivation finds the model loaded. Threads take turns."""

    def __init__(self, backend: Backend, seconds: float = LLM_SECONDS) -> None:
        self.name, self.protocols = backend.name, backend.protocols
        self._backend, self._seconds = backend, seconds + _GRACE_SECONDS
        self._child: Child | None = None
        self._loaded_bytes = 0
        self._lock = RLock()

    @contextmanager
    def _turn(self, heartbeat: Heartbeat) -> Iterator[None]:
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            heartbeat()
        try:
            yield
        finally:
            self._lock.release()

    def load(self, heartbeat: Heartbeat) -> None:
        with self._turn(heartbeat):
            if self._child is None:
                call = f"loading {self.name}", f"{__name__}:_load", self._backend
                self._child = Child(*call, seconds=_LOAD_SECONDS, memory=None)
                self._result(self._child, heartbeat)
                self._loaded_bytes = self._child.resident_bytes()

    def _outgrown(self, child: Child) -> bool:
        return child.resident_bytes() - self._loaded_bytes > _MAX_GROWTH

    def ask(self, question: Question, heartbeat: Heartbeat) -> tuple[Reply | Unavailable, Energy]:
        with self._turn(heartbeat):
            self.load(heartbeat)
            assert self._child
            call = f"asking {self.name}", f"{__name__}:_ask", question
            self._child.call(*call, seconds=self._seconds)
            answer: tuple[Reply | Unavailable, Energy] = self._result(self._child, heartbeat)
            if self._outgrown(self._child):  # the next question loads it afresh
                self._child.close()
                self._child = None
            return answer

    def _result(self, child: Child, heartbeat: Heartbeat) -> Any:
        try:
            return child.result(heartbeat)
        except BaseException as error:
            child.close()
            self._child = None
            if isinstance(error, Undecided):
                raise Unavailable(str(error)) from error
            raise


def configured_model(settings: Settings) -> HostedModel | None:
    if (name := settings.model) is None:
        return None
    if not re.fullmatch(r"([1-9][0-9]{0,5})?", settings.llm_seconds):
        raise BadInput("SNUGMAP_LLM_SECONDS: must be a whole number from 1 to 999999")
    seconds = int(settings.llm_seconds or LLM_SECONDS)
    if not settings.llm_url:
        return HostedModel(EmbeddedModel(name), seconds)
    from snugmap.propose.server import ServerModel  # httpx is slow to import

    if (machine := settings.llm_machine.lower()) not in _SHARES_MACHINE:
        raise BadInput("SNUGMAP_LLM_MACHINE: must be `same` or `other`, or not be set")
    server = ServerModel(
        settings.llm_url, name, settings.llm_key, seconds, _SHARES_MACHINE[machine]
    )
    return HostedModel(server, seconds)

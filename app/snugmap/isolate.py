"""Runs solvers and native code in child processes that are limited, and can be killed."""

import multiprocessing
import os
import resource
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from threading import Thread
from typing import Any, Self

from snugmap.errors import Crashed, SnugmapError, Undecided

Heartbeat = Callable[[], None]  # called while waiting; it may raise, to cancel

MEMORY = 4 << 30
_POLL_SECONDS = 0.1

# Children fork from one clean process that has the solvers imported, and no threads or GPU state.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["snugmap.zygote"])


def warm_up() -> None:
    """Starts those imports in the background."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or the working folder's files could be imported
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # Ctrl-C is for the parent
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Child:
    """Calls `module:function`. It goes by name, so that the parent need not import the solvers."""

    def __init__(
        self, what: str, function: str, *args: Any, seconds: float, memory: int | None = MEMORY
    ) -> None:
        warm_up()
        self._pipe, theirs = _context.Pipe()
        self._process = _context.Process(target=_main, args=(theirs, memory), daemon=True)
        self._process.start()
        theirs.close()
        self.call(what, function, *args, seconds=seconds)

    def call(self, what: str, function: str, *args: Any, seconds: float) -> None:
        """Starts another call in the same process, once the last has given its result."""
        self._what, self._seconds = what, seconds
        self._deadline = time.monotonic() + seconds
        with suppress(OSError):  # `result` reports a process that has died
            self._pipe.send((function, args, seconds))

    def resident_bytes(self) -> int:
        return int(import_module("psutil").Process(self._process.pid).memory_info().rss)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._process.is_alive() and self._process.pid:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self._process.join()
        self._pipe.close()

    def result(self, heartbeat: Heartbeat) -> Any:
        next(as_finished([self], heartbeat))
        if not self._pipe.poll():
            raise Undecided(f"{self._what} did not finish in {self._seconds:g} s")
        try:
            failed, value = self._pipe.recv()
        except (EOFError, OSError) as error:
            self._process.join()
            code = self._process.exitcode or 0
            if code == -signal.SIGALRM:
                raise Undecided(f"{self._what} did not finish in {self._seconds:g} s") from error
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise Crashed(f"{self._what} ended without a result: {cause}") from error
        if failed:
            raise (
                Undecided(f"{self._what} ran out of memory")
                if isinstance(value, MemoryError)
                else value
            )
        return value


def as_finished(children: list[Child], heartbeat: Heartbeat) -> Iterator[Child]:
    """Yields each child once it has answered, died or run out of time."""
    waiting = list(children)
    while waiting:
        ready = wait([child._pipe for child in waiting], _POLL_SECONDS)
        heartbeat()
        for child in list(waiting):
            if child._pipe in ready or time.monotonic() > child._deadline:
                waiting.remove(child)
                yield child


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)


def _limit(kind: int, value: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _main(pipe: Connection, memory: int | None) -> None:
    os.setpgrp()  # so that a compiler dies with it
    os.dup2(2, 1)  # standard output is for results alone
    Thread(target=_die_with_parent, daemon=True).start()
    if memory:
        _limit(resource.RLIMIT_DATA, memory)
    _limit(resource.RLIMIT_CORE, 0)
    with suppress(EOFError, ConnectionError):
        while True:
            function, args, seconds = pipe.recv()
            signal.alarm(int(seconds) + 2)  # ends an orphan that holds the interpreter's lock
            outcome = _outcome(function, args)
            signal.alarm(0)
            pipe.send(outcome)


def _outcome(function: str, args: Any) -> tuple[bool, Any]:
    try:
        return False, resolve_name(function)(*args)
    except (SnugmapError, MemoryError) as error:
        return True, error
    except Exception:
        return True, RuntimeError(traceback.format_exc())

"""Has child processes run the studio's steps, and remembers what they gave."""

import os
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from queue import Empty, Full, LifoQueue
from typing import Any

from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool

from snugmap import __version__
from snugmap.errors import BadInput, Crashed, NoMap, SnugmapError, Undecided
from snugmap.isolate import Child
from snugmap.web.context import inspecting
from snugmap.web.dashboard.subject import Subject

_STEPS = {  # what each does, and the seconds that it has
    "picture": ("drawing it", 10),
    "thumbnail": ("drawing it", 10),
    "shards": ("drawing the shards", 20),
    "layouts": ("drawing the layouts", 10),
    "formula": ("working out the formula", 4),
    "highlighted": ("colouring the source", 4),
}
_REMEMBERED = 64  # answers
_IDLE, _CALLS = 2, 200  # children that are kept, and how often each is used


class Easel:
    def __init__(self, home: Path) -> None:
        self._folder = home / "thumbnails" / __version__
        self._idle = LifoQueue[tuple[Child, int]](_IDLE)
        self._answers = OrderedDict[str, Any]()

    def _run(self, step: str, *arguments: Any) -> Any:
        what, seconds = _STEPS[step]
        task = (what, f"{__package__}.studio.steps:{step}", *arguments)
        try:
            child, calls = self._idle.get_nowait()
            child.call(*task, seconds=seconds)
        except Empty:
            child, calls = Child(*task, seconds=seconds), 0
        is_sound = False
        try:
            answer, is_sound = child.result(lambda: None), True
            return answer
        except (BadInput, NoMap):
            is_sound = True
            raise
        except Crashed:
            if not calls:
                raise
        finally:
            if not (is_sound and calls < _CALLS and self._keep(child, calls + 1)):
                child.close()
        return self._run(step, *arguments)  # that child may have been killed while it was idle

    def _keep(self, child: Child, calls: int) -> bool:
        with suppress(Full):
            self._idle.put_nowait((child, calls))
            return True
        return False

    async def ask(self, call: Call, step: str, *arguments: Any, optional: bool = False) -> Any:
        """An optional step that runs out of time gives None, and is not tried again at once."""
        key = _digest(step, arguments)
        if key not in self._answers:
            try:
                answer = await inspecting(call, self._run, step, *arguments)
            except Undecided:
                if not optional:
                    raise
                answer = None
            self._answers[key] = answer
            if len(self._answers) > _REMEMBERED:
                self._answers.popitem(last=False)
        self._answers.move_to_end(key)
        return self._answers[key]

    async def extra(self, call: Call, step: str, *arguments: Any) -> Any:
        """Something that a page can do without."""
        with suppress(SnugmapError):
            return await self.ask(call, step, *arguments, optional=True)
        return None

    async def thumbnail(self, call: Call, subject: Subject) -> str:
        """Kept on disk, and shared by every map of one geometry."""
        shape = Subject(replace(subject.spec, name="", description=""), function=subject.function)
        path = self._folder / f"{_digest(shape)}.svg"
        with suppress(OSError):
            return await run_in_threadpool(path.read_text)
        drawn: str = await inspecting(
            call, self._run, "thumbnail", replace(shape, spec=subject.spec)
        )
        await run_in_threadpool(_save, path, drawn)
        return drawn


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]


def _save(path: Path, text: str) -> None:
    with suppress(OSError):  # it is only a cache
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.urandom(6).hex()}")
        partial.write_text(text)
        partial.replace(path)


def easel_of(call: Call) -> Easel:
    easel: Easel = call.app.state.easel
    return easel

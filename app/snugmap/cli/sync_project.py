"""Compares a project's files with its manifest and its lock, and brings them into step.

Every map is in hand before the first file changes, and the lock is written last.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from snugmap.builds.lock import Locked, digest, lock_text, read_lock
from snugmap.builds.manifest import Recipe, Wanted, lock_path, read_manifest
from snugmap.builds.paths import naming
from snugmap.cli.output import printable, say, show, write
from snugmap.cli.sync_maps import Supply, keeps_order
from snugmap.errors import BadInput, SnugmapError
from snugmap.settings import Settings


@dataclass(frozen=True)
class Wishes:
    update: bool
    reorder: bool
    only: list[str]
    force: bool

    def updates(self, wanted: Wanted) -> bool:
        return self.update and (not self.only or wanted.recipe.name in self.only)


@contextmanager
def sole_writer(manifest: Path) -> Iterator[None]:
    """The folder itself is locked, which leaves no file behind and needs no right to write."""
    with naming(manifest):
        folder = os.open(manifest.parent, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another sync in this folder")
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


class _Copies:
    """Of all that sync has written or replaced, in the data folder, by hash.

    They tell an output from another branch, or from a sync that was killed, from an edited one.
    Sync can do without them.
    """

    def __init__(self) -> None:
        self._folder = Settings.from_environment().home / "synced"

    def find(self, sha256: str) -> bytes | None:
        with suppress(OSError):
            if digest(content := (self._folder / sha256).read_bytes()) == sha256:
                return content
        return None

    def add(self, content: bytes) -> None:
        with suppress(OSError, BadInput):
            self._folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._folder.mkdir(exist_ok=True)
            write(self._folder / digest(content), content.replace(b"\r\n", b"\n"))


class Project:
    def __init__(self, manifest: Path) -> None:
        self.wanted = read_manifest(manifest)
        self._folder, self._lock = manifest.parent, lock_path(manifest)
        self._locked = read_lock(self._lock)
        self._orphans = sorted(self._locked.keys() - {each.output for each in self.wanted})

    def _read(self, output: str) -> bytes | None:
        path = self._folder / output
        with naming(path), suppress(FileNotFoundError):
            if path.exists() and not path.is_file():
                raise BadInput("is an output, so it must be a file")
            return path.read_bytes()
        return None

    def _digest(self, output: str) -> str | None:
        return None if (content := self._read(output)) is None else digest(content)

    def faults(self) -> Iterator[str]:
        for wanted in self.wanted:
            if fault := self._fault(wanted):
                yield f"{self._folder / wanted.output}: {fault}"
        for output in self._orphans:
            yield f"{self._folder / output}: is locked, but no longer in the manifest"

    def _fault(self, wanted: Wanted) -> str | None:
        if not (locked := self._locked.get(wanted.output)):
            return f"is not in {self._lock.name}"
        parts = zip(Recipe._fields, wanted.recipe, locked.recipe, strict=True)
        if changed := ["spec" if key == "input" else key for key, new, old in parts if new != old]:
            return f"is stale: the manifest has another {' and '.join(changed)}"
        if (found := self._digest(wanted.output)) is None:
            return "is missing"
        return None if found == locked.sha256 else "was edited, or is from another lock"

    def _earlier(self, wanted: Wanted) -> Locked | None:
        """The locked map that this one follows, though it may have moved or been renamed."""

        def likeness(locked: Locked) -> tuple[bool, ...]:
            here, old, new = locked.output == wanted.output, locked.recipe, wanted.recipe
            alike = old.input == new.input
            return old == new, alike and here, alike, here, old.name == new.name

        if (same := self._locked.get(wanted.output)) and same.recipe == wanted.recipe:
            return same
        best = max(self._locked.values(), key=likeness, default=None)
        return best if best and any(likeness(best)) else None

    def sync(self, wishes: Wishes, server: str | None) -> None:
        for name in set(wishes.only) - {each.recipe.name for each in self.wanted}:
            raise BadInput(f"--only: the manifest has no map named {name[:64]!r}")
        if not wishes.update and not any(self.faults()):
            say(f"{len(self.wanted)} up to date")
            return
        copies, supply = _Copies(), Supply(server)
        plan = [(wanted, self._earlier(wanted)) for wanted in self.wanted]
        kept = {
            wanted.output: replace(earlier, output=wanted.output)
            for wanted, earlier in plan
            if earlier and earlier.recipe == wanted.recipe and not wishes.updates(wanted)
        }
        self._protect(kept, copies, wishes.force)
        supply.prepare([wanted for wanted, _ in plan if wanted.output not in kept])
        maps, contents = {}, {}
        for wanted, earlier in plan:
            with naming(self._folder / wanted.output):
                if earlier and wanted.output in kept:
                    locked = kept[wanted.output]
                    content = self._at_hand(earlier, copies) or supply.restore(wanted, locked)
                else:
                    free = wishes.reorder and wishes.updates(wanted)
                    locked, content = supply.derive(wanted, None if free else earlier)
            maps[wanted.output], contents[wanted.output] = locked, content
        self._protect(maps, copies, wishes.force)
        for wanted, earlier in plan:
            self._warn_of_order(self._locked.get(wanted.output, earlier), maps[wanted.output])
        self._commit(maps, contents, copies)

    def _warn_of_order(self, before: Locked | None, after: Locked) -> None:
        if before and not keeps_order(before, after):
            say(
                f"warning: {self._folder / after.output}: its points or their order change, so an "
                "index may name another point. Data that the earlier map packed must be repacked"
            )

    def _at_hand(self, locked: Locked, copies: _Copies) -> bytes | None:
        content = self._read(locked.output)
        is_intact = content is not None and digest(content) == locked.sha256
        return content if is_intact else copies.find(locked.sha256)

    def _protect(self, maps: dict[str, Locked], copies: _Copies, force: bool) -> None:
        """Refuses to write these over anything that a person made."""
        refusals = []
        for output, new in () if force else maps.items():
            found, old = self._digest(output), self._locked.get(output)
            if found is None or found == new.sha256:
                continue
            if not old:
                refusals.append(f"{self._folder / output} was not written by sync")
            elif found != old.sha256 and not copies.find(found):
                refusals.append(f"{self._folder / output} was edited")
        if refusals:
            raise SnugmapError(f"{'; '.join(refusals)}. Move it away, or pass --force to lose it")

    def _commit(self, maps: dict[str, Locked], contents: dict[str, bytes], copies: _Copies) -> None:
        changed = [output for output, new in maps.items() if self._digest(output) != new.sha256]
        for output in (*changed, *self._orphans):
            if (old := self._locked.get(output)) and (content := self._at_hand(old, copies)):
                copies.add(content)
        for content in contents.values():
            copies.add(content)
        # These go first: where case is ignored, one of them may be the file of a new output.
        for output in self._orphans:
            path = self._folder / output
            if self._digest(output) == self._locked[output].sha256:
                with naming(path):
                    path.unlink()
                show(printable(f"removed  {path}") + "\n")
            elif path.exists():
                say(f"{path} was edited, so it stays, though it has left the manifest")
        written = [output for output, new in maps.items() if self._digest(output) != new.sha256]
        for output in written:
            path = self._folder / output
            with naming(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
            write(path, contents[output])
            show(printable(f"wrote    {path}  ({maps[output].status})") + "\n")
        if maps != self._locked:
            write(self._lock, lock_text(maps.values()))
        say(f"{len(written)} written, {len(maps) - len(written)} up to date")

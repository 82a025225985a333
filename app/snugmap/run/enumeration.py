"""Runs the checker over a bundle's trials."""

import math
import random
import reprlib
import time
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from snugmap.run.bundle import FRACTIONS, UNCOUNTED, Bundle, Trial
from snugmap.run.devices import Device, Kernels
from snugmap.run.tables import Built, build_table

_SIZE_SLOTS = 6
_NO_FAULT = -1  # all bits set, so that any failing start is lower
_FAULTS = (
    "map gives a point that the spec does not have there",
    "map's point does not come before the next index's point",
    "rank does not give the index back",
    "contains denies the point",
    "next does not give the following point, or a strip does not",
)


class Mismatch(Exception):
    """The emitted code disagrees with the spec."""


@dataclass
class _Checker:
    bundle: Bundle
    device: Device
    kernels: Kernels
    push: int = 0
    built: Built | None = None

    def _launch(
        self,
        kernel: str,
        trial: Trial,
        job: Sequence[int],
        out: list[int],
        starts: Sequence[int] = (),
    ) -> list[int]:
        padding = [0] * (_SIZE_SLOTS - len(trial.size))
        words = ([*trial.size, *padding, *job, 0, 0, 0, 0], [*starts, 0], out)
        buffers = [self.device.upload(array("q", part)) for part in words]
        state = [self.built.parameters, self.built.domain] if self.built else []
        work = 1 if kernel == "probe" else job[0]
        self.kernels.launch(f"snugmap_{kernel}", buffers + state, work)
        return self.device.download(buffers[-1])

    def _fail(self, trial: Trial, cause: str) -> Mismatch:
        size = ", ".join(
            f"{n}={v}" for n, v in zip(self.bundle.parameters, trial.size, strict=True)
        )
        if trial.lengths:
            size += f", lengths={reprlib.repr(trial.lengths)}"
        pushed = f" with estimates pushed {'up' if self.push > 0 else 'down'}" if self.push else ""
        return Mismatch(f"at {size or 'its one size'}{pushed}: {cause}")

    def _probe(self, trial: Trial, index: int) -> tuple[int | None, list[int]]:
        out = [0] * (2 + self.bundle.axes)
        accepted, count, *point = self._launch("probe", trial, [index, 0, 0, self.push], out)
        return count if accepted else None, point

    def _first_fault(
        self, trial: Trial, windows: int, length: int, starts: Sequence[int]
    ) -> tuple[int, int] | None:
        job = [windows, length, bool(starts), self.push]
        (code,) = self._launch("check", trial, job, [_NO_FAULT], starts)
        return None if code == _NO_FAULT else divmod(code, 32)

    def run(self, trial: Trial) -> int:
        """Gives the number of indices that it ran."""
        if self.bundle.table:
            self.built = None  # frees the last table first
            self.built = build_table(self.bundle, self.device, self.kernels, trial)
        count = self.built.count if self.built else self._probe(trial, -1)[0]
        if trial.count not in (count, UNCOUNTED) or (count is None and trial.box):
            said, wanted = (
                "a refusal" if n is None else "a count" if n < 0 else f"{n} points"
                for n in (count, trial.count)
            )
            raise self._fail(trial, f"init gives {said}, where {wanted} is right")
        if count is None:
            return 0
        if trial.box and not self.push:
            self._count_box(trial, count)
        if trial.count == UNCOUNTED and trial.indices:
            scaled = [(count - 1) * part // FRACTIONS for part in trial.indices if count]
            trial = replace(trial, indices=scaled)
        tile = self.bundle.tiles[self.device.backend]
        stretches = (range(index, index + trial.stretch, tile) for index in trial.indices or ())
        starts = sorted({index - index % tile for stretch in stretches for index in stretch})
        windows = -(-count // tile) if trial.indices is None else len(starts)
        if fault := self._first_fault(trial, windows, tile, starts):
            single = range(fault[0], min(count, fault[0] + tile + 1))
            index, kinds = self._first_fault(trial, len(single), 1, single) or fault
            cause = _FAULTS[(kinds & -kinds).bit_length() - 1]
            raise self._fail(
                trial, f"index {index} maps to {self._probe(trial, index)[1]}; {cause}"
            )
        if count and self.bundle.tile_samples and not self.push:
            self._count_cells(trial, count)
        for index, expected in trial.anchors:
            if (got := self._probe(trial, index)[1]) != list(expected):
                raise self._fail(trial, f"index {index} maps to {got}, where {expected} is right")
        return count if trial.indices is None else sum(min(tile, count - start) for start in starts)

    def _count_cells(self, trial: Trial, count: int) -> None:
        rng = random.Random(count)
        samples = {0, count - 1, *(rng.randrange(count) for _ in range(self.bundle.tile_samples))}
        (wrong,) = self._launch("cells", trial, [len(samples)], [0], sorted(samples))
        if wrong:
            raise self._fail(trial, f"{wrong} tiles or ranges disagree with a count of their cells")

    def _count_box(self, trial: Trial, count: int) -> None:
        axes = [(low, high - low + 1) for low, high in trial.box]
        job = [math.prod(width for _, width in axes[:-1]), *(n for axis in axes for n in axis)]
        members, wrong = self._launch("box", trial, job, [0, 0])
        if members != count:
            raise self._fail(trial, f"init gives {count} points, and brute force finds {members}")
        if wrong:
            raise self._fail(trial, f"contains disagrees with the spec on {wrong} points")


def enumerate_bundle(bundle: Bundle, device: Device, exhaustive: bool) -> dict[str, Any]:
    """Raises Mismatch at the first disagreement, which is at the smallest size that has one."""
    trials = bundle.trials + (bundle.exhaustive_trials if exhaustive else [])
    pushed_source = bundle.pushed_source if device.backend == "cpu" else None
    with ThreadPoolExecutor(1) as background:
        pushed = background.submit(device.build, pushed_source, False) if pushed_source else None
        checker = _Checker(bundle, device, device.build(bundle.source))
    start = time.perf_counter()
    counts = list(map(checker.run, trials))
    seconds = time.perf_counter() - start
    if not any(counts):
        raise Mismatch("no size that was tried has points that fit the index; try --bits 64")
    pushed_indices = 0
    if pushed:
        delicate = [trial for trial in trials if trial.small or trial.indices is not None]
        for direction in (-1, 1):
            pushed_indices += sum(
                map(_Checker(bundle, device, pushed.result(), direction).run, delicate)
            )
    whole = [count for trial, count in zip(trials, counts, strict=True) if trial.indices is None]
    return {
        "backend": device.backend,
        "device": device.name,
        "indices": sum(counts),
        "seconds": seconds,
        "sizes": len({(*t.size, *t.lengths) for t in trials if t.count is not None}),
        "largest_whole": max(whole, default=None),
        "exhaustive": exhaustive,
        "pushed_indices": pushed_indices,
    }

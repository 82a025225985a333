"""Lays out a table in shared memory, by counting the bank conflicts of every access to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from snugmap.kernel.layout import Layout, Swizzle

WARP, BANKS, WORD = 32, 32, 4

_SAMPLE = 4  # instructions that are tried first, since most layouts fail at once


@dataclass(frozen=True)
class Shared:
    """A table of `lines`, each of `depth` elements. Mode 0 of the layout is the line."""

    layout: Layout
    swizzle: Swizzle | None = None

    def __call__(self, line: Any, deep: Any) -> Any:
        offset = self.layout(line + self.layout.shape[0] * deep)
        return self.swizzle(offset) if self.swizzle else offset

    def __str__(self) -> str:
        return f"{self.swizzle} o {self.layout}" if self.swizzle else str(self.layout)

    @property
    def elements(self) -> int:
        unit = 1 << self.swizzle.bits + self.swizzle.base if self.swizzle else 1
        return -(-self.layout.cosize // unit) * unit


@dataclass(frozen=True)
class Access:
    """What each thread touches: arrays by instruction and thread, with a line of -1 for none."""

    what: str
    line: Any
    deep: Any
    width: int = 1  # elements that move together
    along: int = 0  # the mode that they lie along


def conflicts(shared: Shared, access: Access, element: int, limit: int | None = None) -> int | None:
    """The extra cycles; or None if the access is not aligned and contiguous.

    The hardware serves 128 bytes a cycle: all 32 lanes for words, and 8 of them for 16 bytes.
    Lanes that want one word share it, and different words of one bank take turns.
    """
    line, deep = (part[:limit] for part in np.broadcast_arrays(access.line, access.deep))
    offsets, active = shared(line, deep), line >= 0
    steps = (
        shared(line + n * (1 - access.along), deep + n * access.along) - n
        for n in range(access.width)
    )
    if (offsets % access.width)[active].any() or any((s != offsets)[active].any() for s in steps):
        return None
    lanes = min(WARP, BANKS * WORD // (element * access.width))
    units = np.where(active, offsets // access.width, -1)
    units = np.pad(units, ((0, 0), (0, -units.shape[1] % lanes)), constant_values=-1)
    units = np.sort(units.reshape(-1, lanes))
    distinct = (units >= 0) & (np.diff(units, prepend=-1) != 0)
    slots = np.arange(len(units))[:, None] * lanes + units % lanes
    turns = np.bincount(slots[distinct], minlength=units.size).reshape(-1, lanes).max(axis=1)
    return int(np.maximum(turns - 1, 0).sum())


def _candidates(lines: int, depth: int, fastest: int) -> Iterator[Shared]:
    """Plain; padded a little, which keeps offsets constant; swizzled; then padded by more."""
    run = (lines, depth)[fastest]

    def pitched(pitch: int) -> Layout:
        return Layout((lines, depth), (pitch, 1) if fastest else (1, pitch))

    pads = range(1, BANKS * (min(lines, depth) > 1))
    yield from (Shared(pitched(run + pad)) for pad in (0, *pads[: run // 8]))
    if run.bit_count() == 1 and min(lines, depth) > 1:
        for base in range(5):
            for bits in range(1, 6 - base):
                if (shift := max(run.bit_length() - 1, 5) - base) >= bits:
                    yield Shared(pitched(run), Swizzle(bits, base, shift))
    yield from (Shared(pitched(run + pad)) for pad in pads[run // 8 :])


Patterns = Callable[[int, int], Sequence[Access]]  # given the contiguous mode, and the widest move


def best_layout(
    lines: int, depth: int, element: int, patterns: Patterns, modes: Sequence[int]
) -> tuple[Shared, Sequence[Access], int]:
    """The first with no conflict, trying the widest accesses first; or else the best there is."""
    options = [(mode, patterns(mode, widest)) for widest in (4, 2, 1) for mode in modes]
    options.sort(key=lambda option: sum(len(each.line) for each in option[1]))
    found: list[tuple[int, int, Shared, Sequence[Access]]] = []
    for mode, accesses in options:
        for shared in _candidates(lines, depth, mode):
            if shared.elements > 2 * lines * depth + BANKS:
                continue
            sampled = [conflicts(shared, each, element, _SAMPLE) for each in accesses]
            if None in sampled:
                continue
            found.append((sum(filter(None, sampled)), len(found), shared, accesses))
            if not any(sampled) and all(conflicts(shared, each, element) == 0 for each in accesses):
                return shared, accesses, 0
    for *_, shared, accesses in sorted(found):
        if None not in (counts := [conflicts(shared, each, element) for each in accesses]):
            return shared, accesses, sum(filter(None, counts))
    raise AssertionError("single elements can be moved under any layout")

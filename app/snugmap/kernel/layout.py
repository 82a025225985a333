"""Layouts: functions from an index to an offset, each a shape with a stride for every mode.

The first mode varies fastest.
"""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    def __call__(self, index: Any) -> Any:
        """Of an integer, or of an array of them."""
        offset = index * 0
        for extent, stride in self.modes:
            offset, index = offset + index % extent * stride, index // extent
        return offset

    def __str__(self) -> str:
        return ":".join(f"({','.join(map(str, part))})" for part in (self.shape, self.stride))

    @property
    def modes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.stride, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cosize(self) -> int:
        """One more than its greatest offset."""
        return int(self(self.size - 1)) + 1


@dataclass(frozen=True)
class Swizzle:
    """Flips the `bits` bits from `base` up by those that lie `shift` higher."""

    bits: int
    base: int
    shift: int

    def __call__(self, offset: Any) -> Any:
        return offset ^ (offset >> self.shift & self.mask)

    def __str__(self) -> str:
        return f"Swizzle<{self.bits},{self.base},{self.shift}>"

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1 << self.base


def of_modes(modes: list[tuple[int, int]]) -> Layout:
    return Layout(tuple(extent for extent, _ in modes), tuple(stride for _, stride in modes))


def joined(*layouts: Layout) -> Layout:
    """Their modes side by side, so that their offsets add."""
    return of_modes([mode for layout in layouts for mode in layout.modes])


def scaled(layout: Layout, factor: int) -> Layout:
    return Layout(layout.shape, tuple(stride * factor for stride in layout.stride))


def coalesce(layout: Layout) -> Layout:
    """The same function, in the fewest modes."""
    modes: list[tuple[int, int]] = []
    for extent, stride in (mode for mode in layout.modes if mode[0] > 1):
        if modes and modes[-1][0] * modes[-1][1] == stride:
            modes[-1] = (modes[-1][0] * extent, modes[-1][1])
        else:
            modes.append((extent, stride))
    return of_modes(modes or [(1, 0)])


def compose(outer: Layout, inner: Layout) -> Layout:
    """`outer(inner(index))`. The modes of `inner` must not overlap, and must divide `outer`'s."""
    modes = []
    for wanted, skip in inner.modes:
        for extent, stride in coalesce(outer).modes if skip else [(wanted, 0)]:
            if wanted == 1:
                break
            if skip and skip % extent == 0:
                skip //= extent
                continue
            taken = min(wanted, extent // (skip or 1))
            if extent % (skip or 1) or wanted % taken:
                raise ValueError(f"{inner} does not divide {outer}")
            modes.append((taken, stride * skip))
            wanted, skip = wanted // taken, 1
        if wanted > 1:
            raise ValueError(f"{inner} reaches beyond {outer}")
    return coalesce(of_modes(modes))


def complement(layout: Layout, size: int) -> Layout:
    """The ascending layout that, joined to a one-to-one layout, gives each offset below `size`."""
    modes, covered = [], 1
    present = [mode for mode in layout.modes if mode[0] > 1 and mode[1]]
    for extent, stride in [*sorted(present, key=lambda mode: mode[1]), (1, size)]:
        if stride % covered:
            raise ValueError(f"{layout} has no complement in {size}")
        modes.append((stride // covered, covered))
        covered = extent * stride
    return coalesce(of_modes(modes))


def inverse(layout: Layout) -> Layout:
    """Of a layout that gives each offset below its size once."""
    if layout.cosize != layout.size or complement(layout, layout.size).size > 1:
        raise ValueError(f"{layout} has no inverse")
    steps = (math.prod(layout.shape[:n]) for n in range(len(layout.shape)))
    ordered = sorted(zip(layout.stride, layout.shape, steps, strict=True))
    return coalesce(of_modes([(extent, step) for _, extent, step in ordered]))


def run_length(layout: Layout) -> int:
    """How many of its first offsets are consecutive."""
    extent, stride = coalesce(layout).modes[0]
    return extent if stride == 1 else 1

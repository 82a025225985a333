"""The tiles of a fractal, by way of windows.

A block of scale^h tiles a side covers one tile's worth of blocks of scale^h cells a side. So a
window, the picture of which of those blocks hold points, decides all the tiles under it.
"""

import math
from functools import cache
from itertools import product

from snugmap.domain.fractal import top_level
from snugmap.domain.spec import Cell, Spec

Window = bytes | tuple["Window", ...]  # by each axis in turn, with a byte a block along the last
EMPTY, PARTIAL, FULL = range(3)


def _drawn(sides: Cell, marked: set[Cell]) -> Window:
    if len(sides) == 1:
        return bytes((x,) in marked for x in range(sides[0]))
    slices = ({cell[1:] for cell in marked if cell[0] == x} for x in range(sides[0]))
    return tuple(_drawn(sides[1:], inner) for inner in slices)


@cache
def _below(window: Window, pattern: Window) -> tuple[Window, ...]:
    side = len(window)
    cuts = [slice(n * side, (n + 1) * side) for n in range(len(pattern))]
    if isinstance(pattern, bytes):
        line = b"".join(pattern if held else bytes(len(pattern)) for held in window)
        return tuple(line[cut] for cut in cuts)
    finer = [_below(part, layer) for part in window for layer in pattern]
    return tuple(part for cut in cuts for part in zip(*finer[cut], strict=True))


@cache
def _points(window: Window) -> int:
    return window.count(1) if isinstance(window, bytes) else sum(map(_points, window))


class FractalTiles:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.scale, self.tile = spec, spec.scale, spec.tile
        self.top = top_level(spec.cells, spec.scale, 64)
        self.slots = list(product(range(spec.scale), repeat=len(spec.tile)))
        self.cells = math.prod(spec.tile)
        self._pattern = _drawn((spec.scale,) * len(spec.tile), set(spec.cells))

    def root(self, level: int) -> tuple[Window, int]:
        """The window that holds a whole level, and its height above the tiles."""
        window, height = _drawn(self.tile, {self.slots[0]}), level
        while height and self.scale ** (level - height + 1) <= min(self.tile):
            window, height = self.below(window)[0], height - 1
        return window, height

    def below(self, window: Window) -> tuple[Window, ...]:
        """By slot: each block turns into the pattern, and the result is cut into windows."""
        return _below(window, self._pattern)

    def kind(self, window: Window) -> int:
        """Of a window at height 0, which is a tile."""
        points = _points(window)
        return FULL if points == self.cells else PARTIAL if points else EMPTY

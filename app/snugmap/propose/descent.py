"""Builds the tables for a fractal's tiles, up to the deepest level for which they stay small."""

from dataclasses import replace
from functools import cache
from itertools import accumulate

from snugmap.domain.fractal_tiles import EMPTY, FractalTiles, Window
from snugmap.emit.descent import descent_source
from snugmap.ir.program import MAX_COUNT
from snugmap.ir.table import Descent

_MAX_ENTRIES = 2**15
_MAX_WINDOWS = 2**16  # that are looked at


class _TooLarge(Exception):
    pass


def descent_program(tiles: FractalTiles, bits: int) -> Descent:
    nothing = (EMPTY,) * len(tiles.slots)
    numbers = {nothing: EMPTY}
    children, counts = [nothing] * 3, [0, 1, 1]

    @cache
    def node(window: Window, height: int) -> int:
        if not height or tiles.kind(window) == EMPTY:
            return tiles.kind(window)
        if node.cache_info().currsize > _MAX_WINDOWS:
            raise _TooLarge
        slots = tuple(node(part, height - 1) for part in tiles.below(window))
        if slots not in numbers:
            if (len(children) + 1) * len(slots) > max(_MAX_ENTRIES, 8 * len(slots)):
                raise _TooLarge
            numbers[slots] = len(children)
            children.append(slots)
            counts.append(sum(counts[child] for child in slots))
        return numbers[slots]

    levels, used = [], 0
    for level in range(tiles.top + 1):
        window, height = tiles.root(level)
        try:
            root = node(window, height)
        except _TooLarge:
            break
        if counts[root] > MAX_COUNT[bits]:
            break
        levels.append((root, height, counts[root]))
        used = len(children)
    kept = tuple(children[:used])
    before = tuple((0, *accumulate(counts[child] for child in slots[:-1])) for slots in kept)
    program = Descent(
        bits, ((0, len(levels) - 1),), "", children=kept, before=before, levels=tuple(levels)
    )
    return replace(program, source=descent_source(tiles.spec, program))

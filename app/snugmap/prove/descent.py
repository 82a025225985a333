"""Proves the tables for a fractal's tiles, by induction on the height of a node.

A node stands for a window if its slots stand for the windows below that one, and `before` adds up
their tiles. `descent_code` then proves the C that reads them.
"""

from functools import cache

from snugmap.domain.fractal_tiles import EMPTY, FractalTiles, Window
from snugmap.ir.expr import Type
from snugmap.ir.prefix import AnyProgram
from snugmap.ir.program import MAX_COUNT
from snugmap.ir.table import Descent
from snugmap.prove.descent_code import prove_descent_code
from snugmap.prove.verdict import Refuted


def prove_descent(tiles: FractalTiles, program: AnyProgram) -> int:
    """Gives the number of obligations."""
    if not isinstance(program, Descent):
        raise Refuted("a fractal's tiles are found by descent")
    if program.parameters != ((0, len(program.levels) - 1),) or len(program.levels) > tiles.top + 1:
        raise Refuted("init: accepts only levels that are in range")
    shapes = {len(row) for row in (*program.children, *program.before)}
    if shapes != {len(tiles.slots)} or len(program.children) != len(program.before):
        raise Refuted("tiles: every node has every slot")

    @cache
    def count(node: int, window: Window, height: int) -> int:
        kind = tiles.kind(window)
        if not height or kind == EMPTY:
            if node != kind:
                raise Refuted("tiles: each is empty, partial or full as its cells are")
            return int(kind != EMPTY)
        if not 2 < node < len(program.children):
            raise Refuted("tiles: a block with points is a node of the table")
        total = 0
        slots = zip(program.children[node], program.before[node], tiles.below(window), strict=True)
        for child, before, part in slots:
            if before != total:
                raise Refuted("tiles: a slot knows how many come before it")
            total += count(child, part, height - 1)
        return total

    for level, (root, height, claimed) in enumerate(program.levels):
        window, true_height = tiles.root(level)
        if height != true_height or tiles.scale**height > Type.I32.high:
            raise Refuted("init: the root covers the level", {"p0": level})
        if claimed != count(root, window, height) or claimed > MAX_COUNT[program.bits]:
            raise Refuted("init: counts the tiles", {"p0": level})
    return count.cache_info().currsize + prove_descent_code(tiles, program)

"""Draws a kernel's layouts from its record: the threads' cells, and shared memory by bank."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from snugmap.kernel.banks import BANKS, WORD, Shared
from snugmap.kernel.layout import Layout, Swizzle, inverse
from snugmap.web.dashboard.studio import svg

MOST_ROWS, MOST_BANK_ROWS = 64, 32  # that are drawn

Facts = dict[str, Any]


def _layout(facts: Facts) -> Layout:
    return Layout(tuple(facts["shape"]), tuple(facts["stride"]))


def _grid(
    numbers: np.ndarray, base: int, coloured_by: int, colour: Callable[[int], str], most_rows: int
) -> Facts:
    """A cell's number is a pair, `number % base` and `number // base`; or -1 for an unused cell."""
    shown, groups = numbers[:most_rows], defaultdict(list)
    keys = (numbers % base, numbers // base)[coloured_by]
    for (row, column), number in np.ndenumerate(shown):
        key = int(keys[row, column])
        paint = f'data-key="{key}" fill="{colour(key)}"'
        groups[paint if number >= 0 else 'class="unused"'].append((column, row))
    data = {"cells": shown.tolist(), "base": base, "by": coloured_by}
    return {
        "svg": svg.squares(groups, shown.shape[::-1]),
        "json": json.dumps(data, separators=(",", ":")),
        "rows": len(numbers),
        "drawn": len(shown),
    }


def _threads(facts: Facts) -> Facts:
    """Each cell of the tile has its thread and its value."""
    whole, (rows, columns) = _layout(facts["thread_value"]), facts["tile"]
    numbers = inverse(whole)(np.arange(whole.size)).reshape(rows, columns)
    along, across = whole.shape[:2]  # the threads' modes

    def colour(thread: int) -> str:
        hue, light = 170 + 300 * (thread % along) // along, 40 + 42 * (thread // along) // across
        return f"hsl({hue % 360} 58% {light}%)"

    return _grid(numbers, along * across, 0, colour, MOST_ROWS)


def _banks(table: Facts) -> Facts:
    """Memory as it lies, a row being all the banks. Each place has its line and its depth."""
    shared = Shared(_layout(table), table["swizzle"] and Swizzle(**table["swizzle"]))
    (lines, depth), across = shared.layout.shape, BANKS * WORD // table["element_bytes"]
    memory = np.full(-(-shared.elements // across) * across, -1)
    numbers = np.arange(lines * depth)
    memory[shared(numbers % lines, numbers // lines)] = numbers
    fastest = int(shared.layout.stride[1] == 1 and depth > 1)
    run = (lines, depth)[fastest]
    colour = partial(svg.colour, count=run)
    grid = _grid(memory.reshape(-1, across), lines, fastest, colour, MOST_BANK_ROWS)
    return grid | {"padding": max(shared.layout.stride) - run if min(lines, depth) > 1 else 0}


def drawn(facts: Facts) -> Facts:
    """Of one pass."""
    return {"threads": _threads(facts), "banks": [_banks(table) for table in facts["shared"]]}

"""The trials for a fractal's tiles. Each test of a tile counts its cells, so they are few."""

import math
import random

from snugmap.domain.fractal_tiles import FractalTiles
from snugmap.run.bundle import FRACTIONS, UNCOUNTED, Trial, volume
from snugmap.run.plan import Plan

_MAX_TILES, _MAX_CELLS = 2**12, 2**25  # in a box that is searched whole
_SAMPLED_CELLS = 2**15


def plan_descent(tiles: FractalTiles) -> Plan:
    rng, trials = random.Random(0), [Trial([level], None) for level in (-1, tiles.top + 1, 2**32)]
    windows = max(1, min(256, _SAMPLED_CELLS // tiles.cells))
    for level in range(tiles.top + 1):
        box = [(-1, math.ceil(tiles.scale**level / side)) for side in tiles.tile]
        if not level or volume(box) <= min(_MAX_TILES, _MAX_CELLS // tiles.cells):
            trials.append(whole := Trial([level], UNCOUNTED, small=True, box=box))
        else:
            parts = [0, FRACTIONS, *(rng.randrange(FRACTIONS) for _ in range(windows))]
            trials.append(Trial([level], UNCOUNTED, indices=parts))
    return Plan(trials, [], dict.fromkeys(("cpu", "gpu"), Trial(whole.size, 0)))

"""The shape of a tile, as users write it and as a geometry can take it."""

import math
import re
from dataclasses import replace

from snugmap.domain.spec import Spec
from snugmap.errors import BadInput

Tile = tuple[int, ...]

MAX_SIDE, MAX_CELLS = 4096, 2**16


def read_tile(text: str) -> Tile:
    """As in 128x64. No text means no tiles."""
    if not text:
        return ()
    if not re.fullmatch(r"\d{1,9}(\s*[xX\u00d7,]\s*\d{1,9}){0,5}", text.strip(), re.ASCII):
        raise BadInput(f"tile: {text[:40]!r} must be one side for each coordinate, as in 128x64")
    tile = tuple(map(int, re.findall(r"\d+", text)))
    if not 1 <= min(tile) <= max(tile) <= MAX_SIDE or math.prod(tile) > MAX_CELLS:
        raise BadInput(f"tile: sides run from 1 to {MAX_SIDE:,}, with up to {MAX_CELLS:,} cells")
    return tile


def tile_text(tile: Tile) -> str:
    return "x".join(map(str, tile))


def tiled(spec: Spec, tile: Tile) -> Spec:
    """The spec of a plain spec's tiles."""
    if spec.lengths or not (spec.where or spec.cells):
        raise BadInput("tile: needs an affine geometry or a fractal, without `lengths`")
    if len(tile) != len(spec.variables):
        names = ", ".join(spec.variables)
        raise BadInput(f"tile: {tile_text(tile)} must have one side for each of {names}")
    return replace(spec, name=f"{spec.name}_tiles", tile=tile)

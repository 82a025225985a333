"""Checks the shape and size of the values in a spec's document."""

import re
from collections import Counter
from typing import Any

from snugmap.domain.names import shown
from snugmap.errors import BadInput

MAX_TEXT = 2_000
MAX_CONSTANT = 2**30 - 1
MAX_GRID = 32_768  # scale ** dimensions, for a fractal
COORDINATES = "xyzw"  # of a fractal, and of points

Cell = tuple[int, ...]


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := repeats([key for key, _ in pairs]):
        raise BadInput(f"the key {repeated[0]!r} is given twice")
    return dict(pairs)


def repeats(items: list[Any]) -> list[Any]:
    return [item for item, times in Counter(items).items() if times > 1]


def as_table(value: object, place: str, allowed: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadInput(f"{place} must be a table of keys and values")
    for key in value:
        if key.strip().lower() not in allowed:
            known = ", ".join(allowed)
            raise BadInput(f"{place} has the unknown key {key[:40]!r}; its keys are {known}")
    pairs = [(key.strip().lower(), item) for key, item in value.items()]
    return {key: item for key, item in unique_keys(pairs).items() if item is not None}


def as_list(value: object, place: str, least: int, most: int) -> list[Any]:
    if not isinstance(value, list):
        raise BadInput(f"{place}: must be a list")
    if not least <= len(value) <= most:
        raise BadInput(f"{place}: has {len(value)} entries, and must have {least} to {most}")
    return value


def as_integer(value: object, place: str, low: int, high: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not int or not low <= value <= high:
        raise BadInput(f"{place}: must be an integer from {low} to {high}, not {shown(value)}")
    return value


def as_string(value: object, place: str) -> str:
    if not isinstance(value, str):
        raise BadInput(f"{place}: must be a string")
    return value


def as_formula(value: object, place: str) -> str:
    text = " ".join(as_string(value, place).split())
    if len(text) > MAX_TEXT:
        raise BadInput(f"{place}: has {len(text):,} characters; the limit is {MAX_TEXT:,}")
    if found := re.search(r"[^\w <>=!+\-*/%(),.&|^~\[\]]", text, re.ASCII):
        raise BadInput(f"{place}, column {found.start() + 1}: {found[0]!r} cannot be used here")
    return text


def read_cells(keys: dict[str, Any], place: str) -> tuple[int, tuple[Cell, ...]]:
    """The `scale` and the `cells` of a table."""
    scale = as_integer(keys.get("scale"), f"{place}.scale", 2, MAX_GRID)
    cells = [
        tuple(
            as_integer(offset, f"{place}.cells[{position}]", 0, scale - 1)
            for offset in as_list(cell, f"{place}.cells[{position}]", 1, len(COORDINATES))
        )
        for position, cell in enumerate(as_list(keys.get("cells"), f"{place}.cells", 2, MAX_GRID))
    ]
    dimensions = len(cells[0])
    seen: dict[Cell, int] = {}
    for position, cell in enumerate(cells):
        here = f"{place}.cells[{position}]"
        if len(cell) != dimensions:
            raise BadInput(f"{here}: has {len(cell)} coordinates, but cells[0] has {dimensions}")
        if seen.setdefault(cell, position) != position:
            raise BadInput(f"{here}: overlaps cells[{seen[cell]}]; both are {list(cell)}")
    if scale**dimensions > MAX_GRID:
        raise BadInput(f"{place}.scale: scale ** {dimensions} may be at most {MAX_GRID:,}")
    return scale, tuple(cells)

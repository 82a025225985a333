"""Draws cells as SVG: thumbnails, launches, and the picture for a browser without scripts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from snugmap.web.dashboard.studio.placing import Point, sides

YAW, PITCH = 1.08, 0.44  # the first view of a solid, in radians

# Viridis, without its darkest tenth, which a dark page would swallow.
_STOPS = ("482475", "414487", "355f8d", "2a788e", "21918c", "22a884", "44bf70", "7ad151", "bddf26")
_RGB = [bytes.fromhex(stop) for stop in (*_STOPS, "fde725")]
_STEPS = 14
PALETTE = [
    "#" + bytes(a + (b - a) * step // _STEPS for a, b in zip(one, other, strict=True)).hex()
    for one, other in pairwise(_RGB)
    for step in range(_STEPS)
]


def colour(index: int, count: int) -> str:
    return PALETTE[index * (len(PALETTE) - 1) // max(1, count - 1)]


def _svg(box: Sequence[float], content: str) -> str:
    view = " ".join(f"{number:.2f}" for number in box)
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{view}">{content}</svg>'


def squares(groups: Mapping[str, Iterable[Point]], extent: Sequence[int]) -> str:
    """`groups` has the cells that share some attributes."""
    side = 0.9 if max(extent) <= 100 else max(1, max(extent) // 150)
    outline = f"h{side}v{side}h-{side}z"
    paths = (
        f'<path {attributes} d="{"".join(f"M{x} {y}{outline}" for x, y in cells)}"/>'
        for attributes, cells in groups.items()
    )
    return _svg((0, 0, extent[0] - 1 + side, extent[1] - 1 + side), "".join(paths))


def by_index(cells: Sequence[Point]) -> dict[str, list[Point]]:
    groups = defaultdict(list)
    for index, cell in enumerate(cells):
        groups[f'fill="{colour(index, len(cells))}"'].append(cell)
    return groups


def _seen(cell: Sequence[float]) -> tuple[float, float, float]:
    """Right, down, and towards the eye."""
    across, ahead, down = cell
    near = across * math.sin(YAW) + ahead * math.cos(YAW)
    return (
        across * math.cos(YAW) - ahead * math.sin(YAW),
        down * math.cos(PITCH) + near * math.sin(PITCH),
        near * math.cos(PITCH) - down * math.sin(PITCH),
    )


def cubes(cells: Sequence[Point], fills: Sequence[str]) -> str:
    def face(*corners: str) -> str:
        places = (_seen([int(digit) for digit in corner]) for corner in corners)
        return "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y, _ in places) + "z"

    top, front = face("000", "100", "110", "010"), face("010", "110", "111", "011")
    side = face("100", "110", "111", "101")
    cube = (
        f'<defs><g id="cube"><path d="{top}{front}{side}" stroke="#0003" stroke-width=".04"/>'
        f'<path d="{front}" fill="#0002"/><path d="{side}" fill="#0005"/></g></defs>'
    )
    held = set(cells)
    shown = sorted(
        (_seen((x, y, z))[::-1], index)
        for index, (x, y, z) in enumerate(cells)
        if not held >= {(x + 1, y, z), (x, y + 1, z), (x, y, z - 1)}
    )
    uses = "".join(
        f'<use href="#cube" x="{x:.2f}" y="{y:.2f}" fill="{fills[index]}"/>'
        for (_, y, x), index in shown
    )
    _, ys, xs = zip(*(place for place, _ in shown), strict=True)
    left, upper = min(xs) - 1, min(ys) - 0.1
    return _svg((left, upper, max(xs) + 1 - left, max(ys) + 1.6 - upper), cube + uses)


def picture(cells: Sequence[Point]) -> str:
    if len(cells[0]) == 3:
        return cubes(cells, [colour(index, len(cells)) for index in range(len(cells))])
    return squares(by_index(cells), sides(cells))

"""A launch over the bounding box, beside a launch through the map, block by block."""

import math
from collections import Counter
from itertools import product
from typing import Any

from snugmap.domain.scene import Scene
from snugmap.web.dashboard.studio import svg
from snugmap.web.dashboard.studio.placing import Point, place, sides

_MAX_DRAWN = 6_000  # blocks


def compare(scene: Scene, side: int, segmented: bool) -> dict[str, Any]:
    """A block has this side along the innermost three coordinates, or its square along one."""
    blocked = [axis for axis in scene.layout[-3:] if axis or not segmented]
    shape = [1] * len(scene.coordinates)
    for axis in blocked:
        shape[axis] = side if len(blocked) > 1 else side * side
    corner = [min(axis) for axis in zip(*scene.points, strict=True)]
    busy = Counter(
        tuple((x - low) // step for x, low, step in zip(point, corner, shape, strict=True))
        for point in scene.points
    )
    threads, grid = math.prod(shape), sides(list(busy))
    launched, mapped = math.prod(grid), -(-scene.count // threads)
    figures = {
        "shape": [shape[axis] for axis in blocked],
        "threads": threads,
        "launched": launched,
        "wasted": launched - len(busy),
        "partial": sum(points < threads for points in busy.values()),
        "mapped": mapped,
    }
    if launched > _MAX_DRAWN:
        return figures
    blocks = list(product(*map(range, grid)))
    cells = place(blocks, scene.coordinates, scene.layout, solid=False).cells
    groups: dict[str, list[Point]] = {}
    for block, cell in zip(blocks, cells, strict=True):
        kind = "full" if busy[block] == threads else "partial" if busy[block] else "wasted"
        groups.setdefault(f'class="{kind}"', []).append(cell)
    packed = sorted(cells, key=lambda cell: cell[::-1])[:mapped]
    return figures | {
        "box": svg.squares(groups, sides(cells)),
        "map": svg.squares(svg.by_index(packed), sides(cells)),
    }

"""Gives points of any dimension places on a plane or in space."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Point = tuple[int, ...]


class Axis(NamedTuple):
    name: str
    first: int  # the value at place 0
    step: int = 1


class Placement(NamedTuple):
    """A cell is across and down; in space it is across, towards the viewer, and down."""

    cells: list[Point]
    axes: list[Axis]  # of a cell, inside one panel
    panels: list[tuple[str, Point]]  # the name and the corner of each
    remark: str = ""


def sides(cells: Sequence[Point]) -> list[int]:
    return [max(axis) + 1 for axis in zip(*cells, strict=True)]


def place(
    points: Sequence[Point], names: Sequence[str], layout: Sequence[int], solid: bool, base: int = 2
) -> Placement:
    """The innermost two or three coordinates span a panel, and the others choose the panel."""
    if len(names) == 1:
        return _wrapped(points, names[0], base)
    depth = 3 if solid and len(names) > 2 else 2
    outer, inner = layout[:-depth], layout[: -depth - 1 : -1]
    axes = []
    for axis in inner:
        rises = depth == 3 and axis == inner[-1] and names[axis] == "z"
        first = (max if rises else min)(point[axis] for point in points)
        axes.append(Axis(names[axis], first, -1 if rises else 1))
    own = [
        tuple((point[n] - axis.first) * axis.step for n, axis in zip(inner, axes, strict=True))
        for point in points
    ]
    if not outer:
        return Placement(own, axes, [])
    keys = [tuple(point[axis] for axis in outer) for point in points]
    corners = _grid(sorted(set(keys)), sides(own))
    labels = [
        (", ".join(f"{names[n]}={value}" for n, value in zip(outer, key, strict=True)), corner)
        for key, corner in corners.items()
    ]
    which = ", ".join(names[axis] for axis in outer)
    remark = f"One {'solid' if depth == 3 else 'slice'} for each {which}."
    return Placement(_moved(own, keys, corners), axes, labels, remark)


def along_the_diagonal(points: Sequence[Point], names: Sequence[str]) -> Placement:
    """Segments of two coordinates, as a packed batch's mask shows them."""
    flat = place([point[1:] for point in points], names[1:], [0, 1], solid=False)
    keys, reach = [point[:1] for point in points], dict[Point, int]()
    for key, cell in zip(keys, flat.cells, strict=True):
        reach[key] = max(reach.get(key, 0), *cell)
    corners, start = dict[Point, Point](), 0
    for key, last in reach.items():
        corners[key], start = (start, start), start + last + 1
    unnamed = [("", corner) for corner in corners.values()]
    remark = "The segments follow each other along the diagonal."
    return Placement(_moved(flat.cells, keys, corners), flat.axes, unnamed, remark)


def _moved(cells: list[Point], keys: list[Point], corners: dict[Point, Point]) -> list[Point]:
    pairs = zip(cells, map(corners.__getitem__, keys), strict=True)
    return [tuple(map(int.__add__, cell, corner)) for cell, corner in pairs]


def _grid(keys: list[Point], extent: list[int]) -> dict[Point, Point]:
    gap = max(1, round(max(extent) / 4)) + (len(extent) == 3)
    width, height = extent[0] + gap, extent[1] + gap
    columns = math.ceil(math.sqrt(len(keys) * height / width))
    ground = (0,) * (len(extent) - 2)
    return {
        key: (n % columns * width, n // columns * height, *ground) for n, key in enumerate(keys)
    }


def _wrapped(points: Sequence[Point], name: str, base: int) -> Placement:
    low, width = min(points)[0], 1
    while width * width < max(points)[0] - low + 1:
        width *= base
    cells: list[Point] = [divmod(x - low, width)[::-1] for (x,) in points]
    return Placement(cells, [], [], f"{name} runs from {low:,}, in rows of {width:,}.")

"""One size of a geometry as a list of points, for a picture that has sliders."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain, Point
from snugmap.domain.build import AnyDomain, Size, domain_of, smallest_size
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.fractal_tiles import EMPTY, PARTIAL, FractalTiles, Window
from snugmap.domain.picture import Ease, Wishes, as_size, by_name, choose_size, layout
from snugmap.domain.polynomial import PolynomialDomain
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.segments import point_fields
from snugmap.domain.spec import Spec
from snugmap.domain.tiles import TileDomain
from snugmap.domain.tiling import Tile, tiled
from snugmap.errors import BadInput
from snugmap.ir.interpret import evaluate

MAX_POINTS = 10_000  # of a larger size, only the first are listed
USUAL_COUNT, MOST_COUNT = 256, 4096  # of a sequence: by default, and on its slider

_EASE = {  # by the number of coordinates
    1: Ease(64, (9, 5, 3), 256, 256),
    2: Ease(24, (7, 3, 2), 800, 40),
    3: Ease(12, (4, 2, 1), 1500, 32),
}
_BEYOND_SPACE = Ease(9, (2, 1, 1), 500, 16)
_LARGE = 32  # a value in `fix` above this hides the shape

Limits = Mapping[str, Sequence[int]]  # the least and the greatest value, by parameter


@dataclass(frozen=True)
class Scene:
    coordinates: Sequence[str]
    layout: list[int]  # see picture.layout
    size: dict[str, list[int]]
    sliders: dict[str, tuple[int, int]]  # `lengths` has none
    count: int
    points: list[Point]
    partial: list[int] = field(default_factory=list)  # of tiles: those that need a guard


def shrunk(spec: Spec) -> dict[str, list[int]]:
    """Small stand-ins for the large values in `fix`, in the same order of size."""
    large = sorted({value for value in spec.fixed.values() if value > _LARGE}, reverse=True)
    small = dict(zip(large, (8, 4, 3) if spec.parameters else (16, 6, 4, 3), strict=False))
    return {name: [small.get(value, 2)] for name, value in spec.fixed.items() if value in large}


def scene_of(domain: AnyDomain, wishes: Wishes, limits: Limits) -> Scene:
    """A wish for something that is no parameter is passed over."""
    spec = domain.spec
    size = _size(domain, {n: wishes[n] for n in spec.parameters if n in wishes}, limits)
    named, count = by_name(domain, size), domain.count(size)
    sliders = _sliders(domain, size, limits)
    for name, value in spec.fixed.items():
        named[name], sliders[name] = [value], (min(1, value), max(_LARGE, value))
    points = _listed(domain, size, count)
    return Scene(point_fields(spec), layout(domain), named, sliders, count, points)


def _ease(domain: AnyDomain) -> Ease:
    return _EASE.get(len(domain.spec.variables), _BEYOND_SPACE)


def _size(domain: AnyDomain, wishes: Wishes, limits: Limits) -> Size:
    for name, values in wishes.items():
        if name in limits and not limits[name][0] <= min(values) <= max(values) <= limits[name][1]:
            low, high = limits[name]
            raise BadInput(f"{name}: this map takes values from {low:,} to {high:,}")
    if isinstance(domain, PrefixDomain) and not wishes:
        wishes = {"count": [_usual_count(domain)]}
    try:
        named = by_name(domain, choose_size(domain, wishes, _ease(domain)))
    except BadInput as error:
        raise BadInput(
            str(error).replace("--size: is", "this size is").removeprefix("--")
        ) from error
    for name, (low, high) in limits.items():
        named[name] = [min(max(value, low), high) for value in named[name]]
    if not domain.allows(size := as_size(domain, named)):
        raise BadInput("no usual size is in this map's range; give each parameter a value")
    return size


def _usual_count(domain: PrefixDomain) -> int:
    """Whole rows or levels, where the law's shape has a size."""
    count, shape = USUAL_COUNT, domain.shape
    if not isinstance(shape, PolynomialDomain):
        with suppress(BadInput):
            count = shape.count(choose_size(shape, {}, _ease(shape))) or count
    return min(count, MOST_COUNT, domain.stages(64)[-1].reach)


def _sliders(domain: AnyDomain, size: Size, limits: Limits) -> dict[str, tuple[int, int]]:
    spec, named = domain.spec, by_name(domain, size)
    if isinstance(domain, PrefixDomain):
        spans = {"count": (1, min(MOST_COUNT, domain.stages(64)[-1].reach))}
    elif isinstance(domain, FractalDomain):
        spans = {"level": (0, min(domain.top(64), int(math.log(MAX_POINTS, len(domain.cells)))))}
    else:
        reach = _ease(domain).side * (2 if len(spec.variables) > 2 else 4)
        least, spans = by_name(domain, smallest_size(domain)), {}
        for name in (name for name in spec.parameters if name != spec.lengths):
            below = as_size(domain, named | {name: [-1]})
            is_signed = domain.allows(below) and domain.box(below)
            low = -reach // 4 if is_signed else least[name][0]
            spans[name] = (low, max(low, 0) + reach - (low == 1))
    for name, (low, high) in spans.items():
        lowest, highest = limits.get(name, (low, high))
        spans[name] = (min(max(low, lowest), *named[name]), max(min(high, highest), *named[name]))
    return spans


def _listed(domain: AnyDomain, size: Size, count: int) -> list[Point]:
    if not isinstance(domain, AffineDomain) or count > MAX_POINTS:
        return domain.points(size, min(count, MAX_POINTS))
    # Scanning and sorting is several times quicker than asking isl for each next point.
    found: list[Point] = []

    def note(point: Any) -> None:
        axes = range(len(domain.axes))
        found.append(tuple(point.get_coordinate_val(sets.SET, n).to_python() for n in axes))

    sets.fixed(domain.sorted_set, size).foreach_point(note)
    return list(map(domain.point_of, sorted(found)))


def tile_scene(spec: Spec, tile: Tile, wishes: Wishes, limits: Limits) -> Scene:
    """The tiles of a plain spec, by default as many as its usual picture has points."""
    domain = domain_of(spec)
    usual, of_tiles = scene_of(domain, {}, {}), tiled(spec, tile)
    if spec.cells:
        extra = int(math.log(min(tile), spec.scale) + 1e-9)
        sizes = {"level": [usual.size["level"][0] + extra]}
        sliders = {"level": (0, usual.sliders["level"][1] + extra)}
    else:
        sizes = {name: [usual.size[name][0] * min(tile)] for name in spec.parameters}
        sliders = {name: (low, high * min(tile)) for name, (low, high) in usual.sliders.items()}
    wishes = {name: wishes[name] for name in spec.parameters if name in wishes}
    if not wishes and domain.allows(as_size(domain, sizes)):
        wishes = {name: [min(values[0], limits[name][1])] for name, values in sizes.items()}
    size = _size(domain, wishes, limits)
    if spec.cells:
        tiles = FractalTiles(of_tiles)
        kinds = dict(islice(_under(tiles, *tiles.root(size[0]), tiles.slots[0]), MAX_POINTS))
        points, count = list(kinds), _tile_count(tiles, size[0])
        partial = [index for index, point in enumerate(points) if kinds[point] == PARTIAL]
    else:
        cover = TileDomain(of_tiles)
        points = _listed(cover, size, count := cover.count(size))
        names = [*cover.parameters, *cover.coordinates]
        values = (dict(zip(names, (*size, *point), strict=True)) for point in points)
        partial = [index for index, known in enumerate(values) if not evaluate(cover.full, known)]
    sliders = {name: sliders[name] for name in spec.parameters}
    named = by_name(domain, size)
    return replace(usual, size=named, sliders=sliders, count=count, points=points, partial=partial)


def _under(
    tiles: FractalTiles, window: Window, height: int, at: Point
) -> Iterator[tuple[Point, int]]:
    """Each tile that holds a point, in the map's order, with its kind."""
    if tiles.kind(window) == EMPTY:
        return
    if not height:
        yield at, tiles.kind(window)
        return
    for slot, inner in zip(tiles.slots, tiles.below(window), strict=True):
        place = tuple(x * tiles.scale + offset for x, offset in zip(at, slot, strict=True))
        yield from _under(tiles, inner, height - 1, place)


def _tile_count(tiles: FractalTiles, level: int) -> int:
    root, height = tiles.root(level)
    windows = {root: 1}
    for _ in range(height):
        outer, windows = windows, {}
        for window, times in outer.items():
            for inner in tiles.below(window):
                windows[inner] = windows.get(inner, 0) + times
    return sum(times for window, times in windows.items() if tiles.kind(window) != EMPTY)

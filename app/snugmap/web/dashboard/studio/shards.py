"""Draws a geometry of any size on a coarse grid, with each cell in the colour of its shard."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snugmap.domain.build import domain_of
from snugmap.domain.picture import layout
from snugmap.domain.spec import Spec, read_spec
from snugmap.split.listing import Listing
from snugmap.split.routes import Boxes, Numbers
from snugmap.web.dashboard.studio import svg
from snugmap.web.dashboard.studio.placing import place
from snugmap.web.dashboard.studio.ranks import Ranks

_SAMPLES = 2**20
_SIDES = {1: 6561, 2: 243, 3: 32}  # of the grid, by the number of coordinates
_CELLS = 4096  # with more coordinates
_THIN = 8  # a band is straightened if that makes the picture so many times narrower


def _slope(points: Numbers) -> int:
    """Of a thin band's second coordinate over its first, or 0."""
    if len(points) != 2 or np.ptp(points[0]) < _SIDES[2]:
        return 0
    first, second = (points - points.min(1, keepdims=True)).astype(float)
    slope: int = round(np.polyfit(first, second, 1)[0])
    return slope if _THIN * np.ptp(points[1] - slope * points[0]) < np.ptp(points[1]) else 0


def _steps(spec: Spec, extents: Numbers) -> Numbers:
    """A cell's sides. A fractal's are a power of its scale, so that its holes stay open."""
    side = _SIDES.get(len(extents)) or int(_CELLS ** (1 / len(extents)))
    if not spec.cells:
        return -(-extents // side)
    step = next(spec.scale**n for n in range(64) if spec.scale**n * side >= int(extents.max()))
    return np.full(len(extents), step)


def _owners(points: Numbers, boxes: Boxes) -> Numbers:
    """-1 where there is none."""
    order = np.argsort(points[0])
    points, owners = points[:, order], np.full(len(order), -1)
    for rank, own in enumerate(boxes):
        for box in own:
            near = slice(*np.searchsorted(points[0], box[0]))
            first, end = np.array(box).T[..., None]
            inside = ((points[:, near] >= first) & (points[:, near] < end)).all(0)
            owners[order[near][inside]] = rank
    return owners


def drawn(
    geometry: dict[str, Any], size: Sequence[int], boxes: Boxes, ends: Sequence[int], ranks: Ranks
) -> dict[str, Any]:
    """A fractal has the `ends` of its ranges of indices."""
    spec = read_spec(geometry)
    listing, names = Listing(spec, size), list(spec.variables)
    indices = listing.spread(_SAMPLES)
    points = listing.at(indices)
    seen = points.copy()
    if slope := 0 if ends else _slope(points[:, :4096]):
        seen[1] -= slope * seen[0]
        names[1] += f" {'-+'[slope < 0]} {abs(slope) if abs(slope) > 1 else ''}{names[0]}"
    low = seen.min(1, keepdims=True) * (not ends)
    steps = _steps(spec, (seen - low).max(1) + 1)[:, None]
    grid = (seen - low) // steps
    _, chosen = np.unique(np.ravel_multi_index(grid, grid.max(1) + 1), return_index=True)
    grid = grid[:, chosen]
    if ends:
        owners = np.searchsorted(ends, indices[chosen], "right")
    else:  # a cell's centre gives straighter edges than its sample, if a shard's box holds it
        centres = low + grid * steps + steps // 2
        centres[-1] += slope * centres[0]
        owners = _owners(centres, boxes)
        owners = np.where(owners < 0, _owners(points[:, chosen], boxes), owners)
    placed = place(list(map(tuple, grid.T.tolist())), names, layout(domain_of(spec)), True)
    solid, wide = len(placed.cells[0]) == 3, steps.ravel().tolist()
    notes = [placed.remark] if len(names) > 3 else ["It is wrapped into rows."] * (len(names) == 1)
    if len(names) == 2:
        notes.append(f"{placed.axes[0].name} runs across, and {placed.axes[1].name} down.")
    if max(wide) > 1:
        sides = " by ".join(f"{n:,}" for n in wide)
        notes.append(f"A cell spans {sides}, and shows one of its GPUs.")
    return {
        "svg": svg.cubes(placed.cells, list(map(ranks.colour, owners.tolist())))
        if solid
        else ranks.raster(dict(zip(placed.cells, owners.tolist(), strict=True)), bool(slope)),
        "notes": notes,
    }

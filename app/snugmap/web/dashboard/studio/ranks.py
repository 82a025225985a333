"""The colours of a cluster's GPUs, and small drawings of what each has."""

import colorsys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

_HUE, _HUE_STEP = 0.48, 0.381966  # the golden angle keeps neighbouring nodes apart
_STRIP, _SQUARE = 1024, 64  # cells along a side of an array's drawing


class Ranks(NamedTuple):
    nodes: int
    gpus: int

    def colour(self, rank: int) -> str:
        """A hue for the node, and a shade for the GPU."""
        node, gpu = divmod(rank, self.gpus)
        light = 0.34 + 0.44 * (gpu + 0.5) / self.gpus
        parts = colorsys.hls_to_rgb((_HUE + node * _HUE_STEP) % 1, light, 0.56)
        return "#" + bytes(round(255 * part) for part in parts).hex()

    def raster(self, cells: Mapping[tuple[int, ...], int], stretched: bool = False) -> str:
        """`cells` has the rank at each (across, down). Those side by side are drawn as one."""
        runs = defaultdict[int, str](str)
        ordered = enumerate(sorted((y, x, rank) for (x, y), rank in cells.items()))
        for (rank, y, _), group in groupby(ordered, lambda c: (c[1][2], c[1][0], c[1][1] - c[0])):
            xs = [x for _, (_, x, _) in group]
            runs[rank] += f"M{xs[0]} {y}h{len(xs)}v1H{xs[0]}"
        paths = "".join(
            f'<path fill="{self.colour(rank)}" d="{outline}">'
            f"<title>node {rank // self.gpus}, GPU {rank % self.gpus}</title></path>"
            for rank, outline in runs.items()
            if rank >= 0
        )
        width, height = (max(side) + 1 for side in zip(*cells, strict=True))
        style = 'shape-rendering="crispEdges"' + ' preserveAspectRatio="none"' * stretched
        return f'<svg viewBox="0 0 {width} {height}" {style}>{paths}</svg>'

    def homes(self, edges: Sequence[Sequence[int]], owners: Sequence[int]) -> dict[str, Any]:
        """An array's blocks, along the one or two axes that are cut the most."""
        cut = sorted(range(len(edges)), key=lambda n: -len(edges[n]))[:2]
        axes = sorted(n for n in cut if n == cut[0] or len(edges[n]) > 2)
        side, stride, steps = _STRIP if len(axes) == 1 else _SQUARE, 1, {}
        for n, own in reversed(list(enumerate(edges))):
            places = (own[0] + (own[-1] - own[0]) * (2 * k + 1) // (2 * side) for k in range(side))
            steps[n] = [(bisect_right(own, place) - 1) * stride for place in places]
            stride *= len(own) - 1
        down = steps[axes[0]] if len(axes) == 2 else [0]
        cells: dict[tuple[int, ...], int] = {
            (x, y): owners[row + column]
            for y, row in enumerate(down)
            for x, column in enumerate(steps[axes[-1]])
        }
        return {
            "svg": self.raster(cells, stretched=True),
            "square": len(axes) == 2,
            "spans": [(own[0], own[-1]) for own in edges],
            "blocks": sum(rank >= 0 for rank in owners),
            "holders": len(set(owners) - {-1}),
        }


def skyline(values: Sequence[int], top: int) -> str:
    """The outline of a bar for each value, in a box 100 high."""
    heights = (round(100 - 100 * value / max(1, top)) for value in values)
    return "M0 100" + "".join(f"V{y}h{len(list(run))}" for y, run in groupby(heights)) + "V100"

"""Modules for the Python targets, with points that they must give."""

from collections import Counter
from dataclasses import replace
from functools import cache

from snugmap import stages
from snugmap.domain.build import domain_of, smallest_size
from snugmap.domain.spec import read_spec
from snugmap.domain.tiling import tiled
from snugmap.run.plan import plan
from support import CATALOGUE, SPECS, brute_force
from test_point_maps import LAWS as POINT_LAWS

LAWS = {
    f"law_{name}": read_spec({"name": f"law_{name}", "law": law})
    for name, law in POINT_LAWS.items()
}
KNOWN = CATALOGUE | SPECS | LAWS
NAMES = [*SPECS, "gasket_by_rows", "dilated_window", "wavefront", "eri_quartets", "lapack_band"]


def brute_tiles(points, tile):
    """The number of points in each tile that has any."""
    return Counter(tuple(x // side for x, side in zip(p, tile, strict=True)) for p in points)


@cache
def drafted(name, bits, tile=()):
    spec = tiled(KNOWN[name], tile) if tile else KNOWN[name]
    candidate = stages.draft(spec, bits, None)[0]
    return replace(candidate, targets=stages.printed(candidate))


def case(name, bits, tile=()):
    """A small size by brute force, and the largest by points that isl or the definition gives."""
    spec, candidate = KNOWN[name], drafted(name, bits, tile)
    if spec.law:
        points = list(enumerate(spec.law.points(200)))
        cases = [([count], count, points) for count in (200, candidate.program.stages[-1].reach)]
        return candidate.targets | {
            "name": name,
            "kind": "Domain",
            "axes": len(points[0][1]),
            "cases": cases,
        }
    axes, domain = len(spec.variables), domain_of(candidate.spec)
    size = [p + (2 if spec.cells or axes > 3 else 7) for p in smallest_size(domain_of(spec))]
    points = brute_force(spec, size, 40 if axes < 3 else 8 if axes < 5 else 3)
    if tile:
        points = sorted(brute_tiles(points, tile))
    elif spec.cells and spec.order:
        points.sort(key=lambda point: point[::-1])
    cases = [(size, len(points), list(enumerate(points)))]
    for trial in plan(domain, bits).trials:
        anchors = trial.anchors
        if spec.cells and not spec.order and trial.indices:
            anchors = [(k, _digits(spec, k, *trial.size)) for k in trial.indices[::-7]]
        if anchors:
            cases.append((trial.size, trial.count, anchors))
    sources = {
        lang: drafted(name, bits).targets[lang] + (f"\n\n{text}" if tile else "")
        for lang, text in candidate.targets.items()
    }
    kind = "Tiles" if tile else "Domain"
    return sources | {"name": candidate.spec.name, "kind": kind, "axes": axes, "cases": cases}


def _digits(spec, index, level):
    base = len(spec.cells)
    cells = [spec.cells[index // base**n % base] for n in range(level)]
    return [
        sum(c[axis] * spec.scale**n for n, c in enumerate(cells)) for axis in range(len(cells[0]))
    ]

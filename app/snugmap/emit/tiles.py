"""What a header of tiles has beyond a map's, and the checker's view of tiles."""

import math
from importlib.resources import files

from snugmap.domain.spec import Spec

_LINE = """
// The first range of a {line} that lies at or after `from`. It is empty if there is none:
//   for ($_range r = $_{line}(&t, n, INT_MIN); r.first < r.end; r = $_{line}(&t, n, r.end))
SNUGMAP_INLINE $_range $_{line}(const $_domain *domain, int {line}, int from) {{
    const int limit = 1073741824;
    $_point tile;
    $_range range = {{limit, limit, false}};
    tile.{fixed} = {line}, tile.{moving} = from;
    for (int spans = 0; tile.{moving} < limit && spans < 256;) {{
        const bool held = $_contains(domain, tile), full = $_full(domain, tile);
        if (spans && (!held || full != range.full)) break;
        if (held && !spans++) range.first = tile.{moving}, range.full = full;
        const long long beyond = tile.{moving} + (long long)$_{line}_span(domain, tile);
        tile.{moving} = beyond < limit ? (int)beyond : limit;
        if (spans) range.end = tile.{moving};
    }}
    return range;
}}
"""

_CENSUS = """
#define SNUGMAP_CELLS {cells}
// How many cells of a tile are points, counting no further than `most`.
SNUGMAP_INLINE int snugmap_census(snugmap_size size, $_point tile, int most) {{
    int found = 0;
    $_point cell;
{loops}
        found += snugmap_inside(size, cell);
    return found;
}}
"""


# Tiles of a fractal sort by their digits, the highest first.
_FRACTAL_TESTS = """
SNUGMAP_INLINE bool snugmap_member(snugmap_size size, $_point tile) {
    return snugmap_census(size, tile, 1) > 0;
}

#define SNUGMAP_DIGIT(n, field) \\
    if (a.field / unit != b.field / unit) return a.field < b.field;
SNUGMAP_INLINE bool snugmap_precedes(snugmap_size size, $_point a, $_point b) {
    long long unit = 1;
    for (int level = 0; level < size.value[0]; level++) unit *= SNUGMAP_SCALE;
    for (; unit; unit /= SNUGMAP_SCALE) { SNUGMAP_EACH(SNUGMAP_DIGIT) }
    return false;
}
"""


def fractal_tile_tests(spec: Spec) -> str:
    declared = "SNUGMAP_INLINE bool snugmap_inside(snugmap_size size, $_point point);\n"
    return declared + census_source(spec) + _FRACTAL_TESTS


def range_functions(spec: Spec) -> str:
    """Rows and columns are for two coordinates only."""
    if len(spec.tile) != 2:
        return ""
    first, second = spec.variables
    lines = _LINE.format(line="row", fixed=first, moving=second)
    lines += _LINE.format(line="column", fixed=second, moving=first)
    text = files("snugmap.emit").joinpath("ranges.h").read_text()
    return "\n\n" + text.replace("@lines@", lines).strip()


def census_source(spec: Spec) -> str:
    """It calls snugmap_inside, the test of a single point."""
    loops = []
    for axis, (x, side) in enumerate(zip(spec.variables, spec.tile, strict=True), 1):
        patient = " && found < most" if axis < max(2, len(spec.tile)) else ""
        start = f"tile.{x} * {side}"
        loops.append(
            f"    for (cell.{x} = {start}; cell.{x} < {start} + {side}{patient}; cell.{x}++)"
        )
    return _CENSUS.format(cells=math.prod(spec.tile), loops="\n".join(loops))

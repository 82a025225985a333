"""The C for a fractal's tiles: one fixed text, with the tables filled in."""

from importlib.resources import files
from itertools import chain

from snugmap.domain.spec import Spec
from snugmap.emit.helpers import C_TYPES, Helpers
from snugmap.ir.expr import Table, Type
from snugmap.ir.table import Descent

_SPAN = """
// So many tiles of a {line}, from any tile on, are all empty, all partial or all full.
SNUGMAP_INLINE $_index $_{line}_span(const $_domain *domain, $_point tile) {{
    if (tile.{moving} >= domain->side || tile.{fixed} < 0 || tile.{fixed} >= domain->side)
        return 2147483647;
    if (tile.{moving} < 0) return tile.{moving} < -2147483647 ? 1 : ($_index)-tile.{moving};
    const $_place place = $_find(domain, tile);
    return ($_index)(place.side - tile.{moving} % place.side);
}}"""


def descent_source(spec: Spec, program: Descent) -> str:
    scale, fields = spec.scale, spec.variables
    index, slots = Type.U32 if program.bits == 32 else Type.U64, scale ** len(fields)
    roots, heights, counts = zip(*program.levels, strict=True)
    helpers = Helpers()
    helpers.table(Table("children", chain(*program.children)), Type.U32)
    helpers.table(Table("before", chain(*program.before)), index)
    helpers.table(Table("roots", roots), Type.U32)
    helpers.table(Table("sides", (scale**height for height in heights)), Type.U32)
    helpers.table(Table("counts", counts), index)
    weights = {x: scale**n for n, x in enumerate(reversed(fields))}
    parts = {
        "index": C_TYPES[index],
        "fields": ", ".join(fields),
        "zeros": ", ".join("0" for _ in fields),
        "tables": "\n\n".join(helpers.definitions.values()),
        "top": len(roots) - 1,
        "scale": scale,
        "slots": slots,
        "stride": 2 ** ((slots - 1).bit_length() - 1),
        "append": "\n        ".join(
            f"tile.{x} = tile.{x} * {scale} + slot / {weights[x]} % {scale};" for x in fields
        ),
        "outside": " || ".join(f"tile.{x} < 0 || tile.{x} >= place.side" for x in fields),
        "slot": " + ".join(f"$_digit(tile.{x}, place.side) * {weights[x]}" for x in fields),
    }
    text = files("snugmap.emit").joinpath("descent.h").read_text()
    for name, part in parts.items():
        text = text.replace(f"@{name}@", str(part))
    if len(fields) == 2:
        text += _SPAN.format(line="row", fixed=fields[0], moving=fields[1]) + "\n"
        text += _SPAN.format(line="column", fixed=fields[1], moving=fields[0])
    return text.strip()

"""The ways to deal a domain's points out to threads, as the loops of a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from snugmap.domain.tiling import Tile, tile_text

# In each loop, LOCATE(index) gives a point, and VISIT(index, point) does the work there.
_STRIDE = """\
    snugmap_u64 k = SNUGMAP_WORKER;
#pragma unroll 1
    for (; k + ({points} - 1) * SNUGMAP_WORKERS < domain->count; k += {points} * SNUGMAP_WORKERS) {{
#pragma unroll
        for (unsigned t = 0; t < {points}; t++) {{
            const $_index index = ($_index)k + t * ($_index)SNUGMAP_WORKERS;
            VISIT(index, LOCATE(index));
        }}
    }}
#pragma unroll 1
    for (; k < domain->count; k += SNUGMAP_WORKERS) VISIT(($_index)k, LOCATE(($_index)k));"""

# A thread's results leave in the widest stores that there are.
_CHUNK = """\
    typedef struct SNUGMAP_ALIGNED(4 * {width}) {{ unsigned word[{width}]; }} vector;
#pragma unroll 1
    SNUGMAP_SHARE(chunk, domain->count / {points}) {{
        const $_index first = ($_index)chunk * {points};
        $_point point = LOCATE(first);
        vector results;
#pragma unroll
        for (unsigned t = 0; t < {points}; t++) {{
            if (t) point = {following};
            results.word[t % {width}] = snugmap_value(domain, in, first + t, point);
            if (!SNUGMAP_STORES) sum += results.word[t % {width}];
            else if ((t + 1) % {width} == 0) ((vector *)(out + first))[t / {width}] = results;
        }}
    }}
    if (SNUGMAP_WORKER < domain->count % {points}) {{
        const $_index index = domain->count - 1 - ($_index)SNUGMAP_WORKER;
        VISIT(index, LOCATE(index));
    }}"""

# `table` holds the tiles' domain. A thread takes cells that lie in line along the first axis.
_TILES = """\
    const $_tiles_domain tiles = *(const $_tiles_domain *)table;
#define SNUGMAP_SWEEP(guard) _Pragma("unroll 1") \\
    for (unsigned item = SNUGMAP_LANE; item < {items}; item += SNUGMAP_LANES) {{ \\
        $_point point; \\
        {place} \\
        _Pragma("unroll") for (int t = 0; t < {points}; t++, point.{first}++) \\
            if (guard) VISIT($_rank(domain, point), point); \\
    }}
#pragma unroll 1
    for (snugmap_u64 k = SNUGMAP_GROUP; k < tiles.count; k += SNUGMAP_GROUPS) {{
        const $_tiles_point tile = $_tiles_map(&tiles, ($_tiles_index)k);
        if ($_tiles_full(&tiles, tile)) {{ SNUGMAP_SWEEP(true) }}
        else {{ SNUGMAP_SWEEP($_contains(domain, point)) }}
    }}"""

_CPU_CHUNKS = """\
    SNUGMAP_SHARE(chunk, ((snugmap_u64)domain->count + {points} - 1) / {points}) {{
        const $_index first = ($_index)chunk * {points}, left = domain->count - first;
        const int length = left < {points} ? (int)left : {points};
{inner}
    }}"""

_CPU_MAPS = """\
        for (int t = 0; t < length; t++)
            PUT((snugmap_u64)first + t, first + t, LOCATE(first + t));"""

_CPU_STRIPS = """\
        for ($_strip s = $_first_strip(domain, first, length); s.length;
             s = $_next_strip(domain, s))
            for (int t = 0; t < s.length; t++)
                PUT((snugmap_u64)s.index + t, s.index + t, $_along(s, t));"""

SCATTERED_LOOP = "    for (int t = 0; t < {indices}; t++) VISIT(in[t], LOCATE(in[t]));"

# Lines are cut into pieces, so that a few long ones also keep every thread busy.
# A group steps from piece to piece with no division.
_LINES = """\
    const unsigned width = {width}, pieces = (width + 4095) / 4096;
    const unsigned line_step = (unsigned)SNUGMAP_GROUPS / pieces;
    const unsigned piece_step = (unsigned)SNUGMAP_GROUPS % pieces;
    unsigned piece = (unsigned)SNUGMAP_GROUP % pieces;
    for ({kind} line = (unsigned)SNUGMAP_GROUP / pieces; line < {lines};
         line += line_step, piece += piece_step) {{
        if (piece >= pieces) {{
            piece -= pieces;
            if (++line == {lines}) break;
        }}
        const int begin = (int)(piece * 4096);
        const int end = width - begin < 4096 ? (int)width : begin + 4096;
        $_point point;
        {outer}
        for (int t = begin + SNUGMAP_LANE; t < end; t += SNUGMAP_LANES) {{
            {inner}
            VISIT($_rank(domain, point), point);
        }}
    }}"""

_WIDEST_STORE = 4  # words


def lines_loop(lines: str, width: str, outer: str, inner: str, wide: bool = False) -> str:
    """A rectangular launch. `outer` reads `line`, and `inner` the column `t`; they set `point`.

    It is `wide` if there are 2^31 lines or more."""
    kind = "snugmap_u64" if wide else "unsigned"
    return _LINES.format(
        lines=f"({kind})({lines})", kind=kind, width=width, outer=outer, inner=inner
    )


@dataclass(frozen=True)
class Schedule:
    """`stride`: a map a point, with neighbouring threads on neighbouring indices.

    `chunk`: a map a point, each thread on consecutive indices. `walk`: one map, and then `next`.
    `tiles`: a block a tile, and `rank` for a point's index.
    """

    variant: str
    points: int  # that a thread takes at a time
    tile: Tile = ()

    def __str__(self) -> str:
        return " ".join(filter(None, [self.variant, tile_text(self.tile), str(self.points)]))

    @property
    def store_words(self) -> int:
        return 1 if self.variant in ("stride", "tiles") else min(self.points, _WIDEST_STORE)

    def _tile_loop(self, fields: Sequence[str]) -> str:
        places, inner = [], 1
        for field, side in reversed(list(zip(fields, self.tile, strict=True))):
            step = self.points if field == fields[0] else 1
            offset = f"(int)(item / {inner}u % {side // step}u) * {step}"
            places.append(f"point.{field} = tile.{field} * {side} + {offset};")
            inner *= side // step
        return _TILES.format(
            items=inner, place=" ".join(places), points=self.points, first=fields[0]
        )

    def loop(self, backend: str, fields: Sequence[str]) -> str:
        if self.tile:
            return self._tile_loop(fields)
        walks = self.variant == "walk"
        if backend == "cpu":
            return _CPU_CHUNKS.format(points=self.points, inner=_CPU_STRIPS if walks else _CPU_MAPS)
        if self.variant == "stride":
            return _STRIDE.format(points=self.points)
        following = "$_next(domain, point)" if walks else "LOCATE(first + t)"
        return _CHUNK.format(points=self.points, width=self.store_words, following=following)

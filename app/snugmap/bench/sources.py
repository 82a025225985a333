"""The source of a benchmark's kernels. `$` stands for the map's name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from snugmap.bench.schedules import SCATTERED_LOOP, Schedule, lines_loop
from snugmap.bench.suite import Method, Suite, Tiling
from snugmap.bench.workloads import SCATTERED, WORKLOADS
from snugmap.domain.tiling import tile_text

Box = Sequence[tuple[int, int]]  # the least and the greatest value of each coordinate

BOX_BLOCK = 256  # threads a block, along the last axis, when wasted blocks are counted
OURS = Method("snugmap", "snugmap", "point = $_map(domain, index);")

# Where a short loop happens to lie is worth 15% of its time. Before version 12, gcc would drop its
# other options on reading this.
_ALIGNED_LOOPS = """\
#if __GNUC__ >= 12 && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC optimize("align-loops=64")
#endif
"""

_OPENING = """
#define SNUGMAP_EACH(SNUGMAP_DO) {each}
#ifdef __CUDACC_RTC__
#define SNUGMAP_ALIGNED(bytes) __align__(bytes)
#else
#define SNUGMAP_ALIGNED(bytes) __attribute__((aligned(bytes)))
#endif
"""

_KERNEL = """
#define SNUGMAP_STORES {stores}
#define SNUGMAP_ORIGIN ({origin})

SNUGMAP_INLINE unsigned snugmap_value(const $_domain *domain, const unsigned *in,
                                      $_index index, $_point point) {{
{value}
}}

SNUGMAP_INLINE $_point snugmap_locate(const $_domain *domain, const unsigned *table,
                                      $_index index) {{
    $_point point = {{0}};
{locate}
    return point;
}}

#define LOCATE(index) snugmap_locate(domain, table, index)
#define PUT(place, index, point) {put}
#define VISIT(index, point) do {{ const $_index at = index; PUT(at, at, point); }} while (0)

SNUGMAP_TASK(snugmap_bench) {{
    const $_domain copy = *size, *const domain = &copy;
    unsigned sum = 0;
{loop}
    if (!SNUGMAP_STORES) out[SNUGMAP_WORKER] = sum;
}}

#ifndef __CUDACC__
// `place` holds a worker's number, how many there are, and the launches to make.
void snugmap_share(const $_domain *size, const unsigned *in, const unsigned *table, unsigned *out,
                   const snugmap_u64 *place SNUGMAP_WORKER_ARGUMENTS) {{
    __typeof__(snugmap_bench) *volatile kernel = snugmap_bench;  // so that no launch is elided
    for (snugmap_u64 n = 0; n < place[2]; n++) kernel(size, in, table, out, place[0], place[1]);
}}
#endif
"""

# The first word of `table` says how many words of `in` or of `out` each of these covers.
_TOOLS = """
#define SNUGMAP_WORDS (*(const snugmap_u64 *)table)

// Each worker leaves the ends of each axis, and then a 1.
SNUGMAP_TASK(snugmap_extent) {{
    int *const mine = (int *)out + SNUGMAP_WORKER * (2 * {axes} + 2);
#define SNUGMAP_OPEN(n, field) int low##n = 2147483647, high##n = -2147483647;
#define SNUGMAP_WIDEN(n, field) \
    low##n = point.field < low##n ? point.field : low##n; \\
    high##n = point.field > high##n ? point.field : high##n;
#define SNUGMAP_CLOSE(n, field) mine[2 * n] = low##n, mine[2 * n + 1] = high##n;
    SNUGMAP_EACH(SNUGMAP_OPEN)
    SNUGMAP_SHARE(k, size->count) {{
        const $_point point = $_map(size, ($_index)k);
        SNUGMAP_EACH(SNUGMAP_WIDEN)
    }}
    SNUGMAP_EACH(SNUGMAP_CLOSE)
    mine[2 * {axes}] = 1;
}}

// Counts the blocks of the box that hold a point, by the first point of each.
SNUGMAP_TASK(snugmap_blocks) {{
    snugmap_u64 firsts = 0;
    SNUGMAP_SHARE(k, size->count) {{
        $_point point = $_map(size, ($_index)k);
        int before = (int)((point.{last} - (long long)SNUGMAP_WORDS) % {block});
        for (point.{last}--; before && !$_contains(size, point); before--) point.{last}--;
        firsts += !before;
    }}
    ((snugmap_u64 *)out)[SNUGMAP_WORKER] = firsts;
}}

SNUGMAP_TASK(snugmap_tabulate) {{
    SNUGMAP_SHARE(k, size->count) {{
        const $_point point = $_map(size, ($_index)k);
#define SNUGMAP_KEEP(n, field) out[n * (snugmap_u64)size->count + k] = (unsigned)point.field;
        SNUGMAP_EACH(SNUGMAP_KEEP)
    }}
}}

SNUGMAP_TASK(snugmap_count) {{ if (!SNUGMAP_WORKER) *(snugmap_u64 *)out = size->count; }}

SNUGMAP_TASK(snugmap_poison) {{ SNUGMAP_SHARE(k, SNUGMAP_WORDS) out[k] = 0xdeadbeefu; }}

SNUGMAP_TASK(snugmap_clear) {{ SNUGMAP_SHARE(k, SNUGMAP_WORDS) out[k] = 0; }}

SNUGMAP_TASK(snugmap_sum) {{
    unsigned sum = 0;
    SNUGMAP_SHARE(k, SNUGMAP_WORDS) sum += in[k];
    ((snugmap_u64 *)out)[SNUGMAP_WORKER] = sum;
}}

SNUGMAP_TASK(snugmap_digest) {{
    snugmap_u64 digest = 0;
    SNUGMAP_SHARE(k, SNUGMAP_WORDS) digest += (snugmap_hash(k) | 1) * in[k];
    ((snugmap_u64 *)out)[SNUGMAP_WORKER] = digest;
}}
"""

_FILL = """
SNUGMAP_TASK(snugmap_fill_{name}) {{
    const $_domain *domain = size;
    SNUGMAP_SHARE(k, SNUGMAP_WORDS) out[k] = {input};
}}
"""


@dataclass(frozen=True)
class Sources:
    name: str
    header: str  # with its kernel, which defines the macros
    fields: Sequence[str]
    tilings: Mapping[str, Tiling]

    @staticmethod
    def of(suite: Suite) -> "Sources":
        return Sources(suite.bundle.name, suite.source, suite.fields, suite.tilings)

    def _whole(self, text: str) -> str:
        each = " ".join(f"SNUGMAP_DO({n}, {field})" for n, field in enumerate(self.fields))
        harness = files("snugmap.bench").joinpath("harness.h").read_text()
        return self.header + (_OPENING.format(each=each) + harness + text).replace("$", self.name)

    def tools(self) -> str:
        text = _TOOLS.format(axes=len(self.fields), last=self.fields[-1], block=BOX_BLOCK)
        fills = (_FILL.format(name=n, input=w.input) for n, w in WORKLOADS.items() if w.input)
        return self._whole(text + "".join(fills))

    def kernel(
        self, workload: str, method: Method, schedule: Schedule, backend: str, origin: int
    ) -> str:
        """`origin` is the least of all coordinates."""
        work = WORKLOADS[workload]
        loop = method.loop or schedule.loop(backend, self.fields)
        value = "snugmap_value(domain, in, index, point)"
        put = f"out[place] = {value}" if work.stores else f"sum += {value}"
        if not method.ordered and work.stores:
            put = "{ const $_point found = point; const $_index own = $_rank(domain, found); "
            put += "out[own] = snugmap_value(domain, in, own, found); }"
        tiles = self.tilings[tile_text(schedule.tile)].source if schedule.tile else ""
        return (
            _ALIGNED_LOOPS
            + tiles
            + self._whole(
                _KERNEL.format(
                    stores=int(work.stores),
                    origin=origin,
                    value=work.value,
                    locate=method.locate,
                    put=put,
                    loop=SCATTERED_LOOP.format(indices=SCATTERED) if workload == "random" else loop,
                )
            )
        )

    def table(self) -> Method:
        reads = (
            f"point.{field} = (int)table[{n} * (snugmap_u64)domain->count + index];"
            for n, field in enumerate(self.fields)
        )
        return Method("stored table", "table", " ".join(reads))

    def box(self, box: Box) -> Method:
        *outer, (low, high) = box
        steps, lines = [], 1
        for field, (first, last) in reversed(list(zip(self.fields, outer, strict=False))):
            width = last - first + 1
            steps.append(f"point.{field} = {first} + (int)(line / {lines}u % {width}u);")
            lines *= width
        inner = f"point.{self.fields[-1]} = {low} + t; if (!$_contains(domain, point)) continue;"
        loop = lines_loop(f"{lines}u", str(high - low + 1), " ".join(steps), inner, lines >= 2**31)
        return Method("bounding box", "box", loop=loop)

    def dense(self, box: Box) -> Method:
        """Its sides are powers of two within the domain's extent, so it reads no other input."""
        steps = []
        for field, (low, high) in reversed(list(zip(self.fields, box, strict=True))):
            side = 2 ** int(math.log2(high - low + 1))
            steps.append(f"point.{field} = {low} + (int)(index % {side}u), index /= {side}u;")
        return Method("dense box", "limit", " ".join(steps))

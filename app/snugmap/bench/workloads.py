"""What a kernel does at each point. Every method of finding the points does the same."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    description: str
    value: str  # C: the unsigned result, from `domain`, `in`, `index` and `point`
    stores: bool  # in out[index]; otherwise each worker adds its results up
    input: str = ""  # C: what word `k` of `in` holds
    alone: bool = False  # on one CPU core, and not on a GPU


_CHECKSUM = """\
    unsigned mixed = 0;
#define SNUGMAP_MIX(n, field) mixed = mixed * 40503u + (unsigned)point.field;
    SNUGMAP_EACH(SNUGMAP_MIX)
    return mixed * mixed;"""

_SUM = """\
#define SNUGMAP_PLUS(n, field) + (unsigned)point.field
    return 0u SNUGMAP_EACH(SNUGMAP_PLUS);"""

# The coordinates are small integers, so the sum is exact whether or not a compiler fuses it.
_DISTANCE = """\
#define SNUGMAP_BODY(n, field) ((const snugmap_body *)in)[point.field - SNUGMAP_ORIGIN],
    const snugmap_body ends[2] = {SNUGMAP_EACH(SNUGMAP_BODY)};
    const float x = ends[0].x - ends[1].x, y = ends[0].y - ends[1].y, z = ends[0].z - ends[1].z;
    return snugmap_bits(sqrtf(x * x + y * y + z * z));"""

_AUTOMATON = """\
    unsigned alive = 0;
#define SNUGMAP_NEIGHBOURS(n, field) \\
    for (int side = -1; side <= 1; side += 2) { \\
        $_point other = point; \\
        other.field += side; \\
        if ($_contains(domain, other)) alive += in[$_rank(domain, other)]; \\
    }
    SNUGMAP_EACH(SNUGMAP_NEIGHBOURS)
    return alive == 2 || (alive == 1 && in[index]);"""

SCATTERED = 2**20  # indices of the `random` workload

WORKLOADS = {
    "map": Workload("a checksum of every point", _CHECKSUM, False),
    "random": Workload(
        "a checksum of the points at 2^20 scattered indices, on one core",
        _CHECKSUM,
        False,
        "(unsigned)(snugmap_hash(k) % domain->count)",
        alone=True,
    ),
    "walk": Workload(
        "a checksum of every point in order, on one core", _CHECKSUM, False, alone=True
    ),
    "write": Workload("one 4-byte write a point, packed", _SUM, True),
    "distances": Workload(
        "the distance between two bodies a point, packed",
        _DISTANCE,
        True,
        "snugmap_bits((float)(snugmap_hash(k) % 1024))",
    ),
    "automaton": Workload(
        "one step of a cellular automaton, packed", _AUTOMATON, True, "snugmap_hash(k) % 2"
    ),
}

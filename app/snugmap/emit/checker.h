// Checks a header against its spec, on a CPU or a GPU. Each kernel reads the parameters from
// job[0..5], and its own arguments from job[6] on.

enum {
    SNUGMAP_WRONG_POINT = 1, SNUGMAP_WRONG_ORDER = 2, SNUGMAP_WRONG_RANK = 4,
    SNUGMAP_WRONG_CONTAINS = 8, SNUGMAP_WRONG_NEXT = 16
};

#ifdef __CUDACC__
#define SNUGMAP_LOWER(place, value) atomicMin(place, value)
#define SNUGMAP_ADD(place, value) atomicAdd(place, value)
#else
#define SNUGMAP_ADD(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
static void SNUGMAP_LOWER(snugmap_u64 *place, snugmap_u64 value) {
    snugmap_u64 seen = __atomic_load_n(place, __ATOMIC_RELAXED);
    while (value < seen &&
           !__atomic_compare_exchange_n(place, &seen, value, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}
#endif

#ifndef SNUGMAP_NARROW
#define SNUGMAP_NARROW 0
#endif

typedef struct { int axis[SNUGMAP_AXES][SNUGMAP_TILE + 1]; } snugmap_tile;

#define SNUGMAP_STORE(n, field) tile->axis[n][t] = point.field;
#define SNUGMAP_LOAD(n, field) point.field = tile->axis[n][t];
#define SNUGMAP_DIFFERS(n, field) | (point.field ^ tile->axis[n][t])

SNUGMAP_INLINE void snugmap_store(snugmap_tile *tile, int t, $_point point) { SNUGMAP_EACH(SNUGMAP_STORE) }

SNUGMAP_INLINE $_point snugmap_load(const snugmap_tile *tile, int t) {
    $_point point;
    SNUGMAP_EACH(SNUGMAP_LOAD)
    return point;
}

SNUGMAP_INLINE int snugmap_differs(const snugmap_tile *tile, int t, $_point point) {
    return 0 SNUGMAP_EACH(SNUGMAP_DIFFERS);
}

#ifdef SNUGMAP_BASE
// A fractal's definition: one digit a level, with none of the header's tables.
#define SNUGMAP_PLACE(n, field) point.field += (int)(snugmap_cell((int)(index % SNUGMAP_BASE), n) * step);
#define SNUGMAP_CLEAR(n, field) point.field = 0;
#define SNUGMAP_SHIFT(n, field) point.field += origin.field - low->axis[n][0];

SNUGMAP_INLINE $_point snugmap_defined(snugmap_size size, snugmap_u64 index) {
    $_point point;
    SNUGMAP_EACH(SNUGMAP_CLEAR)
    long long step = 1;
    for (int depth = 0; depth < size.value[0]; depth++, index /= SNUGMAP_BASE, step *= SNUGMAP_SCALE) {
        SNUGMAP_EACH(SNUGMAP_PLACE)
    }
    return point;
}
#endif

#ifdef SNUGMAP_SCALE
// A point of a fractal has a cell at every digit. A negative coordinate is never spent.
#define SNUGMAP_PEEL(n, field) \
    code = code * side + (unsigned)point.field % side; \
    point.field = (int)((unsigned)point.field / side);
#define SNUGMAP_SPENT(n, field) && point.field == 0
#ifndef SNUGMAP_CELLS
#define snugmap_inside snugmap_member
#endif

SNUGMAP_INLINE bool snugmap_inside(snugmap_size size, $_point point) {
    unsigned found = 1;
    int left = size.value[0];
    for (; left >= SNUGMAP_BLOCK_DIGITS; left -= SNUGMAP_BLOCK_DIGITS) {
        unsigned code = 0, side = SNUGMAP_BLOCK_SIDE;
        SNUGMAP_EACH(SNUGMAP_PEEL)
        found &= snugmap_is_block(code);
    }
    for (; left > 0; left--) {
        unsigned code = 0, side = SNUGMAP_SCALE;
        SNUGMAP_EACH(SNUGMAP_PEEL)
        found &= snugmap_is_cell(code);
    }
    return found SNUGMAP_EACH(SNUGMAP_SPENT);
}
#endif

// Checks `length` indices from `start`, and the step from the last of them to its successor.
// In digit order, a tile of a fractal is a shifted copy of the first tile, `low`.
SNUGMAP_INLINE int snugmap_faults(const $_domain *domain, snugmap_size size, const snugmap_tile *low,
                                  snugmap_u64 start, int length) {
    snugmap_tile tile;
    const snugmap_u64 left = domain->count - start;
    const int own = left < (snugmap_u64)length ? (int)left : length;
    const int steps = own - (left == (snugmap_u64)own);
    for (int t = 0; t <= steps; t++) snugmap_store(&tile, t, $_map(domain, ($_index)start + ($_index)t));
    if (steps < own) snugmap_store(&tile, own, snugmap_load(&tile, 0));  // read, but masked out
    int strays = 0, unordered = 0;
#ifdef SNUGMAP_BASE
    const $_point origin = snugmap_defined(size, start);
    for (int t = 0; t < own; t++) {
        $_point point = snugmap_load(low, t);
        SNUGMAP_EACH(SNUGMAP_SHIFT)
        strays |= snugmap_differs(&tile, t, point);
    }
#else
    (void)low;
    for (int t = 0; t < own; t++) strays |= !snugmap_member(size, snugmap_load(&tile, t));
    for (int t = 0; t < (strays ? 0 : steps); t++)
        unordered |= !snugmap_precedes(size, snugmap_load(&tile, t), snugmap_load(&tile, t + 1));
#endif
    if (strays) return SNUGMAP_WRONG_POINT;  // rank and next take only points of the domain
    $_index rank_errors = 0;
    int denied = 0, next_errors = 0;
    for (int t = 0; t < own; t++) {
        const $_point point = snugmap_load(&tile, t);
        rank_errors |= $_rank(domain, point) ^ (($_index)start + ($_index)t);
        next_errors |= snugmap_differs(&tile, t + 1, $_next(domain, point)) & -(t < steps);
#ifdef SNUGMAP_BASE  // it shares rank's digits; any other `contains` vectorises better alone
        denied |= !$_contains(domain, point);
    }
#else
    }
    for (int t = 0; t < own; t++) denied |= !$_contains(domain, snugmap_load(&tile, t));
#endif
#ifdef SNUGMAP_STRIPS
    int walked = 0;
    for ($_strip strip = $_first_strip(domain, start, own); strip.length > 0; strip = $_next_strip(domain, strip)) {
        for (int t = 0; t < strip.length; t++) next_errors |= snugmap_differs(&tile, walked + t, $_along(strip, t));
        if (next_errors) break;
        walked += strip.length;
    }
    next_errors |= walked != own;
#endif
    return (unordered ? SNUGMAP_WRONG_ORDER : 0) | (rank_errors ? SNUGMAP_WRONG_RANK : 0) |
           (denied ? SNUGMAP_WRONG_CONTAINS : 0) | (next_errors ? SNUGMAP_WRONG_NEXT : 0);
}

// job[6] windows of job[7] indices, which start at `list` if job[8] and otherwise side by side.
// out[0] is lowered to 32 * start + faults of a window that fails.
SNUGMAP_KERNEL(snugmap_check)(const long long *job, const snugmap_u64 *list, snugmap_u64 *out
                 SNUGMAP_STATE SNUGMAP_WORKER_ARGUMENTS) {
    $_domain domain;
    snugmap_size size;
    snugmap_tile low;
    if (SNUGMAP_WORKER >= (snugmap_u64)job[6] || !snugmap_open(job, &domain, &size SNUGMAP_GIVEN)) return;
#ifdef SNUGMAP_BASE
    for (int t = 0; t < job[7]; t++) snugmap_store(&low, t, snugmap_defined(size, t));
#else
    low.axis[0][0] = 0;
#endif
    for (snugmap_u64 window = SNUGMAP_WORKER; window < (snugmap_u64)job[6]; window += SNUGMAP_WORKERS) {
        const snugmap_u64 start = job[8] ? list[window] : window * (snugmap_u64)job[7];
        // In the first copy a compiler knows which way the header's tests go, and can vectorise.
        const int faults = SNUGMAP_NARROW ? snugmap_faults(&domain, size, &low, start, (int)job[7])
                                          : snugmap_faults(&domain, size, &low, start, (int)job[7]);
        if (faults) {
            SNUGMAP_LOWER(out, 32 * start + (snugmap_u64)faults);
            return;
        }
    }
}

// Brute force over job[6] lines of a box, along its last axis; job[7 + 2n] and job[8 + 2n] are an
// axis's start and width. out[0] counts the spec's points, and out[1] those where `contains` differs.
#define SNUGMAP_UNPACK(n, field) \
    if (n < SNUGMAP_AXES - 1) { \
        point.field = (int)(job[7 + 2 * n] + rest % (unsigned)job[8 + 2 * n]); \
        rest /= (unsigned)job[8 + 2 * n]; \
    }

SNUGMAP_KERNEL(snugmap_box)(const long long *job, const snugmap_u64 *list, snugmap_u64 *out
                 SNUGMAP_STATE SNUGMAP_WORKER_ARGUMENTS) {
    $_domain domain;
    snugmap_size size;
    snugmap_u64 members = 0, wrong = 0;
    (void)list;
    if (SNUGMAP_WORKER >= (snugmap_u64)job[6] || !snugmap_open(job, &domain, &size SNUGMAP_GIVEN)) return;
    const int first = (int)job[5 + 2 * SNUGMAP_AXES], width = (int)job[6 + 2 * SNUGMAP_AXES];
    for (snugmap_u64 line = SNUGMAP_WORKER; line < (snugmap_u64)job[6]; line += SNUGMAP_WORKERS) {
        unsigned rest = (unsigned)line;
        $_point point;
        SNUGMAP_EACH(SNUGMAP_UNPACK)
        for (int t = 0; t < width; t++) {
            point.SNUGMAP_LAST = first + t;
            const bool member = snugmap_member(size, point);
            members += member;
            wrong += member != $_contains(&domain, point);
        }
    }
    SNUGMAP_ADD(out, members);
    SNUGMAP_ADD(out + 1, wrong);
}

#ifdef SNUGMAP_CELLS
// Whether `contains` or `full` disagrees with a count of the tile's points.
SNUGMAP_INLINE bool snugmap_misjudged(const $_domain *domain, snugmap_size size, $_point tile) {
    const bool held = $_contains(domain, tile);
    const int points = snugmap_census(size, tile, held ? SNUGMAP_CELLS : 1);
    return held != (points > 0) || $_full(domain, tile) != (points == SNUGMAP_CELLS);
}

// Brute force over the cells of the job[6] tiles whose indices are listed, of their neighbours,
// and in 2-D of the tiles on both sides of the end of their ranges. out[0] counts disagreements.
#define SNUGMAP_BESIDE(n, field) \
    for (int side = -1; side <= 1; side += 2) { \
        tiles[used] = tiles[0]; \
        tiles[used++].field += side; \
    }
#define SNUGMAP_RANGE(line, fixed, moving) { \
        const $_range range = line(&domain, tiles[0].fixed, tiles[0].moving); \
        tiles[used] = tiles[used + 1] = tiles[0]; \
        tiles[used].moving = range.end - 1, tiles[used + 1].moving = range.end; \
        if (range.first != tiles[0].moving || range.full != $_full(&domain, tiles[0]) || \
            !$_contains(&domain, tiles[used]) || $_full(&domain, tiles[used]) != range.full || \
            (range.end - 256 < range.first && $_contains(&domain, tiles[used + 1]) && $_full(&domain, tiles[used + 1]) == range.full)) wrong++; \
        else used += 2; \
    }

SNUGMAP_KERNEL(snugmap_cells)(const long long *job, const snugmap_u64 *list, snugmap_u64 *out
                 SNUGMAP_STATE SNUGMAP_WORKER_ARGUMENTS) {
    $_domain domain;
    snugmap_size size;
    if (SNUGMAP_WORKER >= (snugmap_u64)job[6] || !snugmap_open(job, &domain, &size SNUGMAP_GIVEN)) return;
    for (snugmap_u64 sample = SNUGMAP_WORKER; sample < (snugmap_u64)job[6]; sample += SNUGMAP_WORKERS) {
        $_point tiles[5 + 2 * SNUGMAP_AXES];
        int used = 1, wrong = 0;
        tiles[0] = $_map(&domain, ($_index)list[sample]);
        SNUGMAP_EACH(SNUGMAP_BESIDE)
#if SNUGMAP_AXES == 2
        SNUGMAP_RANGE($_row, SNUGMAP_FIRST, SNUGMAP_LAST)
        SNUGMAP_RANGE($_column, SNUGMAP_LAST, SNUGMAP_FIRST)
#endif
        while (used) wrong += snugmap_misjudged(&domain, size, tiles[--used]);
        SNUGMAP_ADD(out, (snugmap_u64)wrong);
    }
}
#endif

// out: whether init accepts, the count, and the point at index job[6] if there is one.
#define SNUGMAP_REPORT(n, field) out[2 + n] = (snugmap_u64)(long long)point.field;

SNUGMAP_KERNEL(snugmap_probe)(const long long *job, const snugmap_u64 *list, snugmap_u64 *out
                 SNUGMAP_STATE SNUGMAP_WORKER_ARGUMENTS) {
    $_domain domain;
    snugmap_size size;
    (void)list, (void)SNUGMAP_WORKERS;
    if (SNUGMAP_WORKER || !snugmap_open(job, &domain, &size SNUGMAP_GIVEN)) return;
    out[0] = 1;
    out[1] = domain.count;
    if ((snugmap_u64)job[6] >= domain.count) return;
    const $_point point = $_map(&domain, ($_index)job[6]);
    SNUGMAP_EACH(SNUGMAP_REPORT)
}

// Neighbouring tiles, from `first` up to but without `end`, that are all full or all partial.
// In a fractal or under a stride, more than 256 such tiles may come as several ranges.
typedef struct { int first, end; bool full; } $_range;
@lines@
typedef struct { int row; unsigned tiles; } $_load;

SNUGMAP_INLINE bool $_lighter($_load a, $_load b) {
    return a.tiles != b.tiles ? a.tiles < b.tiles : a.row > b.row;
}

// Fills loads[0..rows) with the rows from `first` on, those with the most tiles first.
// Starting blocks in this order keeps a long row from ending a launch alone.
SNUGMAP_INLINE void $_heaviest_first(const $_domain *domain, int first, int rows, $_load *loads) {
    for (int n = 0; n < rows; n++) {
        loads[n].row = first + n, loads[n].tiles = 0;
        for ($_range r = $_row(domain, first + n, -1073741824); r.first < r.end; r = $_row(domain, first + n, r.end))
            loads[n].tiles += (unsigned)r.end - (unsigned)r.first;
    }
    for (long long start = rows / 2, end = rows; end > 1;) {  // heapsort, with the lightest on top
        const $_load sinking = loads[start ? --start : --end];
        long long hole = start;
        if (!start && end < rows) loads[end] = loads[0];
        for (long long child; (child = 2 * hole + 1) < end; hole = child) {
            child += child + 1 < end && $_lighter(loads[child + 1], loads[child]);
            if (!$_lighter(loads[child], sinking)) break;
            loads[hole] = loads[child];
        }
        loads[hole] = sinking;
    }
}

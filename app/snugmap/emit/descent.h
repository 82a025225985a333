typedef @index@ $_index;

typedef struct { int @fields@; } $_point;

// One size of the geometry. Fill it with $_init, and pass it to a kernel by value.
typedef struct {
    $_index count;
    int level;
    int root, side;  // the node that holds every tile, and its tiles a side
} $_domain;

// A node is a block of tiles with @slots@ slots, each for a smaller node. Nodes 0, 1 and 2 are an
// empty, a partial and a full tile. The tables go by node * @slots@ + slot.
@tables@

// False, with a count of 0, outside the verified range.
SNUGMAP_INLINE bool $_init($_domain *domain, long long level) {
    domain->count = 0;
    if (level < 0 || level > @top@) return false;
    domain->level = (int)level;
    domain->root = (int)$_roots(domain->level);
    domain->side = (int)$_sides(domain->level);
    domain->count = $_counts(domain->level);
    return true;
}

// The point at an index below domain->count.
SNUGMAP_INLINE $_point $_map(const $_domain *domain, $_index index) {
    $_point tile = {@zeros@};
    for (int node = domain->root, side = domain->side; side > 1; side /= @scale@) {
        int slot = 0;  // the last with no more tiles before it than the index
        for (int step = @stride@; step; step /= 2)
            if (slot + step < @slots@ && $_before(node * @slots@ + slot + step) <= index) slot += step;
        index -= $_before(node * @slots@ + slot);
        node = (int)$_children(node * @slots@ + slot);
        @append@
    }
    return tile;
}

// Along one axis, which of a block's parts of this side holds a tile.
SNUGMAP_INLINE int $_digit(int coordinate, int side) { return coordinate / side % @scale@; }

// Where the descent to any tile ends: at a single tile, or at an empty block of `side` a side.
typedef struct { $_index rank; int node, side; } $_place;

SNUGMAP_INLINE $_place $_find(const $_domain *domain, $_point tile) {
    $_place place = {0, domain->root, domain->side};
    if (@outside@) place.node = 0;
    while (place.node && place.side > 1) {
        place.side /= @scale@;
        const int entry = place.node * @slots@ + @slot@;
        place.rank += $_before(entry);
        place.node = (int)$_children(entry);
    }
    return place;
}

// The index of a point of the domain.
SNUGMAP_INLINE $_index $_rank(const $_domain *domain, $_point tile) {
    const $_place place = $_find(domain, tile);
    return place.rank;
}

// Whether any point at all lies in the domain.
SNUGMAP_INLINE bool $_contains(const $_domain *domain, $_point tile) {
    const $_place place = $_find(domain, tile);
    return place.node != 0;
}

// Whether every cell of a tile is a point, so that it needs no guard.
SNUGMAP_INLINE bool $_full(const $_domain *domain, $_point tile) {
    const $_place place = $_find(domain, tile);
    return place.node == 2;
}

// The point after a point of the domain. After the last, the result means nothing.
SNUGMAP_INLINE $_point $_next(const $_domain *domain, $_point tile) {
    const $_index index = $_rank(domain, tile) + 1;
    return $_map(domain, index < domain->count ? index : 0);
}

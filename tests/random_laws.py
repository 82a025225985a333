"""Seeded sequences of points, each written as plain loops that share nothing with snugmap."""

import random
from itertools import count, islice, product


def _dressed(rng, points, axes, strides=True):
    """With the columns shuffled, some reversed or spread, and the origin moved."""
    order = rng.sample(range(axes), axes)
    factors = [rng.choice([1, 1, 1, -1, *([2, 3, -2] if strides else [])]) for _ in order]
    origin = [rng.choice([0, 0, 1, rng.randint(-20, 20)]) for _ in order]
    return (
        tuple(point[axis] * f + o for axis, f, o in zip(order, factors, origin, strict=True))
        for point in points
    )


def _nest(rng, ends):
    """Each of `ends` gives a row's first and last value from the outer coordinates."""
    backwards = [rng.random() < 0.2 for _ in ends]

    def rows(outer):
        if len(outer) > len(ends):
            yield outer
            return
        first, last = ends[len(outer) - 1](*outer)
        for value in range(first, last + 1)[:: -1 if backwards[len(outer) - 1] else 1]:
            yield from rows((*outer, value))

    return _dressed(rng, (point for i in count() for point in rows((i,))), len(ends) + 1)


def affine(rng):
    def ends(depth):
        start = [rng.choice([0, 0, 0, 1, -1]) for _ in range(depth)]
        growth = [rng.choice([0, 1, 1, 2][: 3 + (depth < 2)]) for _ in range(depth)]
        width = rng.randint(0, 3 if depth < 2 else 1) + (not any(growth))

        def bounds(*outer):
            first = sum(s * x for s, x in zip(start, outer, strict=True))
            sizes = [outer[0], *(0 for _ in outer[1:])]
            return first, first + width + sum(g * x for g, x in zip(growth, sizes, strict=True))

        return bounds

    axes = rng.choice([1, 2, 2, 2, 3, 3, 4])
    if axes > 2 and rng.random() < 0.5:
        kinds = [lambda *o: (0, o[-1]), lambda *o: (0, o[0]), lambda *o: (0, o[0] - sum(o[1:]))]
        return _nest(rng, [rng.choice(kinds[:2] if n == 2 else kinds) for n in range(axes - 1)])
    return _nest(rng, [ends(depth) for depth in range(1, axes)])


def polynomial(rng):
    a, b, c = rng.choice([1, 1, 2]), rng.randint(0, 2), rng.randint(0, 2)
    shapes = [
        [lambda i: (0, a * i * i + b * i + c)],
        [lambda i: (0, i * (i + 1) // 2 + c)],
        [lambda i: (-i * i, i * i + c)],
        [lambda i: (i * i, i * i + b * i + c)],
        [lambda i: (i, i**3 + i)],
        [lambda i: (0, i), lambda i, j: (0, i * j + c)],
        [lambda i: (0, i), lambda i, j: (0, j * j + c)],
        [lambda i: (0, i * i), lambda i, j: (0, a)],
        [lambda i: (0, i), lambda i, j: (j * j, i * i)],
    ]
    return _nest(rng, rng.choice(shapes))


def pieced(rng):
    w, d, n = rng.randint(1, 6), rng.randint(2, 4), rng.randint(9, 30)
    shapes = [
        lambda: _nest(rng, [lambda i: (max(0, i - w), i)]),
        lambda: _nest(rng, [lambda i: (max(0, i - w), i + d)]),
        lambda: _nest(rng, [lambda i: (0, i // d + w)]),
        lambda: _nest(rng, [lambda i: (i // d * d, i)]),
        lambda: _nest(rng, [lambda i: (0, max(i, w))]),
        lambda: ((i, j) for i in range(n) for j in range(i + 1, n)),
        lambda: ((i, j, k) for i, j, k in product(range(n // 3 + 4), repeat=3) if i < j < k),
        lambda: ((i, j) for i in count() for j in range(w + 3) if (i + j) % 2 == d % 2),
        lambda: ((i, j) for i in count() for j in range(0, i + 1, d)),
        lambda: ((s - j, j) for s in count() for j in range(s + 1)),
        lambda: (p for s in count() for p in product(range(s + 1), repeat=3) if sum(p) == s),
    ]
    return rng.choice(shapes)()


def _cells(rng, most):
    axes = rng.choice([1, 2, 2, 2, 3, 3, 4])
    scale = rng.choice({1: [3, 4, 5, 7], 2: [2, 3, 3, 4], 3: [2, 2, 3], 4: [2]}[axes])
    grid = list(product(range(scale), repeat=axes))
    return scale, rng.sample(grid, rng.randint(min(3, len(grid) - 1), min(most, len(grid) - 1)))


def digit_order(rng):
    scale, cells = _cells(rng, 12)

    def point(index):
        if not index:
            return (0,) * len(cells[0])
        coarser, digit = divmod(index, len(cells))
        moves = zip(point(coarser), cells[digit], cells[0], strict=True)
        return tuple(scale * x + c - first for x, c, first in moves)

    return _dressed(rng, map(point, count()), len(cells[0]), strides=False)


def by_rows(rng):
    """Only the corner cell is in the first row, so that each level opens with the one below."""
    scale, cells = _cells(rng, 8)
    corner = (0,) * len(cells[0])
    cells = sorted(
        {corner, (1, *corner[1:]), (1,) * len(corner), *(cell for cell in cells if cell[0])}
    )
    points = [corner]
    while len(points) < 3000:
        points = [
            tuple(scale * x + c for x, c in zip(p, cell, strict=True))
            for p in points
            for cell in cells
        ]
    return _dressed(rng, sorted(points), len(corner), strides=False)


FAMILIES = [affine, polynomial, pieced, digit_order, by_rows]


def sequence(seed, length):
    """The first points of one, or all if it has fewer."""
    return list(islice(FAMILIES[seed % len(FAMILIES)](random.Random(seed)), length))

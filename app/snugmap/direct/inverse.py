"""Fits an inverse to a function's points: a polynomial on each side of a few lines, or by parity.

That is what spirals, shells and zigzags have. It is a guess until every index has been run.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from snugmap.direct.native import Integers
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op

_MAX_DEPTH = 4
_MAX_FITS = 6_000
_FITTED = 400  # points of a region that its coefficients are taken from; the others test them

Mask = NDArray[np.bool_]


class _Cut(NamedTuple):
    test: Expr
    holds: Mask


def fitted_inverse(indices: Integers, points: Integers, point: list[Expr]) -> Expr | None:
    """The indices are in order, and begin with a few thousand from 0."""
    fitter = _Fitter(indices, points, point)
    trees = (fitter.tree(np.ones(len(indices), bool), depth) for depth in range(_MAX_DEPTH + 1))
    return next((tree for tree in trees if tree is not None), None)


class _Fitter:
    def __init__(self, indices: Integers, points: Integers, point: list[Expr]) -> None:
        self._indices, self._points = indices, points - points[0]
        self._point = [x - int(first) for x, first in zip(point, points[0], strict=True)]
        degree = max(2, len(point))
        powers = (p for p in product(range(degree + 1), repeat=len(point)) if sum(p) <= degree)
        self._powers = sorted(powers, key=sum)
        self._columns = np.stack([(self._points**p).prod(axis=1) for p in self._powers], axis=1)
        self._divisor = 2 * math.factorial(degree)
        self._cuts = list(self._all_cuts())
        self._fits: dict[bytes, Expr | None] = {}
        self._failed: dict[bytes, int] = {}  # the depth to which a region has been searched

    def _all_cuts(self) -> Iterator[_Cut]:
        for signs in product((0, 1, -1), repeat=len(self._point)):
            if next(filter(None, signs), 0) == 1:
                values = self._points @ signs
                form = _sum([(sign, x) for sign, x in zip(signs, self._point, strict=True)])
                yield from (_Cut(form >= least, values >= least) for least in (0, 1))
                if min(signs) >= 0:
                    yield _Cut((form % 2).equals(0), values % 2 == 0)

    def tree(self, region: Mask, depth: int) -> Expr | None:
        key = np.packbits(region).tobytes()
        if key not in self._fits and len(self._fits) < _MAX_FITS:
            self._fits[key] = self._polynomial(np.flatnonzero(region))
        if self._fits.get(key) is not None or self._failed.get(key, 0) >= depth:
            return self._fits.get(key)
        for test, holds in self._cuts if key in self._fits else ():
            one, other = region & holds, region & ~holds
            if one.any() and other.any() and (yes := self.tree(one, depth - 1)) is not None:
                no = self.tree(other, depth - 1)
                if no is not None:
                    return ir.select(test, yes, no)
        self._failed[key] = depth
        return None

    def _polynomial(self, rows: Integers) -> Expr | None:
        matrix = self._columns[rows[:_FITTED]].astype(float)
        lengths = np.abs(np.diag(np.linalg.qr(matrix, "r")))
        free = np.flatnonzero(lengths > 1e-7 * np.linalg.norm(matrix, axis=0)[: len(lengths)])
        solution = np.linalg.lstsq(matrix[:, free], self._indices[rows[:_FITTED]], rcond=None)[0]
        weights = np.rint(np.clip(solution * self._divisor, -(2**20), 2**20)).astype(np.int64)
        if (self._columns[rows][:, free] @ weights != self._indices[rows] * self._divisor).any():
            return None
        common = math.gcd(self._divisor, *weights.tolist())
        terms = []
        for column, weight in zip(free, weights.tolist(), strict=True):
            powers = zip(self._point, self._powers[column], strict=True)
            factors = [x for x, power in powers for _ in range(power)]
            terms.append((weight // common, ir.joined(Op.MUL, [ir.const(1), *factors])))
        return _sum(terms) // (self._divisor // common)


def _sum(terms: list[tuple[int, Expr]]) -> Expr:
    added, taken = (ir.total(x * abs(w) for w, x in terms if w * sign > 0) for sign in (1, -1))
    return added - taken

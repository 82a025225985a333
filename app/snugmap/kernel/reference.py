"""Evaluates a formula as it is written, in NumPy and float64, from a list of the points."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from snugmap.domain.fractal import FractalDomain
from snugmap.kernel import nodes
from snugmap.kernel.bounds import Geometry, variables_of
from snugmap.kernel.formula import Formula, Output
from snugmap.kernel.nodes import FUNCTIONS, Node, Reduction

Tensor = Any  # an array that broadcasts: the last axis is the point, and those before it are dense

_MEANING: dict[str, Callable[..., Tensor]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "over": np.true_divide,
    "div": np.floor_divide,
    "mod": np.mod,
    "pow": np.power,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "select": np.where,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    **{name: getattr(np, name) for name in FUNCTIONS if name not in ("rsqrt", "erf")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "real": lambda x: x,
}
_FOLDS = {"sum": np.add, "max": np.maximum, "min": np.minimum}
_EXACT = ("min", "max", "select", "abs", "floor", "ceil", "real")
_SLACK = 64  # roundings, by which a shaken value moves


def points_of(formula: Formula, domain: Geometry, size: Sequence[int]) -> Tensor:
    """By coordinate, in order. For an affine geometry this is its condition, tried on a box."""
    axes = len(formula.coordinates)
    if isinstance(domain, FractalDomain):
        return np.array(domain.points(size, domain.count(size)), np.int64).reshape(-1, axes).T
    spans = domain.box(size) or [(0, -1)] * axes
    grid = np.indices([high - low + 1 for low, high in spans]).reshape(axes, -1)
    grid += np.array(spans)[:, :1]
    reference, own = Reference(formula, size, grid, {}), variables_of(formula, domain).__getitem__
    where, *keys = (
        np.broadcast_to(reference.at_points(nodes.from_expr(each, own)), grid.shape[1:])
        for each in (domain.where, *domain.axes.values())
    )
    order = np.lexsort(keys[::-1])
    return grid[:, order[where[order] != 0]]


class _Scope:
    def __init__(
        self, values: Mapping[Node, Tensor], rank: int, outer: "_Scope | None" = None
    ) -> None:
        self.own, self.rank, self.outer = frozenset(values), rank, outer
        self.known = dict(values)

    def along(self, axis: Node) -> "_Scope":
        steps = np.arange(axis.extent).reshape(-1, *[1] * self.rank)
        return _Scope({axis: steps}, self.rank + 1, self)


class Reference:
    """With `shaken`, every rounded operation is moved at random, as far as rounding might.

    Like rounding, that gives one operation on the same numbers the same result each time.
    """

    def __init__(
        self,
        formula: Formula,
        size: Sequence[int],
        points: Tensor,
        inputs: Mapping[str, Tensor],
        shaken: np.random.Generator | None = None,
    ) -> None:
        self.formula, self.points, self._shaken = formula, points, shaken
        self.given: dict[str, Tensor] = dict(
            zip(formula.geometry.parameters, size, strict=True)
        ) | dict(inputs)
        if formula.geometry.cells:
            self.given["side"] = formula.geometry.scale ** size[0]
        self._type = np.finfo(np.float32 if formula.real == "f32" else np.float64)
        self._at_points = _Scope(dict(zip(formula.coordinates, points, strict=True)), 1)
        self._salts: dict[Node, Tensor] = {}
        self._results: dict[Reduction, tuple[Tensor, Tensor]] = {}
        self._low = points.min(axis=1) if points.size else np.zeros(len(points), np.int64)
        self._sides = points.max(axis=1) - self._low + 1 if points.size else self._low + 1

    def at_points(self, expression: Node) -> Tensor:
        return self.value(expression, self._at_points)

    def shape(self, array: nodes.Array) -> tuple[int, ...]:
        lengths = (max(0, int(self.at_points(length))) for length in array.shape)
        return (*[self.points.shape[1]] * array.packed, *lengths)

    def output(self, output: Output) -> Tensor:
        shape, array = self.shape(output.array), output.array
        result = np.zeros(shape, np.int64 if output.body.span else np.float64)
        scope = self._at_points
        if output.at_points:
            for axis in (each for each in output.variables if each.op == "axis"):
                scope = scope.along(axis)
        else:
            grid = np.indices(shape).reshape(len(shape), math.prod(shape))
            parts = zip(output.variables, grid, output.offsets, strict=True)
            scope = _Scope({v: steps - self.at_points(offset) for v, steps, offset in parts}, 1)
        if result.size and (self.points.size or not output.at_points):
            with np.errstate(all="ignore"):
                address = self.value(self.formula.address(array, output.indices), scope)
                cells, values = np.broadcast_arrays(address, self.value(output.body, scope))
            result.reshape(-1)[cells] = values
        return result

    def value(self, each: Node, scope: _Scope) -> Tensor:
        while scope.outer and not each.free & scope.own:
            scope = scope.outer
        if each not in scope.known:
            found = self._computed(each, scope)
            scope.known[each] = np.asarray(found, np.int64 if each.span else np.float64)
        return scope.known[each]

    def _computed(self, each: Node, scope: _Scope) -> Tensor:
        if each.op == "const":
            return self._rounded(each, each.value, 0) if not each.span else each.value
        if each.op == "given":
            return self.given[each.value]
        if each.op == "fold":
            fold, axis = each.value
            terms = self.value(each.args[0], scope.along(axis))
            terms = terms + np.zeros((axis.extent, *[1] * scope.rank), terms.dtype)
            total = _FOLDS[fold].reduce(terms)
            return (
                self._summed(each, total, abs(terms).sum(0), axis.extent)
                if fold == "sum" and not each.span
                else total
            )
        args = [self.value(arg, scope) for arg in each.args]
        if each.op == "place":
            return self._find(
                self._keys(self.points, range(len(args))), self._keys(args, range(len(args)))
            )
        if each.op == "load":
            stored = self.given[each.value.name].reshape(-1)
            address = self.value(self.formula.address(each.value, each.args), scope)
            return np.append(stored, 0)[np.maximum(address, -1)]  # a cell that is no point gives 0
        if each.op == "result":
            keys, totals = self._result(each.value)
            kept = [self.formula.coordinates.index(x) for x in each.value.kept]
            row = self._find(keys, self._keys(args[: len(kept)], kept))
            return totals[(*args[len(kept) :][::-1], row)]
        value = _MEANING[each.op](*args)
        return value if each.span or each.op in _EXACT else self._rounded(each, value, abs(value))

    def _keys(self, coordinates: Sequence[Tensor], positions: Sequence[int]) -> Tensor:
        """One number for each tuple in the points' box, and -1 outside it."""
        key, within = np.int64(0), np.True_
        for steps, n in zip(coordinates, positions, strict=True):
            key = key * self._sides[n] + (steps - self._low[n])
            within = within & (steps >= self._low[n]) & (steps - self._low[n] < self._sides[n])
        return np.where(within, key, -1)

    @staticmethod
    def _find(keys: Tensor, wanted: Tensor) -> Tensor:
        """The position of each among the keys, or -1."""
        order = np.append(np.argsort(keys), -1)
        found = order[np.searchsorted(keys[order[:-1]], wanted)]
        return np.where(np.append(keys, -2)[found] == wanted, found, -1)

    def _result(self, reduction: Reduction) -> tuple[Tensor, Tensor]:
        """The keys that have points, and their totals; a last total is that of no terms."""
        if reduction not in self._results:
            scope, count = self._at_points, self.points.shape[1]
            for axis in reduction.dense:
                scope = scope.along(axis)
            kept = [self.formula.coordinates.index(x) for x in reduction.kept]
            own = np.broadcast_to(self._keys(self.points[kept], kept), count)
            order = np.argsort(own, kind="stable")
            keys, starts, sizes = np.unique(own[order], return_index=True, return_counts=True)
            shape = tuple(axis.extent for axis in reversed(reduction.dense))
            totals = np.full(
                (*shape, len(keys) + 1), nodes.identity(reduction.fold, reduction.node).value
            )
            if count:
                terms = np.broadcast_to(self.value(reduction.body, scope), (*shape, count))[
                    ..., order
                ]
                found = _FOLDS[reduction.fold].reduceat(terms, starts, axis=-1)
                if reduction.fold == "sum" and not reduction.body.span:
                    found = self._summed(
                        reduction.node, found, np.add.reduceat(abs(terms), starts, axis=-1), sizes
                    )
                totals[..., :-1] = found
            self._results[reduction] = keys, totals
        return self._results[reduction]

    def _summed(self, each: Node, total: Tensor, magnitudes: Tensor, terms: Tensor) -> Tensor:
        """Roundings add up like a random walk, in whatever order the terms come."""
        return self._rounded(each, total, magnitudes * (1 + np.sqrt(terms) / 16))

    def _rounded(self, each: Node, value: Tensor, magnitude: Tensor) -> Tensor:
        if not self._shaken:
            return value
        flip, factor = self._salts.setdefault(each, self._shaken.integers(-(2**63), 2**63, 2) | 1)
        bits = np.asarray(value, np.float64).view(np.int64)
        noise = np.multiply(bits ^ bits >> 32 ^ flip, factor) * 2.0**-63
        moved = np.where(
            np.isfinite(magnitude),
            value + noise * (_SLACK * float(self._type.eps)) * magnitude,
            value,
        )
        size = abs(moved)
        return np.where(
            size > self._type.max, moved * np.inf, np.where(size < self._type.tiny, 0, moved)
        )

"""Compares a kernel with its formula, on random inputs, poisoned outputs and awkward sizes."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from snugmap.domain.build import Size, smallest_size
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.tiling import Tile
from snugmap.errors import NoMap, Undecided
from snugmap.kernel import nodes
from snugmap.kernel.bounds import Geometry
from snugmap.kernel.formula import Formula
from snugmap.kernel.opencl import NUMPY_TYPES, POISON
from snugmap.kernel.reference import Reference, Tensor, points_of
from snugmap.run.bundle import volume

Arrays = dict[str, Tensor]
Run = Callable[[Size, Arrays], Arrays]  # given the inputs and the outputs' first contents

_MOST_POINTS, _MOST_CELLS, _MOST_BOX = 60_000, 1_500_000, 2_000_000
_SIZES, _DRAWS = 5, 60
_MOST_FOR_A_FULL_TILE = 8_000_000  # cells, for one size more
_SHAKES = range(2, 13)  # more are made only while a cell is in doubt
_TOLERANCE = 4  # a cell may differ by so many times the most that shaking moves it
_LOOSE = (
    0.05  # a cell whose tolerance is above this share of its array's typical value tells little
)
_KINDS = ("signed", "positive", "large", "sparse")


def is_small(formula: Formula, domain: Geometry, size: Size, points: int, cells: int) -> bool:
    """Whether the size is allowed, and its points, its arrays and its dense work are so few."""
    if not domain.allows(size) or (count := domain.count(size)) > points:
        return False
    shapes = Reference(formula, size, np.zeros((len(formula.coordinates), 0), np.int64), {})
    largest = max(
        math.prod(shapes.shape(a)[a.packed :]) * max(1, count * a.packed) for a in formula.arrays
    )
    depth = max(nodes.width(nodes.dense_axes(each)) for each in formula.nodes())
    return max(largest / 8, count * depth) <= cells


def _full_tiles(points: Tensor, tile: Tile) -> int:
    if not tile:
        return 0
    keys = (points[0] // tile[0] << 32) + points[1] // tile[1]
    return int((np.unique(keys, return_counts=True)[1] == math.prod(tile)).sum())


def awkward_sizes(formula: Formula, domain: Geometry, tile: Tile) -> list[Size]:
    """The largest that are quick, at ragged sizes; lopsided ones; tiny ones; and empty ones."""

    def is_quick(size: Size, cells: int = _MOST_CELLS) -> bool:
        small = is_small(formula, domain, size, _MOST_POINTS, cells)
        return small and (
            isinstance(domain, FractalDomain) or volume(domain.box(size) or []) <= _MOST_BOX
        )

    least = smallest_size(domain)
    if isinstance(domain, FractalDomain):
        levels = [(level,) for level in range(31) if is_quick((level,))]
        return list(dict.fromkeys([*levels[:-4:-1], *levels[:2]]))
    rng, drawn = random.Random(0), set()
    for draw in range(_DRAWS):
        reach = 5 * max((*tile, 60)) // 2 ** (draw % 5) + 2
        drawn.add(
            tuple(
                p + rng.choice([rng.randrange(9), *[rng.randrange(reach // 2, reach)] * 2])
                for p in least
            )
        )
    quick = sorted(filter(is_quick, sorted(drawn)), key=domain.count, reverse=True)
    filled = [size for size in quick if domain.count(size)]
    chosen = filled[:2] + filled[2 :: max(1, len(filled) // (_SIZES - 2))]
    # For each parameter, the size at which it is furthest below the others: that leaves rows empty.
    for n in range(len(least) * bool(filled)):
        shortfalls = {size: sum(size) / (abs(size[n]) + 40) for size in filled}
        chosen.append(max(filled, key=shortfalls.__getitem__))

    def has_full_tile(size: Size) -> bool:
        return _full_tiles(points_of(formula, domain, size), tile) > 0

    if tile and not any(map(has_full_tile, chosen)):
        grown = (tuple(p + side * n + 3 for p in least) for side in sorted(tile) for n in (1, 2, 3))
        affordable = (size for size in grown if is_quick(size, _MOST_FOR_A_FULL_TILE))
        chosen += sorted(filter(has_full_tile, affordable), key=domain.count)[:1]
    below = [tuple(p - step for p in least) for step in (1, 3)]
    return list(dict.fromkeys([*chosen, *filter(is_quick, [least, *below])]))


def random_arrays(
    formula: Formula, shapes: Reference, kind: str, rng: np.random.Generator
) -> Arrays:
    """The inputs, and the outputs with every byte poisoned."""
    arrays = {}
    for array in formula.arrays:
        shape, dtype = shapes.shape(array), np.dtype(NUMPY_TYPES[array.element])
        values: Tensor
        if array not in formula.inputs:
            values = (
                np.full(math.prod(shape) * dtype.itemsize, POISON, np.uint8)
                .view(dtype)
                .reshape(shape)
            )
        elif dtype.kind != "f":
            low = -9 if kind in ("signed", "large") and dtype.kind == "i" else 0
            values = rng.integers(low, {"large": 200, "positive": 10}.get(kind, 2), shape)
        elif kind == "positive":
            values = rng.uniform(0.1, 1, shape)
        else:
            values = rng.standard_normal(shape) * (12 if kind == "large" else 1)
            values = values * (rng.random(shape) < 0.3) if kind == "sparse" and shape else values
        arrays[array.name] = np.asarray(values, dtype)
    return arrays


def _tolerances(wanted: Tensor, shaken: Sequence[Tensor], dtype: Tensor) -> Tensor:
    """Infinite where rounding decides whether the cell is finite at all."""
    moved = [
        np.where((each == wanted) | (np.isnan(each) & np.isnan(wanted)), 0, abs(each - wanted))
        for each in shaken
    ]
    spread = _TOLERANCE * np.nan_to_num(np.array(moved, float), nan=np.inf, posinf=np.inf).max(
        axis=0
    )
    if dtype.kind != "f":
        return spread
    limits = np.finfo(dtype)
    size = np.where(np.isfinite(wanted), abs(wanted), 0)
    return np.where(
        size > limits.max, np.inf, spread + 2 * float(limits.eps) * size + float(limits.tiny)
    )


def _trials(
    formula: Formula, domain: Geometry, sizes: Sequence[Size]
) -> Iterator[tuple[Size, Tensor, str]]:
    for number, size in enumerate(sizes):
        points = points_of(formula, domain, size)
        if points.shape[1] != domain.count(size):
            raise Undecided(f"two counts of the points at {size} disagree")
        for kind in _KINDS[:2] if not number else [_KINDS[(number + 1) % len(_KINDS)]]:
            yield size, points, kind


def verify(formula: Formula, domain: Geometry, tile: Tile, run: Run) -> dict[str, Any]:
    """Raises NoMap at the first wrong cell, and Undecided if too few cells tell anything."""
    sizes, rng = awkward_sizes(formula, domain, tile), np.random.default_rng(0)
    cells = telling = empty_rows = full_tiles = 0
    worst, told = 0.0, set()
    for size, points, kind in _trials(formula, domain, sizes):
        named = ", ".join(
            f"{n}={v}" for n, v in zip(formula.geometry.parameters, size, strict=True)
        )
        place = f"at {named or 'its one size'}, on {kind} inputs,"
        arrays = random_arrays(formula, Reference(formula, size, points, {}), kind, rng)
        inputs = {each.name: arrays[each.name] for each in formula.inputs}
        try:
            found = run(size, arrays)
        except NoMap as fault:
            raise NoMap(f"{place} {fault}") from fault
        evaluated = _evaluations(formula, size, points, inputs)
        full_tiles += _full_tiles(points, tile)
        for output in formula.outputs:
            name = output.array.name
            wanted = evaluated(-1)[name]
            share, clear = _judged(name, found[name], wanted, evaluated, place)
            cells, telling, worst = (
                cells + wanted.size,
                telling + int(clear.sum()),
                max(worst, share),
            )
            told |= (
                {name}
                if points.size and 2 * clear.sum() >= max(1, np.isfinite(wanted).sum())
                else set()
            )
            for variable, length in zip(output.variables, wanted.shape, strict=False):
                if variable.op == "coordinate" and not output.at_points:
                    rows = points[formula.coordinates.index(variable)]
                    empty_rows += length - len(np.unique(rows))
    for output in formula.outputs:
        if output.array.name not in told:
            raise Undecided(
                f"{output.array.name} could not be verified: no size is small enough to try, or on "
                "random inputs it is mostly NaN, infinite or lost in rounding"
            )
    return {
        "sizes": [dict(zip(formula.geometry.parameters, size, strict=True)) for size in sizes],
        "cells": cells,
        "telling_cells": telling,
        "empty_rows": empty_rows,
        "full_tiles": full_tiles,
        "worst_share_of_tolerance": worst,
    }


def _judged(
    name: str, got: Tensor, wanted: Tensor, shaken: Callable[[int], Arrays], place: str
) -> tuple[float, Tensor]:
    for count in _SHAKES:
        with np.errstate(all="ignore"):
            allowed = _tolerances(wanted, [shaken(n)[name] for n in range(count)], got.dtype)
            try:
                return _compared(name, got, wanted, allowed, place)
            except NoMap as error:
                fault = error
    raise fault


def _evaluations(
    formula: Formula, size: Size, points: Tensor, inputs: Arrays
) -> Callable[[int], Arrays]:
    """Number -1 is exact, and the others are shaken."""

    @cache
    def evaluated(number: int) -> Arrays:
        shaken = None if number < 0 else np.random.default_rng(number)
        reference = Reference(formula, size, points, inputs, shaken)
        return {each.array.name: reference.output(each) for each in formula.outputs}

    return evaluated


def _compared(
    name: str, got: Tensor, wanted: Tensor, allowed: Tensor, place: str
) -> tuple[float, Tensor]:
    """The largest share of its tolerance that a cell took, and the cells with a tight one."""
    if got.dtype.kind != "f":
        wanted = wanted.astype(got.dtype)
    # A total that is divided by 0 once is infinite, where terms divided one by one give NaN.
    same = (got == wanted) | (~np.isfinite(got) & np.isnan(wanted))
    error = np.where(same, 0, abs(got.astype(float) - wanted))
    for cell in np.argwhere(
        ~(same | (error <= allowed) | np.isinf(allowed)) | (~same & (allowed == 0))
    )[:1]:
        at = tuple(cell)
        index = f"[{', '.join(map(str, at))}]" * bool(at)
        raise NoMap(f"{place} {name}{index} is {got[at]}, where the formula gives {wanted[at]}")
    finite = np.isfinite(wanted) & np.isfinite(allowed)
    sizes = abs(wanted[finite].astype(float))
    typical = float(np.median(sizes)) if sizes.size else 0.0
    clear = finite & (allowed <= _LOOSE * np.maximum(typical, abs(wanted.astype(float))) + 1e-30)
    return float(np.max(error / allowed, where=finite & (allowed > 0), initial=0)), clear

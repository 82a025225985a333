"""The laws that can be inferred from points. Each lists its own points, by plain loops."""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import count, groupby, islice, product, starmap, zip_longest
from operator import eq, itemgetter
from typing import Any

from snugmap.domain.fields import (
    COORDINATES,
    MAX_CONSTANT,
    Cell,
    as_formula,
    as_integer,
    as_list,
    as_table,
    read_cells,
)
from snugmap.domain.points import Point
from snugmap.domain.syntax import ExpressionReader
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op
from snugmap.ir.interpret import evaluate

KEY = "s"  # the variable of a sweep that runs over a formula of the coordinates
MAX_DEGREE = 3
_MAX_LEVEL = 30
_MAX_IDLE = 512  # steps in a row without a point, after which a listing ends

Values = dict[str, int]


class FormulaReader(ExpressionReader):
    """Also reads products and small powers."""

    def binary(self, node: ast.BinOp, left: Expr, right: Expr) -> Expr:
        if isinstance(node.op, ast.Mult):
            return left * right
        if not isinstance(node.op, ast.Pow):
            return super().binary(node, left, right)
        if right.op is not Op.CONST or not 1 <= right.value <= MAX_DEGREE:
            raise self.refuse(node, f"must have a power from 1 to {MAX_DEGREE}")
        return ir.joined(Op.MUL, [left] * right.value)

    def nonlinear(self, node: ast.BinOp) -> None:
        raise self.refuse(node, "must divide by a constant")


def grouped(text: str) -> str:
    return text if re.fullmatch(r"\w+", text) else f"({text})"


def formula(text: str, names: Sequence[str], place: str = "law") -> Expr:
    reader = FormulaReader(place, {name: ir.var(name) for name in names})
    return reader.number(reader.expression(text))


@dataclass(frozen=True)
class Sweep:
    """One loop: `over` goes from `first`, by `step`, as far as `last` if there is one.

    The bounds are formulas of the outer sweeps. The outermost may run over a formula of the
    coordinates, such as "x + y", which the others call KEY.
    """

    over: str
    first: str
    last: str | None = None
    step: int = 1

    @property
    def name(self) -> str:
        return self.over if self.over in tuple(COORDINATES) else KEY

    def __str__(self) -> str:
        over = self.over if self.name != KEY else f"{KEY} = {self.over}"
        if self.first == self.last:
            return f"{over} = {self.first}"
        last = f" to {self.last}" if self.last else ""
        return f"{over} from {self.first}{last}{f' by {self.step}' * (self.step != 1)}"


class _Listed(ABC):
    @abstractmethod
    def listing(self, limit: int) -> Iterator[Point]: ...

    def points(self, limit: int) -> list[Point]:
        """The first points, or all of a law that has fewer."""
        return list(self.listing(limit))

    def gives(self, points: Sequence[Point]) -> bool:
        """Whether these are its first points. It stops at the first that is not."""
        return all(starmap(eq, zip_longest(self.listing(len(points)), points)))


@dataclass(frozen=True)
class Rows(_Listed):
    """Nested loops, outermost first."""

    sweeps: tuple[Sweep, ...]

    def __str__(self) -> str:
        return "; ".join(map(str, self.sweeps))

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(COORDINATES[: sum(sweep.name != KEY for sweep in self.sweeps)])

    @cached_property
    def bounds(self) -> list[tuple[Expr, Expr | None]]:
        names = [sweep.name for sweep in self.sweeps]
        return [
            (
                formula(sweep.first, names[:depth], f"law.rows[{depth}].first"),
                formula(sweep.last, names[:depth], f"law.rows[{depth}].last")
                if sweep.last
                else None,
            )
            for depth, sweep in enumerate(self.sweeps)
        ]

    @cached_property
    def key(self) -> Expr:
        """What the outermost sweep runs over."""
        return formula(self.sweeps[0].over, self.coordinates, "law.rows[0].over")

    def _visits(self, depth: int, values: Values) -> Iterator[Values | None]:
        """None stands for a step that gives no point."""
        sweep, (lower, upper) = self.sweeps[depth], self.bounds[depth]
        first, name = evaluate(lower, values), sweep.name
        if upper is None:
            row: Iterator[int] | range = count(first, sweep.step)
        else:
            row = range(first, evaluate(upper, values) + (1 if sweep.step > 0 else -1), sweep.step)
        if not row:
            yield None
        for values[name] in row:
            if depth + 1 < len(self.sweeps):
                yield from self._visits(depth + 1, values)
            else:
                agrees = KEY not in values or evaluate(self.key, values) == values[KEY]
                yield values if agrees else None

    def _listing(self) -> Iterator[Point]:
        idle, coordinates = 0, self.coordinates
        for values in self._visits(0, {}):
            idle = idle + 1 if values is None else 0
            if values:
                yield tuple([values[name] for name in coordinates])
            elif idle > _MAX_IDLE:
                return

    def listing(self, limit: int) -> Iterator[Point]:
        return islice(self._listing(), limit)

    def document(self) -> dict[str, Any]:
        def plain(sweep: Sweep) -> dict[str, Any]:
            return {key: value for key, value in asdict(sweep).items() if value not in (None, 1)}

        return {"rows": list(map(plain, self.sweeps))}


@dataclass(frozen=True)
class SelfSimilar(_Listed):
    """A fractal, moved so that its first point is `origin`.

    `order` has every coordinate, as in ("y", "-x"), or none for digit order. Without a `level`
    the fractal has no end.
    """

    scale: int
    cells: tuple[Cell, ...]
    origin: Point
    order: tuple[str, ...] = ()
    level: int | None = None

    def __str__(self) -> str:
        order = f"sorted by {', '.join(self.order)}" if self.order else "in digit order"
        level = f", level {self.level}" if self.level else ""
        return f"a self-similar set of {len(self.cells)} cells, scale {self.scale}{level}, {order}"

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(COORDINATES[: len(self.origin)])

    @cached_property
    def directions(self) -> list[tuple[int, int]]:
        """The axis and the sign of each sort key."""
        return [(COORDINATES.index(key[-1]), -1 if key[0] == "-" else 1) for key in self.order]

    @cached_property
    def sorted_cells(self) -> list[Cell]:
        return sorted(self.cells, key=lambda c: [c[axis] * sign for axis, sign in self.directions])

    @property
    def can_grow(self) -> bool:
        """Whether each level opens with the points of the level below."""
        first, second, *_ = self.sorted_cells
        return all(first[axis] != second[axis] for axis, _ in self.directions[:1])

    def shift(self, level: int) -> Point:
        """From a point of the plain fractal at this level to the law's."""
        ones = (self.scale**level - 1) // (self.scale - 1)
        return tuple(x - c * ones for x, c in zip(self.origin, self.sorted_cells[0], strict=True))

    def _choices(self, options: Sequence[list[Cell]], depth: int) -> Iterator[Sequence[Cell]]:
        """A cell for each level, the coarsest first. Each sort key narrows the options."""
        if depth + 1 >= len(self.order):
            yield from product(*options)
            return
        along = itemgetter(self.directions[depth][0])
        groups = ([list(group) for _, group in groupby(cells, along)] for cells in options)
        for narrowed in product(*groups):
            yield from self._choices(narrowed, depth + 1)

    def listing(self, limit: int) -> Iterator[Point]:
        level = self.level or next(n for n in count(1) if len(self.cells) ** n >= limit)
        weights = [self.scale**depth for depth in reversed(range(level))]
        shift = self.shift(level)
        return (
            tuple(
                start + sum(map(int.__mul__, digits, weights))
                for start, digits in zip(shift, zip(*cells, strict=True), strict=True)
            )
            for cells in islice(self._choices([self.sorted_cells] * level, 0), limit)
        )

    def document(self) -> dict[str, Any]:
        optional = {
            "origin": list(self.origin) if any(self.origin) else None,
            "order": list(self.order),
            "level": self.level,
        }
        cells = {"scale": self.scale, "cells": list(map(list, self.sorted_cells))}
        return cells | {key: value for key, value in optional.items() if value}


PointLaw = Rows | SelfSimilar


def read_law(document: object) -> PointLaw:
    """The inverse of a law's `document`. Raises BadInput for a law that is not well formed."""
    keys = as_table(document, "law", ("rows", "scale", "cells", "origin", "order", "level"))
    if "rows" not in keys:
        return _read_self_similar(keys)
    if len(keys) > 1:
        raise BadInput("law: has either `rows` alone, or `scale` and `cells`")
    entries = as_list(keys["rows"], "law.rows", 1, len(COORDINATES) + 1)
    law = Rows(tuple(_read_sweep(entry, depth) for depth, entry in enumerate(entries)))
    names = [sweep.name for sweep in law.sweeps]
    if not law.coordinates or sorted(names[names[0] == KEY :]) != sorted(law.coordinates):
        raise BadInput(
            "law.rows: must run once over each coordinate (x, then y, z and w if there are more), "
            "after at most one formula"
        )
    _ = law.key, law.bounds
    return law


def _read_sweep(entry: object, depth: int) -> Sweep:
    place = f"law.rows[{depth}]"
    keys = as_table(entry, place, ("over", "first", "last", "step"))
    texts = {}
    for key in ("over", "first", "last"):
        value = keys.get(key, "")
        texts[key] = as_formula(str(value) if type(value) is int else value, f"{place}.{key}")
        if not texts[key] and (depth or key != "last"):
            raise BadInput(f"{place}.{key}: missing")
    step = as_integer(keys.get("step", 1), f"{place}.step", -MAX_CONSTANT, MAX_CONSTANT)
    if not step:
        raise BadInput(f"{place}.step: must not be 0")
    return Sweep(texts["over"], texts["first"], texts["last"] or None, step)


def _read_self_similar(keys: dict[str, Any]) -> SelfSimilar:
    scale, cells = read_cells(keys, "law")
    names = COORDINATES[: len(cells[0])]
    origin = as_list(keys.get("origin", [0] * len(names)), "law.origin", len(names), len(names))
    order = [as_formula(k, "law.order") for k in as_list(keys.get("order", []), "law.order", 0, 4)]
    if order and sorted(key.removeprefix("-") for key in order) != sorted(names):
        raise BadInput(f"law.order: must have each of {', '.join(names)} once, or its negative")
    law = SelfSimilar(
        scale,
        cells,
        tuple(as_integer(x, "law.origin", -MAX_CONSTANT, MAX_CONSTANT) for x in origin),
        tuple(order),
        as_integer(keys["level"], "law.level", 1, _MAX_LEVEL) if "level" in keys else None,
    )
    if not law.level and not law.can_grow:
        raise BadInput("law.level: missing, and the first row in this order would never end")
    return law

"""A geometry given by an affine condition."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice

import islpy as isl

from snugmap.domain import sets
from snugmap.domain.conditions import names_of, read_conditions
from snugmap.domain.sets import PARAM, SET, Space
from snugmap.domain.spec import Spec
from snugmap.domain.syntax import ExpressionReader
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Op, Type
from snugmap.ir.interval import fits, span_of
from snugmap.ir.program import MAX_MAGNITUDE, Span, coordinate_names, parameter_names
from snugmap.ir.symbolic import to_term
from snugmap.ir.terms import Cond, Poly, every

Point = tuple[int, ...]
# Where in (parameters, point) a piece applies, and the point that it gives there.
Piece = tuple[isl.Set, list[Poly]]


def _small(names: Sequence[str]) -> Cond:
    return every(Poly.of(name).between(-MAX_MAGNITUDE, MAX_MAGNITUDE) for name in names)


class AffineDomain:
    """Points sort by `axes`: the order keys, and then the coordinates that are not among them."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.parameters = parameter_names(len(spec.parameters))
        self.coordinates = coordinate_names(len(spec.variables))
        self.where, self.assume = self.conditions()
        reader = ExpressionReader("order", names_of(spec))
        self.axes: dict[str, ir.Expr] = {}
        for position, text in enumerate(spec.order):
            key = reader.number(reader.expression(text))
            plain = key.op is Op.VAR and key.value in self.coordinates
            self.axes[key.value if plain else f"key{position}"] = key
        self.axes |= {name: ir.var(name) for name in self.coordinates}

        self._check_magnitudes()
        self.assumed: Cond = to_term(self.assume)
        self.condition: Cond = to_term(self.where)
        self.member = self.condition & self.assumed
        self.small_parameters = _small(self.parameters)
        self.space = Space(self.parameters + self.coordinates)
        self.set = self.space.set(self.member)
        self._check()

    def conditions(self) -> tuple[ir.Expr, ir.Expr]:
        return read_conditions(self.spec, ExpressionReader)

    def _check_magnitudes(self) -> None:
        spans = dict.fromkeys(self.parameters + self.coordinates, (Type.I32.low, Type.I32.high))
        parts = [("where", self.where), ("assume", self.assume)]
        for place, expr in parts + [("order", key) for key in self.axes.values()]:
            if not all(fits(span_of(node, spans), Type.I64) for node in expr.nodes()):
                raise BadInput(f"{place}: its factors are so large that it would overflow 64 bits")

    def _check(self) -> None:
        if not self.space.possible(self.assumed):
            raise BadInput("assume: is never true")
        if self.set.is_empty():
            raise BadInput("where: no point satisfies it, whatever the parameters are")
        points = self.parametric(self.set)
        for axis, name in enumerate(self.spec.variables):
            line = points.project_out(SET, axis + 1, len(self.coordinates) - axis - 1)
            line = line.project_out(SET, 0, axis)
            if not line.is_bounded():
                side = "upper" if line.dim_has_lower_bound(SET, 0) else "lower"
                raise BadInput(f"where: the set is unbounded, since {name} has no {side} bound")
        if self.in_range.is_empty():
            raise BadInput("where: no size has its parameters and all its points below 2^30")

    def parametric(self, points: isl.Set) -> isl.Set:
        for position, name in enumerate(self.parameters):
            points = points.set_dim_name(SET, position, name)
        return points.move_dims(PARAM, 0, SET, 0, len(self.parameters))

    def sizes_of(self, points: isl.Set) -> isl.Set:
        """Every (parameters, point) whose parameters occur in `points`."""
        first, count = len(self.parameters), len(self.coordinates)
        return points.project_out(SET, first, count).add_dims(SET, count)

    @cached_property
    def too_far(self) -> isl.Set:
        """The sizes with small parameters at which some coordinate is not small."""
        far = self.space.set(self.member & self.small_parameters & ~_small(self.coordinates))
        return self.sizes_of(far).coalesce()

    @cached_property
    def in_range(self) -> isl.Set:
        return self.space.set(self.member & self.small_parameters) - self.too_far

    def allows(self, size: Sequence[int]) -> bool:
        """Whether a size is assumed, and small in its parameters and coordinates."""
        return not sets.fixed(self._allowed, size).is_empty()

    def steps(self, start: Sequence[int], direction: Sequence[int]) -> isl.Set:
        """The t from 0 up at which the size start + t * direction is allowed."""
        t, count = Poly.of("t"), len(self.parameters)
        sizes = zip(self.parameters, start, direction, strict=True)
        line = (t >= 0) & every(Poly.of(p).equals(t * step + first) for p, first, step in sizes)
        allowed = self._allowed.project_out(SET, count, len(self.coordinates)).add_dims(SET, 1)
        return (allowed & Space([*self.parameters, "t"]).set(line)).project_out(SET, 0, count)

    @cached_property
    def _allowed(self) -> isl.Set:
        return self.space.set(self.assumed & self.small_parameters) - self.too_far

    @cached_property
    def before(self) -> ir.Expr:
        """Whether the point x0, x1, ... comes before the point x0', x1', ..."""
        return ir.precedes(self.axes.values(), map(self.primed, self.axes.values()))

    def primed(self, expr: ir.Expr) -> ir.Expr:
        return expr.substitute({name: ir.var(f"{name}'") for name in self.coordinates})

    @cached_property
    def sorted_member(self) -> Cond:
        """`where`, over the parameters and the axes."""
        ties = (Poly.of(name).equals(to_term(key)) for name, key in self.axes.items())
        return self.condition & every(ties)

    @cached_property
    def sorted_set(self) -> isl.Set:
        return Space([*self.parameters, *self.axes]).set(self.sorted_member & self.assumed)

    def successor(self) -> list[Piece]:
        points = self.parametric(self.sorted_set)
        following = points.lex_lt_set(points).lexmin_pw_multi_aff().coalesce()
        names = [*self.parameters, *self.axes]
        keys = {name: to_term(key) for name, key in self.axes.items()}
        outputs = [list(self.axes).index(name) for name in self.coordinates]
        found: list[tuple[isl.Set, isl.MultiAff]] = []
        following.foreach_piece(lambda region, values: found.append((region, values.gist(region))))
        return [
            (
                self.space.set(sets.to_cond(region, names).substitute(keys)),
                [sets.to_poly(values.get_at(n), names).substitute(keys) for n in outputs],
            )
            for region, values in found
        ]

    def point_of(self, axes: Sequence[int]) -> Point:
        values = dict(zip(self.axes, axes, strict=True))
        return tuple(values[name] for name in self.coordinates)

    def count(self, size: Sequence[int]) -> int:
        """Counts with barvinok, which shares nothing with the solver's own summation."""
        return self._counter(size)

    @cached_property
    def _counter(self) -> Callable[[Sequence[int]], int]:
        return counter(self.set, len(self.parameters))

    def box(self, size: Sequence[int]) -> list[Span] | None:
        points = sets.fixed(self.set, size)
        if points.is_empty():
            return None
        return [sets.extent(points, axis) for axis in range(len(self.coordinates))]

    def points(self, size: Sequence[int], limit: int) -> list[Point]:
        """The first points of a size, in order."""
        found = islice(sets.in_order(sets.fixed(self.sorted_set, size)), limit)
        return list(map(self.point_of, found))


def counter(points: isl.Set, inputs: int) -> Callable[[Sequence[int]], int]:
    """Counts the points that have given values for their first `inputs` coordinates."""
    counts = isl.Map.from_range(points).move_dims(sets.IN, 0, isl.dim_type.out, 0, inputs).card()
    origin = isl.Point.zero(counts.get_domain_space())

    def count(values: Sequence[int]) -> int:
        point = origin
        for position, value in enumerate(values):
            point = point.set_coordinate_val(SET, position, sets.value_of(value))
        return int(counts.eval(point).to_python())

    return count

"""Proves with isl that no index leaves its array, and bounds each coordinate by the parameters."""

from collections.abc import Iterable, Iterator
from functools import cache

import islpy as isl

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import domain_of
from snugmap.domain.fractal import FractalDomain
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.program import MAX_MAGNITUDE
from snugmap.ir.symbolic import NotPolynomial, to_expr, to_term, to_test
from snugmap.ir.terms import ALWAYS, Cond, Poly, every
from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula, Output, written
from snugmap.kernel.nodes import Node, apply, const, walk

Geometry = AffineDomain | FractalDomain


def geometry_of(formula: Formula) -> Geometry:
    domain = domain_of(formula.geometry)
    if formula.geometry.lengths or not isinstance(domain, AffineDomain | FractalDomain):
        raise BadInput(
            "geometry: a kernel needs an affine geometry or a fractal; `lengths`, discs and balls "
            "are not supported"
        )
    return domain


def variables_of(formula: Formula, domain: Geometry) -> dict[str, Node]:
    """By the names that the domain has for them."""
    parameters = (formula.sizes[name] for name in formula.geometry.parameters)
    return dict(zip(domain.parameters, parameters, strict=True)) | dict(
        zip(domain.coordinates, formula.coordinates, strict=True)
    )


def coordinate_ranges(formula: Formula, domain: Geometry) -> list[tuple[Node, Node]]:
    """The least and the greatest of each. They may be loose, but hold every point."""
    if isinstance(domain, FractalDomain):
        return [(const(0), apply("sub", formula.sizes["side"], 1))] * len(domain.coordinates)
    variable, ranges = variables_of(formula, domain).__getitem__, []
    for position, name in enumerate(domain.coordinates):
        first, others = len(domain.parameters), len(domain.coordinates) - position - 1
        line = domain.set.remove_divs().project_out(sets.SET, first + position + 1, others)
        line = line.project_out(sets.SET, first, position).remove_divs().coalesce()
        lows, highs = [const(MAX_MAGNITUDE)], [const(-MAX_MAGNITUDE)]
        for bounds in sets.conjunctions(line, [*domain.parameters, name]):
            low, high, guards = [const(-MAX_MAGNITUDE)], [const(MAX_MAGNITUDE)], []
            for bound in bounds:
                rest = bound.substitute({name: Poly.of(0)})
                if slope := (bound.substitute({name: Poly.of(1)}) - rest).constant:
                    edge = -(rest // slope) if slope > 0 else rest // -slope
                    (low if slope > 0 else high).append(nodes.from_expr(to_expr(edge), variable))
                else:
                    guards.append(rest >= 0)
            present = nodes.from_expr(to_test(every(guards)), variable)
            lows.append(apply("select", present, nodes.combined("max", low), lows[0]))
            highs.append(apply("select", present, nodes.combined("min", high), highs[0]))
        ranges.append((nodes.combined("min", lows[1:]), nodes.combined("max", highs[1:])))
    return ranges


@cache
def _expr(index: Node) -> ir.Expr:
    if index.op == "const" and index.span:
        return ir.const(index.value)
    if index.op in ("given", "coordinate", "axis"):
        return ir.var(index.value)
    if not index.span or index.op == "place":
        raise NotPolynomial
    args = list(map(_expr, index.args))
    if index.op not in ("and", "or", "not"):
        args[index.op == "select" :] = map(ir.as_number, args[index.op == "select" :])
    return ir.apply(ir.Op(index.op), *args)


def _poly(index: Node) -> Poly:
    poly: Poly = to_term(ir.as_number(_expr(index)))
    return poly


def require_in_bounds(formula: Formula, domain: Geometry) -> None:
    _Bounds(formula, domain).check()


class _Bounds:
    def __init__(self, formula: Formula, domain: Geometry) -> None:
        self.formula = formula
        if isinstance(domain, FractalDomain):
            side = Poly.of("side")
            self.sized = (side >= 1) & (Poly.of("level") >= 0)
            self.points = every(_poly(x).between(0, side - 1) for x in formula.coordinates)
        else:
            own = {name: _poly(each) for name, each in variables_of(formula, domain).items()}
            self.sized, self.points = (
                domain.assumed.substitute(own),
                domain.condition.substitute(own),
            )

    def check(self) -> None:
        for reduction in self.formula.reductions():
            self._reads(reduction.body, self.points)
        for output in self.formula.outputs:
            cell = nodes.node("load", output.indices, output.array, None)
            self._reads(cell, self.points)  # so that no point's part is left out unseen
            self._reads(output.body, self.points if output.at_points else self._box(output))

    def _box(self, output: Output) -> Cond:
        return every(self._within(zip(output.indices, output.array.shape, strict=True)))

    def _within(self, pairs: Iterable[tuple[Node, Node]]) -> Iterator[Cond]:
        return (_poly(index).between(0, _poly(length) - 1) for index, length in pairs)

    def _reads(self, expression: Node, context: Cond) -> None:
        for read in (each for each in walk([expression]) if each.op in ("load", "result")):
            loads = read.op == "load"
            shape = read.value.shape if loads else [const(a.extent) for a in read.value.dense]
            indices = read.args[len(read.args) - len(shape) :]
            axes = nodes.dense_axes(read)
            parts = walk([*indices, *shape])
            names = [*self.formula.sizes, *(x.value for x in (*self.formula.coordinates, *axes))]
            names += [
                each.value for each in parts if each.op == "given" and each.value not in names
            ]
            text = written(read, self.formula, {})[:80]
            try:
                ranges = every(_poly(each).between(0, each.extent - 1) for each in axes)
                fits = every([ALWAYS, *self._within(zip(indices, shape, strict=True))])
                faults = sets.Space(names).set(self.sized & context & ranges & ~fits)
            except (NotPolynomial, sets.NotAffine) as error:
                raise BadInput(f"formula: in {text}, an index or a length is not affine") from error
            if not faults.is_empty():
                raise BadInput(
                    f"formula: {text} is outside its array, as at {_witness(faults, names)}"
                )


def _witness(faults: isl.Set, names: list[str]) -> str:
    near = faults
    for position in range(len(names)):
        near = near.lower_bound_val(sets.SET, position, sets.value_of(-9))
        near = near.upper_bound_val(sets.SET, position, sets.value_of(99))
    point = (faults if near.is_empty() else near).sample_point()
    values = (point.get_coordinate_val(sets.SET, n).to_python() for n in range(len(names)))
    return ", ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))

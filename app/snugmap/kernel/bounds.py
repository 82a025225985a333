"""Proves with isl that no index leaves its array, and bounds each coordinate by the parameters."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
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
from snugmap.ir.terms import Cond, Poly, every
from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula, Output, written
from snugmap.kernel.nodes import Node, apply, const, walk

Geometry = AffineDomain | FractalDomain
Index = tuple[Node, int]  # a read, and a position among its arguments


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


def in_bounds(formula: Formula, domain: Geometry) -> Formula:
    """A read that only its condition keeps in its array is clamped, so that it is safe anywhere."""
    if guarded := _Bounds(formula, domain).check():
        formula = _clamped(formula, guarded)
        if _Bounds(formula, domain).check():
            raise BadInput("formula: an array that is read under a condition may be empty")
    return formula


def _clamped(formula: Formula, reads: set[Index]) -> Formula:
    labels = dict(formula.labels)

    @cache
    def visit(each: Node) -> Node:
        args = list(map(visit, each.args))
        for n, length in _lengths(each).items():
            if (each, n) in reads:
                args[n] = apply("max", 0, apply("min", args[n], apply("sub", length, 1)))
        new = nodes.rebuilt(each, args)
        if each.op == "result":
            own = nodes.fold_points(each.value.fold, each.value.kept, visit(each.value.body))
            new = nodes.node("result", new.args, own.value, own.span)
            if each.value.node in labels:
                labels.setdefault(own, labels[each.value.node])
        if each in labels:
            labels.setdefault(new, labels[each])
        return new

    outputs = [replace(each, body=visit(each.body)) for each in formula.outputs]
    return replace(formula, outputs=outputs, labels=labels)


def _lengths(read: Node) -> dict[int, Node]:
    """By position, for the indices that must be in range."""
    if read.op not in ("load", "result"):
        return {}
    shape = read.value.shape if read.op == "load" else [const(a.extent) for a in read.value.dense]
    return dict(enumerate(shape, len(read.args) - len(shape)))


class _Bounds:
    def __init__(self, formula: Formula, domain: Geometry) -> None:
        self.formula, self.guarded = formula, set[Index]()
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

    def check(self) -> set[Index]:
        """Gives the indices that need their conditions."""
        for reduction in self.formula.reductions():
            self._reads(reduction.body, self.points)
        for output in self.formula.outputs:
            cell = nodes.node("load", output.indices, output.array, None)
            self._reads(cell, self.points)  # so that no point's part is left out unseen
            self._reads(output.body, self.points if output.at_points else self._box(output))
        return self.guarded

    def _box(self, output: Output) -> Cond:
        parts = zip(output.variables, output.indices, output.array.shape, strict=True)
        return every(self._within((at, length) for v, at, length in parts if v.op != "axis"))

    def _within(self, pairs: Iterable[tuple[Node, Node]]) -> Iterator[Cond]:
        return (_poly(index).between(0, _poly(length) - 1) for index, length in pairs)

    def _affine(self, test: Node, truth: bool) -> Node:
        """As much as isl can be told of what follows from the test."""
        if test.op == "not":
            return self._affine(test.args[0], not truth)
        if test.op in ("and", "or"):
            op = "and" if (test.op == "and") == truth else "or"
            return apply(op, *(self._affine(arg, truth) for arg in test.args))
        if test.op == "le" and test.args[1].op == "place" and truth:
            return self._affine(self._is_point(test.args[1].args), True)
        try:
            degree = max((_poly(arg).degree for arg in test.args), default=0)
        except NotPolynomial:
            return const(1)
        return const(1) if degree > 1 else test if truth else apply("not", test)

    def _is_point(self, cell: Sequence[Node]) -> Node:
        variable = self.formula.sizes | {
            x.value: at for x, at in zip(self.formula.coordinates, cell, strict=True)
        }
        return nodes.from_expr(to_test(self.points), variable.__getitem__)

    def _reads(self, expression: Node, context: Cond) -> None:
        for read, n in ((each, n) for each in walk([expression]) for n in _lengths(each)):
            if self._fault(read, n, context, const(1)):
                guard = nodes.reading(expression, read, self._affine)
                if fault := self._fault(read, n, context, guard):
                    raise BadInput(f"formula: {fault}")
                self.guarded.add((read, n))

    def _fault(self, read: Node, n: int, context: Cond, guard: Node) -> str:
        index, length = read.args[n], _lengths(read)[n]
        parts = walk([index, length, guard])
        axes = nodes.by_name(each for each in parts if each.op == "axis")
        names = [*self.formula.sizes, *(x.value for x in (*self.formula.coordinates, *axes))]
        names += [each.value for each in parts if each.op == "given" and each.value not in names]
        text = written(read, self.formula, {})[:80]
        try:
            ranges = every(_poly(each).between(0, each.extent - 1) for each in axes)
            fits = every(self._within([(index, length)]))
            read_at = self.sized & context & ranges & (_poly(guard) >= 1)
            faults = sets.Space(names).set(read_at & ~fits)
        except (NotPolynomial, sets.NotAffine) as error:
            raise BadInput(f"formula: in {text}, an index or a length is not affine") from error
        if faults.is_empty():
            return ""
        return f"{text} is outside its array, as at {_witness(faults, names)}"


def _witness(faults: isl.Set, names: list[str]) -> str:
    near = faults
    for position in range(len(names)):
        near = near.lower_bound_val(sets.SET, position, sets.value_of(-9))
        near = near.upper_bound_val(sets.SET, position, sets.value_of(99))
    point = (faults if near.is_empty() else near).sample_point()
    values = (point.get_coordinate_val(sets.SET, n).to_python() for n in range(len(names)))
    return ", ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))

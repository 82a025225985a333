"""Writes the program for an affine domain from its outline."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace

from snugmap.domain import sets
from snugmap.domain.affine import AffineDomain
from snugmap.domain.sets import Space
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.interpret import evaluate, run
from snugmap.ir.interval import fits, span_of
from snugmap.ir.outline import Axis
from snugmap.ir.program import (
    INDEX,
    MAX_COUNT,
    MAX_MAGNITUDE,
    Body,
    Branch,
    Let,
    Locate,
    Program,
    Require,
    Span,
    Statement,
    statements_in,
)
from snugmap.ir.symbolic import to_expr, to_test
from snugmap.ir.terms import Poly, every
from snugmap.propose.direction import directed
from snugmap.propose.runs import RunWriter
from snugmap.propose.slices import outline
from snugmap.propose.strips import with_strips
from snugmap.propose.successor import successor

_FEW_RUNS = 12  # beyond these, optional shortcuts cost more than they save


def nest_program(domain: AffineDomain, bits: int, with_next: bool = True) -> Program:
    program = _Nest(domain, bits).program()
    return with_strips(domain, replace(program, next=successor(domain))) if with_next else program


class _Nest:
    def __init__(self, domain: AffineDomain, bits: int) -> None:
        self.domain, self.bits, self.most = domain, bits, MAX_COUNT[bits]
        self.axes: list[Axis] = []
        self.writers: list[list[RunWriter]] = []
        names, known = list(domain.parameters), domain.assumed
        for axis in outline(domain):
            space = Space(names)
            reached = space.set(known)
            axis = replace(axis, runs=tuple(directed(run, space, reached) for run in axis.runs))
            self.axes.append(axis)
            self.writers.append([RunWriter(each, space, reached) for each in axis.stretches()])
            names, known = [*names, axis.name], domain.assumed & axis.holds()

        self.counting, self.count = self._counting()
        self.parameters = self._parameter_ranges()
        self.spans = dict(zip(domain.parameters, self.parameters, strict=True))
        ranges = every(Poly.of(name).between(*span) for name, span in self.spans.items())
        accepted = domain.in_range & domain.space.set(ranges)
        if accepted.is_empty():
            accepted = domain.in_range
        for position, name in enumerate(domain.coordinates, len(domain.parameters)):
            self.spans[name] = sets.extent(accepted, position)
        self.extents = tuple(self.spans[name] for name in domain.coordinates)
        self.spans |= {a.name: span_of(to_expr(a.meaning), self.spans) for a in self.axes}
        self.constants = dict(zip(domain.parameters, self.parameters, strict=True))
        for let in self.counting:
            self.constants[let.name] = span_of(let.value, self.constants)
        self.inverses: list[Let] = []

    def program(self) -> Program:
        domain, find = self.domain, self._map()
        far = domain.too_far.gist(domain.space.set(domain.small_parameters))
        admit = [Require(domain.assume), Require(to_test(~sets.to_cond(far, domain.space.names)))]
        ends = [
            Let(w.end.value, ir.var(f"{w.label}_points"), (0, self.most)) for w in self.writers[0]
        ]
        init: tuple[Statement, ...] = (
            *admit,
            *self.counting,
            Require(self.count <= self.most),
            *ends,
            *self.inverses,
        )
        return Program(
            self.bits,
            self.parameters,
            self.extents,
            init=Body(init, (self.writers[0][-1].end,)),
            map=find,
            rank=self._rank(),
            contains=Body((), (domain.where,)),
            next=None,
            outline=tuple(self.axes),
        )

    def _counting(self) -> tuple[list[Let], Expr]:
        """The outermost runs with their running total, which is exact however great it is."""
        lets, total = [], ir.const(0)
        for writer in self.writers[0]:
            points = Let(f"{writer.label}_points", total + writer.points(writer.length, exact=True))
            lets += [*writer.setup, points]
            total = ir.var(points.name)
        return lets, total

    def _parameter_ranges(self) -> tuple[Span, ...]:
        """A domain that grows with its one parameter gets an exact upper limit for it."""
        domain = self.domain
        assumed = domain.space.set(domain.assumed & domain.small_parameters)
        ranges = tuple(sets.extent(assumed, n) for n in range(len(domain.parameters)))
        if len(ranges) != 1 or len(self.writers[0]) > _FEW_RUNS:
            return ranges
        (name,), ((low, high),) = domain.parameters, ranges
        grown = domain.member.substitute({name: Poly.of(name) + 1})
        if domain.space.possible(domain.member & ~grown & (Poly.of(name) < MAX_MAGNITUDE)):
            return ranges
        counting = Body(tuple(self.counting), (self.count,))

        def count_at(size: int) -> int:
            return run(counting, {name: size})[0] if evaluate(domain.assume, {name: size}) else 0

        sizes = range(low, high + 1)
        return ((low, sizes[max(0, bisect_right(sizes, self.most, key=count_at) - 1)]),)

    def _setup(self, depth: int, most: int) -> Iterator[Let]:
        """What an inner axis computes from the outer ones. The outermost has it from `init`."""
        for writer in self.writers[depth] if depth else ():
            yield from writer.setup
            end = writer.start + writer.points(writer.length)
            yield Let(writer.end.value, end, (0, most), wraps=True)

    def _inverse(self, writer: RunWriter, most: int) -> Expr | None:
        """Has `init` invert the size of a run's slabs, if that is the same for the whole domain."""
        size, *growth = writer.formulas
        if growth or not size.names() or not size.names() <= self.constants.keys():
            return None
        if not all(fits(span_of(node, self.constants), Type.I64) for node in size.nodes()):
            return None
        type = Type.U32 if most == MAX_COUNT[32] else Type.U64
        name = f"{writer.label}_inverse{type.bits}"
        self.inverses.append(Let(name, ir.const(type.high) // ir.apply(Op.MAX, 1, size)))
        return ir.var(name)

    def _map(self) -> Body:
        find = self._scans(self.most)
        searches = any(isinstance(s, Locate) for s in statements_in(find))
        if self.bits == 32 or not searches or sum(map(len, self.writers)) > _FEW_RUNS:
            return find
        # The test is the same for every thread, and most sizes pass it.
        narrow = self.writers[0][-1].end <= MAX_COUNT[32]
        names = tuple(f"{name}_result" for name in self.domain.coordinates)
        branch = Branch(names, (narrow,), (self._scans(MAX_COUNT[32]), find), self.extents)
        return Body((branch,), tuple(map(ir.var, names)))

    def _scans(self, most: int) -> Body:
        """Finds one axis after another, at sizes of at most `most` points."""
        statements: list[Statement] = []
        position = ir.var(INDEX)
        for depth, (axis, writers) in enumerate(zip(self.axes, self.writers, strict=True)):
            scan = Branch(
                (axis.name, f"{axis.name}_rest"),
                tuple(position < writer.end for writer in writers[:-1]),
                tuple(w.find(position, most, self._inverse(w, most)) for w in writers),
                (self.spans[axis.name], (0, most - 1)),
            )
            statements += [*self._setup(depth, most), scan]
            position = ir.var(scan.names[1])
        return Body(tuple(statements), tuple(map(ir.var, self.domain.coordinates)))

    def _rank(self) -> Body:
        lets, terms = [], []
        for depth, (axis, writers) in enumerate(zip(self.axes, self.writers, strict=True)):
            if axis.name not in self.domain.coordinates:
                lets.append(Let(axis.name, to_expr(axis.meaning)))
            if axis.determined:
                continue
            lets += self._setup(depth, self.most)
            below = None
            for writer in reversed(writers):
                step = writer.step_of(ir.var(axis.name))
                if step.args and (len(writers) > 1 or depth < len(self.axes) - 1):
                    lets.append(Let(f"{writer.label}_step", step))
                    step = ir.var(lets[-1].name)
                inside = ir.all_of([step >= 0, step < writer.length])
                own = writer.points_below(step)
                below = own if below is None else ir.select(inside, own, below)
            lets.append(Let(f"{axis.name}_below", below or ir.const(0), wraps=True))
            terms.append(ir.var(lets[-1].name))
        return Body(tuple(lets), (ir.total(terms),))

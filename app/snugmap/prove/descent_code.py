"""Proves the C that descends through a fractal's tables, from what `descent` shows of those.

A block is named by its side and its place among the blocks of that side. Its node, and the number
of tiles before it, are defined by recursion from the root. The code must find just those.
"""

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import z3

from snugmap.domain.fractal_tiles import EMPTY, FULL, FractalTiles
from snugmap.ir.expr import Type
from snugmap.ir.table import Descent
from snugmap.prove.c_machine import Invariant, Machine, Source, Variables
from snugmap.prove.c_paths import Trace, explore
from snugmap.prove.c_values import Formula, Number, Value, between, equal, number, terms
from snugmap.prove.verdict import Refuted

_INT = z3.IntSort()
_TABLES = {
    name: z3.Function(name, _INT, _INT)
    for name in ("children", "before", "roots", "sides", "counts")
}
_CHILD, _BEFORE = _TABLES["children"], _TABLES["before"]
_STANDS = z3.Function("stands", _INT, _INT, z3.BoolSort())  # a node, for a block of this side
_COUNT = z3.Function("count", _INT, _INT, _INT)  # the tiles of such a block
_ACROSS = z3.Function("across", _INT, _INT)  # how many blocks of this side span the root
_QUOTIENT = z3.Function("quotient", _INT, _INT, _INT)  # rounded down; opaque, so that all is linear
_ROOT, _SIDE, _TOTAL = z3.Ints("root side total")

_TABLE_FUNCTION = re.compile(
    r"^SNUGMAP_INLINE ([a-z ]+) \$_(\w+)\(int position\) {\s+"
    r"static const \1 entries\[(\d+)\] = {([\d,\s]+)};\s+return entries\[position\];\s+}",
    re.MULTILINE,
)

Block = Sequence[Formula]


class _Descent:
    def __init__(self, tiles: FractalTiles, program: Descent) -> None:
        self.program, self.scale, self.slots = program, tiles.scale, len(tiles.slots)
        self.source = Source(_TABLE_FUNCTION.sub("", program.source))
        self.index = Type.U32 if program.bits == 32 else Type.U64
        if self.source.types["$_index"] is not self.index:
            raise Refuted(f"the index has {program.bits} bits")
        self.fields = list(self.source.types["$_point"])
        if self.fields != list(tiles.spec.variables):
            raise Refuted("a tile has the geometry's coordinates")
        self.node, self.earlier = (
            z3.Function(name, *[_INT] * (2 + len(self.fields))) for name in ("node", "earlier")
        )
        self.sides = [self.scale**n for n in range(1 + max(h for _, h, _ in program.levels))]
        self.readers = self._readers()
        self.domain: Value = None  # the pointer that the function in hand was given
        self.following: Value = None  # what its call of `map` gave
        self.at = (_ROOT, _SIDE)  # the node and the side from which the present round descends

    def slot(self, block: Block) -> Formula:
        digits = enumerate(reversed(block))
        return z3.Sum([x % self.scale * self.scale**n for n, x in digits])

    def defined(self, side: Formula, block: Block) -> Formula:
        """The recursion, for a block below the root."""
        parent = (side * self.scale, *(x / self.scale for x in block))
        entry = self.node(*parent) * self.slots + self.slot(block)
        return z3.Implies(
            between(side, 1, _SIDE - 1),
            z3.And(
                self.node(side, *block) == _CHILD(entry),
                self.earlier(side, *block) == self.earlier(*parent) + _BEFORE(entry),
            ),
        )

    def of_node(self, node: Formula, side: Formula) -> Formula:
        count, finer = _COUNT(node, side), side / self.scale
        inner = z3.And(
            between(node, FULL + 1, len(self.program.children) - 1),
            _BEFORE(node * self.slots) == 0,
            finer * self.scale == side,
            _ACROSS(finer) == _ACROSS(side) * self.scale,
            _ACROSS(finer) <= _SIDE,
        )
        tile = z3.And(between(node, 1, FULL), count == 1)
        kinds = z3.If(node == EMPTY, count == 0, z3.If(side == 1, tile, inner))
        return z3.Implies(_STANDS(node, side), z3.And(between(side, 1, _SIDE), kinds))

    def of_entry(self, node: Formula, side: Formula, entry: Formula) -> Formula:
        slot, child, finer = entry - node * self.slots, _CHILD(entry), side / self.scale
        end = _BEFORE(entry) + _COUNT(child, finer)
        return z3.Implies(
            z3.And(_STANDS(node, side), node != EMPTY, side > 1, between(slot, 0, self.slots - 1)),
            z3.And(
                _STANDS(child, finer),
                self.of_node(child, finer),
                between(end, _BEFORE(entry), _COUNT(node, side)),
                end == z3.If(slot + 1 < self.slots, _BEFORE(entry + 1), _COUNT(node, side)),
            ),
        )

    def _readers(self) -> dict[str, Callable[..., Value]]:
        """The contracts of the tables' functions, whose text must list what was proved."""
        program = self.program
        roots, heights, counts = zip(*program.levels, strict=True)
        sides = [self.scale**height for height in heights]
        columns = ([*chain(*program.children)], [*chain(*program.before)], roots, sides, counts)
        written = {found[2]: found.groups() for found in _TABLE_FUNCTION.finditer(program.source)}
        readers = {}
        for name, entries in zip(_TABLES, columns, strict=True):
            type, _, length, text = written.get(name, ("",) * 4)
            listed = [length, *text.replace(",", " ").split()] == [
                *map(str, (len(entries), *entries))
            ]
            if not listed or max(entries) > self.source.types[type].high:
                raise Refuted("tiles: the source holds the tables that were proved")
            readers[name] = self._reader(name, entries, self.source.types[type])
        return readers

    def _reader(self, name: str, entries: Sequence[int], type: Type) -> Callable[..., Value]:
        span = (min(entries), max(entries))

        def read(trace: Trace, position: Number) -> Number:
            at = trace.bounded("a table is read within it", position, (0, len(entries) - 1)).term
            trace.assume(between(_TABLES[name](at), *span), self.of_entry(*self.at, at))
            return number(_TABLES[name](at), type, span)

        return read

    def machine(self, trace: Trace, *loops: Invariant, **known: Callable[..., Value]) -> Machine:
        contracts = {f"$_{name}": contract for name, contract in (self.readers | known).items()}
        return Machine(self.source, trace, contracts, {"$_map": [*loops], "$_find": [*loops]})

    def call(self, machine: Machine, function: str, argument: Value) -> Value:
        """With just what `init` is shown to leave."""
        trace, origin = machine.trace, [0] * len(self.fields)
        domain = trace.anything(self.source.types["$_domain"]) | {
            "root": number(_ROOT, Type.I32),
            "side": number(_SIDE, Type.I32, (1, self.sides[-1])),
            "count": number(_TOTAL, self.index),
        }
        trace.assume(
            _STANDS(_ROOT, _SIDE),
            self.of_node(_ROOT, _SIDE),
            between(_SIDE, 1, self.sides[-1]),
            between(_TOTAL, 0, self.index.high),
            _COUNT(_ROOT, _SIDE) == _TOTAL,
            _ACROSS(_SIDE) == 1,
            _ACROSS(1) == _SIDE,
            self.node(_SIDE, *origin) == _ROOT,
            self.earlier(_SIDE, *origin) == 0,
        )
        self.domain = trace.allocate(domain)
        result = machine.call(f"$_{function}", self.domain, argument)
        if trace.load(self.domain) is not domain:
            raise Refuted(f"{function}: changes nothing")
        return result

    def reached(self, trace: Trace, node: Formula, side: Formula, block: Block) -> Formula:
        self.at = (node, side)
        trace.assume(self.of_node(node, side), self.defined(side, block))
        return z3.And(_STANDS(node, side), node == self.node(side, *block))

    def init(self, trace: Trace) -> None:
        level = trace.symbol(Type.I64)
        place = trace.allocate(trace.anything(self.source.types["$_domain"]))
        accepted = trace.decide(self.machine(trace).call("$_init", place, level).holds)
        domain, listed = trace.load(place), between(level.term, *self.program.parameters[0])
        trace.require("accepts just the levels that it has", listed == accepted)
        fields = [domain[name] for name in ("root", "side", "count", "level")]
        wanted = [*(_TABLES[name](level.term) for name in ("roots", "sides", "counts")), level]
        filled = equal(fields, wanted) if accepted else domain["count"].term == 0
        trace.require("describes the level, or leaves a count of 0", filled)

    def map(self, trace: Trace) -> None:
        index = trace.symbol(self.index)

        def descending(now: Variables, _: Formula) -> Formula:
            node, side, rest = (now(name).term for name in ("node", "side", "index"))
            block = list(terms(now("tile")))
            return z3.And(
                self.reached(trace, node, side, block),
                *(between(x, 0, _ACROSS(side) - 1) for x in block),
                self.earlier(side, *block) + rest == index.term,
                rest < _COUNT(node, side),
            )

        def searching(now: Variables, _: Formula) -> Formula:
            node, slot, step, rest = (now(name).term for name in ("node", "slot", "step", "index"))
            beyond = slot + z3.If(step == 0, 1, 2 * step)
            return z3.And(
                z3.Or([step == 2**n // 2 for n in range(self.slots.bit_length() + 1)]),
                between(slot, 0, self.slots - 1),
                _BEFORE(node * self.slots + slot) <= rest,
                z3.Or(beyond >= self.slots, rest < _BEFORE(node * self.slots + beyond)),
            )

        loops = (
            Invariant(
                ("node", "side", "index", "tile"), descending, lambda v: v("side").term, True
            ),
            Invariant(("slot", "step"), searching, lambda now: now("step").term, True),
        )
        trace.assume(index.term < _TOTAL)
        tile = list(terms(self.call(self.machine(trace, *loops), "map", index)))
        held = z3.And(self.inside(tile), self.node(1, *tile) != EMPTY)
        trace.require("gives a tile that has a point", held)
        trace.require("gives the tile of that rank", self.earlier(1, *tile) == index.term)

    def inside(self, tile: Block) -> Formula:
        return z3.And([between(x, 0, _SIDE - 1) for x in tile])

    def ends_at(self, place: Value, tile: Block) -> Formula:
        """A single tile, or an empty block around it."""
        rank, node, side = (place[name].term for name in ("rank", "node", "side"))
        block = [_QUOTIENT(x, side) for x in tile]
        found = z3.And(
            _STANDS(node, side),
            between(side, 1, _SIDE),
            node == self.node(side, *block),
            rank == self.earlier(side, *block),
            z3.Or(node == EMPTY, z3.And(side == 1, rank < _TOTAL)),
        )
        return z3.If(self.inside(tile), found, node == EMPTY)

    def divided(self, x: Formula, side: Formula, over: Callable[..., Formula]) -> Formula:
        block = over(x, side)
        above = over(x, side * self.scale) == block / self.scale
        return z3.And(block >= 0, z3.Implies(x < side, block == 0), above)

    def digit(self, trace: Trace) -> None:
        """All that `find` takes division by a variable to mean, at each side that there is."""
        x, side = (trace.symbol(Type.I32, (least, Type.I32.high)) for least in (0, 1))
        facts = (self.divided(x.term, each, operator.truediv) for each in self.sides)
        trace.require("a block lies in the block above it", z3.And(*facts))
        digit = self.machine(trace).call("$_digit", x, side).term
        trace.require("is the quotient's last digit", digit == x.term / side.term % self.scale)

    def find(self, trace: Trace) -> None:
        point = trace.anything(self.source.types["$_point"])
        tile = list(terms(point))

        def digit(_: Trace, x: Number, side: Number) -> Number:
            trace.require("divides within the root", z3.And(x.term >= 0, side.term >= 1))
            return number(_QUOTIENT(x.term, side.term) % self.scale, Type.I32, (0, self.scale - 1))

        def descending(now: Variables, _: Formula) -> Formula:
            rank, node, side = (now("place")[name].term for name in ("rank", "node", "side"))
            known = z3.And(_STANDS(node, side), self.inside(tile))  # so the side is in `sides`
            trace.assume(*(z3.Implies(known, self.divided(x, side, _QUOTIENT)) for x in tile))
            block = [_QUOTIENT(x, side) for x in tile]
            on_course = z3.And(
                self.reached(trace, node, side, block),
                rank == self.earlier(side, *block),
                rank + _COUNT(node, side) <= _TOTAL,
            )
            return z3.If(self.inside(tile), on_course, node == EMPTY)

        loop = Invariant(("place",), descending, lambda now: now("place")["side"].term, True)
        place = self.call(self.machine(trace, loop, digit=digit), "find", point)
        trace.require("ends at the tile, or in an empty block", self.ends_at(place, tile))

    def _through_find(self, trace: Trace, function: str) -> tuple[Value, Value, Value]:
        """Gives any tile, where its descent ends, and the function's answer."""
        point, place = (trace.anything(self.source.types[n]) for n in ("$_point", "$_place"))
        trace.assume(self.ends_at(place, list(terms(point))))

        def find(_: Trace, domain: Value, tile: Value) -> Value:
            self._own(domain)
            trace.require("looks for its own tile", equal(tile, point))
            return place

        def map(_: Trace, domain: Value, index: Number) -> Value:
            self._own(domain)
            later = place["rank"].term + 1
            trace.require("maps the following index", index.term == z3.If(later < _TOTAL, later, 0))
            self.following = trace.anything(self.source.types["$_point"])
            return self.following

        self.following = None
        if function == "next":
            trace.assume(place["node"].term != EMPTY)
        return point, place, self.call(self.machine(trace, find=find, map=map), function, point)

    def _own(self, domain: Value) -> None:
        if not domain.same(self.domain):
            raise Refuted("tiles: a call passes its own domain on")

    def rank(self, trace: Trace) -> None:
        _, place, rank = self._through_find(trace, "rank")
        trace.require("counts the earlier tiles", equal(rank, place["rank"]))

    def contains(self, trace: Trace) -> None:
        _, place, answer = self._through_find(trace, "contains")
        trace.require("is false of just the empty", answer.holds == (place["node"].term != EMPTY))

    def full(self, trace: Trace) -> None:
        _, place, answer = self._through_find(trace, "full")
        trace.require("is true of just the full", answer.holds == (place["node"].term == FULL))

    def next(self, trace: Trace) -> None:
        *_, tile = self._through_find(trace, "next")
        trace.require("gives that tile", bool(self.following) and equal(tile, self.following))

    def span(self, trace: Trace, axis: int) -> None:
        """It stays outside the root, or within the block where the descent ends."""
        point, place, span = self._through_find(trace, trace.subject)
        tile, side = list(terms(point)), place["side"].term
        step = trace.symbol(Type.I32, (0, Type.I32.high)).term
        moved = [x + step * (n == axis) for n, x in enumerate(tile)]
        trace.require("is a positive int", between(span.term, 1, Type.I32.high))
        alike = z3.If(self.inside(tile), tile[axis] % side + step < side, ~self.inside(moved))
        trace.require("covers only like tiles", z3.Implies(step < span.term, alike))


def prove_descent_code(tiles: FractalTiles, program: Descent) -> int:
    """Gives the number of obligations."""
    code = _Descent(tiles, program)
    scenarios = (code.init, code.map, code.digit, code.find)
    named: dict[str, Callable[[Trace], None]] = {
        f.__name__: f for f in (*scenarios, code.rank, code.contains, code.full, code.next)
    }
    if len(tiles.tile) == 2:
        named |= {"column_span": partial(code.span, axis=0), "row_span": partial(code.span, axis=1)}
    return sum(explore(name, scenario) for name, scenario in named.items())

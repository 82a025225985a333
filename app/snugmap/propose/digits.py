"""Writes the program for a fractal, with tables that each take several digits at once."""

import math
from collections.abc import Callable, Sequence
from itertools import product

from snugmap.domain.fractal import FractalDomain, digits_a_step, place
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Table, Type
from snugmap.ir.program import INDEX, Body, Branch, Let, Program, Statement, coordinate_names

_LEVEL = ir.var("p0")
_MAP_ENTRIES = 8192  # 32 KB, which a first-level cache still holds


class DigitWriter:
    """Digits above the level are zero and so choose the first cell; `padding` cancels that."""

    def __init__(self, domain: FractalDomain, bits: int) -> None:
        cells, scale = domain.cells, domain.scale
        self.cells, self.scale, self.base, self.bits = cells, scale, len(cells), bits
        self.axes = coordinate_names(len(cells[0]))
        self.top, self.narrow_top = domain.top(bits), domain.top(32)
        self.reach = [max(axis) * self._ones(self.top) for axis in zip(*cells, strict=True)]

        self.map_step = digits_a_step(
            self.base, self.narrow_top, scale, len(self.axes), _MAP_ENTRIES
        )
        # So many entries are added up while their coordinates are still packed into one word.
        steps = range(1, math.ceil(max(1, self.narrow_top) / self.map_step) + 1)
        bits_for = {n: (scale ** (n * self.map_step) - 1).bit_length() for n in steps}
        self.group = max(n for n in steps if n == 1 or bits_for[n] * len(self.axes) <= 32)
        self.field = 2 ** bits_for[self.group]
        blocks = (place(cells, scale, k, self.map_step) for k in range(self.base**self.map_step))
        self.blocks = Table("blocks", (self.packed(block, self.field) for block in blocks))

        self.rank_step = digits_a_step(scale ** len(self.axes), self.narrow_top)
        self.hole = 2 ** (self.base**self.rank_step - 1).bit_length()
        self.ranks = Table("ranks", self._rank_entries())

    def _ones(self, digits: int) -> int:
        return int(self.scale**digits - 1) // (self.scale - 1)

    @staticmethod
    def packed(values: Sequence[int], radix: int) -> int:
        return sum(value * radix**position for position, value in enumerate(values))

    def _rank_entries(self) -> list[int]:
        """By position in a block: its rank there, plus `hole` for each level that it misses."""
        side = self.scale**self.rank_step
        digit_of = {cell: digit for digit, cell in enumerate(self.cells)}
        entries = []
        for backwards in product(range(side), repeat=len(self.axes)):
            entry = 0
            for depth in range(self.rank_step):
                cell = tuple(x // self.scale**depth % self.scale for x in reversed(backwards))
                entry += digit_of[cell] * self.base**depth if cell in digit_of else self.hole
            entries.append(entry)
        return entries

    def by_level(self, name: str, value: Callable[[int], int]) -> Expr:
        table = Table(f"{name}_by_level", map(value, range(self.top + 1)))
        return ir.lookup(table, _LEVEL) if table.low < table.high else ir.const(table.low)

    def init(self) -> Body:
        lets = [Let("last", self.by_level("last", lambda level: self.scale**level - 1))]
        padding = self.by_level("padding", lambda n: self._ones(self.top) - self._ones(n))
        for name, first in zip(self.axes, self.cells[0], strict=True):
            lets.append(Let(f"{name}_padding", padding * first))
        return Body(tuple(lets), (self.by_level("count", lambda level: self.base**level),))

    def by_width(self, names: Sequence[str], write: Callable[[int, str], Body]) -> Body:
        """Levels that fit a 32-bit index take the shorter code, whatever the index type."""
        if self.narrow_top == self.top:
            return write(self.top, "")
        bodies = (write(self.narrow_top, "narrow_"), write(self.top, "wide_"))
        branch = Branch(tuple(names), (self.narrow_top >= _LEVEL,), bodies, (None,) * len(names))
        return Body(
            (branch,),
            tuple(ir.var(n, r.type) for n, r in zip(names, bodies[0].results, strict=True)),
        )

    def _padding(self, axis: int, digits: int) -> Expr:
        """What the first cell adds to an axis, from the level up to this many digits."""
        surplus = self.cells[0][axis] * (self._ones(digits) - self._ones(self.top))
        padding = ir.var(f"{self.axes[axis]}_padding") if self.cells[0][axis] else ir.const(0)
        return padding + surplus if surplus > 0 else padding - -surplus

    def map(self, levels: int, prefix: str) -> Body:
        chunk = len(self.blocks.entries)
        steps = math.ceil(levels / self.map_step)
        lets = [Let(f"{prefix}digits0", ir.var(INDEX), (0, self.base**levels - 1))]
        sums = [ir.const(0) for _ in self.axes]
        packed = ir.const(0)
        for step in range(steps):
            digits, within = ir.var(f"{prefix}digits{step}"), step % self.group
            entry = ir.lookup(self.blocks, digits % chunk)
            packed += entry * self.scale ** (within * self.map_step)
            lets.append(Let(f"{prefix}digits{step + 1}", digits // chunk))
            if within == self.group - 1 or step == steps - 1:
                lets.append(Let(f"{prefix}block{step // self.group}", packed))
                block, packed = ir.var(lets[-1].name), ir.const(0)
                for axis in range(len(self.axes)):
                    offset = block // self.field**axis % self.field
                    sums[axis] += offset * self.scale ** ((step - within) * self.map_step)
        point = (x - self._padding(axis, steps * self.map_step) for axis, x in enumerate(sums))
        return Body(tuple(lets), tuple(point))

    def _entries(
        self, levels: int, prefix: str, inside: Expr
    ) -> tuple[list[Statement], list[Expr]]:
        """Looks up each block of the padded point. Digits past `levels` count for nothing."""
        side = self.scale**self.rank_step
        lets: list[Statement] = []
        for axis, name in enumerate(self.axes):
            padded = ir.select(inside, ir.var(name) + self._padding(axis, levels), 0)
            lets.append(Let(f"{name}_{prefix}digits0", padded, (0, self.scale**levels - 1)))
        entries = []
        for step in range(math.ceil(levels / self.rank_step)):
            spare = max(0, (step + 1) * self.rank_step - levels)
            filler = self._ones(self.rank_step) - self._ones(self.rank_step - spare)
            position = ir.const(0)
            for axis, name in enumerate(self.axes):
                digits = ir.var(f"{name}_{prefix}digits{step}")
                position += (digits % side + self.cells[0][axis] * filler) * side**axis
                lets.append(Let(f"{name}_{prefix}digits{step + 1}", digits // side))
            entries.append(ir.var(f"{prefix}entry{step}"))
            lets.append(Let(entries[-1].value, ir.lookup(self.ranks, position)))
        return lets, entries

    def rank(self, levels: int, prefix: str) -> Body:
        lets, entries = self._entries(levels, prefix, ir.TRUE)
        weighted = (entry * self.base ** (n * self.rank_step) for n, entry in enumerate(entries))
        total = Let(f"{prefix}rank", ir.total(weighted), wraps=True)
        return Body((*lets, total), (ir.var(total.name),))

    def contains(self, levels: int, prefix: str) -> Body:
        bounds = (test for x in map(ir.var, self.axes) for test in (x >= 0, x <= ir.var("last")))
        boxed = Let(f"{prefix}in_box", ir.all_of(bounds))
        inside = ir.var(boxed.name, Type.BOOL)
        lets, entries = self._entries(levels, prefix, inside)
        return Body(
            (boxed, *lets), (ir.all_of([inside, *(entry < self.hole for entry in entries)]),)
        )

    def program(self, init: Body, map: Body, rank: Body, next: Body | None) -> Program:
        extents = tuple((0, reach) for reach in self.reach)
        contains = self.by_width(["found"], self.contains)
        return Program(self.bits, ((0, self.top),), extents, init, map, rank, contains, next)


def digit_program(domain: FractalDomain, bits: int) -> Program:
    writer = DigitWriter(domain, bits)
    map_, rank = writer.by_width(writer.axes, writer.map), writer.by_width(["rank"], writer.rank)
    return writer.program(writer.init(), map_, rank, None)

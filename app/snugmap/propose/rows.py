"""Writes the program for a fractal that is listed row by row.

Each block of digits has a run of the sorted table to choose from, so the points that are still
possible number the product of the runs' sizes. The order settles one axis after another, each from
its top block down. Every such step cuts one run down to the entries that share that coordinate.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from snugmap.domain.sorted_fractal import Blocks, SortedFractal
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Table, Type
from snugmap.ir.program import INDEX, Body, Let, Program, Span, Statement
from snugmap.propose.digits import DigitWriter


class _Run(NamedTuple):
    first: Expr
    size: Expr


class _Tables:
    def __init__(self, domain: SortedFractal) -> None:
        self.domain, self.blocks = domain, Blocks(domain)
        blocks = self.blocks
        self.field = 2 ** (blocks.side - 1).bit_length()
        self.radix = 2 ** len(blocks.cells).bit_length()
        self.offsets = Table("offsets", (DigitWriter.packed(c, self.field) for c in blocks.cells))
        self.sorted_at = Table("sorted_at", blocks.sorted_at)
        self.runs = [
            Table(f"runs{keys}", (DigitWriter.packed(run, self.radix) for run in blocks.runs(keys)))
            for keys in range(1, len(domain.order))
        ]


class _Function:
    """One function's statements, for the levels up to `levels`."""

    def __init__(self, tables: _Tables, levels: int, prefix: str) -> None:
        self.tables, self.prefix = tables, prefix
        self.most = tables.blocks.base**levels
        self.entries = (0, len(tables.blocks.cells) - 1)
        self.statements: list[Statement] = []
        self.runs = [
            _Run(ir.var(f"first{block}"), ir.var(f"size{block}"))
            for block in range(tables.blocks.count(levels))
        ]
        self.steps = list(product(range(len(tables.domain.order)), range(len(self.runs))[::-1]))

    def let(self, role: str, key: int | None, block: int, value: Expr, span: Span | None) -> Expr:
        axis = "" if key is None else f"{self.tables.domain.order[key].name}_"
        name = f"{axis}{self.prefix}{role}{block}"
        self.statements.append(Let(name, value, span))
        return ir.var(name, Type.BOOL if value.type is Type.BOOL else Type.INT)

    def weight(self, key: int, block: int) -> Expr:
        """The points for each entry of a block's run. Steps share both of the partial products."""
        sizes = [run.size for run in self.runs]
        below, above = (
            reduce(operator.mul, s, ir.const(1)) for s in (sizes[:block], sizes[:block:-1])
        )
        weight = below * above
        return self.let("weight", key, block, weight, (1, self.most)) if weight.args else weight

    def narrow(self, key: int, block: int, entry: Expr) -> Expr:
        """Keeps the entries of a run that share this key with `entry`. Gives how many precede."""
        tables, old = self.tables, self.runs[block]
        if key == len(tables.runs):
            self.runs[block] = _Run(entry, ir.const(1))
        else:
            run = self.let("run", key, block, ir.lookup(tables.runs[key], entry), None)
            self.runs[block] = _Run(
                self.let("first", key, block, run % tables.radix, None),
                self.let("size", key, block, run // tables.radix, None),
            )
        return self.runs[block].first - old.first

    def point(self, entries: Sequence[Expr]) -> Body:
        tables = self.tables
        cells = [
            self.let("offsets", None, block, ir.lookup(tables.offsets, entry), None)
            for block, entry in enumerate(entries)
        ]
        point = [
            ir.total(
                cell // tables.field**axis % tables.field * tables.blocks.side**block
                for block, cell in enumerate(cells)
            )
            for axis in range(len(tables.domain.order))
        ]
        return Body(tuple(self.statements), tuple(point))

    def entries_of(self, digit_rank: Body) -> list[Expr]:
        """Each block's entry, by way of the point's index in digit order."""
        self.statements += digit_rank.statements
        chunk = self.tables.blocks.levels[-1][1]
        ordinal = self.let("ordinal", None, 0, digit_rank.results[0], (0, self.most - 1))
        chunks = [
            self.let("chunk", None, block, ordinal // chunk**block % chunk, None)
            for block in range(len(self.runs))
        ]
        return [
            self.let(
                "cell", None, block, ir.lookup(self.tables.sorted_at, run.first + digits), None
            )
            for block, (run, digits) in enumerate(zip(self.runs, chunks, strict=True))
        ]

    def map(self) -> Body:
        positions = (0, self.most - 1)
        rest = self.let("position", None, 0, ir.var(INDEX), positions)
        for key, block in self.steps:
            weight = self.weight(key, block)
            entry = self.let(
                "cell", key, block, self.runs[block].first + rest // weight, self.entries
            )
            passed = self.narrow(key, block, entry)
            rest = self.let("rest", key, block, rest - passed * weight, positions)
        return self.point([run.first for run in self.runs])

    def rank(self, digit_rank: Body) -> Body:
        entries, before = self.entries_of(digit_rank), ir.const(0)
        for key, block in self.steps:
            weight = self.weight(key, block)
            passed = self.narrow(key, block, entries[block])
            before = self.let("before", key, block, before + passed * weight, (0, self.most - 1))
        return Body(tuple(self.statements), (before,))

    def next(self, digit_rank: Body) -> Body:
        """An odometer, whose wheels are the steps."""
        entries, carry = self.entries_of(digit_rank), ir.TRUE
        wheels = []
        for key, block in self.steps:
            outer = self.runs[block]
            self.narrow(key, block, entries[block])
            wheels.append((key, block, outer, self.runs[block]))
        for key, block, outer, inner in reversed(wheels):
            end = inner.first + inner.size
            spent = self.let("spent", key, block, end.equals(outer.first + outer.size), None)
            turned = ir.select(carry, ir.select(spent, outer.first, end), entries[block])
            entries[block] = self.let("turned", key, block, turned, self.entries)
            carry = self.let("carry", key, block, ir.all_of([carry, spent]), None)
        return self.point(entries)


def _choices(writer: DigitWriter, blocks: Blocks) -> Iterator[Let]:
    for block in range(blocks.count(writer.top)):
        runs = [blocks.choices(level, block) for level in range(writer.top + 1)]
        for role, values in zip(("first", "size"), zip(*runs, strict=True), strict=True):
            yield Let(f"{role}{block}", writer.by_level(f"{role}{block}", values.__getitem__))


def row_program(domain: SortedFractal, bits: int) -> Program:
    writer, tables = DigitWriter(domain, bits), _Tables(domain)
    init = writer.init()

    def map_(levels: int, prefix: str) -> Body:
        return _Function(tables, levels, prefix).map()

    def rank(levels: int, prefix: str) -> Body:
        return _Function(tables, levels, prefix).rank(writer.rank(levels, prefix))

    def next_(levels: int, prefix: str) -> Body:
        return _Function(tables, levels, prefix).next(writer.rank(levels, prefix))

    return writer.program(
        init=Body((*init.statements, *_choices(writer, tables.blocks)), init.results),
        map=writer.by_width(writer.axes, map_),
        rank=writer.by_width(["row_rank"], rank),
        next=writer.by_width([f"{axis}_next" for axis in writer.axes], next_),
    )

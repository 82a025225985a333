"""A sweep in tiles: a block walks the tiles of one row that hold points."""

from collections.abc import Iterator
from itertools import groupby

from snugmap.kernel import nodes
from snugmap.kernel.arrange import Arrangement, kind_of
from snugmap.kernel.emit.flat import declared_totals, each_total, total_of
from snugmap.kernel.emit.panels import COUNTERS, Panels, TileValues, applied, flattened, located
from snugmap.kernel.emit.program import Program, Step, braced, indented
from snugmap.kernel.emit.values import Values
from snugmap.kernel.nodes import Node, Reduction
from snugmap.kernel.repair import old, running_factor

_BARRIER = "SNUGMAP_BARRIER();"
_ENOUGH_BLOCKS = 2048  # with fewer rows of tiles than this, blocks share a row where they may
_ENOUGH_ON_A_CPU = 256


class TileSweep:
    """`contiguous` is the coordinate along which packed points are neighbours, if there is one."""

    def __init__(self, program: Program, arrangement: Arrangement, contiguous: int | None) -> None:
        self.program, self.arrangement = program.scratch(), arrangement
        self.demands, self.blocking = arrangement.demands, arrangement.blocking
        self.sweep, self.panels = self.demands.sweep, Panels(self.program, arrangement)
        self.owned = self.sweep.owned or 0
        self.contiguous = None if contiguous is None else contiguous ^ self.owned  # as a side
        self.alone = self.blocking.count == 1  # then rows come in turn, and only columns in vectors
        self.rows, self.columns = self.demands.rows, self.demands.columns
        followed = (result.value for links in self.sweep.repairs.values() for result in links)
        self.olds = {
            each: self.program.fresh(f"{program.totals[each]}_before")
            for each in dict.fromkeys(followed)
        }
        self.exchanges = {
            kind: self.program.fresh("row_parts") for kind in arrangement.row_exchanges
        }
        self.parts = {
            each: self.program.fresh(f"{program.totals[each]}_parts")
            for each in arrangement.column_exchanges
        }
        for axis in {a for each in self.sweep.reductions for a in each.dense}:
            self.program.name(axis.value)

    @property
    def is_shared(self) -> bool:
        """Whether blocks may share a row of tiles, so that even its totals are atomic."""
        return bool(self.columns) or not any(each.kept for each in self.rows)

    def step(self, name: str, number: int, backwards: bool) -> Step:
        owned, side, batch = (
            self.owned,
            self.blocking.tile[0],
            nodes.width(self.program.passes.batch),
        )
        jobs = f"plan.bands[{owned}]" + f" * {batch}" * (batch > 1)
        shares = f"plan.shares[{number}]"
        most = f"plan.bands[{1 - owned}] / 3 + 1"  # so that small sizes run what large ones do
        enough = _ENOUGH_ON_A_CPU if self.alone else _ENOUGH_BLOCKS
        wanted = f"snugmap_min_i64({most}, {enough} / ({jobs} + 1) + 1)"
        setup = [f"{shares} = {wanted};"] * self.is_shared
        band = f"plan.bands[{owned}] - 1 - job" if backwards else "job"
        lines = [
            *self._declarations(),
            "long long job = SNUGMAP_BLOCK;",
            *self.program.batch_lines(),
        ]
        if self.is_shared:
            lines += [
                f"const int shares = (int){shares}, share = (int)(job % shares);",
                "job /= shares;",
            ]
        lines += [
            f"const int band = (int)(plan.first[{owned}] + {band});"
            + "  // the longest first" * backwards,
            f"const int {self.panels.starts[0]} = band * {side};",
            *(fills := self.panels.fills(0)),
            *[_BARRIER] * bool(fills),
            *self._totals(),
            *self._results(),
        ]
        x = self.demands.coordinates[0].value
        remark = (
            f"A block walks the tiles that share a stretch of {x}. Threads "
            f"and values: {self.arrangement.thread_value}"
        )
        if self.alone:  # one thread has nobody to wait for
            lines = [line for line in lines if line.strip() != _BARRIER]
        blocks = f"{jobs} * {shares}" if self.is_shared else jobs
        return Step(name, self.blocking.count, blocks, lines, remark, setup)

    def _declarations(self) -> Iterator[str]:
        arrangement, program = self.arrangement, self.program
        yield from self.panels.declarations()
        types = {kind_of(each.node): program.type(each.node) for each in self.rows}
        tables = [(types[k], n, arrangement.row_exchanges[k]) for k, n in self.exchanges.items()]
        tables += [
            (program.type(r.node), n, arrangement.column_exchanges[r])
            for r, n in self.parts.items()
        ]
        for type, name, table in tables:
            yield f"SNUGMAP_SHARED {type} {name}[{table.shared.elements}];  // {table.shared}"
        if self.olds:
            yield "SNUGMAP_SHARED int redo[1];"
        yield "const int thread = SNUGMAP_THREAD;"
        if not self.alone:
            firsts = (
                f"{n} = {applied(self.arrangement.first[s], 'thread')}"
                for s, n in enumerate(self.panels.firsts)
            )
            yield f"const int {', '.join(firsts)};"

    def _for_each(self, side: int, reduction: Reduction, statement: str) -> str:
        loop = f"SNUGMAP_EACH({COUNTERS[side]}, {self.blocking.cells[side]}) "
        return loop + each_total(self.program, reduction, statement)

    def _total(self, reduction: Reduction) -> str:
        return total_of(self.program, reduction, COUNTERS[reduction in self.columns])

    def _started(self, reductions: list[Reduction], side: int) -> Iterator[str]:
        for each in reductions:
            yield declared_totals(self.program, each, self.blocking.cells[side])
            yield self._for_each(
                side, each, f"{self._total(each)} = {self.program.identity(each)};"
            )

    def _totals(self) -> Iterator[str]:
        yield from self._started(self.rows, 0)
        walk = [*self._walk(), *self._merge()]
        if not self.olds:
            yield from walk
            return
        others = [each for each in self.rows if each not in self.olds]
        walk += [
            "if (attempt) break;",
            "// A running extreme may have made a term or a repair overflow. The final one cannot.",
            "if (thread == 0) redo[0] = 0;",
            _BARRIER,
            *(
                self._for_each(0, r, f"if ({self._total(r)} * 0 != 0) redo[0] = 1;")
                for r in self.sweep.repairs
            ),
            _BARRIER,
            "if (!redo[0]) break;",
            *(
                self._for_each(0, r, f"{self._total(r)} = {self.program.identity(r)};")
                for r in others
            ),
        ]
        yield from braced("for (int attempt = 0; attempt < 2; attempt++)", walk)

    def _walk(self) -> list[str]:
        prefix = f"{self.program.shape}_tiles"
        ranges = f"{prefix}_{'column' if self.owned else 'row'}(&plan.tiles, band, {{}})"
        fills = self.panels.fills(1)
        tile = [
            f"const int {self.panels.starts[1]} = tile * {self.blocking.tile[1]};",
            *[_BARRIER] * bool(fills or self.parts),
            *fills,
            *[_BARRIER] * bool(fills),
            *self._started(self.columns, 1),
            "if (range.full) {",
            *indented(self._tile(full=True)),
            "} else {",
            *indented(self._tile(full=False)),
            "}",
            *self._columns(),
        ]
        tiles = "for (int tile = range.first; tile < range.end; tile++)"
        if self.is_shared:
            first = "range.first + (int)snugmap_mod(share - range.first, shares)"
            tiles = f"for (int tile = {first}; tile < range.end; tile += shares)"
        start, onward = ranges.format(-(2**30)), ranges.format("range.end")
        head = f"for ({prefix}_range range = {start}; range.first < range.end; range = {onward})"
        return braced(head, braced(tiles, tile))

    def _values(self, roots: list[Node], sides: tuple[int, ...]) -> TileValues:
        coordinates = self.demands.coordinates
        cells = {coordinates[s]: (COUNTERS[s], self.blocking.cells[s]) for s in sides}
        places = {each.node: self._total(each) for each in self.olds}
        places |= {old(r.node): total_of(self.program, r, "r", n) for r, n in self.olds.items()}
        return TileValues(self.panels, places, roots, cells)

    def _factors(self) -> dict[Reduction, Node]:
        return {
            reduction: nodes.combined(
                "mul", (running_factor(r, repair.change) for r, repair in links.items())
            )
            for reduction, links in self.sweep.repairs.items()
        }

    def _remember(self, values: Values) -> None:
        """The extremes as they are, before they move."""
        for each, name in self.olds.items():
            declared = declared_totals(self.program, each, self.blocking.cells[0])
            values.lines.append(declared.replace(f" {self.program.totals[each]}[", f" {name}["))
            copy = each_total(
                self.program,
                each,
                f"{total_of(self.program, each, 'r', name)} = {self._total(each)};",
            )
            values.lines.append(values.each(frozenset(self.demands.coordinates[:1]), copy))

    def _repair(self, values: Values, reduction: Reduction, factor: Node) -> None:
        row = frozenset(self.demands.coordinates[:1]) & frozenset(values.cells)
        values.lines.append(
            values.each(row, f"{self._total(reduction)} *= {values.text(factor, row)};")
        )

    def _tile(self, full: bool) -> list[str]:
        program, factors = self.program, self._factors()
        values = self._values(
            [*self.sweep.roots(), *factors.values()], (1,) if self.alone else (0, 1)
        )
        values.checked, over = not full, frozenset(values.cells)
        inside = f"in{values.subscript(over)}"
        self._locate(values, None if full else inside)
        self._remember(values)
        guard = "" if full else f"if ({inside}) "
        stages = sorted(
            self.sweep.reductions, key=lambda r: (r in factors, len(program.passes.held(r)))
        )
        for (_, axes), group in groupby(stages, lambda r: (r in factors, program.passes.held(r))):
            with values.looping(axes, unrolled=True):
                for each in group:
                    if each in factors:
                        self._repair(values, each, factors[each])
                    part = values.text(each.body, over)
                    fold = program.folded(each.fold, each.node, self._total(each), part)
                    values.lines.append(values.each(over, guard + fold))
        for output in self.sweep.stores:
            values.store(output, guard)
        if not self.alone:
            return values.lines
        return braced(f"for (int r = 0; r < {self.blocking.tile[0]}; r++)", values.lines)

    def _locate(self, values: Values, inside: str | None) -> None:
        """Which cells are points; and in a full tile, their ranks from one of each line."""
        program, over, shape = self.program, frozenset(values.cells), self.program.shape
        coordinates = program.formula.coordinates
        if inside:
            point = ", ".join(values.places[x] for x in coordinates)
            test = (
                f"{{ const {shape}_point point = {{{point}}}; {inside} "
                f"= {shape}_contains(&plan.domain, point); }}"
            )
            values.lines.extend(
                [f"bool in{values.subscript(over, True)};", values.each(over, test)]
            )
            return
        packed = (
            each for each in self.demands.at_points if each.op == "load" and each.value.packed
        )
        if self.contiguous is None or not any(each.args[:2] == coordinates for each in packed):
            return
        along = self.demands.coordinates[self.contiguous]
        lines = over - {along}
        point = ", ".join(
            self.panels.starts[self.contiguous] if x is along else values.places[x]
            for x in coordinates
        )
        first = f"first{values.subscript(lines)}"
        rank = (
            f"{{ const {shape}_point point = {{{point}}}; {first} = "
            f"(long long){shape}_rank(&plan.domain, point); }}"
        )
        values.lines.extend(
            [f"long long first{values.subscript(lines, True)};", values.each(lines, rank)]
        )
        values.places[nodes.place(coordinates)] = f"({first} + {self.panels.line(self.contiguous)})"

    def _written(self, totals: dict[Reduction, str], side: int, line: str) -> list[str]:
        """One row's or one column's, to the workspace."""
        program, x = self.program.scratch(), self.demands.coordinates[side]
        slots = {each: program.slot(each.node) for each in totals}
        values = Values(program, {}, [part for slot in slots.values() for part in slot])
        if any(each.kept for each in totals):
            start = self.panels.starts[side]
            values.lines.append(f"const int {program.name(x.value)} = {start} + {line};")
        for each, total in totals.items():
            with values.looping(program.passes.held(each), unrolled=True):
                address, present = map(values.text, slots[each])
                write = f"{program.workspace(each)}[{address}] = {total};"
                if self.is_shared or not each.kept:
                    write = program.atomically(each, address, total)
                values.lines.append(write if present == "1" else f"if ({present}) {write}")
        return values.lines

    def _columns(self) -> Iterator[str]:
        """The threads of a column leave their parts, and one of them adds the total to memory."""
        program = self.program
        count, member = self.blocking.threads[0], applied(self.arrangement.member[0], "thread")
        if not self.parts:
            for each in self.columns:
                written = self._written({each: self._total(each)}, 1, self.panels.line(1))
                yield from braced(f"SNUGMAP_EACH(c, {self.blocking.cells[1]})", written)
            return
        gathered = []
        for each, name in self.parts.items():
            shared = self.arrangement.column_exchanges[each].shared
            own = flattened(program, program.passes.held(each))
            base = f"{own if own.isalnum() else f'({own})'} * {count}"
            cell = f"{name}[{located(shared, self.panels.line(1), f'{base} + {member}')}]"
            yield self._for_each(1, each, f"{cell} = {self._total(each)};")
            whole = program.fresh(f"{program.totals[each]}_whole")
            total, part = (
                total_of(program, each, name=whole),
                f"{name}[{located(shared, 'at', f'{base} + other')}]",
            )
            gathered += [
                declared_totals(program, each).replace(f" {program.totals[each]}", f" {whole}"),
                each_total(program, each, f"{total} = {program.identity(each)};"),
                each_total(
                    program,
                    each,
                    f"SNUGMAP_EACH(other, {count}) "
                    f"{program.folded(each.fold, each.node, total, part)}",
                ),
                *braced("", self._written({each: total}, 1, "at")),
            ]
        yield _BARRIER
        yield from braced(
            f"for (int at = thread; at < {self.blocking.tile[1]}; at += {self.blocking.count})",
            gathered,
        )

    def _merge(self) -> list[str]:
        """Every thread of a row ends with the row's totals, each repaired to the row's extremes."""
        if not self.exchanges:
            return []
        program, factors = self.program, self._factors()
        values = self._values(list(factors.values()), (0,))
        values.checked = True
        self._remember(values)
        member, line = applied(self.arrangement.member[1], "thread"), self.panels.line(0)
        rows = f"SNUGMAP_EACH(r, {self.blocking.cells[0]})"
        for each in sorted(self.rows, key=lambda r: r in factors):
            name, total = self.exchanges[kind_of(each.node)], self._total(each)
            shared = self.arrangement.row_exchanges[kind_of(each.node)].shared
            with values.looping(program.passes.held(each), unrolled=True):
                if each in factors:
                    self._repair(values, each, factors[each])
                fold = program.folded(
                    each.fold, each.node, total, f"{name}[{located(shared, line, 'other')}]"
                )
                values.lines.extend(
                    [
                        _BARRIER,
                        f"{rows} {name}[{located(shared, line, member)}] = {total};",
                        _BARRIER,
                        f"{rows} {total} = {program.identity(each)};",
                        f"{rows} SNUGMAP_LOOP(other, {self.blocking.threads[1]}) {fold}",
                    ]
                )
        return braced("", values.lines)

    def _results(self) -> list[str]:
        totals = {each: self._total(each) for each in self.rows}
        lines = self._written(totals, 0, self.panels.line(0))
        first = f"if ({self.panels.firsts[1]} == 0) " * bool(self.exchanges)
        return braced(f"{first}SNUGMAP_EACH(r, {self.blocking.cells[0]})", lines) if lines else []

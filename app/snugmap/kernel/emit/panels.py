"""Shared memory: filling a tile's operands, and reading them under their layouts."""

from collections.abc import Mapping

from snugmap.kernel import layout
from snugmap.kernel.arrange import Arrangement, Operand
from snugmap.kernel.banks import Shared
from snugmap.kernel.emit.program import Program, braced
from snugmap.kernel.emit.values import Cells, Over, Text, Values
from snugmap.kernel.layout import Layout
from snugmap.kernel.nodes import Node

COUNTERS = ("r", "c")


def applied(function: Layout, index: str) -> str:
    """As C, for an index below its size."""
    terms, below = [], 1
    for extent, stride in layout.coalesce(function).modes:
        digit = (
            index + f" / {below}" * (below > 1) + f" % {extent}" * (below * extent < function.size)
        )
        terms += [digit + f" * {stride}" * (stride > 1)] * bool(stride)
        below *= extent
    return " + ".join(terms) or "0"


def located(shared: Shared, line: str, deep: str) -> str:
    terms = [
        index if stride == 1 else f"{index if index.isidentifier() else f'({index})'} * {stride}"
        for index, (extent, stride) in zip((line, deep), shared.layout.modes, strict=True)
        if extent > 1
    ]
    offset, swizzle = " + ".join(terms) or "0", shared.swizzle
    return f"snugmap_swizzle({offset}, {swizzle.shift}, {swizzle.mask})" if swizzle else offset


def flattened(program: Program, axes: tuple[Node, ...]) -> str:
    text = "0"
    for axis in axes:
        name = program.name(axis.value)
        text = name if text == "0" else f"({text}) * {axis.extent} + {name}"
    return text


class Panels:
    """`starts` is the C of the tile's first coordinate, and `firsts` of a thread's first cell."""

    def __init__(self, program: Program, arrangement: Arrangement) -> None:
        self.program, self.arrangement = program, arrangement
        self.coordinates = arrangement.demands.coordinates
        self.starts = [program.fresh(f"{x.value}_tile") for x in self.coordinates]
        self.firsts = [program.fresh(f"{x.value}_thread") for x in self.coordinates]
        self.names = {each: program.fresh(self._wish(each)) for each in arrangement.panels}

    def _wish(self, operand: Operand) -> str:
        source = operand.read.value
        stem = source.name if operand.read.op == "load" else self.program.totals[source]
        return f"{stem}_by_{self.coordinates[operand.side].value}"

    def line(self, side: int, cell: str = "") -> str:
        """Where a thread's cell is in the tile."""
        own = applied(self.arrangement.values[side], cell or COUNTERS[side])
        return (
            own
            if self.arrangement.blocking.count == 1
            else f"{self.firsts[side]}{f' + {own}' * (own != '0')}"
        )

    def places(self) -> dict[Node, str]:
        return {
            x: f"({self.starts[side]} + {self.line(side)})"
            for side, x in enumerate(self.coordinates)
        }

    def declarations(self) -> list[str]:
        return [
            f"SNUGMAP_SHARED {self.program.type(each.read)} "
            f"{name}[{table.shared.elements}];  // {table.shared}"
            for each, name in self.names.items()
            for table in [self.arrangement.panels[each]]
        ]

    def fills(self, side: int) -> list[str]:
        return [line for each in self.names if each.side == side for line in self._fill(each)]

    def _fill(self, operand: Operand) -> list[str]:
        """Neighbouring threads take neighbouring elements. What lies outside the array is 0."""
        program, table = self.program.scratch(), self.arrangement.panels[operand]
        name, depth, loaded = self.names[operand], operand.depth, table.loaded
        blocking, below = self.arrangement.blocking, depth
        places = {self.coordinates[operand.side]: f"({self.starts[operand.side]} + line)"}
        for axis in operand.axes:
            below //= axis.extent
            places[axis] = "deep" if axis.extent == depth else f"(deep / {below} % {axis.extent})"
        values = Values(program, places)
        values.checked = True
        if loaded == 1:
            value = values.text(operand.read)
            moves = [f"{name}[{located(table.shared, 'line', 'deep')}] = {value};"]
        else:
            array, stored = operand.read.value, table.accesses[0].width
            source = (
                f"{program.name(array.name)} + "
                f"{values.text(program.formula.address(array, operand.read.args))}"
            )
            target = located(table.shared, "line", f"deep + {stored} * part")
            write = (
                f"SNUGMAP_WRITE{stored}({name} + {target}, given + {stored} * part)"
                if stored > 1
                else f"{name}[{target}] = given[part];"
            )
            moves = [
                f"float given[{loaded}] = {{0}};",
                f"if ({values.text(values.presence(operand.read))}) "
                f"SNUGMAP_READ{loaded}(given, SNUGMAP_GLOBAL, {source})",
                f"SNUGMAP_EACH(part, {loaded // stored}) {write}",
            ]
        cells, step = blocking.tile[operand.side] * depth, blocking.count * loaded
        place = f"line = at / {depth}, deep = at % {depth}" if depth > 1 else "line = at"
        place += ", deep = 0" * (depth == 1 and bool(operand.axes))
        head = f"for (int at = thread{f' * {loaded}' * (loaded > 1)}; at < {cells}; at += {step})"
        return braced(head, [f"const int {place};", *values.lines, *moves])


class TileValues(Values):
    """Reads from shared memory whatever is there."""

    def __init__(
        self, panels: Panels, places: Mapping[Node, str], roots: list[Node], cells: Cells
    ) -> None:
        super().__init__(panels.program.scratch(), panels.places() | dict(places), roots, cells)
        self._panels, self._arrangement = panels, panels.arrangement
        demands = self._arrangement.demands
        self._operands = {
            read: each for read, each in demands.operands.items() if each in panels.names
        }
        for read, operand in self._operands.items():
            access = self._arrangement.panels[operand].accesses[1]
            if access.along and access.width > 1:
                (axis,) = demands.own_axes(read)
                self.steps[axis] = max(access.width, self.steps.get(axis, 1))

    def is_wide(self, each: Node) -> bool:
        operand = self._operands.get(each)
        return bool(operand and self._arrangement.panels[operand].accesses[1].width > 1)

    def _cell(self, each: Node, cell: str = "", deep: str = "") -> tuple[str, str]:
        operand = self._operands[each]
        deep = deep or flattened(self.program, self._arrangement.demands.own_axes(each))
        shared = self._arrangement.panels[operand].shared
        return self._panels.names[operand], located(
            shared, self._panels.line(operand.side, cell), deep
        )

    def read(self, each: Node, over: Over) -> Text:
        if each not in self._operands:
            return super().read(each, over)
        return "{}[{}]".format(*self._cell(each)), 7

    def declared(self, each: Node) -> str:
        if not self.is_wide(each):
            return super().declared(each)
        operand, scope, name = self._operands[each], self.scopes[-1], self.wish(each)
        access, counter = self._arrangement.panels[operand].accesses[1], COUNTERS[operand.side]
        count, wide = self._arrangement.blocking.cells[operand.side], access.width
        read = f"SNUGMAP_READ{wide}({{}} + {wide} * part, SNUGMAP_LOCAL, {{}} + {{}})"
        if access.along:
            source = self._cell(each, deep=f"{scope.step} * {scope.group} + {wide} * part")
            loops = f"SNUGMAP_EACH({counter}, {count}) SNUGMAP_EACH(part, {scope.step // wide})"
            scope.ahead.append(f"float {name}[{count}][{scope.step}];")
            scope.ahead.append(f"{loops} {read.format(f'{name}[{counter}]', *source)}")
            return f"{name}[{counter}][{scope.lane}]"
        source = self._cell(each, cell=f"({wide} * part)")
        self.lines.append(f"float {name}[{count}];")
        self.lines.append(f"SNUGMAP_EACH(part, {count // wide}) {read.format(name, *source)}")
        return f"{name}[{counter}]"

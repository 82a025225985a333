"""Infers a sweep's layouts: which thread has which cells, and where operands lie in shared memory.

Loads and stores at a point decide which way the lanes run, and forbid runs of cells where those
would break coalescing. The threads then decide each shared table's accesses, and those its layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snugmap.kernel import layout, nodes
from snugmap.kernel.banks import Access, Shared, best_layout
from snugmap.kernel.layout import Layout
from snugmap.kernel.nodes import Node, Reduction, walk
from snugmap.kernel.passes import Passes, Sweep

SHARED_BYTES = 48 * 1024  # what a block has without asking for more
_PANEL_BYTES = 36 * 1024  # the rest is for padding, and for passing totals between threads

Pair = tuple[int, int]  # for the owned coordinate, and then for the swept one


@dataclass(frozen=True)
class Blocking:
    tile: Pair
    threads: Pair

    @property
    def cells(self) -> Pair:
        """Of one thread."""
        return self.tile[0] // self.threads[0], self.tile[1] // self.threads[1]

    @property
    def count(self) -> int:
        return self.threads[0] * self.threads[1]


@dataclass(frozen=True)
class Operand:
    """What varies with one coordinate only, so that a tile reads each element many times."""

    side: int
    read: Node  # with axes of its own, so that reads which differ only in their names are one
    axes: tuple[Node, ...]
    element: int  # bytes

    @property
    def depth(self) -> int:
        return nodes.width(self.axes)


@dataclass(frozen=True)
class Table:
    """In shared memory. The first access fills it, and the second reads it."""

    shared: Shared
    accesses: Sequence[Access]
    conflicts: int
    element: int
    loaded: int = 1  # elements that leave global memory together

    @property
    def bytes(self) -> int:
        return self.shared.elements * self.element


class Demands:
    """What a sweep asks of its layouts, whatever its tile."""

    def __init__(self, passes: Passes, sweep: Sweep, contiguous: int) -> None:
        self.passes, self.sweep = passes, sweep
        both, owned = passes.formula.coordinates, sweep.owned or 0
        self.coordinates = (both[owned], both[1 - owned])
        self.rows, self.columns = passes.sides(sweep)
        self.nodes = walk(sweep.roots())
        reads = [each for each in self.nodes if each.op == "load" or self._is_stored(each)]
        cells = [nodes.node("load", each.indices, each.array, None) for each in sweep.stores]
        self.at_points = [each for each in reads + cells if set(both) <= each.free]
        votes = [self._contiguous_side(each, both[contiguous]) for each in self.at_points]
        self.lanes = int(2 * sum(votes) >= len(votes))
        self.operands = {each: found for each in reads if (found := self._operand(each))}

    def _is_stored(self, each: Node) -> bool:
        return each.op == "result" and each.value not in self.sweep.reductions

    def _contiguous_side(self, read: Node, packed: Node) -> int:
        if read.op == "load" and read.value.packed:
            return self.coordinates.index(packed)
        last = [index for index in read.args if index.free & set(self.coordinates)][-1]
        return int(self.coordinates[1] in last.free)

    def element(self, each: Node) -> int:
        return 4 if each.is_narrow or (not each.span and self.passes.formula.real == "f32") else 8

    def own_axes(self, read: Node) -> tuple[Node, ...]:
        """In the order of its indices."""
        found = (each for index in read.args for each in nodes.dense_axes(index))
        return tuple(dict.fromkeys(each for each in found if each not in self.passes.batch))

    def _operand(self, read: Node) -> Operand | None:
        sides = [side for side, each in enumerate(self.coordinates) if each in read.free]
        if len(sides) != 1:
            return None
        axes = {a: nodes.axis(f"axis{n}'", a.extent) for n, a in enumerate(self.own_axes(read))}
        plain = nodes.substitute(read, axes)
        return Operand(sides[0], plain, tuple(axes.values()), self.element(read))

    def staged(self, tile: Pair) -> list[Operand]:
        """As many as fit, the smallest first. The others are read where they are."""
        chosen, room = [], _PANEL_BYTES
        for each in sorted(
            dict.fromkeys(self.operands.values()), key=lambda o: o.depth * tile[o.side]
        ):
            room -= each.depth * tile[each.side] * each.element
            chosen += [each] * (room >= 0)
        return chosen

    def widest_load(self, operand: Operand) -> int:
        """A vector must be aligned at every size, so only an array's last axis can hold one."""
        read = operand.read
        if (
            read.op != "load"
            or not operand.axes
            or read.value.element != "f32"
            or read.value.packed
        ):
            return 1
        last, length = operand.axes[-1], read.value.shape[-1]
        alone = read.args[-1] is last and not any(last in index.free for index in read.args[:-1])
        if not alone or length.op != "const" or operand.element != 4:
            return 1
        return next(n for n in (4, 2, 1) if not length.value % n and not last.extent % n)


class Arrangement:
    """`runs` are the consecutive cells that a thread has along each side."""

    def __init__(self, demands: Demands, blocking: Blocking, runs: Pair) -> None:
        self.demands, self.blocking, self.runs = demands, blocking, runs
        order = (demands.lanes, 1 - demands.lanes)
        shape = tuple(blocking.threads[side] for side in order)
        # By side: from a thread to its number along that side, to its first cell, and to the rest.
        self.member = [Layout(shape, tuple(int(s == side) for s in order)) for side in (0, 1)]
        self.first = [layout.coalesce(layout.scaled(self.member[s], runs[s])) for s in (0, 1)]
        self.values = [layout.complement(self.first[s], blocking.tile[s]) for s in (0, 1)]
        self._threads = np.arange(blocking.count)

    @cached_property
    def thread_value(self) -> Layout:
        """From a thread and then a value, to a cell's place in the tile, row by row."""
        row, column = self.blocking.tile[1], 1
        strides = zip(self.member[0].stride, self.member[1].stride, strict=True)
        steps = tuple(r * row * self.runs[0] + c * column * self.runs[1] for r, c in strides)
        threads = Layout(self.member[0].shape, steps)
        return layout.joined(threads, self.values[1], layout.scaled(self.values[0], row))

    def _cells(self, side: int, step: int = 1) -> np.ndarray:
        """By value and thread."""
        values = self.values[side](np.arange(0, self.blocking.cells[side], step))
        return np.asarray(values[:, None] + self.first[side](self._threads))

    def _spread(self, cells: int, step: int = 1) -> np.ndarray:
        """Consecutive threads on consecutive cells, in as many rounds as it takes."""
        places = np.arange(0, cells, step)
        padded = np.pad(places, (0, -len(places) % self.blocking.count), constant_values=-1)
        return padded.reshape(-1, self.blocking.count)

    @staticmethod
    def _crossed(lines: np.ndarray, deeps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every instruction of the one with every depth, or instruction, of the other."""
        deeps = np.broadcast_to(deeps.reshape(len(deeps), -1), (len(deeps), lines.shape[1]))
        return np.tile(lines, (len(deeps), 1)), np.repeat(deeps, len(lines), axis=0)

    def _panel(self, operand: Operand) -> Table:
        side, depth, lines = operand.side, operand.depth, self.blocking.tile[operand.side]
        loaded, alone = self.demands.widest_load(operand), self.blocking.count == 1
        words = operand.element == 4 and not operand.read.span and not alone
        loaded = 1 if alone else loaded

        def patterns(mode: int, widest: int) -> list[Access]:
            widest = widest if words else 1
            stored = min(loaded, widest) if mode else 1
            places = self._spread(lines * depth, loaded)
            rounds = np.arange(0, loaded, stored)[:, None, None]
            places = np.where(places < 0, -depth, places + rounds).reshape(-1, places.shape[1])
            fill = Access("fill", places // depth, places % depth, stored, 1)
            if mode:
                single = len(operand.axes) == 1
                wide = next(n for n in (4, 2, 1) if n <= widest and not depth % n) if single else 1
                cells = self._crossed(self._cells(side), np.arange(0, depth, wide))
            else:
                wide = min(widest, layout.run_length(self.values[side]))
                cells = self._crossed(self._cells(side, wide), np.arange(depth))
            return [fill, Access("read", *cells, wide, mode)]

        modes = (0,) if alone or depth == 1 else (1, 0)  # a CPU's vectors run along the lines
        return Table(
            *best_layout(lines, depth, operand.element, patterns, modes), operand.element, loaded
        )

    @cached_property
    def panels(self) -> dict[Operand, Table]:
        return {each: self._panel(each) for each in self.demands.staged(self.blocking.tile)}

    def _exchange(self, side: int, element: int, totals: int) -> Table:
        """Threads that share a row or a column each leave their part, `totals` times over."""
        lines, parts = self.blocking.tile[side], self.blocking.threads[1 - side]
        own = self.member[1 - side](self._threads) + parts * np.arange(totals)[:, None]
        readers = self._spread(lines) if side else self._cells(side)
        accesses = [
            Access("fill", *self._crossed(self._cells(side), own)),
            Access("read", *self._crossed(readers, np.arange(parts * totals))),
        ]
        found = best_layout(lines, parts * totals, element, lambda *_: accesses, (0, 1))
        return Table(*found, element)

    @cached_property
    def row_exchanges(self) -> dict[str, Table]:
        """By kind of number. Totals take turns at one."""
        kinds = {kind_of(each.node): self.demands.element(each.node) for each in self.demands.rows}
        shared = self.blocking.threads[1] > 1
        return {kind: self._exchange(0, element, 1) for kind, element in kinds.items() if shared}

    @cached_property
    def column_exchanges(self) -> dict[Reduction, Table]:
        demands = self.demands
        return {
            each: self._exchange(
                1, demands.element(each.node), nodes.width(demands.passes.held(each))
            )
            for each in demands.columns
            if self.blocking.threads[0] > 1
        }

    @property
    def tables(self) -> list[Table]:
        kinds = (self.panels, self.row_exchanges, self.column_exchanges)
        return [table for kind in kinds for table in kind.values()]

    @property
    def conflicts(self) -> int:
        return sum(table.conflicts for table in self.tables)

    @property
    def shared_bytes(self) -> int:
        return sum(-(-table.bytes // 16) * 16 for table in self.tables) + 16


def kind_of(each: Node) -> str:
    return "real" if not each.span else "int" if each.is_narrow else "long"


def arrange(demands: Demands, blocking: Blocking) -> Arrangement:
    """With the longest runs that leave no conflict, since a run is one wide read."""
    if blocking.count == 1:
        return Arrangement(demands, blocking, blocking.cells)
    tried = []
    for longest in (4, 2, 1):
        # Rows of a packed or a parametric array start anywhere, so there lanes take single cells.
        rows, columns = (
            1 if demands.at_points and side == demands.lanes else min(longest, blocking.cells[side])
            for side in (0, 1)
        )
        tried.append(Arrangement(demands, blocking, (rows, columns)))
        if not tried[-1].conflicts:
            break
    return min(tried, key=lambda each: each.conflicts)

"""Writes the kernels: a program for each band of rows, for each tile, or for a block of cells."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from snugmap.domain.tiling import Tile
from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula, Output
from snugmap.kernel.nodes import Array, Node, Reduction, apply, const
from snugmap.kernel.repair import old, running_factor
from snugmap.kernel.triton.dots import Dot, Folds
from snugmap.kernel.triton.plan import Launch, carries_nan
from snugmap.kernel.triton.products import swept_products
from snugmap.kernel.triton.scopes import TIGHT, Dims, Value, padded
from snugmap.kernel.triton.values import extent_of, low_of, within

FINISHED_ROWS = 64
_WIDEST = {"f32": 128, "f64": 64}  # of a row's totals in one program
_JOB = nodes.node("given", (), "_job", (0, 2**31 - 2))


@dataclass
class Kernel:
    remark: str
    lines: list[str]
    arguments: dict[str, str]  # with what the host passes for each
    copies: int  # the programs for each band, tile or block of rows
    dots: list[Dot]


class _Writer(Folds):
    def spread(self, axes: dict[Node, int]) -> int:
        """Takes these dense axes, each with its lanes, out of `job`. Gives how many parts."""
        self.write("job = tl.program_id(0)")
        parts = {axis: -(-axis.extent // (lanes or 1)) for axis, lanes in axes.items()}
        for axis, lanes in axes.items():
            if lanes and parts[axis] == 1:
                self.bind(axis, "", lanes)
            else:
                self.bind(axis, f"job % {parts[axis]}" + f" * {lanes}" * bool(lanes), lanes)
                self.write(f"job = job // {parts[axis]}")
        return math.prod(parts.values())

    def finish(self, output: Output) -> None:
        dims = tuple(each for each in output.variables if self.lanes(each))
        dims = tuple(sorted(dims, key=lambda each: each.op == "axis"))
        tests = list(within(zip(output.indices, output.array.shape, strict=True)))
        text = self.text(output.body, dims, output.array.element)
        self.store(output.array, output.indices, dims, text, tests)

    def kernel(self, remark: str, copies: int) -> Kernel:
        return Kernel(remark, self.scopes[0].lines, self.arguments, copies, [*self.dots.values()])


def finishing(formula: Formula, output: Output) -> Kernel:
    writer = _Writer(formula, [output.body])
    axes = [each for each in output.variables[::-1] if each.op == "axis"]
    rows = [each for each in output.variables if each.op == "coordinate"]
    in_lanes = sorted(axes, key=lambda axis: -min(axis.extent, 64))[: 2 - len(rows)]
    copies = writer.spread({a: min(padded(a), 64) * (a in in_lanes) for a in axes})
    for x in rows:
        shift = output.offsets[output.variables.index(x)]
        back = "" if shift.is_const(0) else f" - {writer.text(shift, (), 'i32', TIGHT)}"
        writer.bind(x, f"job * {FINISHED_ROWS}{back}", FINISHED_ROWS)
    writer.finish(output)
    return writer.kernel(f"A program takes a block of {output.array.name}.", copies)


class SweepWriter(_Writer):
    def __init__(
        self, formula: Formula, launch: Launch, tile: Tile, stored: Sequence[Reduction]
    ) -> None:
        super().__init__(formula, [*launch.roots(), *(each.body for each in launch.finishes)])
        self.launch, self.owned = launch, launch.owned or 0
        self.stored = [each for each in launch.reductions if each in stored]
        self.rows, self.swept = (formula.coordinates[n] for n in (self.owned, 1 - self.owned))
        self.height, self.width = tile[self.owned], tile[1 - self.owned]
        self.inside = nodes.node("inside", formula.coordinates, None, (0, 1))
        self.held = {each: self.name(self.totals[each], each) for each in launch.reductions}
        followed = (result.value for links in launch.repairs.values() for result in links)
        self.followed = list(dict.fromkeys(followed))
        self.tiles = f"{self.prefix}_tiles"
        self.at = f"tiles, {'tile, band' if self.owned else 'band, tile'}"

    def written(self) -> Kernel:
        self.arguments["tiles"] = "_tiles"
        widest = _WIDEST[self.formula.real]
        lanes = {axis: min(padded(axis), widest) for axis in self.launch.lanes.values()}
        copies = self.spread(lanes | dict.fromkeys(nodes.by_name(self.launch.batch), 0))
        if not self.launch.reductions:
            self._one_tile()
            return self.kernel("A program takes one of the tiles that hold points.", copies)
        self.arguments |= {"first": "_first", "step": "_step"}
        self.write("band = first + step * job")
        self.bind(self.rows, f"band * {self.height}", self.height)
        self._start(self.launch.reductions)
        with self._ranges():
            for head, full in self._kinds():
                with self.block(head), self.block("for at in range(tile, end):", not full):
                    self.bind(self.swept, f"at * {self.width}", self.width)
                    self._tile([self.inside] * (not full))
        self._again()
        self._results()
        remark = (
            f"A program takes {self.height} values of {self.rows.value}, and walks their tiles."
        )
        return self.kernel(remark, copies)

    def _kinds(self) -> Iterator[tuple[str, bool]]:
        yield f"if {self.tiles}_full({self.at}):", True
        yield f"elif {self.tiles}_contains({self.at}):", False

    def _one_tile(self) -> None:
        self.write(f"{self.at.removeprefix('tiles, ')} = {self.tiles}_map(tiles, job)")
        self.bind(self.rows, f"band * {self.height}", self.height)
        self.bind(self.swept, f"tile * {self.width}", self.width)
        with self.block(""):
            for head, full in ((next(self._kinds())[0], True), ("else:", False)):
                with self.block(head, not full, sealed=True):
                    self._tile([self.inside] * (not full))

    def _dims(self, reduction: Reduction) -> Dims:
        lane = self.launch.lanes.get(reduction)
        return (self.rows, lane) if lane else (self.rows,)

    def _start(self, reductions: Sequence[Reduction]) -> None:
        for each in reductions:
            nothing = self.filled(self._dims(each), _identity(each), self.type(each.node))
            self.write(f"{self.held[each]} = {nothing}")

    def _hold(self, reductions: Sequence[Reduction]) -> None:
        """From here on, these are read from the registers."""
        for each in reductions:
            total = Value(self.held[each], self._dims(each), self.type(each.node))
            self.scopes[-1].bound[each.node] = total

    @contextmanager
    def _ranges(self) -> Iterator[None]:
        """Of like tiles, from `tile` to `end`."""
        low, extent = (self.text(of(1 - self.owned), ()) for of in (low_of, extent_of))
        shift, span = self.width.bit_length() - 1, f"{'column' if self.owned else 'row'}_span"
        self.write(f"tile = {low} >> {shift}", f"last = ({low} + {extent} - 1) >> {shift}")
        with self.block("while tile <= last:"):
            self.write(f"end = tile + {self.tiles}_{span}({self.at}).to(tl.int64)")
            self.write("end = tl.minimum(end, last + 1).to(tl.int32)")
            yield
            self.write("tile = end")

    def _tile(self, tests: list[Node]) -> None:
        launch, dims = self.launch, (self.rows, self.swept)
        self._hold(self.followed)
        for each in self.followed:
            before = self.name(f"{self.held[each]}_before", old(each.node))
            self.write(f"{before} = {self.held[each]}")
            self.scopes[-1].bound[old(each.node)] = Value(before, dims[:1], self.type(each.node))
        for each in sorted(launch.reductions, key=lambda r: r not in self.followed):
            total = self.held[each]
            if each in launch.repairs:
                factors = (running_factor(r, h.change) for r, h in launch.repairs[each].items())
                factor = nodes.combined("mul", factors)
                self.formula.labels.setdefault(factor, "repair")
                self.uses.update([h.change for h in launch.repairs[each].values()] * 2)
                self.write(f"{total} = {total} * {self.text(factor, self._dims(each), '', TIGHT)}")
            if each in launch.lanes:
                self._products(each, tests)
                continue
            # A NaN that spoils a repaired total has the rows done again, with care.
            is_seen = each in self.followed and any(
                carries_nan(r.body, each.body) for r in launch.repairs
            )
            with_nan = not each.node.span and not is_seen
            terms = self.whole(each.body, dims, self.type(each.node), tests, _identity(each))
            self.fold_in(each.fold, total, self.reduced(each.fold, terms, 1, with_nan), with_nan)
        for output in launch.stores:
            text = self.text(output.body, dims, output.array.element)
            self.store(output.array, output.indices, dims, text, tests)

    def _products(self, reduction: Reduction, tests: list[Node]) -> None:
        dims, total = (self.rows, self.swept, self.launch.lanes[reduction]), self.held[reduction]
        other = 1 - self.owned
        in_range = list(within([(apply("sub", self.swept, low_of(other)), extent_of(other))]))
        for product in swept_products(reduction.body, *dims):
            beyond = in_range * (bool(tests) and product.right.op != "load")
            self.write(f"{total} = {self.multiplied(product, dims, total, tests, beyond)}")

    def _again(self) -> None:
        fragile = [
            r for r in self.launch.reductions if r in self.launch.repairs | self.launch.lanes
        ]
        if not fragile:
            return
        totals = []
        for each in fragile:
            tests, text = self.unpadded(self._dims(each)), self.held[each]
            totals.append(
                f"tl.where({self.mask(tests, self._dims(each))}, {text}, 0.0)" if tests else text
            )
        self.write(
            "# A running extreme may have made a term overflow, or a product have met 0 * inf at",
            "# a cell that is no point. Then the rows are done again, term by term.",
        )
        with self.block(f"if {' | '.join(f'_is_spoilt({each})' for each in totals)}:", sealed=True):
            self.is_frugal = True
            self._start([*self.followed, *fragile])
            for stage in filter(None, (self.followed, fragile)):
                points = f"for at in range(tile * {self.width}, end * {self.width}):"
                with (
                    self._ranges(),
                    self.block(f"if {self.tiles}_contains({self.at}):"),
                    self.block(points),
                ):
                    self.bind(self.swept, "tl.cast(at, tl.int32)")
                    self._hold(self.followed)
                    for each in stage:
                        type = self.type(each.node)
                        term = self.whole(
                            each.body, self._dims(each), type, [self.inside], _identity(each)
                        )
                        self.fold_in(each.fold, self.held[each], term, not each.node.span)
        self.is_frugal = False

    def _results(self) -> None:
        self._hold([each for each in self.launch.reductions if each.kept])
        self.scopes[0].bound[_JOB] = Value("job", (), "i32")
        for each in self.stored:
            (array, indices), dims = self.workspace(each, each.node.args), self._dims(each)
            text = self.held[each]
            if not each.kept:  # the host folds the bands' totals
                array = Array(array.name, array.element, (const(2**31), *array.shape))
                indices, dims = (_JOB, *indices), dims[1:]
                text = self.reduced(each.fold, text, 0, not each.node.span)
            self.store(
                array, indices, dims, text, list(within(zip(indices, array.shape, strict=True)))
            )
        for output in self.launch.finishes:
            self.finish(output)


def _identity(reduction: Reduction) -> float:
    number: float = nodes.identity(reduction.fold, reduction.node).value
    return number

"""Divides a formula's passes into Triton kernels, so that each row's totals have one owner."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula, Output
from snugmap.kernel.fusion import fuse
from snugmap.kernel.nodes import Node, Reduction, results_in, walk
from snugmap.kernel.passes import Passes, Sweep, tile_sweeps
from snugmap.kernel.triton.products import swept_products

_SHARED_TOTALS = 192  # for each row, up to which unrelated reductions share a kernel


@dataclass
class Launch(Sweep):
    """A program takes a band of rows, and one value of each axis in `batch`."""

    batch: frozenset[Node] = frozenset()
    lanes: dict[Reduction, Node] = field(default_factory=dict)  # the axis of each product's columns
    finishes: list[Output] = field(default_factory=list)  # stored from the totals, in registers

    @property
    def totals(self) -> int:
        return sum(axis.extent for axis in self.lanes.values())


@dataclass
class Plan:
    passes: Passes
    launches: list[Launch]
    finishes: list[Output]  # that need a kernel of their own

    def stored(self) -> list[Reduction]:
        """Those that a later kernel reads."""
        read = {r.value for output in self.finishes for r in results_in(output.body)}
        for launch in self.launches:
            roots = [*launch.roots(), *(output.body for output in launch.finishes)]
            read |= {r.value for root in roots for r in results_in(root)} - {*launch.reductions}
        return [each for each in self.passes.formula.reductions() if each in read]


def plan_launches(formula: Formula, contiguous: int) -> Plan:
    fused, links, notes = fuse(formula, online=True)
    passes, launches = Passes(fused, [], (), notes), list[Launch]()
    for sweep in tile_sweeps(passes, links, contiguous):
        launches += _merged(list(_parts(fused, sweep)))
    passes.sweeps = list(launches)
    alone = []
    for output in passes.finishes:
        read = {each.value for each in results_in(output.body)}
        last = next((each for each in launches[::-1] if read & {*each.reductions}), None)
        if last and _can_finish(fused, last, output):
            last.finishes.append(output)
        else:
            alone.append(output)
    return Plan(passes, launches, alone)


def _parts(formula: Formula, sweep: Sweep) -> Iterator[Launch]:
    """One for each store, and for each set of reductions that repairs tie together."""
    groups = {each: {each} for each in sweep.reductions}
    for reduction, links in sweep.repairs.items():
        tied = groups[reduction].union(*(groups[result.value] for result in links))
        groups |= dict.fromkeys(tied, tied)
    usual = sweep.owned or 0
    for group in dict.fromkeys(map(frozenset, groups.values())):
        members = [each for each in sweep.reductions if each in group]
        owners = [formula.coordinates.index(x) for x in members[0].kept] or [usual, 1 - usual]
        options = (_part(formula, sweep, members, owned) for owned in owners)
        yield max(options, key=lambda each: each.totals)
    for output in sweep.stores:
        axes = frozenset(each for each in output.variables if each.op == "axis")
        yield Launch([], [output], usual, batch=axes)


def _part(formula: Formula, sweep: Sweep, members: list[Reduction], owned: int) -> Launch:
    """A total keeps the longest axis that makes it a product. Every other is in the batch."""
    rows, swept = formula.coordinates[owned], formula.coordinates[1 - owned]
    lanes = {}
    for each in members:
        axes = [a for a in each.dense if swept_products(each.body, rows, swept, a)]
        if axes and each.fold == "sum":
            lanes[each] = max(axes, key=lambda axis: axis.extent)
    batch = frozenset(a for each in members for a in each.dense if a is not lanes.get(each))
    lanes = {each: axis for each, axis in lanes.items() if axis not in batch}
    repairs = {each: sweep.repairs[each] for each in members if each in sweep.repairs}
    return Launch(members, [], owned, repairs, batch, lanes)


def _merged(parts: list[Launch]) -> list[Launch]:
    def fits(part: Launch, host: Launch) -> bool:
        is_free = not part.batch and not any(each.op == "load" for each in walk(part.roots()))
        return (
            (part.owned == host.owned or not part.reductions)
            and (part.batch == host.batch or (is_free and not part.lanes))
            and (not part.totals or host.totals + part.totals <= _SHARED_TOTALS)
        )

    launches: list[Launch] = []
    for part in sorted(parts, key=lambda each: (not each.reductions, -len(each.batch))):
        if host := next((each for each in launches if fits(part, each)), None):
            host.reductions += part.reductions
            host.stores += part.stores
            host.repairs |= part.repairs
            host.lanes |= part.lanes
        else:
            launches.append(part)
    return launches


def _can_finish(formula: Formula, launch: Launch, output: Output) -> bool:
    """Whether each of its cells needs, of this launch, only totals that one program holds."""
    rows = formula.coordinates[launch.owned or 0]
    others = set(output.variables) - launch.batch - {rows}
    own = [each for each in results_in(output.body) if each.value in launch.reductions]
    folded = {each.value[1] for each in walk([output.body]) if each.op == "fold"}
    return (
        rows in output.variables
        and len(others) <= 1
        and others <= {*launch.lanes.values()}
        and all(r is r.value.node and r.value.kept and not r.free & folded for r in own)
    )


def carries_nan(expression: Node, part: Node) -> bool:
    """Whether it must be NaN where the part is."""
    carrying = {part}
    for each in walk([expression]):
        strict = each.op in ("add", "sub", "mul", "over", "abs", *nodes.FUNCTIONS)
        if strict and carrying.intersection(each.args):
            carrying.add(each)
    return expression in carrying

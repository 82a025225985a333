"""Groups a formula's reductions and stores into as few sweeps of the geometry as is safe."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula, Output
from snugmap.kernel.fusion import Links, fuse
from snugmap.kernel.nodes import Node, Reduction, results_in, walk

ROW_WORDS, COLUMN_WORDS = 160, 8  # of the running totals that a thread can hold for one of each
_LITTLE = 1 / 8


@dataclass
class Sweep:
    """With `owned`, a block takes a row of tiles along that coordinate; without, any points."""

    reductions: list[Reduction]
    stores: list[Output]
    owned: int | None
    repairs: dict[Reduction, Links] = field(default_factory=dict)

    def roots(self) -> list[Node]:
        return [*(each.body for each in self.reductions), *(each.body for each in self.stores)]


@dataclass
class Passes:
    formula: Formula  # with what could be taken out of a reduction outside it
    sweeps: list[Sweep]
    batch: tuple[Node, ...]  # the dense axes that are spread over blocks
    notes: list[str]

    @property
    def finishes(self) -> list[Output]:
        return [output for output in self.formula.outputs if not output.at_points]

    def held(self, reduction: Reduction) -> tuple[Node, ...]:
        """The dense axes for which one thread keeps totals."""
        return tuple(each for each in reduction.dense if each not in self.batch)

    def words(self, reductions: list[Reduction]) -> int:
        def size(total: Node) -> int:
            return 1 if total.is_narrow or (not total.span and self.formula.real == "f32") else 2

        return sum(nodes.width(self.held(each)) * size(each.node) for each in reductions)

    def sides(self, sweep: Sweep) -> tuple[list[Reduction], list[Reduction]]:
        """What is totalled along a row of tiles, and what for each of a tile's columns."""
        across = (self.formula.coordinates[1 - (sweep.owned or 0)],)
        columns = [each for each in sweep.reductions if each.kept == across]
        return [each for each in sweep.reductions if each not in columns], columns


def plan_passes(formula: Formula, tiled: bool, lanes: int) -> Passes:
    """`lanes` is the coordinate along which memory is contiguous."""
    if tiled:
        fused, links, notes = fuse(formula, online=True)
        for batch in _batches(fused):
            passes = Passes(fused, [], batch, notes)
            passes.sweeps = list(tile_sweeps(passes, links, lanes))
            if all(passes.words(passes.sides(sweep)[0]) <= ROW_WORDS for sweep in passes.sweeps):
                return passes
    fused, links, notes = fuse(formula, online=False)
    sweeps = [Sweep(*level, None) for level in _levels(fused, links)]
    return Passes(fused, sweeps, next(_batches(fused)), notes)


def _levels(
    formula: Formula, links: dict[Reduction, Links]
) -> Iterator[tuple[list[Reduction], list[Output]]]:
    """Each comes as early as what it reads allows."""
    levels: dict[Reduction, int] = {}

    def level(body: Node, running: Links) -> int:
        return max((levels[r.value] + (r not in running) for r in results_in(body)), default=0)

    for reduction in formula.reductions():
        levels[reduction] = level(reduction.body, links[reduction])
    stores = [(level(each.body, {}), each) for each in formula.outputs if each.at_points]
    for number in sorted({*levels.values(), *(at for at, _ in stores)}):
        reductions = [each for each, at in levels.items() if at == number]
        yield reductions, [each for at, each in stores if at == number]


def tile_sweeps(passes: Passes, links: dict[Reduction, Links], lanes: int) -> Iterator[Sweep]:
    for reductions, stores in _levels(passes.formula, links):
        repairs = {
            each: running
            for each in reductions
            if (running := {r: h for r, h in links[each].items() if r.value in reductions})
        }
        keeping = [[r for r in reductions if r.kept == (x,)] for x in passes.formula.coordinates]
        # What is repaired as it runs, or is wide, must stay with one block from start to end.
        alone = [
            any(each in repairs for each in own) or passes.words(own) > COLUMN_WORDS
            for own in keeping
        ]
        for owned in (n for n in (0, 1) if alone[n]):
            yield Sweep(
                keeping[owned], [], owned, {r: repairs[r] for r in keeping[owned] if r in repairs}
            )
            reductions = [each for each in reductions if each not in keeping[owned]]
        kept = [n for n in (0, 1) if keeping[n] and not alone[n]]
        if reductions or stores:
            yield Sweep(reductions, stores, kept[0] if len(kept) == 1 else 1 - lanes)


def _batches(formula: Formula) -> Iterator[tuple[Node, ...]]:
    """First the axes whose values share little work; then more, by how little they share."""
    every = formula.nodes()
    swept = [each.body for each in formula.reductions()]
    swept += [output.body for output in formula.outputs if output.at_points]
    axes = [set(each.dense) for each in formula.reductions()]
    axes += [set(output.variables) for output in formula.outputs if output.at_points]
    folded = {each.value[1] for each in every if each.op == "fold"}
    common = [
        a for a in nodes.by_name(set.intersection(*axes or [set()]) - folded) if a.op == "axis"
    ]
    work = [each for each in walk(swept) if each.op in ("load", "fold", *nodes.FUNCTIONS)]

    def shared(axis: Node) -> float:
        """The part of the work for one of its values that would serve them all."""
        costs = {each: nodes.width({*nodes.dense_axes(each)} - {axis}) for each in work}
        return sum(costs[n] for n in work if axis not in n.free) / max(1, sum(costs.values()))

    common.sort(key=shared)
    for count in range(sum(shared(axis) <= _LITTLE for axis in common), len(common) + 1):
        yield tuple(common[:count])

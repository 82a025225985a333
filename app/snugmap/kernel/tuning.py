"""Chooses a kernel's tile, and each sweep's threads: it prunes, and ranks the rest by a model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import domain_of
from snugmap.domain.tiling import Tile, tiled
from snugmap.errors import BadInput
from snugmap.kernel import nodes
from snugmap.kernel.arrange import SHARED_BYTES, Arrangement, Blocking, Demands, arrange
from snugmap.kernel.nodes import Node
from snugmap.tune.cards import Card
from snugmap.tune.space import WARP, resident_blocks

_SIDES, _BLOCKS = (8, 16, 32, 64, 128), (64, 128, 256)
_CPU_BLOCKING = Blocking((128, 16), (1, 1))
_COSTS = {"over": 8, "pow": 40, "place": 8, "div": 4, "mod": 4, "old": 0, "real": 1, "fold": 0}
_COSTS |= {"sqrt": 8, "rsqrt": 4, "exp": 8, "exp2": 4, "log": 20, "log2": 20}
_COSTS |= dict.fromkeys(("sin", "cos", "tanh", "erf"), 24)
_SHARED_READ, _BARRIER, _ATOMIC, _TILE_START = 4, 30, 20, 40  # in issue slots
_BASE_REGISTERS, _MOST_REGISTERS, _MOST_CELLS = 40, 200, 32
_SHORT = 8
_MOST_UNROLLED = 4096  # operations, so that a tile's code stays in the instruction cache
_HIDING_WARPS = 12  # on a processor, with which latency is taken to be hidden
_SHARED_A_PROCESSOR, _LANES = 160 * 1024, 128
_COUNTED = 5  # tile shapes whose tiles are counted exactly, which takes isl a while


@dataclass(frozen=True)
class Choice:
    tile: Tile
    arrangements: list[Arrangement]
    notes: list[str]
    filled: float  # the share of the tiles' cells that are points


class _Model:
    """Of one sweep on one card."""

    def __init__(self, demands: Demands, card: Card, sides: Sequence[int]) -> None:
        self.demands, self.card = demands, card
        passes = demands.passes
        self.length = sides[demands.sweep.owned or 0]
        self.words = passes.words(demands.rows), passes.words(demands.columns)
        self.double = 2 if passes.formula.real == "f64" else 1
        self.work: Counter[tuple[bool, ...]] = Counter()  # by the sides that it varies with
        for each in (n for n in demands.nodes if n.args and n not in demands.operands):
            self.work[self._sides(each)] += self._repeats(each) * _COSTS.get(each.op, 1)
        self.work[True, True] += sum(map(self._repeats, demands.at_points)) * 4
        uses = Counter(arg for each in demands.nodes for arg in each.args)
        uses.update(demands.sweep.roots())
        kept = (n for n in demands.nodes if n.op == "fold" or (uses[n] > 1 and n.args))
        # A short dense loop is unrolled, and what it shares then stays in registers.
        self.live = 1 + sum(min(4, self._repeats(n)) for n in kept if all(self._sides(n)))
        self.has_loops = any(self._repeats(each) > _SHORT for each in demands.nodes)

    def _sides(self, each: Node) -> tuple[bool, ...]:
        return tuple(coordinate in each.free for coordinate in self.demands.coordinates)

    def _repeats(self, each: Node) -> int:
        return nodes.width(a for a in nodes.dense_axes(each) if a not in self.demands.passes.batch)

    def registers(self, blocking: Blocking) -> int:
        rows, columns = blocking.cells
        fragments = sum(
            min(4, o.depth) * blocking.cells[o.side] for o in {*self.demands.operands.values()}
        )
        held = self.words[0] * rows + self.words[1] * columns
        held += 3 * len(self.demands.at_points) * rows * columns  # values and addresses, in flight
        # With no long loop, a compiler takes a thread's cells a few at a time.
        together = rows * columns if self.has_loops else min(_SHORT, rows * columns)
        return _BASE_REGISTERS + held + self.double * (self.live * together + fragments // 2)

    def shared(self, blocking: Blocking) -> int:
        panels = sum(
            o.depth * blocking.tile[o.side] * o.element for o in self.demands.staged(blocking.tile)
        )
        rows, columns = blocking.cells
        exchanged = (
            bool(self.words[0]) * rows * 2 * (blocking.threads[1] > 1) + self.words[1] * columns
        )
        return panels + 4 * blocking.count * exchanged

    def fault(self, blocking: Blocking) -> str:
        cells = math.prod(blocking.cells)
        if cells > 1 and self.registers(blocking) > _MOST_REGISTERS:
            return "invalid: it would need too many registers"
        if self.shared(blocking) > SHARED_BYTES:
            return "invalid: it needs too much shared memory"
        if cells > _MOST_CELLS or cells * self.words[0] > _MOST_UNROLLED:
            return "inefficient: its code would be too long"
        return ""

    def seconds(self, blocking: Blocking) -> float:
        """For one cell of a tile."""
        demands, card = self.demands, self.card
        (rows, columns), area = blocking.cells, math.prod(blocking.tile)
        slots = (
            _TILE_START
            + sum(
                cost * (rows if r else 1) * (columns if c else 1)
                for (r, c), cost in self.work.items()
            )
            + float(sum(self.words) * rows * columns)
        )
        staged, moved = demands.staged(blocking.tile), 0.0
        for operand in dict.fromkeys(demands.operands.values()):
            reads = operand.depth * blocking.cells[operand.side]
            wide = 4 if not operand.depth % 4 else 1
            slots += reads * _SHARED_READ * (1 / wide if operand in staged else 4)
            if operand.side:
                moved += operand.depth * operand.element / blocking.tile[0] / 4  # mostly from L2
                slots += 6 * math.ceil(operand.depth * blocking.tile[1] / blocking.count / wide)
        slots += _BARRIER * (2 * any(o.side for o in staged) + bool(demands.columns))
        slots += self.words[1] * (
            (columns + blocking.threads[0]) * _SHARED_READ
            + _ATOMIC  # all wait for those who add up
        )
        lanes = min(WARP, blocking.threads[demands.lanes])
        # A short or unaligned stretch of a row wastes parts of 32-byte sectors.
        moved += sum(4 * self._repeats(each) for each in demands.at_points) * (1 + 4 / lanes)

        registers = min(255, self.registers(blocking))
        blocks = resident_blocks(card, blocking.count, registers)
        resident = float(min(blocks, _SHARED_A_PROCESSOR // max(1, self.shared(blocking))))
        if demands.rows and not demands.columns:  # then a row of tiles is one block's
            bands = math.ceil(self.length / blocking.tile[0]) * nodes.width(demands.passes.batch)
            resident = min(resident, bands / card.processors)
        busy = min(1, resident * blocking.count / WARP / _HIDING_WARPS) ** 0.5
        issue = slots * blocking.count / area / (card.processors * _LANES * card.gigahertz * 1e9)
        return math.hypot(issue, moved / (card.gigabytes_a_second * 1e9)) / float(busy)


def _oriented(tile: Tile, demands: Demands) -> tuple[int, int]:
    owned = demands.sweep.owned or 0
    return tile[owned], tile[1 - owned]


def choose(
    demands: Sequence[Demands],
    domain: AffineDomain,
    size: Sequence[int],
    card: Card | None,
    tile: Tile,
) -> Choice:
    """No card means a CPU. A `tile` is the user's own choice."""
    if not card:
        tile = tile or _oriented(_CPU_BLOCKING.tile, demands[0])
        alone = [arrange(each, Blocking(_oriented(tile, each), (1, 1))) for each in demands]
        note = "On a CPU a block is one thread, whose vectors run along a row."
        return Choice(tile, alone, [note], domain.count(size) / _cells(domain, tile, size))
    sides = [high - low + 1 for low, high in domain.box(size) or [(0, 0)] * 2]
    models = [_Model(each, card, sides) for each in demands]
    pruned: Counter[str] = Counter()
    ranked: dict[Tile, list[list[tuple[float, Blocking]]]] = {}
    for shape in [tile] if tile else product(_SIDES, repeat=2):
        ranked[shape] = [
            _ranked(model, _oriented(shape, model.demands), pruned) for model in models
        ]
    valid = sum(len(options) for sweeps in ranked.values() for options in sweeps)
    costs = {s: sum(options[0][0] for options in each) for s, each in ranked.items() if all(each)}
    leaders = sorted(costs, key=costs.__getitem__)
    # The best by cost for a cell, and the smallest, which wastes least on a thin geometry.
    shapes = dict.fromkeys([*leaders[: _COUNTED - 1], *sorted(leaders, key=math.prod)[:1]])
    cells = {shape: _cells(domain, shape, size) for shape in shapes}
    for shape in sorted(shapes, key=lambda each: costs[each] * cells[each]):
        found = [
            _arranged(model.demands, options)
            for model, options in zip(models, ranked[shape], strict=True)
        ]
        if arrangements := list(filter(None, found)) if all(found) else None:
            place = ", ".join(f"{n}={v}" for n, v in zip(domain.spec.parameters, size, strict=True))
            filled = domain.count(size) / max(1, cells[shape])
            notes = [
                f"For {card.name}{place and ' at '}{place}, a model ranked {valid} of "
                f"{valid + pruned.total()} configurations. None was timed.",
                *(f"{count} were {why}." for why, count in sorted(pruned.items())),
                f"Points fill {filled:.0%} of the tiles that are visited.",
            ]
            return Choice(shape, arrangements, notes, filled)
    raise BadInput(
        f"{'tile: no block of threads fits it' if tile else 'no tile fits this formula'}"
    )


def _ranked(
    model: _Model, tile: tuple[int, int], pruned: Counter[str]
) -> list[tuple[float, Blocking]]:
    options = []
    for count, rows in product(_BLOCKS, (2**n for n in range(9))):
        if rows <= count and not tile[0] % rows and not tile[1] % (count // rows):
            blocking = Blocking(tile, (rows, count // rows))
            if fault := model.fault(blocking):
                pruned[fault] += 1
            else:
                options.append((model.seconds(blocking), blocking))
    return sorted(options, key=lambda option: option[0])


def _cells(domain: AffineDomain, tile: Tile, size: Sequence[int]) -> int:
    return domain_of(tiled(domain.spec, tile)).count(size) * math.prod(tile)


def _arranged(demands: Demands, options: list[tuple[float, Blocking]]) -> Arrangement | None:
    """Among the model's first few, the first that has no bank conflict."""
    fitting = []
    for _, blocking in options[:3]:
        if (arrangement := arrange(demands, blocking)).shared_bytes <= SHARED_BYTES:
            fitting.append(arrangement)
            if not arrangement.conflicts:
                break
    return min(fitting, key=lambda each: each.conflicts, default=None)

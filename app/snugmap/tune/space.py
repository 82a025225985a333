"""The configurations, and the reasons for which one is dropped without being ranked."""

import math
from dataclasses import dataclass
from itertools import product

from snugmap.bench.schedules import Schedule
from snugmap.domain.tiling import read_tile, tile_text
from snugmap.ir.program import MAX_COUNT
from snugmap.tune.cards import Card
from snugmap.tune.machine_code import MachineCode
from snugmap.tune.problem import Problem

WARP = 32
_POINTS, _TILE_POINTS = (1, 2, 4, 8, 16, 32), (1, 2, 3, 4, 8, 9)
_BLOCKS = range(WARP, 1025, WARP)
_LEAST_OCCUPANCY, _LEAST_DENSITY = 0.5, 0.5

Verdict = tuple[str, str] | None  # invalid, redundant or inefficient; and why


@dataclass(frozen=True)
class Configuration:
    schedule: Schedule
    block: int  # 1 on a CPU
    bits: int


def tile_schedules(problem: Problem) -> list[Schedule]:
    shapes = map(read_tile, problem.suites[64].tilings)
    return [Schedule("tiles", points, shape) for shape in shapes for points in _TILE_POINTS]


def configurations(problem: Problem) -> list[Configuration]:
    schedules = [Schedule(*each) for each in product(("stride", "chunk", "walk"), _POINTS)]
    schedules += tile_schedules(problem)
    return [Configuration(*each) for each in product(schedules, _BLOCKS, (32, 64))]


def tile_count(problem: Problem, schedule: Schedule) -> int:
    return problem.suites[64].tilings[tile_text(schedule.tile)].count


def density(problem: Problem, schedule: Schedule) -> float:
    """The share of the tiles' cells that are points."""
    return problem.count / (tile_count(problem, schedule) * math.prod(schedule.tile))


def resident_blocks(card: Card, block: int, registers: int) -> int:
    """Registers go to a warp in units of 256, from one of a processor's four parts."""
    warps = card.registers // 4 // (math.ceil(registers * WARP / 256) * 256) * 4
    return min(card.resident_blocks, min(card.resident_threads, warps * WARP) // block)


def before_compiling(problem: Problem, configuration: Configuration) -> Verdict:
    schedule, bits = configuration.schedule, configuration.bits
    narrow = 32 in problem.suites and problem.count <= MAX_COUNT[32]
    if bits == 32 and not narrow:
        return "invalid", "the points do not fit a 32-bit index"
    if schedule.tile and tile_text(schedule.tile) not in problem.suites[bits].tilings:
        return "invalid", "the tiles have no map at this size"
    if schedule.tile and schedule.tile[0] % schedule.points:
        return "invalid", "a thread's points do not divide the tile's side"
    if bits == 64 and narrow:
        return "redundant", "at this size a 64-bit map runs the 32-bit code behind a test"
    if schedule.points == 1 and schedule.variant in ("chunk", "walk"):
        return "redundant", "with one point a thread, it is `stride`"
    if configuration.block == 1:  # a CPU has no lanes to idle, and its strips never use `rank`
        return None
    if schedule.variant == "walk" and not problem.suites[bits].walks:
        return "inefficient", "here `next` is a `rank` and a `map`"
    if schedule.tile and density(problem, schedule) < _LEAST_DENSITY:
        return "inefficient", "most cells of the tiles are not points"
    if schedule.tile and math.prod(schedule.tile) // schedule.points < configuration.block:
        return "inefficient", "the tile leaves threads idle"
    return None


def after_compiling(card: Card, configuration: Configuration, code: MachineCode) -> Verdict:
    blocks = resident_blocks(card, configuration.block, code.registers)
    if not blocks:
        return "invalid", "a block needs more registers than there are"
    if blocks * configuration.block < _LEAST_OCCUPANCY * card.resident_threads:
        return "inefficient", "under half of a processor's threads can be resident"
    return None

"""The time of a launch, from occupancy, instruction issue and memory traffic."""

import math
from collections import Counter
from dataclasses import dataclass

from snugmap.bench.schedules import Schedule
from snugmap.bench.workloads import WORKLOADS
from snugmap.run.devices import THREADS_A_PROCESSOR
from snugmap.tune.cards import Card
from snugmap.tune.machine_code import Loop, MachineCode
from snugmap.tune.problem import Problem
from snugmap.tune.space import WARP, Configuration, density, resident_blocks, tile_count

_ISSUE_LANES = 128  # a processor issues four warps' instructions a clock
# Results a clock and processor, and the opcodes that each unit takes: the CUDA Programming Guide's
# table of throughputs. An opcode of none of them only takes an issue slot.
_UNITS = {
    "integer": (
        64,
        ("IADD", "LOP", "SHF", "SEL", "ISETP", "LEA", "IMNMX", "VIMNMX", "PRMT", "I2FP"),
    ),
    "multiply": (64, ("IMAD", "IMUL")),
    "special function": (16, ("MUFU", "F2I", "I2F.", "F2F", "POPC", "FLO")),
    "load": (32, ("LDG", "LDL")),
}
_ROUNDS = 16  # of a loop within the map
_REACHED_BANDWIDTH = 0.9
_SECTOR, _LINE, _BODY = 32, 128, 16  # bytes
# Rows stored through `rank` start within a sector. So stored, Jung's fold took twice the time of a
# dense box on an H100, though it maps faster than memory can follow.
_RAGGED_ROWS = 2
_LATENCY_WARPS = 16  # with so many independent instructions in flight, half of the stalls hide
_OVERLAP = 4  # the norm by which limits add up: they overlap well, and not fully
_LAUNCH_SECONDS = 2e-6


@dataclass(frozen=True)
class Estimate:
    seconds: float
    limit: str
    occupancy: float | None  # None on a CPU
    instructions: float  # a point


def _repeated(code: MachineCode, loop: Loop, times: float) -> dict[str, float]:
    mix: Counter[str] = code.own(loop)
    for inner in code.inside(loop):
        mix.update({opcode: int(n) for opcode, n in _repeated(code, inner, _ROUNDS).items()})
    return {opcode: count * times for opcode, count in mix.items()}


def _mix(problem: Problem, configuration: Configuration, code: MachineCode) -> dict[str, float]:
    """Instructions a point. The longest loop is the kernel's main one."""
    schedule, whole = configuration.schedule, range(-1, len(code.opcodes))
    main = (code.inside(whole) or [range(len(code.opcodes))])[0]
    if not schedule.tile:
        return _repeated(code, main, 1 / schedule.points)
    cells, share = math.prod(schedule.tile), density(problem, schedule)
    threads = configuration.block / (cells * share)  # that run the tile's code, for each point
    rounds = math.ceil(cells / schedule.points / WARP) * WARP / configuration.block
    sweeps = code.inside(main)[:2]  # with the guard, and without
    parts = [{opcode: count * threads for opcode, count in code.own(main).items()}]
    weights = (2 * (1 - share), 1 - 2 * (1 - share))  # a partial tile is about half full
    parts += (
        _repeated(code, s, w * rounds * threads) for s, w in zip(sweeps, weights, strict=False)
    )
    return {op: sum(part.get(op, 0) for part in parts) for op in sorted(set().union(*parts))}


def _touched(schedule: Schedule, item: int, unit: int) -> float:
    """The lines or sectors that one access of a warp touches, for each lane.

    A point has an `item` of so many bytes, and these lie in the order of the indices.
    """
    if schedule.tile:  # a row seldom starts on one
        return item / unit + 1 / min(WARP, schedule.tile[-1])
    return min(1, item * (1 if schedule.variant == "stride" else schedule.points) / unit)


def _traffic(problem: Problem, schedule: Schedule, mix: dict[str, float]) -> tuple[float, float]:
    """For a point: the lines of the L1 cache beyond one a load, and the sectors stored.

    Each takes a clock. The widths of loads and stores are those that the compiler chose.
    """
    if not WORKLOADS[problem.workload].stores:
        return 0, 0
    stores = sum(n for opcode, n in mix.items() if opcode.startswith("STG"))
    lines = stores * _touched(schedule, 4, _LINE)
    if problem.workload == "distances":  # lanes share one body, and have the other to themselves
        loads = 1 if any(opcode.startswith("LDG.E.128") for opcode in mix) else 3
        uses = schedule.points if schedule.tile else 1
        lines += loads / uses * (_touched(schedule, _BODY, _LINE) - 1 / WARP)
    return lines, stores * _touched(schedule, 4, _SECTOR)


def estimate(
    problem: Problem, card: Card, configuration: Configuration, code: MachineCode
) -> Estimate:
    schedule, block = configuration.schedule, configuration.block
    mix = _mix(problem, configuration, code)
    clocks = {"instruction issue": sum(mix.values()) / _ISSUE_LANES}  # a point, on one processor
    for unit, (lanes, opcodes) in _UNITS.items():
        counts = (
            n * (1 + ("WIDE" in op or ".HI" in op[:7]))
            for op, n in mix.items()
            if op.startswith(opcodes)
        )
        clocks[f"the {unit} unit"] = sum(counts) / lanes
    lines, clocks["the path to the L2 cache"] = _traffic(problem, schedule, mix)
    clocks["the load unit"] += lines

    resident = resident_blocks(card, block, code.registers)
    a_block = block * (1 if schedule.variant == "stride" else schedule.points)
    parts = tile_count(problem, schedule) if schedule.tile else math.ceil(problem.count / a_block)
    grid = min(card.processors * THREADS_A_PROCESSOR // block, parts)  # the blocks that have work
    waves = max(math.ceil(n / card.processors) * card.processors / n for n in (grid, parts))
    warps = min(resident, math.ceil(grid / card.processors)) * block / WARP
    in_flight = warps * (1 if schedule.variant == "walk" else min(4, schedule.points))
    lopsided = math.ceil(warps / 4) * 4 / warps
    slowdown = waves * lopsided * (1 + (_LATENCY_WARPS / in_flight) ** 2)
    rate = card.processors * card.gigahertz * 1e9 / slowdown
    times = {unit: problem.count * each / rate for unit, each in clocks.items()}
    busiest = max(times, key=times.__getitem__)
    times = {busiest: times[busiest]}
    if WORKLOADS[problem.workload].stores:
        written = 4 * (_RAGGED_ROWS if schedule.tile else 1)
        traffic = problem.count * (written + 4 * (problem.workload == "automaton"))
        times["memory"] = traffic / (card.gigabytes_a_second * 1e9 * _REACHED_BANDWIDTH)
    seconds = sum(time**_OVERLAP for time in times.values()) ** (1 / _OVERLAP) + _LAUNCH_SECONDS
    occupancy = resident * block / card.resident_threads
    return Estimate(seconds, max(times, key=times.__getitem__), occupancy, sum(mix.values()))

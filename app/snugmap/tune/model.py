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
from snugmap.tune.space import WARP, Configuration, density, resident_blocks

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
_SECTOR, _LINE = 32, 128  # bytes
_LATENCY_WARPS = (
    16  # with so many independent instructions in flight, half of the stalls are hidden
)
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


def _store_lines(schedule: Schedule) -> float:
    """Cache lines that a warp's stores touch, for each point. A line takes the L1 cache a clock."""
    if schedule.tile:  # a packed row seldom starts on a line
        return (1 + WARP / min(WARP, schedule.tile[-1])) / WARP
    apart = 4 * (1 if schedule.variant == "stride" else schedule.points)
    return min(1, apart / _LINE) / schedule.store_words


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
    workload = WORKLOADS[problem.workload]
    if problem.workload == "distances" and schedule.variant in ("chunk", "walk"):
        clocks["the load unit"] += min(1, 16 * schedule.points / _LINE)  # each lane's body is apart
    if workload.stores:
        clocks["the load unit"] += _store_lines(schedule)

    resident = resident_blocks(card, block, code.registers)
    grid = min(card.processors * THREADS_A_PROCESSOR // block, math.ceil(problem.count / block))
    waves = math.ceil(grid / card.processors) * card.processors / grid
    warps = min(resident, math.ceil(grid / card.processors)) * block / WARP
    in_flight = warps * (1 if schedule.variant == "walk" else min(4, schedule.points))
    lopsided = math.ceil(warps / 4) * 4 / warps
    slowdown = waves * lopsided * (1 + (_LATENCY_WARPS / in_flight) ** 2)
    rate = card.processors * card.gigahertz * 1e9 / slowdown
    times = {unit: problem.count * each / rate for unit, each in clocks.items()}
    busiest = max(times, key=times.__getitem__)
    times = {busiest: times[busiest]}
    if workload.stores:
        split = schedule.points > schedule.store_words and schedule.variant in ("chunk", "walk")
        written = 4 * (_SECTOR / (4 * schedule.store_words) if split else 1)
        traffic = problem.count * (written + 4 * (problem.workload == "automaton"))
        times["memory"] = traffic / (card.gigabytes_a_second * 1e9 * _REACHED_BANDWIDTH)
    seconds = sum(time**_OVERLAP for time in times.values()) ** (1 / _OVERLAP) + _LAUNCH_SECONDS
    occupancy = resident * block / card.resident_threads
    return Estimate(seconds, max(times, key=times.__getitem__), occupancy, sum(mix.values()))

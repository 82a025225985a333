"""The space and the model for the CPU at hand. Costs come from the IR, and not from a compiler."""

import math
from itertools import product

from snugmap.bench.schedules import Schedule
from snugmap.bench.workloads import WORKLOADS
from snugmap.run.devices import cores
from snugmap.tune.model import Estimate
from snugmap.tune.problem import Problem
from snugmap.tune.space import Configuration, density, tile_count, tile_schedules

_CHUNKS = [2**n for n in range(2, 23)]
_WORK = {"map": 4, "write": 3, "distances": 16, "automaton": 10}  # instructions, besides probes
_GATHER = 8  # clocks to load what does not follow the last load
# A core of recent years: these rank schedules, and do not predict seconds closely.
_HERTZ, _BYTES_A_SECOND = 3e9, 2e10
_SCALAR, _VECTOR = 3, 16  # instructions a clock, counting each lane
_STRIP_CLOCKS = 25  # to enter and leave a vectorised loop
_CHUNK_CLOCKS = 250  # to start afresh, where no branch is foreseen
_CELL = 6  # instructions to place a thread's cells in their tile
_UNEVEN = 0.1  # of a chunk, by which cores are taken to finish apart
_PAGE = 4096  # bytes: a prefetcher starts anew on each


def cpu_configurations(problem: Problem) -> list[Configuration]:
    schedules = [Schedule(*each) for each in product(("chunk", "walk"), _CHUNKS)]
    return [
        Configuration(*each) for each in product(schedules + tile_schedules(problem), [1], (32, 64))
    ]


def _a_point(problem: Problem, schedule: Schedule) -> tuple[float, float]:
    """Its instructions and its clocks. A probe is the `contains` and the `rank` of a cell."""
    work, probe = _WORK[problem.workload], problem.contains_cost + problem.rank_cost
    neighbours = 2 * len(problem.suites[64].fields) * (problem.workload == "automaton")
    rate = _SCALAR if neighbours else _VECTOR  # branches keep a loop scalar

    def around(line: float) -> float:
        """Cells in line are each other's neighbours, so only those beyond its ends are new."""
        return neighbours and (neighbours - 2 + 2 / line) * probe

    if schedule.tile:  # whose cells are visited without vectors
        cells = 1 / density(problem, schedule)
        instructions = work + around(schedule.points)
        instructions += probe if WORKLOADS[problem.workload].stores else problem.contains_cost
        instructions += (cells - 1) * problem.contains_cost + cells * _CELL / schedule.points
        return instructions, instructions / _SCALAR
    if schedule.variant == "walk" and problem.suites[64].walks:
        instructions = work + around(problem.strip)
        return instructions, instructions / rate + _STRIP_CLOCKS / problem.strip
    work += neighbours * probe
    instructions = work + problem.map_cost
    if schedule.variant == "walk":  # strips of one point, with a `map` each
        return instructions, work / _SCALAR + problem.map_cost / rate
    # Whatever the work reads, it reads at places that the map has only just given.
    gathers = bool(WORKLOADS[problem.workload].input)
    return instructions, instructions / rate + _GATHER * gathers


def cpu_estimate(problem: Problem, configuration: Configuration) -> Estimate:
    schedule = configuration.schedule
    instructions, clocks = _a_point(problem, schedule)
    share = float(schedule.points)  # that a core takes at a time
    if schedule.tile:
        share = problem.count / tile_count(problem, schedule)
    clocks += (_CHUNK_CLOCKS + problem.map_cost) / share
    rounds, rest = divmod(problem.count, share * cores())
    longest = min(problem.count, (rounds + _UNEVEN) * share + min(rest, share))  # a core's part
    times = {"instruction issue": longest * clocks / _HERTZ}
    if WORKLOADS[problem.workload].stores:
        stretch = 4 * (schedule.tile[-1] if schedule.tile else share)
        times["memory"] = longest * 4 * (1 + _PAGE / stretch) / _BYTES_A_SECOND
    return Estimate(
        math.hypot(*times.values()), max(times, key=times.__getitem__), None, instructions
    )

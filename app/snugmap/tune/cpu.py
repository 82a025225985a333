"""The space and the model for the CPU at hand. Costs come from the IR, and not from a compiler."""

import math
from itertools import product

from snugmap.bench.schedules import Schedule
from snugmap.bench.workloads import WORKLOADS
from snugmap.run.devices import cores
from snugmap.tune.model import Estimate
from snugmap.tune.problem import Problem
from snugmap.tune.space import Configuration, density, tile_schedules

_CHUNKS = [2**n for n in range(2, 23)]
_WORK = {"map": 4, "write": 3, "distances": 16, "automaton": 200}  # instructions a point
_GATHER = 8  # clocks to load two bodies that do not follow the last two
# A core of recent years: these rank schedules, and do not predict seconds closely.
_HERTZ, _ISSUE, _LANES, _BYTES_A_SECOND = 3e9, 3, 8, 2e10
_LOOP_CLOCKS = 25  # to enter and leave a vectorised loop
_UNEVEN = 0.1  # of a chunk, by which cores are taken to finish apart
_PAGE = 4096  # bytes: a prefetcher starts anew on each


def cpu_configurations(problem: Problem) -> list[Configuration]:
    schedules = [Schedule(*each) for each in product(("chunk", "walk"), _CHUNKS)]
    return [
        Configuration(*each) for each in product(schedules + tile_schedules(problem), [1], (32, 64))
    ]


def cpu_estimate(problem: Problem, configuration: Configuration) -> Estimate:
    schedule, work = configuration.schedule, _WORK[problem.workload]
    gather = _GATHER * (problem.workload == "distances")
    share = schedule.points  # that a core takes at a time
    if schedule.tile:  # whose cells are visited without vectors
        share = math.prod(schedule.tile)
        instructions = (work + 6 + 6 / schedule.points) / density(problem, schedule)
        clocks = instructions / _ISSUE
    elif schedule.variant == "walk":
        instructions = work + problem.map_cost / share
        clocks = instructions / _ISSUE / _LANES + _LOOP_CLOCKS * (1 / share + 1 / problem.strip)
    else:
        instructions = work + problem.map_cost
        clocks = instructions / _ISSUE / _LANES + gather + _LOOP_CLOCKS / share
    longest = math.ceil(problem.count / share / cores()) * share  # of the cores' parts
    longest += math.ceil(_UNEVEN * share)
    times = {"instruction issue": min(longest, problem.count) * clocks / _HERTZ}
    if WORKLOADS[problem.workload].stores:
        stretch = 4 * (schedule.tile[-1] if schedule.tile else share)
        times["memory"] = longest * 4 * (1 + _PAGE / stretch) / _BYTES_A_SECOND
    return Estimate(
        math.hypot(*times.values()), max(times, key=times.__getitem__), None, instructions
    )

"""Times configurations on a device, and makes sure that they compute the same."""

from collections.abc import Iterable, Iterator

from snugmap.bench.arena import Arena, Bout
from snugmap.bench.schedules import Schedule
from snugmap.bench.sources import OURS
from snugmap.errors import NoMap, Unavailable
from snugmap.run.devices import Device, Launch
from snugmap.tune.problem import Problem
from snugmap.tune.space import Configuration

_PLAINEST = Schedule("stride", 1)


def launchers(
    problem: Problem, device: Device, configurations: Iterable[Configuration]
) -> Iterator[tuple[Configuration, Launch]]:
    """Each kernel's output is first compared with that of a plain `map` a thread."""
    chosen = list(configurations)
    for bits in sorted({each.bits for each in chosen}):
        arena = Arena(problem.suites[bits], device, problem.size)
        bout, own = Bout(arena, problem.workload), [each for each in chosen if each.bits == bits]
        schedules = list(dict.fromkeys([_PLAINEST, *(each.schedule for each in own)]))
        expected = None
        for schedule, kernels in zip(
            schedules, arena.build_all(bout.source(OURS, s) for s in schedules), strict=True
        ):
            if isinstance(kernels, Unavailable):
                raise kernels
            tiles = arena.tile_domain(kernels) if schedule.tile else None
            digest = bout.digest(bout.launcher(kernels, tiles))
            expected = digest if expected is None else expected
            if digest != expected:
                raise NoMap(f"the schedule `{schedule}` gives another output than a plain map")
            for each in own:
                if each.schedule == schedule:
                    yield each, bout.launcher(kernels, tiles, each.block, own_time=True)

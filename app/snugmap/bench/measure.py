"""Runs a suite: every method on every workload, at the best of a few schedules each."""

import sys
import time
from array import array
from collections.abc import Callable
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy

from snugmap.bench.arena import MAX_BODIES, MAX_POINTS, Arena, Bout
from snugmap.bench.clock import median_seconds
from snugmap.bench.schedules import Schedule
from snugmap.bench.sources import OURS
from snugmap.bench.suite import Method, Suite
from snugmap.bench.workloads import WORKLOADS
from snugmap.errors import BadInput, Unavailable
from snugmap.run.bundle import Trial, volume
from snugmap.run.devices import Cpu, Device, Gpu, Launch
from snugmap.run.execution import idle_watts, sustained

Result = dict[str, Any]

_MAX_CELLS = {"cpu": 2**30, "gpu": 2**36}  # of a bounding box that is launched
_MAPS = {"cpu": [Schedule("chunk", 4096)], "gpu": [Schedule("stride", 4), Schedule("chunk", 4)]}
_WALKS = {"cpu": [Schedule("walk", 65536)], "gpu": [Schedule("walk", 4), Schedule("walk", 8)]}
_WALKER = replace(OURS, name="snugmap, walking", kind="walk")


def usual_size(suite: Suite, backend: str) -> Trial:
    return suite.size or suite.bundle.workloads[backend]


def _methods(suite: Suite, bout: Bout) -> list[Method]:
    arena = bout.arena
    if bout.name == "random":
        return [OURS, *(rival for rival in suite.rivals if rival.locate and rival.ordered)]
    if bout.name == "walk":
        return [OURS, _WALKER, *(rival for rival in suite.rivals if rival.kind == "nest")]
    backend, sources = arena.device.backend, arena.sources
    rivals = [r for r in suite.rivals if r.kind != "nest" and r.only in ("", backend)]
    methods = [OURS, *[_WALKER] * suite.walks, *rivals, sources.table(), sources.box(arena.box)]
    # A dense box's points are not the domain's, so they have no neighbours to rank.
    return methods if bout.name == "automaton" else [*methods, sources.dense(arena.box)]


def _schedules(method: Method, backend: str) -> list[Schedule]:
    if method.kind == "walk":
        return _WALKS[backend]
    return _MAPS[backend] if method.locate and method.ordered else _MAPS[backend][:1]


def _figures(bout: Bout, launch: Launch, seconds: float, metered: bool) -> Result:
    figures: Result = {"seconds": seconds, "ns_a_point": seconds / bout.points * 1e9}
    if metered:
        energy = sustained(launch, bout.arena.device)
        figures |= {"joules": energy.joules, "energy_method": energy.method}
    return figures


def _entries(suite: Suite, bout: Bout, metered: bool) -> list[Result]:
    """The first is snugmap's `map`, with whose output every other is compared."""
    arena, backend = bout.arena, bout.arena.device.backend
    methods, cells = _methods(suite, bout), volume(arena.box) if bout.name != "random" else 0
    skipped = {
        method: f"it has {cells:.1e} cells"
        for method in methods
        if method.kind == "box" and cells > _MAX_CELLS[backend]
    }
    plans = [(m, each) for m in methods if m not in skipped for each in _schedules(m, backend)]
    launches: dict[tuple[Method, Schedule | None], Launch] = {}
    for plan, kernels in zip(plans, arena.build_all(starmap(bout.source, plans)), strict=True):
        kind = plan[0].kind
        if not isinstance(kernels, Unavailable):
            table = arena.table if kind == "table" else None
            launches[plan] = bout.launcher(kernels, table, own_threads=kind == "library")
        elif kind == "library":
            skipped[plan[0]] = str(kernels)
        else:
            raise kernels
    if suite.numpy and backend == "cpu" and bout.name == "write":
        methods.append(Method(f"NumPy {suite.numpy}_indices", "library"))
        launches[methods[-1], None] = _numpy(suite.numpy, bout)
    digests = {plan: bout.digest(launch) for plan, launch in launches.items()}
    seconds = median_seconds(launches)

    def outcome(method: Method) -> Result:
        if method in skipped:
            return {"skipped": skipped[method]}
        own = [plan for plan in launches if plan[0] == method]
        best = min(own, key=seconds.__getitem__)
        equal = all(digests[plan] == digests[plans[0]] for plan in own)
        return {
            "schedule": str(best[1]) if method.locate and bout.name != "random" else None,
            "equal": None if method.kind == "limit" else equal,
        } | _figures(bout, launches[best], seconds[best], metered)

    return [{"method": method.name, "kind": method.kind} | outcome(method) for method in methods]


def _numpy(triangle: str, bout: Bout) -> Launch:
    (n,) = bout.arena.size.values()
    out: array[int] = bout.out
    words = numpy.frombuffer(out, numpy.uint32, bout.points)

    def launch(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            indices = numpy.tril_indices(n) if triangle == "tril" else numpy.triu_indices(n, 1)
            numpy.add(*indices, out=words, casting="unsafe")
        return time.perf_counter() - start

    return launch


def run_suite(
    suite: Suite, device: Device, metered: bool = True, say: Callable[[str], None] = print
) -> Result:
    """`random` takes the largest 32-bit size, so that every digit and bit of an index counts."""
    on_gpu = device.backend == "gpu"
    workloads = [name for name in suite.workloads if not (on_gpu and WORKLOADS[name].alone)]
    if not workloads:
        raise BadInput(f"--workload {suite.workloads[0]}: runs on a CPU core; add --cpu")
    idle = idle_watts(device) if metered else None
    arena = Arena(suite, device, usual_size(suite, device.backend))
    if len(workloads) > 1 and "distances" in workloads and arena.bodies > MAX_BODIES:
        say("leaving out `distances`, which needs coordinates within 2^24 of each other")
        workloads.remove("distances")
    results = {}
    for name in workloads:
        say(f"timing `{name}` on the {device.backend.upper()}")
        own = arena
        if name == "random" and not suite.size and suite.bundle.exhaustive_trials:
            own = Arena(suite, device, suite.bundle.exhaustive_trials[0])
        if name == "random" and own.count >= 2**32:
            raise BadInput("--workload random: needs a size with fewer than 2^32 points")
        bout = Bout(own, name)
        entries = _entries(suite, bout, metered)
        results[name] = {"size": own.size, "points": bout.points, "entries": entries}
    return {
        "backend": device.backend,
        "device": device.name,
        "idle_watts": idle,
        "box_blocks": arena.blocks() if arena.count <= MAX_POINTS[device.backend] else None,
        "workloads": results,
    }


def run_bench(backend: str, suite: Suite, folder: Path) -> Result:
    device: Device = Gpu() if backend == "gpu" else Cpu(folder)
    return run_suite(suite, device, say=lambda stage: print(stage, file=sys.stderr, flush=True))

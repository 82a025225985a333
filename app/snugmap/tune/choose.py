"""Prunes, ranks in one pass, times the best few if asked to, and explains the choice."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snugmap.bench.clock import median_seconds
from snugmap.bench.schedules import Schedule
from snugmap.bench.sources import OURS, Sources
from snugmap.bench.workloads import WORKLOADS
from snugmap.domain.tiling import tile_text
from snugmap.errors import BadInput
from snugmap.run.devices import THREADS_A_PROCESSOR, Cpu, Device, Gpu, cores
from snugmap.tune.cards import Card, card_of
from snugmap.tune.cpu import cpu_configurations, cpu_estimate
from snugmap.tune.machine_code import MachineCode, compile_for
from snugmap.tune.model import Estimate, estimate
from snugmap.tune.problem import Problem
from snugmap.tune.space import (
    Configuration,
    Verdict,
    after_compiling,
    before_compiling,
    configurations,
)
from snugmap.tune.timing import launchers

Compiler = Callable[[str, str, int], MachineCode]

_TIMED_ROUNDS = 41
_SHOWN, _BLOCKS_A_SCHEDULE = 8, 2
_USAGE = {
    "stride": "neighbouring threads take neighbouring indices, {points} at a time, with a map each",
    "chunk": "each thread takes {points} consecutive indices, with a map each",
    "walk": "each thread takes {points} consecutive indices, with one map and then `next`",
    "tiles": "each block takes a tile of {tile}, and each thread {points} of its cells at a time",
}


@dataclass
class Ranked:
    configuration: Configuration
    estimate: Estimate
    registers: int | None = None
    measured: float | None = None


def compiled(
    problem: Problem, card: Card, chosen: Iterable[Configuration], compiler: Compiler = compile_for
) -> dict[tuple[Schedule, int], MachineCode]:
    """Block sizes share one kernel."""

    def build(kernel: tuple[Schedule, int]) -> MachineCode:
        source = Sources.of(problem.suites[kernel[1]]).kernel(
            problem.workload, OURS, kernel[0], "gpu", 0
        )
        return compiler(source, "snugmap_bench", card.architecture)

    kernels = list(dict.fromkeys((each.schedule, each.bits) for each in chosen))
    with ThreadPoolExecutor(cores()) as compilers:
        return dict(zip(kernels, compilers.map(build, kernels), strict=True))


def space(problem: Problem, card: Card | None) -> dict[Configuration, Verdict]:
    """Every configuration, and why it is pruned without compiling. No card means the CPU."""
    every = configurations(problem) if card else cpu_configurations(problem)
    return {each: before_compiling(problem, each) for each in every}


def rank(
    problem: Problem, card: Card | None, compiler: Compiler = compile_for
) -> tuple[list[Ranked], Counter[tuple[str, str]]]:
    """The best first, and what was pruned. Block sizes differ little, so a schedule keeps a few."""
    verdicts = space(problem, card)
    kept = [each for each, verdict in verdicts.items() if not verdict]
    if card:
        codes, ranked = compiled(problem, card, kept, compiler), []
        for each in kept:
            code = codes[each.schedule, each.bits]
            verdicts[each] = after_compiling(card, each, code)
            if not verdicts[each]:
                ranked.append(Ranked(each, estimate(problem, card, each, code), code.registers))
    else:
        ranked = [Ranked(each, cpu_estimate(problem, each)) for each in kept]
    if not ranked:
        raise BadInput("no configuration keeps this card busy: the kernels need too many registers")
    ranked.sort(key=lambda r: (round(r.estimate.seconds, 9), abs(r.configuration.block - 256)))
    seen: Counter[Schedule] = Counter()
    leaders = []
    for entry in ranked:
        seen[entry.configuration.schedule] += 1
        leaders += [entry] * (seen[entry.configuration.schedule] <= _BLOCKS_A_SCHEDULE)
    return leaders, Counter(filter(None, verdicts.values()))


def _explanation(
    best: Ranked,
    card: Card | None,
    stores: bool,
    total: int,
    pruned: Counter[tuple[str, str]],
    timed: int,
) -> Iterator[str]:
    configuration, modelled = best.configuration, best.estimate
    schedule = configuration.schedule
    usage = _USAGE[schedule.variant].format(points=schedule.points, tile=tile_text(schedule.tile))
    if card and stores and schedule.store_words > 1:
        usage += f". Its results must leave {4 * schedule.store_words} bytes a store"
    yield f"Use `{schedule}`: {usage}."
    tile = f" --tile {tile_text(schedule.tile)}" * bool(schedule.tile)
    yield f"Derive with --bits {configuration.bits}{tile}."
    if card:
        blocks = card.processors * THREADS_A_PROCESSOR // configuration.block
        yield f"Launch up to {blocks} blocks of {configuration.block} threads, and let them stride."
    else:
        strips = ", with strips for `next`" * (schedule.variant == "walk")
        yield f"Run a thread a core{strips}. For a GPU, give --device."
    yield f"By the model, a point takes {modelled.instructions:.1f} instructions."
    yield f"The limit is {modelled.limit}."
    if timed > 1:
        yield f"It was the fastest of the {timed} that the model put first."
    ranked = total - pruned.total()
    yield f"Of {total:,} configurations, {ranked:,} were ranked and {timed} timed. Pruned:"
    order = ("invalid", "redundant", "inefficient")
    for (kind, why), count in sorted(pruned.items(), key=lambda item: order.index(item[0][0])):
        yield f"  {count:,} {kind}: {why}"


def _document(entry: Ranked) -> dict[str, Any]:
    configuration, schedule = entry.configuration, entry.configuration.schedule
    return {
        "schedule": str(schedule),
        "variant": schedule.variant,
        "points_a_thread": schedule.points,
        "tile": list(schedule.tile) or None,
        "block": configuration.block,
        "bits": configuration.bits,
        "registers": entry.registers,
        "occupancy": entry.estimate.occupancy,
        "instructions_a_point": entry.estimate.instructions,
        "limit": entry.estimate.limit,
        "modelled_seconds": entry.estimate.seconds,
        "measured_seconds": entry.measured,
    }


def tune(
    problem: Problem, card: Card | None, device: Device | None = None, timed: int = 0
) -> dict[str, Any]:
    ranked, pruned = rank(problem, card)
    few = {entry.configuration: entry for entry in ranked[:timed]}
    if device:
        launches = dict(launchers(problem, device, few))
        for configuration, seconds in median_seconds(launches, _TIMED_ROUNDS).items():
            few[configuration].measured = seconds
        ranked[: len(few)] = sorted(few.values(), key=lambda entry: entry.measured or 0)
    total, stores = len(space(problem, card)), WORKLOADS[problem.workload].stores
    return {
        "device": card.name if card else device and device.name,
        "workload": problem.workload,
        "size": dict(zip(problem.suites[64].bundle.parameters, problem.size.size, strict=True)),
        "points": problem.count,
        "choice": _document(ranked[0]),
        "explanation": list(_explanation(ranked[0], card, stores, total, pruned, len(few))),
        "configurations": total,
        "timed": len(few),
        "timed_on": device.name if device and few else None,
        "pruned": [{"kind": kind, "reason": why, "count": n} for (kind, why), n in pruned.items()],
        "ranking": list(map(_document, ranked[: max(_SHOWN, timed)])),
    }


def run_tuner(
    backend: str, problem: Problem, card: Card | None, timed: int, folder: Path
) -> dict[str, Any]:
    if backend == "gpu":
        gpu = Gpu()
        return tune(problem, card or card_of(gpu), gpu, timed)
    return tune(problem, card, Cpu(folder), timed)

"""Times snugmap's maps beside their rivals, and the tuner beside a search of every configuration.

`export FOLDER` derives the maps, and needs no GPU. `compare FOLDER cpu|gpu`, `tuner FOLDER cpu|gpu`
and `instructions FOLDER` need no solver, and print the tables of docs/performance.md.
`tuner` takes cases after the device, as in `vicsek:automaton`, and by default runs all of TUNED.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from snugmap.bench.clock import median_seconds
from snugmap.bench.measure import run_suite
from snugmap.bench.sources import OURS
from snugmap.bench.suite import Suite
from snugmap.run.devices import Cpu, Gpu, cores
from snugmap.run.enumeration import enumerate_bundle
from snugmap.tune.cards import card_of
from snugmap.tune.choose import compiled, rank, space
from snugmap.tune.machine_code import compile_for
from snugmap.tune.problem import Problem
from snugmap.tune.space import resident_blocks
from snugmap.tune.timing import launchers

PAPER = ["lower_triangle", "tetrahedron", "gasket", "carpet", "sierpinski_3d", "menger"]
OTHERS = ["condensed_pairs", "gasket_by_rows", "sliding_window"]
# The CPU's model was fitted on other geometries.
TUNED = [
    "harmonics:map",
    "eri_s4:map",
    "gasket_by_rows:map",
    "cartesian_shell:write",
    "morton_2d:write",
    "upper_hessenberg:write",
    "black_cells:write",
    "lapack_band:distances",
    "diamond:distances",
    "carpet:automaton",
    "cantor:automaton",
    "causal_lower_right:automaton",
]
FINALISTS = 8


def export(folder, *cases):
    from snugmap import stages
    from snugmap.bench.plan import suite
    from snugmap.domain.catalogue import catalogue_files
    from snugmap.domain.spec import load_spec
    from snugmap.tune.plan import problem

    def suite_of(spec, bits, *workloads):
        candidate, _ = stages.draft(spec, bits, None)
        bundle = stages.bundle(spec, bits, candidate.header, None, None)
        return suite(spec, candidate.header + candidate.kernel, bundle, workloads)

    folder.mkdir(parents=True, exist_ok=True)
    for name in PAPER + OTHERS:
        spec = load_spec(catalogue_files()[name])
        (folder / f"suite_{name}.json").write_text(suite_of(spec, 32).to_json())
    for case in cases or TUNED:
        name, workload = case.split(":")
        spec = load_spec(catalogue_files()[name])
        suites = {bits: suite_of(spec, bits, workload) for bits in (32, 64)}
        for backend in ("cpu", "gpu"):
            path = folder / f"problem_{backend}_{name}_{workload}.json"
            path.write_text(problem(spec, suites, backend).to_json())


def line(cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(head, rows):
    for row in [head, ["---"] * len(head), *rows]:
        line(row)


def compare(folder, device):
    results = {}
    for name in PAPER + OTHERS:
        suite = Suite.from_json((folder / f"suite_{name}.json").read_text())
        results[name] = run_suite(suite, device, name == PAPER[0], lambda _: None)
    (folder / f"results_{device.backend}.json").write_text(json.dumps(results))
    kinds = ["walk", "published", "library", "nest", "table", "box", "limit"]
    unit, scale = ("ps", 1e3) if device.backend == "gpu" else ("ns", 1)
    print(
        f"{device.name}. Each rival is the fastest of its kind, as a multiple of snugmap's time.\n"
    )
    rows, gains = [], []
    for name, result in results.items():
        for workload, found in result["workloads"].items():
            entries = [entry for entry in found["entries"] if "seconds" in entry]
            assert all(entry["equal"] is not False for entry in entries), (name, workload)
            ratios = {
                kind: min(times) / entries[0]["seconds"]
                for kind in kinds
                if (times := [entry["seconds"] for entry in entries if entry["kind"] == kind])
            }
            cells = (f"{ratios[kind]:.3g}" if kind in ratios else "" for kind in kinds)
            rows.append([workload, name, f"{entries[0]['ns_a_point'] * scale:.3g}", *cells])
            gains += [ratios["published"]] if workload == "map" and name in PAPER else []
    table(
        ["Workload", "Geometry", f"`map`, {unit} a point", *kinds], sorted(rows, key=lambda r: r[0])
    )
    print(
        f"\nMap only, against the published maps: {geometric_mean(gains):.2f}x (geometric mean)\n"
    )
    triangle = Suite.from_json((folder / f"suite_{PAPER[0]}.json").read_text())
    run = enumerate_bundle(triangle.bundle, device, True)
    print(f"Enumerating {run['indices']:,} indices of the triangle: {run['seconds']:.3f} s\n")
    first = results[PAPER[0]]
    print(f"{PAPER[0]}, `write`. Idle: {first['idle_watts']} W\n")
    entries = first["workloads"]["write"]["entries"]
    rows = [
        [e["method"], f"{e['seconds'] * 1e3:.3f}", f"{e['joules']:.3f} ({e['energy_method']})"]
        for e in entries
    ]
    table(["Method", "ms", "J"], rows)


def count_instructions(folder):
    """Over a kernel that stores its index as each coordinate.

    A rival is spared all that a branch may skip."""

    def compiled_with(suite, statements):
        name, fields = suite.bundle.name, enumerate(suite.fields)
        kernel = f"""typedef unsigned long long snugmap_u64;
        extern "C" __global__ void one(const {name}_domain size, int *out) {{
            const {name}_domain *domain = &size;
            const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
            unsigned index = thread;
            {name}_point point = {{{", ".join("(int)index" for _ in suite.fields)}}};
            {statements.replace("$", name)}
            out += thread;
            {" ".join(f"out[{n} << 20] = point.{x};" for n, x in fields)}
        }}"""
        return compile_for(suite.source + kernel, "one", 90)

    rows = []
    for name in [*PAPER, "condensed_pairs"]:
        suite = Suite.from_json((folder / f"suite_{name}.json").read_text())
        rival, top = next(r for r in suite.rivals if r.locate), suite.bundle.exhaustive_trials[0]
        formula = rival.locate.replace("domain->level", str(top.size[0]))
        sources = ("", OURS.locate, formula.replace("for (", '_Pragma("unroll") for ('))
        empty, ours, theirs = (compiled_with(suite, source) for source in sources)
        assert not ours.loops and not theirs.loops
        skipped = {n for at, target in theirs.jumps.items() for n in range(at + 1, target)}
        counts = [len(ours.opcodes), len(theirs.opcodes) - len(skipped)]
        own, other = (count - len(empty.opcodes) for count in counts)
        rows.append([name, own, rival.name, other, f"{own / other:.2f}"])
    table(["Geometry", "snugmap", "Published map", "Its instructions", "Ratio"], rows)


def _precompile(source):
    """Leaves the binary in CuPy's cache on disk."""
    Gpu().build(source)


class PooledGpu(Gpu):
    """Compiles in other processes, so that no lock of Python's or NVRTC's keeps a core idle."""

    def __init__(self):
        super().__init__()
        pool = self._pool = ProcessPoolExecutor(cores(), get_context("spawn"))
        self.compile_for = cache(lambda *kernel: pool.submit(compile_for, *kernel).result())

    def build(self, source, optimise=True):
        self._pool.submit(_precompile, source).result()
        return super().build(source, optimise)


def judge_tuner(problem, device):
    """Sets the tuner's choice against the best of every valid configuration.

    All are timed briefly, and the fastest few again, to find the best. The gap comes from fresh
    rounds, so that it holds none of the winner's luck. The noise is the gap between two entries of
    the best in those same rounds.
    """
    card = card_of(device) if device.backend == "gpu" else None
    valid = [c for c, verdict in space(problem, card).items() if "invalid" not in (verdict or ())]
    if card:
        codes = compiled(problem, card, valid, device.compile_for)
        valid = [
            c for c in valid if resident_blocks(card, c.block, codes[c.schedule, c.bits].registers)
        ]
        ranked, _ = rank(problem, card, device.compile_for)
    else:
        ranked, _ = rank(problem, None)
    few = [entry.configuration for entry in ranked[: max(1, len(valid) // 100)]]
    launches = dict(launchers(problem, device, valid))

    def fastest(entrants, rounds):
        times = median_seconds({c: launches[c] for c in entrants}, rounds, 0.3)
        return sorted(times, key=times.get)

    rough = {c: launch(1) for c, launch in launches.items()}
    least = min(rough.values())
    close = [c for c in sorted(rough, key=rough.get) if rough[c] < 2 * least][: 4 * FINALISTS]
    best = fastest(fastest(close, 5)[:FINALISTS], 101)[0]
    chosen = fastest(few, 41)[0]
    entries = {"best": best, "twin": best, "first": few[0], "chosen": chosen}
    times = median_seconds({key: launches[c] for key, c in entries.items()}, 301, 0.6)
    gaps = [f"{times[key] / times['best'] - 1:+.1%}" for key in ("first", "chosen", "twin")]
    shown = (
        f"{c.schedule}" + f", {c.block}" * bool(card) + f", {c.bits} bits" for c in (best, chosen)
    )
    sweep = {f"{c.schedule}|{c.block}|{c.bits}": seconds for c, seconds in rough.items()}
    return [len(valid), len(few), *shown, *gaps], sweep


def validate_tuner(folder, device, cases):
    """Prints each case as it ends, and keeps every brief timing in results_tuner_*.json."""
    head = ["Geometry", "Workload", "Valid", "Timed", "Best", "Chosen"]
    table([*head, "Gap, model alone", "Gap", "Noise", "Seconds"], [])
    sweeps = {}
    for case in cases or TUNED:
        (name, workload), start = case.split(":"), time.perf_counter()
        path = folder / f"problem_{device.backend}_{name}_{workload}.json"
        row, sweeps[case] = judge_tuner(Problem.from_json(path.read_text()), device)
        line([name, workload, *row, round(time.perf_counter() - start)])
        (folder / f"results_tuner_{device.backend}.json").write_text(json.dumps(sweeps))


def main(command, folder, *rest):
    backend, *cases = rest or ["gpu"]
    with TemporaryDirectory() as libraries:
        cpu = backend == "cpu" and Cpu(Path(libraries))
        if command == "export":
            export(folder, *rest)
        elif command == "compare":
            compare(folder, cpu or Gpu())
        elif command == "tuner":
            validate_tuner(folder, cpu or PooledGpu(), cases)
        elif command == "instructions":
            count_instructions(folder)
        else:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])

"""Times snugmap's maps beside their rivals, and the tuner beside a search of every configuration.

`export FOLDER` derives the maps, and needs no GPU. `compare FOLDER cpu|gpu`, `tuner FOLDER cpu|gpu`
and `instructions FOLDER` need no solver, and print the tables of docs/performance.md.
"""

import json
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

from snugmap.bench.arena import median_seconds
from snugmap.bench.measure import run_suite
from snugmap.bench.sources import OURS
from snugmap.bench.suite import Suite
from snugmap.run.devices import Cpu, Gpu
from snugmap.run.enumeration import enumerate_bundle
from snugmap.tune.cards import card_of
from snugmap.tune.choose import compiled, rank, space
from snugmap.tune.machine_code import compile_for
from snugmap.tune.problem import Problem
from snugmap.tune.space import resident_blocks
from snugmap.tune.timing import launchers

PAPER = ["lower_triangle", "tetrahedron", "gasket", "carpet", "sierpinski_3d", "menger"]
OTHERS = ["condensed_pairs", "gasket_by_rows", "sliding_window"]
TUNED = [
    ("lower_triangle", "map"),
    ("lower_triangle", "distances"),
    ("tetrahedron", "write"),
    ("gasket", "automaton"),
    ("sliding_window", "write"),
    ("hexagon", "distances"),
    ("square_pyramid", "map"),
    ("menger", "write"),
]
TIMED = {"cpu": 1, "gpu": 6}  # under 1 in 100 of the configurations


def export(folder):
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
    for name, workload in TUNED:
        spec = load_spec(catalogue_files()[name])
        suites = {bits: suite_of(spec, bits, workload) for bits in (32, 64)}
        for backend in ("cpu", "gpu"):
            path = folder / f"problem_{backend}_{name}_{workload}.json"
            path.write_text(problem(spec, suites, backend).to_json())


def table(head, rows):
    for row in [head, ["---"] * len(head), *rows]:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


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
    print(f"Map only, against the published maps: {geometric_mean(gains):.2f}x (geometric mean)\n")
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


def validate_tuner(folder, device):
    """Every valid configuration is timed briefly. The best of those, and the tuner's, then well."""
    card = card_of(device) if device.backend == "gpu" else None
    rows, sweeps, timed = [], {}, TIMED[device.backend]
    for name, workload in TUNED:
        problem = Problem.from_json(
            (folder / f"problem_{device.backend}_{name}_{workload}.json").read_text()
        )
        start = time.perf_counter()
        ranked = [entry.configuration for entry in rank(problem, card)[0][:timed]]
        seconds = time.perf_counter() - start
        valid = [
            c for c, verdict in space(problem, card).items() if "invalid" not in (verdict or ())
        ]
        if card:
            codes = compiled(problem, card, valid)
            valid = [
                c
                for c in valid
                if resident_blocks(card, c.block, codes[c.schedule, c.bits].registers)
            ]
        launches = dict(launchers(problem, device, valid))
        rough = {
            configuration: min(launch(1), launch(1)) for configuration, launch in launches.items()
        }
        finalists = {*sorted(rough, key=rough.get)[:12], *ranked}
        rounds = [{c: median_seconds(launches[c], 3) for c in finalists} for _ in range(5)]
        exact = {c: median(times[c] for times in rounds) for c in finalists}
        best, chosen = min(exact, key=exact.get), min(ranked, key=exact.get)
        sweeps[f"{name} {workload}"] = {
            f"{c.schedule}|{c.block}|{c.bits}": t for c, t in rough.items()
        }
        gaps = (f"{exact[c] / exact[best] - 1:.1%}" for c in (ranked[0], chosen))
        shown = (f"{c.schedule}, {c.block}" for c in (best, chosen))
        rows.append([name, workload, len(launches), *shown, *gaps, f"{seconds:.1f}"])
        print(rows[-1], file=sys.stderr, flush=True)
        (folder / "results_tuner.json").write_text(json.dumps(sweeps))
    head = ["Geometry", "Workload", "Valid", "Best", "Chosen", "Gap, model alone"]
    table([*head, f"Gap, timing {timed}", "Ranking, s"], rows)


def main(command, folder, backend="gpu"):
    if command == "export":
        export(folder)
    elif command in ("compare", "tuner"):
        with TemporaryDirectory() as libraries:
            device = Gpu() if backend == "gpu" else Cpu(Path(libraries))
            (compare if command == "compare" else validate_tuner)(folder, device)
    elif command == "instructions":
        count_instructions(folder)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])

"""`plans` measures balance, bytes and the time to plan. `ranks` runs programs on real MPI ranks.

Run it with PYTHONPATH=tests, as `make splits` does.
"""

import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from split_support import run_on_ranks
from support import CATALOGUE, ROOT, snugmap

PLANS = [
    ("lower_triangle", "n=100000", 64, 8),
    ("tetrahedron", "n=20000", 64, 8),
    ("sliding_window", "n=4000000 w=4096", 64, 8),
    ("menger", "level=8", 64, 8),
    ("pairwise_distance", "n=100000", 16, 4),
    ("nbody", "n=1000000", 64, 8),
    ("masked_attention", "n=1000000 w=4096", 64, 8),
    ("normalised_distances", "n=300000", 64, 8),
    ("matrix_chain", "n=100000", 64, 8),
]
PROGRAMS = [
    "pairwise_distance",
    "nbody",
    "masked_attention",
    "normalised_distances",
    "matrix_chain",
]


def plans():
    print("| Work | GPUs | Above the mean | MB between nodes | Of index ranges' | Seconds |")
    for name, size, nodes, gpus in PLANS:
        spec, start = (
            name if name in CATALOGUE else ROOT / f"examples/{name}.toml",
            time.monotonic(),
        )
        done = snugmap(
            "split", spec, "--size", size, f"--nodes={nodes}", f"--gpus={gpus}", "--json"
        )
        seconds, record = time.monotonic() - start, json.loads(done.stdout or sys.exit(done.stderr))
        far, plain = (
            record["bytes"][key] for key in ("between_nodes", "index_ranges_between_nodes")
        )
        cells = [
            f"{name}, {size}",
            f"{nodes} x {gpus}",
            f"{max(s['imbalance'] for s in record['stages']):.2%}",
        ]
        cells += [f"{far / 1e6:.1f}", f"{far / plain:.2f}" if plain else "", f"{seconds:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def ranks():
    with TemporaryDirectory() as home:
        os.environ["SNUGMAP_HOME"] = home
        for name in sys.argv[2:] or PROGRAMS:
            for nodes in (2, 4):
                with TemporaryDirectory() as folder:
                    sent = run_on_ranks(name, 700, nodes, 2, Path(folder))["sent"]
                print(
                    f"{name}, {2 * nodes} ranks: equal, and it sent as planned: {sent}", flush=True
                )


if __name__ == "__main__":
    for command in sys.argv[1:2] or ["plans", "ranks"]:
        {"plans": plans, "ranks": ranks}[command]()

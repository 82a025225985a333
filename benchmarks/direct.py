"""Compares the headers from the tests' scripted replies with the solver's, for docs/direct.md.

Run it from the repository's root, as PYTHONPATH=tests python benchmarks/direct.py
"""

import math
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import replies
from snugmap.direct import proofs, sweep
from snugmap.direct.drafting import draft
from snugmap.direct.drafts import Known
from snugmap.direct.grading import reply_points
from snugmap.domain.build import domain_of
from snugmap.domain.spec import read_spec
from snugmap.emit.kernels import kernel_source
from snugmap.run.devices import Cpu
from snugmap.run.plan import plan
from support import CATALOGUE

POINTS = 2**22


def nanoseconds(spec, header, size, count):
    """CPU time a point of the kernel that writes once a point: the best of 25 launches."""
    with TemporaryDirectory() as folder:
        cpu = Cpu(Path(folder))
        kernels, domain = cpu.build(header + kernel_source(spec)), cpu.zeros(512)
        parameters, room, out = cpu.zeros(6), cpu.zeros(1), cpu.zeros(count)
        for position, value in enumerate(size):
            parameters[position] = value
        room[0], best = count, math.inf
        kernels.launch(f"{spec.name}_setup", [parameters, domain], 1)
        for _ in range(25):
            start = time.process_time()
            kernels.launch(f"{spec.name}_write", [domain, room, out], 1)
            best = min(best, time.process_time() - start)
    return best / count * 1e9


def served(drafted):
    theirs = drafted.theirs
    return theirs if theirs and proofs.prove_lowered(drafted).outcome == "proved" else drafted.ours


def main():
    print("| Spec | Bits | Replies | With their own code | ns a point | The solver's |")
    print("|---|---|---|---|---|---|")
    styles = defaultdict(list)
    for name, reply in replies.RIGHT.items():
        styles[name.split("/")[0]].append(reply)
    for name, bits in product([name for name in styles if name in CATALOGUE], (32, 64)):
        spec = CATALOGUE[name]
        work = plan(domain_of(spec), bits).workloads["cpu"]
        drafts = [draft(spec, bits, reply, False) for reply in styles[name]]
        own = [code for each in drafts if (code := served(each)) is not each.ours]
        count = min(POINTS, work.count)
        ours, *theirs = (
            nanoseconds(spec, code.header, work.size, count) for code in (drafts[0].ours, *own)
        )
        times = f"{min(theirs):.2f} to {max(theirs):.2f}" if own else "as the solver's"
        print(
            f"| `{name}` | {bits} | {len(drafts)} | {len(own)} | {times} | {ours:.2f} |", flush=True
        )
    for name in ("HILBERT", "SPIRAL", "ZIGZAG"):
        reply = getattr(replies, name)
        spec = read_spec({"name": "law", "points": reply_points(reply, 2, 100).tolist()})
        novel = draft(spec, 64, reply, False)
        assert not isinstance(novel, Known)
        header = sweep.candidate(spec, novel).header
        print(f"{name.lower()}: {nanoseconds(spec, header, [POINTS], POINTS):.2f} ns a point")


if __name__ == "__main__":
    main()

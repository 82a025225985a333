"""Verifies the header of a law that has no spec: against the function, and against itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from snugmap.candidate import Candidate
from snugmap.direct.drafts import Novel
from snugmap.direct.native import Compiled, Header, stretches
from snugmap.direct.screen import outcome
from snugmap.domain.points import spelled
from snugmap.domain.spec import Spec
from snugmap.emit import kernels
from snugmap.emit.header import render_header
from snugmap.errors import NoMap
from snugmap.ir.cost import static_cost
from snugmap.ir.program import INDEX, Locate, Loop, statements_in
from snugmap.ir.terms import Poly
from snugmap.prove.functions import Functions
from snugmap.prove.smt import Arithmetic
from snugmap.prove.verdict import Refuted, Unknown
from snugmap.prove.walk import Walker
from snugmap.run.bundle import Bundle, Trial
from snugmap.run.plan import WORKLOADS

_QUOTED, _ANCHORS = 100, 1_000  # of the given points


def candidate(spec: Spec, novel: Novel) -> Candidate:
    given, program = len(spec.points), novel.program
    remarks = [
        "The sequence goes on by a function that a language model wrote (protocol: direct), which "
        f"is in the map's record. It gives all {given:,} given points, and nothing else vouches "
        "for it.",
        f"Not proved: every index in that range was run instead. The map is {novel.complexity}.",
    ]
    rendered = replace(spec, parameters=("points",), points=spec.points[:_QUOTED])
    pushed = None
    if any(isinstance(statement, Locate) for statement in statements_in(program.contains)):
        pushed = kernels.PUSHED_OPENING + render_header(
            rendered, program, [], kernels.PushingRenderer
        )
    header, kernel = render_header(rendered, program, remarks), kernels.kernel_source(spec)
    cost, counts = static_cost(program), f"0 <= count <= {novel.count}"
    return Candidate(
        spec, program, "direct", header, pushed, kernel, novel.complexity, cost, counts
    )


def compare(spec: Spec, novel: Novel) -> Candidate:
    """Raises NoMap unless the emitted `map` gives what the function does, at every index."""
    drafted = candidate(spec, novel)
    with TemporaryDirectory() as folder:
        theirs, ours = (
            Compiled(novel.function, Path(folder)),
            Header(spec, drafted.header, Path(folder)),
        )
        for indices in stretches(novel.count):
            (wanted, _, flagged), got = theirs(indices), ours(indices, [novel.count])
            if flagged.any() or not np.array_equal(wanted, got):
                row = np.flatnonzero(flagged | (wanted != got).any(axis=1))[0]
                raise NoMap(
                    f"index {indices[row]} {outcome(novel.function, {INDEX: int(indices[row])})}, "
                    f"and the same code on exact integers gives {spelled(got[row].tolist())}"
                )
    return drafted


def prove_arithmetic(novel: Novel) -> list[str]:
    """The emitted functions that are shown not to overflow, at any argument that they may have."""
    proved = []
    for name, body in novel.program.functions().items():
        if not any(isinstance(statement, Loop) for statement in statements_in(body)):
            with suppress(Refuted, Unknown):
                functions = Functions(novel.program, Walker(Arithmetic()))
                list(functions.run(name, Poly.of(INDEX) < functions.count))
                proved.append(name)
    return proved


def bundle(spec: Spec, header: str, pushed: str | None, count: int, proved: bool) -> Bundle:
    """That `rank` undoes `map` at every index shows the points to be distinct."""
    tail = kernels.kernel_source(spec) + kernels.bare_checker_source(spec)
    given: Sequence[Sequence[int]] = spec.points[:_ANCHORS]
    trials = [Trial([n], n, small=True) for n in range(41)]
    trials.append(
        Trial([len(given)], len(given), anchors=[(k, list(p)) for k, p in enumerate(given)])
    )
    trials.append(Trial([count], count, small=not proved))
    trials += (Trial([n], None) for n in (-1, count + 1, 2**32 + 1, 2**63 - 1))
    return Bundle(
        name=spec.name,
        parameters=list(spec.parameters),
        axes=len(spec.variables),
        source=header + tail,
        pushed_source=pushed and pushed + tail,
        tiles=kernels.tiles(spec),
        trials=trials,
        exhaustive_trials=[],
        workloads={end: Trial([n := min(count, most)], n) for end, most in WORKLOADS.items()},
        proved=proved,
    )

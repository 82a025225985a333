"""What can be shown of a function beyond its samples: a proof, or else a run of every index."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from snugmap import stages
from snugmap.candidate import Candidate
from snugmap.check.findings import Case, Findings
from snugmap.check.proof import prove_box
from snugmap.direct.drafts import Known
from snugmap.direct.native import stretches
from snugmap.direct.screen import Screen
from snugmap.domain.build import FormulaDomain, any_domain_of
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.prefix import PrefixDomain
from snugmap.errors import NoMap
from snugmap.ir.prefix import PrefixProgram
from snugmap.ir.program import INDEX, MAX_COUNT, Program, parameter_names
from snugmap.prove.verdict import Verdict
from snugmap.run.plan import plan_every_size

_TOP_LEVEL = 2**24  # points, at most, of the deepest level of a fractal that is run whole


def prove_lowered(known: Known) -> Verdict:
    """Raises NoMap, where the proof fails at a call that the function does get wrong."""
    assert known.theirs
    spec = known.theirs.spec
    verdict = stages.proof(spec, known.theirs.program)
    _follow(known, [verdict.witness.get(name) for name in spec.parameters], verdict)
    return verdict


def prove_written(known: Known) -> Verdict:
    """The proof of `check`, on the function as it stands. Raises NoMap as `prove_lowered` does."""
    spec, program = known.ours.spec, known.ours.program
    domain = any_domain_of(spec)
    if known.is_limited:
        return Verdict("undecided", "it has a limit of its own")
    if isinstance(domain, PrefixDomain) and isinstance(program, PrefixProgram):
        if not isinstance(domain.shape, FormulaDomain) or any(any(s.shift) for s in program.stages):
            return Verdict("undecided", "the proof does not cover a law of this kind")
        spec, program = domain.shape.spec, program.shape
    most = MAX_COUNT[known.ours.program.bits]
    case = Case(spec, known.function, program.bits, "", program.parameters, most, Path())
    verdict = prove_box(case, Findings(case.limits), case.limits)
    _follow(known, [verdict.witness.get(n) for n in parameter_names(len(spec.parameters))], verdict)
    return verdict


def _follow(known: Known, values: list[int | None], verdict: Verdict) -> None:
    spec, index = known.ours.spec, verdict.witness.get(INDEX)
    if index is None:
        return
    domain = any_domain_of(spec)
    size = (index + 1,) if spec.law else tuple(value or 0 for value in values)
    ranges = zip(size, known.ours.program.parameters, strict=True)
    if not all(low <= value <= high for value, (low, high) in ranges) or not domain.allows(size):
        return
    if 0 <= index < domain.count(size) <= MAX_COUNT[known.ours.program.bits]:
        with TemporaryDirectory() as folder:
            Screen(spec, known.function, known.ours.header, Path(folder)).compare(
                size, np.array([index])
            )


def run_whole(known: Known) -> Candidate:
    """The solver's code, for only those sizes at whose every index the function agrees with it."""
    ours, program = known.ours, known.ours.program
    domain = any_domain_of(ours.spec)
    assert isinstance(domain, FormulaDomain)
    assert isinstance(program, Program)
    if isinstance(domain, FractalDomain):
        ((low, high),) = program.parameters
        top = max(n for n in range(low, high + 1) if domain.count([n]) <= _TOP_LEVEL)
        ours = replace(ours, program=replace(program, parameters=((low, top),)))
    if (small := stages.narrowed(ours.spec, ours)) is None:
        raise NoMap("it cannot be proved, and no size is small enough to be run whole")
    with TemporaryDirectory() as folder:
        screen = Screen(ours.spec, known.function, small.header, Path(folder), forgiving=False)
        for trial in plan_every_size(domain, small.program.parameters).trials:
            for indices in stretches(trial.count or 0):
                screen.compare(tuple(trial.size), indices)
    return small

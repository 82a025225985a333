"""A function whose map snugmap knows too: that of a spec, or of a law in the solver's families."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from snugmap import stages
from snugmap.candidate import Candidate
from snugmap.check.function import Function
from snugmap.direct.arithmetic import COUNT, Target, Unliftable
from snugmap.direct.drafts import Known
from snugmap.direct.lifting import lift
from snugmap.direct.samples import Observations, observe
from snugmap.direct.screen import Call, Departure, Screen, require_cheap, scattered
from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import AnyDomain, FormulaDomain, any_domain_of
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.prefix import PrefixDomain, Shape
from snugmap.domain.spec import Spec
from snugmap.emit.lower import lower
from snugmap.errors import NoMap
from snugmap.ir import expr as ir
from snugmap.ir.expr import Op
from snugmap.ir.interpret import Values
from snugmap.ir.prefix import AnyProgram
from snugmap.ir.program import (
    INDEX,
    MAX_COUNT,
    Body,
    Branch,
    Let,
    Program,
    coordinate_names,
)
from snugmap.propose.prefix import prefix_program
from snugmap.propose.solver import solve
from snugmap.run.bundle import Trial
from snugmap.run.plan import plan
from snugmap.run.plan_prefix import plan_prefix

_WORD = 2**30  # a function of points that is right up to here has only assumed a width of word
_SMALL_SIZES = 8  # that are sampled for lowering
_FIRST_OF_LAW = 2**20  # indices, all of which are run
_MODELS = "The code of `map` is the model's function, lowered, and the rest is the solver's."
_SOLVERS = (
    "All of this code is the solver's; the map's record says how far the model's function was "
    "shown to give the same points."
)


def _written(
    domain: AnyDomain, bits: int, write: Callable[[Shape, int], Program], credit: str
) -> Candidate:
    program: AnyProgram
    if isinstance(domain, PrefixDomain):
        program, facts = prefix_program(domain, bits, write), domain.specs()
    else:
        assert isinstance(domain, FormulaDomain)
        program, facts = lower(write(domain, bits)), {}
    return replace(stages.candidate(domain.spec, program, "direct", credit=credit), facts=facts)


def _trials(domain: AnyDomain, bits: int) -> list[Trial]:
    if isinstance(domain, PrefixDomain):  # whose sizes all have the same first points
        trials = plan_prefix(domain, bits, None).trials
        trials = [t for t in trials if (t.count or 0) > 1000 or t.anchors]
        trials.insert(0, replace(trials[0], small=True))
    else:
        assert isinstance(domain, FormulaDomain)
        trials = plan(domain, bits).trials
    return sorted((t for t in trials if t.count), key=lambda t: (not t.small, t.count))


def draft(spec: Spec, bits: int, function: Function, folder: Path) -> Known:
    """Raises NoMap with a counterexample, or with the cost verdict."""
    domain = any_domain_of(spec)
    if not isinstance(domain, FormulaDomain | PrefixDomain):
        raise NoMap("the geometry needs a table, so no formula alone maps it")
    ours = _written(domain, bits, solve, _SOLVERS)
    screen, trials = Screen(spec, function, ours.header, folder), _trials(domain, bits)
    for trial in (trial for trial in trials if trial.small):
        screen.run(trial)
    widest = trials if bits == 64 else _trials(domain, 64)
    require_cheap(
        screen.compiled, spec, [(tuple(t.size), t.count or 0) for t in widest if not t.small]
    )
    try:
        if spec.points:
            first = min(_FIRST_OF_LAW, ours.program.parameters[0][1])
            screen.compare((first,), np.arange(first))
        for trial in (trial for trial in trials if not trial.small):
            screen.run(trial)
    except Departure as departure:
        if not spec.points or departure.position < _WORD:
            raise
        caveat = (
            f"the function has a limit of its own, which the law and the header do not: {departure}"
        )
        why = "the function does not cover the whole range"
        return Known(function, ours, None, why, screen.indices, [caveat], is_limited=True)
    caveats = [
        f"as written, its floats round wrongly at large sizes, as at index {call.position}; "
        "they are read as exact numbers"
        for call in screen.forgiven[:1]
    ]
    theirs, lowering = _lowered(domain, bits, function, list(_calls(trials)))
    return Known(function, ours, theirs, lowering, screen.indices, caveats)


def _calls(trials: list[Trial]) -> Iterator[Values]:
    small = [trial for trial in trials if trial.small]
    for trial in small[:: 1 + len(small) // _SMALL_SIZES] + trials[len(small) :]:
        count, edges = trial.count or 0, trial.indices or []
        indices = {*range(min(count, 4)), count - 1, *scattered(count, 4)}
        indices |= {*random.Random(count).sample(edges, min(4, len(edges)))}
        for index in sorted(indices):
            yield Call(tuple(trial.size), index).inputs() | {COUNT: count}


def _with_map(
    program: Program, function: Function, observed: Observations, sized: bool
) -> tuple[Program, str]:
    """As in the solver's code, sizes that fit 32 bits take a shorter way. Gives a summary too."""
    (count,) = program.init.results
    inputs = {name: ir.var(name) for name in function.arguments}
    inputs |= {COUNT: count} if sized and count.op is Op.VAR else {}
    lowered = lift(function, observed, Target(inputs, MAX_COUNT[program.bits]))
    if program.bits == 32 or not lowered.located:
        return replace(program, map=lowered.body), lowered.summary
    most, index = MAX_COUNT[32], ir.var("narrow_index")
    lets = [Let(index.value, ir.var(INDEX), (0, most - 1))]
    if COUNT in inputs:
        lets.append(Let("narrow_count", count, (0, most)))
        inputs[COUNT] = ir.var(lets[-1].name)
    fitting = [sample for sample in observed.samples if sample.theirs[COUNT] <= most]
    target = Target(inputs | {INDEX: index}, most, "narrow_")
    narrow = lift(function, replace(observed, samples=fitting), target).body
    names = tuple(f"{name}_result" for name in coordinate_names(len(narrow.results)))
    arms = Body((*lets, *narrow.statements), narrow.results), lowered.body
    body = Body(
        (Branch(names, (count <= most,), arms, program.extents),), tuple(map(ir.var, names))
    )
    return replace(program, map=body), lowered.summary


def _lowered(
    domain: AnyDomain, bits: int, function: Function, calls: list[Values]
) -> tuple[Candidate | None, str]:
    shape = domain.shape if isinstance(domain, PrefixDomain) else domain
    if isinstance(shape, FractalDomain):
        return None, "the function's work on digits is done by table reads"
    if not isinstance(shape, AffineDomain):
        return None, "the proof of rows with polynomial bounds follows only the solver's code"
    summaries = []

    def write(shape: Shape, width: int) -> Program:
        sized = not isinstance(domain, PrefixDomain)
        program, summary = _with_map(solve(shape, width), function, observe(function, calls), sized)
        summaries.append(summary)
        return program

    try:
        return _written(domain, bits, write, _MODELS), summaries[0]
    except Unliftable as failure:
        return None, str(failure)
    except NoMap:
        return None, "one of the function's loops is not a search that a root can replace"

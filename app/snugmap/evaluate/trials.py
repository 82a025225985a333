"""Runs the trials of an evaluation that the database does not hold yet."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from itertools import groupby, product
from typing import Any, NamedTuple

from snugmap import __version__
from snugmap.budget import Budget
from snugmap.domain.spec import Spec, read_spec
from snugmap.errors import BadInput, Crashed, NoMap, Unavailable, Undecided
from snugmap.evaluate.control import RandomModel, SeededModel
from snugmap.evaluate.domains import Domain
from snugmap.isolate import Child
from snugmap.pipeline import Pipeline
from snugmap.propose.attempt import Attempt
from snugmap.propose.model import Model
from snugmap.request import Request
from snugmap.run.energy import Energy
from snugmap.service import Service
from snugmap.store.journal import Journal
from snugmap.store.record import Record
from snugmap.store.trials import Trials
from snugmap.verifier import Progress, Verifier, quiet

_GRADING_SECONDS = 300
_MAX_OUTAGES = 3  # in a row, after which a model's other trials are left for another run


class Contestant(NamedTuple):
    proposer: str  # llm, auto, solver, random or gplearn
    model: str | None = None
    protocol: str | None = None


SOLVER, GPLEARN = Contestant("solver"), Contestant("gplearn")
CONTROL = Contestant("random", None, "guided")


@dataclass(frozen=True)
class Trial:
    contestant: Contestant
    domain: Domain
    points: int
    seed: int
    budget: Budget = field(default_factory=Budget)

    @cached_property
    def spec(self) -> Spec:
        points = self.domain.shape.points(self.points).tolist()
        return read_spec({"name": self.domain.name, "points": points})

    @cached_property
    def key(self) -> str:
        parts = [__version__, self.contestant, repr(self.domain), self.points, self.seed]
        return sha256(json.dumps([*parts, self.budget.chosen()]).encode()).hexdigest()[:32]


def plan(
    contestants: Sequence[Contestant],
    domains: Sequence[Domain],
    counts: Sequence[int],
    seeds: int,
    budget: Budget,
) -> list[Trial]:
    """The solver draws nothing at random, so it gets one seed."""
    return [
        Trial(contestant, domain, count, seed, _binding(budget, contestant))
        for contestant in contestants
        for seed in range(1 if contestant == SOLVER else seeds)
        for count, domain in product(counts, domains)
    ]


def _binding(budget: Budget, contestant: Contestant) -> Budget:
    """Limits that cannot touch a trial are left out, so that runs with other limits share it."""
    if contestant.model is None:
        return Budget()
    return budget if contestant.protocol == "direct" else replace(budget, attempts=Budget.attempts)


def run(service: Service, trials: Sequence[Trial], progress: Progress) -> None:
    """A trial that meets an outage is not stored, so it is run next time."""
    store = Trials(service.engine)
    done = {record["key"] for record in store.all()}
    waiting = [trial for trial in trials if trial.key not in done]
    progress(f"{len(trials):,} trials, of which {len(trials) - len(waiting):,} are stored")
    for position, (trial, record) in enumerate(_finished(service, waiting, progress), 1):
        store.add(record)
        who = " ".join(filter(None, trial.contestant))
        progress(
            f"{position}/{len(waiting)} {who}, {trial.domain.name}, {trial.points} points, seed "
            f"{trial.seed}: {'accepted' if record['accepted'] else 'no map'}, "
            f"{record['ordered']:.2%} in order, {record['seconds']:.1f} s"
        )


def results(service: Service, trials: Sequence[Trial]) -> list[Record]:
    stored = {record["key"]: record for record in Trials(service.engine).all()}
    return [stored[trial.key] for trial in trials if trial.key in stored]


def _finished(
    service: Service, trials: Sequence[Trial], progress: Progress
) -> Iterator[tuple[Trial, Record]]:
    for name, its_trials in groupby(trials, lambda trial: trial.contestant.model):
        model = Service(replace(service.settings, llm_model=name)).model if name else None
        outages = 0
        for trial in its_trials:
            try:
                yield trial, _record(trial, service, model)
                outages = 0
            except (Unavailable, Undecided) as error:
                progress(f"{trial.domain.name}, {trial.points} points: {error}")
                if (outages := outages + 1) == _MAX_OUTAGES:
                    break


def _record(trial: Trial, service: Service, model: Model | None) -> Record:
    outcome = _regressed(trial) if trial.contestant == GPLEARN else _derived(trial, service, model)
    outcome["details"] |= {"version": __version__, "budget": trial.budget.chosen()}
    return outcome | {
        **trial.contestant._asdict(),
        "key": trial.key,
        "suite": trial.domain.suite,
        "domain": trial.domain.name,
        "points": trial.points,
        "seed": trial.seed,
    }


def _in_child(what: str, function: str, *args: Any) -> Any:
    with Child(what, f"snugmap.evaluate.{function}", *args, seconds=_GRADING_SECONDS) as child:
        return child.result(lambda: None)


def _regressed(trial: Trial) -> Record:
    arguments = (trial.domain, trial.points, trial.seed)
    (ordered, any_order), energy, formulas = _in_child("gplearn", "regression:regress", *arguments)
    return _energy([energy]) | {
        "accepted": False,
        "ordered": ordered,
        "any_order": any_order,
        "seconds": energy.seconds,
        "details": {"formulas": formulas},
    }


def _derived(trial: Trial, service: Service, model: Model | None) -> Record:
    """It takes the road of `derive`, but past the cache of maps, so that no answer is reused."""
    proposer, _, protocol = trial.contestant
    stream = f"{trial.domain.name} {trial.points} {trial.seed}"
    if model:
        model.load(lambda: None)
        model = SeededModel(model, stream)
    elif trial.contestant == CONTROL:
        model, proposer = RandomModel(stream), "llm"
    request = Request(trial.spec, 64, proposer, protocol or "auto", budget=trial.budget)
    journal = Journal(service.engine, trial.spec.document(), trial.key)
    pipeline = Pipeline(request, Verifier(trial.spec, request.bits, quiet), journal.attempts)
    candidate, start = None, time.monotonic()
    try:
        candidate = pipeline.derive(model).verified.candidate
        details = {"law": candidate.facts.get("law"), "by_model": bool(candidate.protocol)}
    except Crashed:
        raise
    except (NoMap, Undecided) as miss:
        details = {"reason": str(miss)}
    finally:
        seconds = time.monotonic() - start
        journal.save()
    asked = [attempt for attempt in journal.attempts if attempt.proposer == "llm"]
    replies = [attempt.reply for attempt in asked if attempt.reply]
    ordered = any_order = 0.0
    if candidate:
        ordered, any_order = _in_child(
            "grading", "grading:grade_header", trial.domain, candidate.header
        )
    elif replies and protocol == "direct":
        try:
            ordered, any_order = _in_child(
                "grading", "grading:grade_reply", trial.domain, replies[-1]
            )
        except (BadInput, Undecided) as error:
            details["ungraded"] = str(error)
    return _energy([attempt.energy for attempt in journal.attempts]) | {
        "accepted": candidate is not None,
        "ordered": ordered,
        "any_order": any_order,
        "prompt_tokens": _tokens(trial, asked, "prompt_tokens"),
        "completion_tokens": _tokens(trial, asked, "completion_tokens"),
        "seconds": seconds,
        "details": details | {"questions": len(asked)},
    }


def _tokens(trial: Trial, asked: Sequence[Attempt], kind: str) -> int | None:
    counts = [getattr(attempt, kind) for attempt in asked]
    return sum(counts) if trial.contestant.model and None not in counts else None


def _energy(energies: Sequence[Energy]) -> Record:
    """Where a part is not metered there is no total, and where a part is estimated so is it."""
    joules = [energy.joules for energy in energies if energy.joules is not None]
    if len(joules) < len(energies):
        return {"joules": None, "energy_method": None}
    methods = {energy.method for energy in energies}
    method = "estimated" if "estimated" in methods else min(filter(None, methods), default=None)
    return {"joules": sum(joules), "energy_method": method}

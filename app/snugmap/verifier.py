"""The one gate that every map passes, whoever proposed it: proof, enumeration, measurement."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from snugmap.candidate import Candidate
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, Crashed, NoMap, Undecided
from snugmap.ir.program import Span
from snugmap.isolate import MEMORY, Child, as_finished
from snugmap.prove.verdict import Verdict

# Called with a new stage, or with None while waiting. It may raise, to cancel.
Progress = Callable[[str | None], None]

# Limits on each child process.
SECONDS = {"inspect": 10, "draw": 10, "draft": 60, "proof": 60, "enumeration": 1800}
SECONDS |= {"run_bench": 1800, "run_tuner": 1800}
_OTHER_SECONDS = 120
_GPU_MEMORY = 32 << 30  # the driver maps much that it never touches
_MODULES = dict.fromkeys(("inspect", "first_equivalent", "draw", "ordered"), "inspection")
_MODULES |= {"check_python": "targets", "suite": "bench.plan", "run_bench": "bench.measure"}
_MODULES |= {"problem": "tune.plan", "run_tuner": "tune.choose"}
_ON_DEVICE = ("enumeration", "execution", "run_bench", "run_tuner")
_ACTIVITIES = {
    "inspect": "reading the geometry",
    "draw": "drawing the geometry",
    "ordered": "choosing the order",
    "draft": "writing the map",
    "bundle": "planning the enumeration",
    "check_python": "running the Python source",
    "run_bench": "the benchmark",
    "run_tuner": "tuning",
}


def quiet(_: str | None) -> None:
    """Progress for work that nobody watches."""


def examine(spec: Spec, stage: str, *args: Any) -> Any:
    """Runs a step of `inspection`, where running out of time is the spec's fault."""
    try:
        return Verifier(spec, 64, quiet).call(stage, *args)
    except Undecided as limit:
        raise BadInput(f"{spec.form or 'where'}: too intricate; {limit}") from limit


@dataclass(frozen=True)
class Run:
    """What one back end found."""

    enumeration: dict[str, Any]
    execution: dict[str, Any]


@dataclass(frozen=True)
class Verified:
    candidate: Candidate
    proof: Verdict
    run: Run


class Verifier:
    def __init__(self, spec: Spec, bits: int, progress: Progress) -> None:
        self.spec, self.bits, self.progress = spec, bits, progress
        self.backend, self.exhaustive = "cpu", False

    def _start(self, stage: str, *args: Any) -> Child:
        on_gpu = stage == "choose_backend" or (self.backend == "gpu" and stage in _ON_DEVICE)
        return Child(
            _ACTIVITIES.get(stage, f"the {stage}"),
            f"snugmap.{_MODULES.get(stage, 'stages')}:{stage}",
            *args,
            seconds=SECONDS.get(stage, _OTHER_SECONDS),
            memory=_GPU_MEMORY if on_gpu else MEMORY,
        )

    def heartbeat(self) -> None:
        self.progress(None)

    def call(self, stage: str, *args: Any) -> Any:
        """Runs a function of `stages`, whose first argument is the spec, in a child process."""
        return self._finish(self._start(stage, self.spec, *args))

    def on_device(self, stage: str, *args: Any) -> Any:
        """As `call`, for a function whose first argument is the back end."""
        return self._finish(self._start(stage, self.backend, *args))

    def _finish(self, child: Child) -> Any:
        with child:
            return child.result(self.heartbeat)

    def choose_device(self, require_gpu: bool, exhaustive: bool, cpu_only: bool = False) -> None:
        self.backend = (
            "cpu" if cpu_only else self._finish(self._start("choose_backend", require_gpu))
        )
        self.exhaustive = exhaustive or self.backend == "gpu"

    def verify(self, candidate: Candidate) -> Verified:
        """Raises NoMap for a wrong map, and Undecided where there is no verdict."""
        if candidate.spec != self.spec:
            own = copy(self)
            own.spec = candidate.spec
            return own.verify(candidate)
        self.progress(f"proving it, and enumerating it on the {self.backend.upper()}")
        with (
            self._start("proof", self.spec, candidate.program) as proving,
            TemporaryDirectory() as folder,
        ):
            work = self.call("bundle", self.bits, candidate.header, candidate.pushed_header, None)
            with self._enumerate(work, folder) as enumerating:
                for child in as_finished([proving, enumerating], self.heartbeat):
                    if child is proving:
                        proof = self._verdict(proving)
                    else:
                        enumeration = enumerating.result(self.heartbeat)
            if proof.outcome == "proved":
                return Verified(candidate, proof, Run(enumeration, self._measure(work, folder)))
        self.progress(f"the proof is undecided ({proof.claim}); running every small size instead")
        small: Candidate | None = self.call("narrowed", candidate)
        if small is None:
            raise Undecided(f"the proof is undecided ({proof.claim}), and no size can be run whole")
        return Verified(
            small, proof, self.run(small.header, small.pushed_header, small.program.parameters)
        )

    def _verdict(self, proving: Child) -> Verdict:
        try:
            verdict: Verdict = proving.result(self.heartbeat)
        except Crashed:
            raise
        except Undecided as limit:
            return Verdict("undecided", str(limit))
        if verdict.outcome == "refuted":
            place = ", ".join(f"{name}={value}" for name, value in verdict.witness.items())
            raise NoMap(f"the proof fails{place and ' at '}{place}, on this claim: {verdict.claim}")
        return verdict

    def run(self, header: str, pushed: str | None, only: Sequence[Span] | None) -> Run:
        return self.run_bundle(self.call("bundle", self.bits, header, pushed, only))

    def run_bundle(self, work: object) -> Run:
        with TemporaryDirectory() as folder:
            return Run(self._finish(self._enumerate(work, folder)), self._measure(work, folder))

    def _enumerate(self, work: object, folder: str) -> Child:
        return self._start("enumeration", work, self.backend, Path(folder), self.exhaustive)

    def _measure(self, work: object, folder: str) -> Any:
        return self._finish(self._start("execution", work, self.backend, Path(folder)))

"""The one gate that every map passes, whoever proposed it: proof, enumeration, measurement."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from snugmap.candidate import Candidate
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, Crashed, NoMap, Undecided
from snugmap.ir.program import Span
from snugmap.isolate import MEMORY, Child, as_finished
from snugmap.prove.verdict import Verdict

# Called with a new stage, or with None while waiting. It may raise, to cancel.
Progress = Callable[[str | None], None]


class _Stage(NamedTuple):
    """A function that runs in a child process."""

    module: str
    activity: str
    seconds: int = 120
    on_device: bool = False


_STAGES = {
    "inspect": _Stage("inspection", "reading the geometry", 10),
    "draw": _Stage("inspection", "drawing the geometry", 10),
    "ordered": _Stage("inspection", "choosing the order"),
    "first_equivalent": _Stage("inspection", "comparing geometries"),
    "choose_backend": _Stage("stages", "looking for a GPU"),
    "gather": _Stage("stages", "gathering evidence for the model"),
    "draft": _Stage("stages", "writing the map", 60),
    "narrowed": _Stage("stages", "narrowing the range"),
    "proof": _Stage("stages", "the proof", 60),
    "printed": _Stage("stages", "printing the Python source"),
    "bundle": _Stage("stages", "planning the enumeration"),
    "enumeration": _Stage("stages", "the enumeration", 1800, on_device=True),
    "execution": _Stage("stages", "the execution", on_device=True),
    "check_python": _Stage("targets", "running the Python source"),
    "read_kernel_formula": _Stage("kernel.stages", "reading the formula", 20),
    "design_kernel": _Stage("kernel.stages", "scheduling the formula"),
    "why_no_opencl": _Stage("kernel.stages", "looking for OpenCL"),
    "check_kernel": _Stage("kernel.stages", "verifying the kernel", 600, on_device=True),
    "plan_split": _Stage("split.plan", "planning the split", 900),
    "design_triton": _Stage("kernel.stages", "scheduling the formula for Triton"),
    "why_no_triton": _Stage("kernel.stages", "looking for Triton"),
    "compile_triton": _Stage("kernel.stages", "compiling the Triton source", 600, on_device=True),
    "check_triton": _Stage("kernel.stages", "verifying the Triton source", 900, on_device=True),
    "suite": _Stage("bench.plan", "planning the benchmark"),
    "run_bench": _Stage("bench.measure", "the benchmark", 1800, on_device=True),
    "problem": _Stage("tune.plan", "planning the tuning"),
    "run_tuner": _Stage("tune.choose", "tuning", 1800, on_device=True),
}
SECONDS = {name: stage.seconds for name, stage in _STAGES.items()}
_GPU_MEMORY = 32 << 30  # the driver maps much that it never touches


def _named(stage: str) -> tuple[str, str]:
    return _STAGES[stage].activity, f"snugmap.{_STAGES[stage].module}:{stage}"


def quiet(_: str | None) -> None:
    """Progress for work that nobody watches."""


def examine(spec: Spec, stage: str, *args: Any) -> Any:
    """Runs a step of `inspection`, where running out of time is the spec's fault."""
    try:
        return Verifier(spec, 64, quiet).call(stage, *args)
    except Undecided as limit:
        raise BadInput(f"{spec.form or 'where'}: too intricate; {limit}") from limit


@cache
def _backend(require_gpu: bool) -> str:
    """Asked once a process, since the answer takes an import of CuPy."""
    stage = "choose_backend"
    with Child(*_named(stage), require_gpu, seconds=SECONDS[stage], memory=_GPU_MEMORY) as child:
        return str(child.result(lambda: None))


def has_gpu() -> bool:
    return _backend(False) == "gpu"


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
        memory = _GPU_MEMORY if self.backend == "gpu" and _STAGES[stage].on_device else MEMORY
        return Child(*_named(stage), *args, seconds=SECONDS[stage], memory=memory)

    def _follow(self, child: Child, stage: str, *args: Any) -> Any:
        """Runs a stage in the process of an earlier one, which has its imports and its device."""
        child.call(*_named(stage), *args, seconds=SECONDS[stage])
        return child.result(self.heartbeat)

    def heartbeat(self) -> None:
        self.progress(None)

    def call(self, stage: str, *args: Any) -> Any:
        """Runs a stage, whose first argument is the spec, in a child process."""
        return self._finish(self._start(stage, self.spec, *args))

    def on_device(self, stage: str, *args: Any) -> Any:
        """As `call`, for a function whose first argument is the back end."""
        return self._finish(self._start(stage, self.backend, *args))

    def _finish(self, child: Child) -> Any:
        with child:
            return child.result(self.heartbeat)

    def choose_device(self, require_gpu: bool, exhaustive: bool, cpu_only: bool = False) -> None:
        self.backend = "cpu" if cpu_only else _backend(require_gpu)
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
                    if child is enumerating:
                        enumeration = enumerating.result(self.heartbeat)
                    elif (proof := self._verdict(proving)).outcome == "proved":
                        candidate = self._printed(proving, candidate)
                if proof.outcome == "proved":
                    run = Run(enumeration, self._measure(enumerating, work, folder))
                    return Verified(candidate, proof, run)
        self.progress(f"the proof is undecided ({proof.claim}); running every small size instead")
        small: Candidate | None = self.call("narrowed", candidate)
        if small is None:
            raise Undecided(f"the proof is undecided ({proof.claim}), and no size can be run whole")
        return Verified(
            small, proof, self.run(small.header, small.pushed_header, small.program.parameters)
        )

    def _printed(self, child: Child, candidate: Candidate) -> Candidate:
        return replace(candidate, targets=self._follow(child, "printed", candidate))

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
        with TemporaryDirectory() as folder, self._enumerate(work, folder) as child:
            return Run(child.result(self.heartbeat), self._measure(child, work, folder))

    def _enumerate(self, work: object, folder: str) -> Child:
        return self._start("enumeration", work, self.backend, Path(folder), self.exhaustive)

    def _measure(self, enumerated: Child, work: object, folder: str) -> Any:
        return self._follow(enumerated, "execution", work, self.backend, Path(folder))

"""The road from a request to a verified map, with no database and no web."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from snugmap.candidate import Candidate
from snugmap.domain.points import shown_points
from snugmap.errors import NoMap, Unavailable, Undecided
from snugmap.propose.attempt import ACCEPTED, FAILED, REJECTED, UNUSED, Attempt, settle
from snugmap.propose.model import NO_MODEL, Model
from snugmap.propose.questions import Law
from snugmap.request import Request
from snugmap.run.energy import Energy
from snugmap.verifier import Verified, Verifier

# What only a model needs is imported when one is asked: it would delay the solver by 0.1 s.
if TYPE_CHECKING:
    from snugmap.propose.interview import Interview

MODEL_SECONDS = {"auto": 300, "llm": 1800}  # no new question is asked after this
_CLEARLY_COSTLIER = 1.25


@dataclass(frozen=True)
class Inquiry:
    """What came of asking a model. Specs of equal meaning share it."""

    law: Law | None  # None: the model missed
    energy: dict[str, Any]
    origin: str | None = None  # the map for which it was made, if that is an earlier one


@dataclass(frozen=True)
class Derivation:
    verified: Verified
    inquiry: Inquiry | None  # None: no model was asked
    inference: dict[str, Any]
    notes: list[str]


def spent(attempts: list[Attempt]) -> dict[str, Any]:
    energies = [attempt.energy for attempt in attempts]
    metered = [energy.joules for energy in energies if energy.joules is not None]
    return {
        "joules": sum(metered) if len(metered) == len(energies) else None,
        "method": energies[0].method,
        "basis": energies[0].basis,
        "seconds": sum(energy.seconds for energy in energies),
    }


@dataclass
class Pipeline:
    """`attempts` fills as the work goes on, so that a failure leaves its record too."""

    request: Request
    verifier: Verifier
    attempts: list[Attempt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def derive(self, model: Model | None, known: Inquiry | None = None) -> Derivation:
        proposer = self.request.proposer
        if proposer == "llm" and model is None:
            raise Unavailable(NO_MODEL)
        if proposer == "auto" and model is None:
            self._note("no model is installed or configured, so the solver is used")
        theirs, inquiry, shared = None, None, False
        if model and proposer != "solver":
            theirs, shared = self._reuse(known)
            if shared:
                inquiry = known
            else:
                theirs, inquiry = self._inquire(model)
        asked = [attempt for attempt in self.attempts if attempt.proposer == "llm"]
        verified = theirs if theirs and proposer == "llm" else self._with_solver(theirs)
        inference = inquiry.energy if inquiry and shared else spent(asked or self.attempts)
        for note in verified.candidate.notes:
            self._note(note)
        return Derivation(verified, inquiry, inference, self.notes)

    def _note(self, text: str) -> None:
        self.notes.append(text)
        self.verifier.progress(text)

    def _draft(self, law: Law | None) -> tuple[Candidate | NoMap, Energy]:
        drafted: tuple[Candidate | NoMap, Energy] = self.verifier.call(
            "draft", self.request.bits, law
        )
        return drafted

    def _verify_law(self, law: Law) -> tuple[Verified, Law]:
        from snugmap.direct.road import verify_reply

        try:
            if "reply" in law:
                return verify_reply(self.verifier, law["reply"], self.request.exhaustive), law
            candidate, _ = self._draft(law)
            if isinstance(candidate, NoMap):
                raise candidate
            return self.verifier.verify(candidate), law
        except Undecided as limit:
            raise NoMap(str(limit)) from limit

    def _reuse(self, known: Inquiry | None) -> tuple[Verified | None, bool]:
        if known is None or known.law is None:
            if missed := bool(known) and self.request.proposer == "auto":
                self._note("the model missed a geometry of the same meaning, so the solver is used")
            return None, missed
        self.verifier.progress("reusing the model's answers for a geometry of the same meaning")
        try:
            return self._verify_law(known.law)[0], True
        except NoMap:
            return None, False

    def _inquire(self, model: Model) -> tuple[Verified | None, Inquiry | None]:
        from snugmap.propose.direct import converse
        from snugmap.propose.guided import guided_law

        protocols = model.protocols if self.request.protocol == "auto" else (self.request.protocol,)
        misses = []
        interview = None
        for protocol in protocols:
            try:
                evidence = self.verifier.call("gather", protocol)
                interview = interview or self._interview(model)
                if protocol == "guided":
                    verified, law = self._verify_law(guided_law(interview, evidence))
                else:
                    spec = self.request.spec
                    shown = replace(spec, points=tuple(shown_points(spec.points)))
                    verified, law = converse(interview, shown, evidence, self._verify_law)
            except NoMap as miss:
                settle(self.attempts, REJECTED, str(miss))
                misses.append(f"{protocol}: {miss}")
            except Unavailable as error:
                settle(self.attempts, FAILED, str(error))
                raise
            else:
                settle(self.attempts, ACCEPTED)
                return verified, Inquiry(law, spent(self.attempts))
        reason = f"the model found no map ({'; '.join(misses)})"
        if self.request.proposer == "llm":
            raise NoMap(reason)
        self._note(f"{reason}, so the solver is used")
        return None, Inquiry(None, spent(self.attempts)) if self.attempts else None

    def _interview(self, model: Model) -> "Interview":
        from snugmap.propose.interview import Interview

        self.verifier.progress(f"loading {model.name}")
        model.load(self.verifier.heartbeat)
        seconds = MODEL_SECONDS[self.request.proposer]
        return Interview(model, self.attempts, seconds, self.verifier.progress, self.request.budget)

    def _with_solver(self, theirs: Verified | None) -> Verified:
        """Keeps the model's map unless it is unproved, or clearly costlier than the solver's."""
        self.verifier.progress("solving")
        attempt = None
        try:
            candidate, energy = self._draft(None)
            self.attempts.append(attempt := Attempt("solver", energy))
            if isinstance(candidate, NoMap):
                raise candidate
            attempt.reply = candidate.map_function()
            proved = theirs is not None and theirs.proof.outcome == "proved"
            if theirs and proved and theirs.candidate.cost <= _CLEARLY_COSTLIER * candidate.cost:
                settle(
                    [attempt],
                    UNUSED,
                    f"the model's map costs {theirs.candidate.cost}, and this {candidate.cost}",
                )
                return theirs
            ours = self.verifier.verify(candidate)
        except (NoMap, Undecided) as error:
            settle([attempt] if attempt else [], REJECTED, str(error))
            if theirs:
                return theirs
            raise type(error)(f"the solver found no map: {error}") from error
        settle([attempt], ACCEPTED)
        if theirs and proved and ours.proof.outcome != "proved":
            return theirs
        if theirs:
            why = (
                f"costs {theirs.candidate.cost} against {candidate.cost}"
                if proved
                else "is not proved"
            )
            self._note(f"the model's map {why}, so the solver's is served")
        return ours

"""From words to a draft of a spec, with its picture. Only the user can tell whether it is right."""

from dataclasses import asdict
from typing import Any

from snugmap.errors import BadInput, NoMap, Unavailable
from snugmap.pipeline import spent
from snugmap.propose.attempt import REJECTED, Attempt, settle
from snugmap.propose.interview import Interview
from snugmap.propose.model import NO_MODEL
from snugmap.propose.words import bracketed, left_out, name_for, question, read_draft, related, tidy
from snugmap.service import Service
from snugmap.store.journal import Journal
from snugmap.verifier import Progress, examine, quiet

DRAFTED = "drafted"
SAMPLES = 5
_SECONDS = 300  # no new sample is asked for after this

Draft = dict[str, Any]


def draft_spec(service: Service, typed: str, progress: Progress = quiet) -> Draft:
    """Stores the attempts, and nothing else: no map is derived."""
    words = tidy(typed)
    if (model := service.model) is None:
        raise Unavailable(NO_MODEL)
    journal = Journal(service.engine, {"name": name_for(words), "description": words}, None)

    def noting(stage: str | None) -> None:
        if stage:
            journal.save()
        progress(stage)

    progress(f"loading {model.name}")
    model.load(lambda: progress(None))
    try:
        draft = _sample(Interview(model, journal.attempts, _SECONDS, noting), words)
    finally:
        journal.save()
    return draft | {
        "model": model.name,
        "attempts": [_brief(attempt) for attempt in journal.attempts],
        "energy": {"inference": spent(journal.attempts)},
    }


def _sample(interview: Interview, words: str) -> Draft:
    """A draft that leaves out a letter of the words is shown only if no sample does better."""
    examples = related(words)
    best: tuple[Attempt, Draft] | None = None
    for sample in range(SAMPLES):
        topic = f"a spec, try {sample + 1} of {SAMPLES}"
        attempt = interview.ask("describe", topic, question(words, examples, sample))
        try:
            draft = _drawn(attempt.reply, words)
        except BadInput as fault:
            cause = "the reply was cut short" if interview.truncated else str(fault)
            settle([attempt], REJECTED, cause)
            continue
        if not draft["notes"]:
            best = attempt, draft
            break
        settle([attempt], REJECTED, draft["notes"][0])
        best = best or (attempt, draft)
    if best is None:
        raise NoMap(
            f"{SAMPLES} drafts were rejected; the last: {attempt.reason}. "
            "Name the coordinates and their bounds, or write the spec"
        )
    attempt, draft = best
    attempt.verdict, attempt.reason = DRAFTED, "only the user can confirm it"
    return draft | {"related": [example.name for example in examples]}


def _drawn(reply: str, words: str) -> Draft:
    spec = read_draft(reply, words)
    try:
        drawing: Draft = examine(spec, "draw", {})
    except BadInput as fault:
        if "unbounded" not in str(fault):
            raise
        drawing = examine(spec := bracketed(spec), "draw", {})
    if not drawing["points"]:
        raise BadInput("it has no points at the sizes that can be drawn")
    missing = ", ".join(left_out(spec, words))
    return drawing | {
        "spec": {"name": spec.name, "description": words} | spec.document(),
        "notes": [f"it does not use {missing} from the words"] if missing else [],
    }


def _brief(attempt: Attempt) -> dict[str, Any]:
    return {key: value for key, value in asdict(attempt).items() if key != "prompt"}

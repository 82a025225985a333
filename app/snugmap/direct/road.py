"""Takes a reply through its child processes to a verified map, and gives an account of it."""

from dataclasses import replace
from typing import Any

from snugmap.candidate import Candidate
from snugmap.direct.drafts import Known, Novel
from snugmap.domain.points import shown_points
from snugmap.errors import Undecided
from snugmap.isolate import Child
from snugmap.prove.verdict import Verdict
from snugmap.verifier import SECONDS, Run, Verified, Verifier

_STEP_SECONDS, _PROOF_SECONDS = 180, 20
_WRITTEN_SECONDS = 8  # for a proof that can refute the function, but cannot widen the range
_FUNCTIONS = ("map", "rank", "contains")


def _call(verifier: Verifier, step: str, *args: Any, seconds: float = _STEP_SECONDS) -> Any:
    what = "the proof" if ":prove" in step else "running the function"
    with Child(what, f"snugmap.direct.{step}", *args, seconds=seconds) as child:
        return child.result(verifier.heartbeat)


def _proof(
    verifier: Verifier, step: str, drafted: Known | Novel, seconds: float = _PROOF_SECONDS
) -> Any:
    try:
        return _call(verifier, step, drafted, seconds=seconds)
    except Undecided as limit:
        return Verdict("undecided", str(limit))


def verify_reply(verifier: Verifier, reply: str, exhaustive: bool = False) -> Verified:
    """Raises NoMap with the reason, or Undecided."""
    verifier.progress("running the model's function")
    drafted = _call(verifier, "drafting:draft", verifier.spec, verifier.bits, reply, exhaustive)
    return (
        _of_known(verifier, drafted) if isinstance(drafted, Known) else _of_novel(verifier, drafted)
    )


def _reproduction(verifier: Verifier) -> list[str]:
    if not (points := verifier.spec.points):
        return []
    held = len(points) - len(shown_points(points))
    return [f"the function gives all {len(points):,} points, of which {held:,} were held back"]


def _of_known(verifier: Verifier, known: Known) -> Verified:
    """The solver's code stands in for a function only as far as the two are shown to agree.

    Of points, the model gives the law, against which the header is proved whoever wrote its code.
    """
    points = verifier.spec.points
    verified = _reproduction(verifier)
    verified.append(f"the function, as written, is right on {known.indices:,} calls")
    unverified, served, why = [], known.ours, known.lowering
    verifier.progress("proving the model's function")
    if known.theirs:
        lowered = _proof(verifier, "proofs:prove_lowered", known)
        why = f"the function, lowered, is not proved ({lowered.claim})"
        if lowered.outcome == "proved":
            served = known.theirs
            verified.append("once lowered, it is proved right at every size")
    own = served is known.theirs
    seconds = _WRITTEN_SECONDS if own or points else _PROOF_SECONDS
    written = _proof(verifier, "proofs:prove_written", known, seconds)
    if written.outcome == "proved":
        verified.append("the function, as written, is proved right at every size")
    elif own:
        unverified.append("the lines that lowering replaced or dropped were only run")
    else:
        unverified.append(f"the function is not proved on other indices: {written.claim}")
    is_vouched = own or bool(points) or written.outcome == "proved"
    if points:
        verified.append("the law was recognised from the function's own points")
    elif not is_vouched:
        verifier.progress("the function is not proved; running it at every small size instead")
        served = _call(verifier, "proofs:run_whole", known)
        verified.append("it gives the header's point at every index of each size that init accepts")
    account = {
        "map": f"the model's, {known.lowering}" if own else f"the solver's code, since {why}",
        "rank": "the solver's, as are init, contains and next",
        "verified": verified,
        "unverified": unverified + known.caveats,
    }
    facts = served.facts | {"code_by": "llm" if own else "solver", "account": account}
    served = replace(served, facts=facts, notes=known.notes + known.caveats)
    if is_vouched:
        return verifier.verify(served)
    run = verifier.run(served.header, served.pushed_header, served.program.parameters)
    return Verified(served, written, run)


def _of_novel(verifier: Verifier, novel: Novel) -> Verified:
    spec, every = verifier.spec, f"each of the {novel.count:,} indices that init accepts"
    verifier.progress(f"comparing its header with the function on {novel.count:,} indices")
    candidate: Candidate = _call(
        verifier, "sweep:compare", spec, novel, seconds=SECONDS["enumeration"]
    )
    found = _proof(verifier, "sweep:prove_arithmetic", novel)
    proved = found if isinstance(found, list) else []
    others = [name for name in _FUNCTIONS if name not in proved]
    verified = [
        *_reproduction(verifier),
        "its constants are too few to hold the points, which exercise what a sample of later "
        "calls does",
        f"the function ends without an error, and the emitted map gives its point, at {every}",
        "there rank gives the index back, so the points are distinct; contains and next agree",
    ]
    unverified = [
        "that the points go on as the function does: nothing but the given points vouches for it",
        f"any index from {novel.count:,} on, so init refuses greater counts",
    ]
    if proved:
        verified.append(
            f"proved to have no loop without a bound and no overflow: {', '.join(proved)}"
        )
    if others:
        unverified.append(
            f"no proof against overflow, but a run that traps it: {', '.join(others)}"
        )
    facts = {
        "status": "inferred",
        "code_by": "llm",
        "law": {"name": spec.name, "function": novel.code.text},
        "limits": {"count": [0, novel.count]},
        "proof": {"arithmetic": proved},
        "account": {
            "map": novel.map,
            "rank": f"{novel.rank}; contains and next are snugmap's, written over map and rank",
            "verified": verified,
            "unverified": unverified + novel.caveats,
        },
    }
    verifier.progress(f"enumerating it on the {verifier.backend.upper()}")
    run = run_novel(verifier, facts, candidate.header, candidate.pushed_header)
    verdict = Verdict("undecided", "the law has no spec to prove it against")
    return Verified(replace(candidate, facts=facts, notes=novel.caveats), verdict, run)


def run_novel(verifier: Verifier, record: dict[str, Any], header: str, pushed: str | None) -> Run:
    """Enumerates and measures the header of a law that is a function."""
    count, proved = (
        record["limits"]["count"][1],
        len(record["proof"]["arithmetic"]) == len(_FUNCTIONS),
    )
    return verifier.run_bundle(
        _call(verifier, "sweep:bundle", verifier.spec, header, pushed, count, proved)
    )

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

CLEARLY_COSTLIER = 1.25
_STEP_SECONDS, _PROOF_SECONDS = 180, 20
_WRITTEN_SECONDS = 8  # for a proof that adds to the record, and cannot change the header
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
    """The function's own code is served if it is proved, and about as cheap as the solver's."""
    verified = _reproduction(verifier)
    verified.append(
        f"the function, as written, is right on the {known.indices:,} indices that were run"
    )
    unverified, served, why = [], known.ours, known.lowering
    verifier.progress("proving the model's function")
    verdict = _proof(verifier, "known:prove_lowered", known) if known.theirs else None
    if known.theirs and verdict and verdict.outcome == "proved":
        verified.append("once lowered, it is proved right at every size")
        unverified.append("the lines that lowering replaced or dropped were only run")
        why = f"the function, lowered, costs {known.theirs.cost} against {known.ours.cost}"
        if known.theirs.cost <= CLEARLY_COSTLIER * known.ours.cost:
            served = known.theirs
    else:
        why = f"lowered, the function is not proved ({verdict.claim})" if verdict else why
        verdict = _proof(verifier, "known:prove_written", known, _WRITTEN_SECONDS)
        if verdict.outcome == "proved":
            verified.append("the function, as written, is proved right at every size")
        else:
            unverified.append(f"the function is not proved on other indices: {verdict.claim}")
    if verifier.spec.points:
        verified.append("the law was recognised from the function's own points")
    own = f"the model's, {known.lowering}"
    account = {
        "map": own if served is known.theirs else f"snugmap's code for the same map, since {why}",
        "rank": "snugmap's, as are init, contains and next",
        "verified": verified,
        "unverified": unverified + known.caveats,
    }
    facts = served.facts | {"account": account}
    return verifier.verify(replace(served, facts=facts, notes=known.notes + known.caveats))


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

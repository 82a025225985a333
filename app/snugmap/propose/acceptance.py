"""Whether a list of points settles a law, whoever proposed it.

The law must give every point, the points must confirm it, and any other law that gives them too
and then goes on differently must be more complex and, if of the same family, unconfirmed.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from snugmap.domain.laws import PointLaw, Rows
from snugmap.domain.points import (
    MAX_POINTS,
    Point,
    first_difference,
    require_distinct,
    require_reproduced,
    shown_points,
    spelled,
)
from snugmap.errors import NoMap
from snugmap.propose.induction import fitting_laws, induce
from snugmap.propose.simplicity import MIN_POINTS, doubt, law_size

_HORIZON = 2_000  # points after those given, over which two laws are compared
_MAX_RIVALS = 24
_NOTABLE = 2  # times the size of a law, up to which a rival is named
_MAX_REHEARSALS = 8


class Unsettled(NoMap):
    """The points are too few. The reason names the solver's laws, so no model may be told it."""


class _Rival(NamedTuple):
    law: PointLaw
    parting: int  # the first index at which it differs


def accept(law: PointLaw, points: Sequence[Point]) -> list[str]:
    """Raises NoMap with the reason, or gives notes on what was assumed."""
    given = len(points)
    require_reproduced(law.points(given), points)
    rivals = list(_rivals(law, points))
    rival, cause = _strongest(law, rivals, points), doubt(law, points)
    if rival or cause:
        raise _unsettled(law, given, cause, rival)
    notes = [
        f"assumed: the law goes on as it began; a limit or a turn that the {given:,} points do "
        "not reach would not show"
    ]
    for other, parting in [r for r in rivals if law_size(r.law) <= _NOTABLE * law_size(law)][:1]:
        notes.append(
            f"assumed: not [{other}], which gives the same points up to index {parting - 1:,}; "
            "it is more complex, and no point calls for that"
        )
    return notes


def infer(points: Sequence[Point]) -> tuple[PointLaw, list[str]]:
    """The solver's law, from the points that it is shown, with the notes of its acceptance."""
    require_distinct(points)
    try:
        law = induce(shown_points(points))
        require_reproduced(law.points(len(points)), points)
    except NoMap:
        raise _diagnosis(points) from None
    return law, accept(law, points)


def _rivals(law: PointLaw, points: Sequence[Point]) -> Iterator[_Rival]:
    """The simplest first."""
    ours = law.points(len(points) + _HORIZON)
    for other in fitting_laws(points)[:_MAX_RIVALS]:
        if other != law:
            parting = first_difference(ours, other.points(len(points) + _HORIZON))
            if parting is not None:
                yield _Rival(other, parting)


def _family(law: PointLaw) -> str:
    return "rows" if isinstance(law, Rows) else "sorted copies" if law.order else "copies"


def _strongest(law: PointLaw, rivals: list[_Rival], points: Sequence[Point]) -> _Rival | None:
    """Of the rivals that cannot be set aside, the one that takes longest to part."""

    def stands(rival: _Rival) -> bool:
        """Whatever repeats also looks like copies of a large block, which is no evidence of one."""
        akin = _family(rival.law) == _family(law)
        return law_size(rival.law) <= law_size(law) or (akin and not doubt(rival.law, points))

    return max(filter(stands, rivals), key=lambda rival: rival.parting, default=None)


def _more(count: int) -> str:
    return f"{count:,} more point{'s' * (count != 1)}"


def _unsettled(law: PointLaw, given: int, cause: str | None, rival: _Rival | None) -> Unsettled:
    sentences = []
    if cause:
        sentences.append(f"too few points: all {given:,} follow [{law}], but {cause}")
    if rival:
        opening = "They also allow" if cause else f"the points allow several laws: [{law}] and"
        sentences.append(
            f"{opening} [{rival.law}]. The two part at index {rival.parting:,}, "
            f"so {_more(rival.parting + 1 - given)} would tell them apart"
        )
    if enough := _enough(law, (rival.parting if rival else given) + 1):
        subject = "the first" if rival else "that law"
        sentences.append(f"If {subject} holds, {_more(enough - given)} would settle it")
    elif not rival:
        sentences.append("Give the points up to where that changes")
    return Unsettled(". ".join(sentences))


def _enough(law: PointLaw, least: int) -> int | None:
    """How many of a law's points would have it found and accepted. It rehearses that."""
    count = least
    while count < MAX_POINTS and doubt(law, listed := law.points(count)) and len(listed) == count:
        count *= 2
    listed = law.points(min(MAX_POINTS, 6 * count))
    counts = range(least, min(count, len(listed)) + 1)
    count = least + bisect_left(counts, True, key=lambda n: not doubt(law, listed[:n]))
    for _ in range(_MAX_REHEARSALS):
        if count > len(listed):
            break
        points = listed[:count]
        with suppress(NoMap):
            found = induce(shown_points(points))
            confirmed = found.points(len(listed)) == listed and not doubt(found, points)
            if confirmed and not _strongest(found, list(_rivals(found, points)), points):
                return count
        count += count // 4 + 1
    return None


def _diagnosis(points: Sequence[Point]) -> NoMap:
    """Why no law came of the points that were shown. This looks at all, but proposes nothing."""
    given = len(points)
    with suppress(NoMap):
        law = induce(points)
        cause = doubt(law, points) or "it shows only in the last fifth, which is held back"
        return _unsettled(law, given, cause, _strongest(law, list(_rivals(law, points)), points))
    if given < MIN_POINTS:
        return Unsettled(f"too few points: give at least {_more(MIN_POINTS - given)}")
    count = given
    while (count := count * 2 // 3) >= MIN_POINTS:
        for law in fitting_laws(points[:count])[:1]:
            listed = law.points(given)
            index = first_difference(listed, points) or 0
            if not doubt(law, points[:index]):
                wanted = spelled(listed[index]) if index < len(listed) else "no point"
                return NoMap(
                    f"no law gives all {given:,} points. The first {index:,} follow [{law}], "
                    f"which has {wanted} at index {index:,}, not {spelled(points[index])}"
                )
    return NoMap(
        f"no law of nested rows or of a self-similar set gives these {given:,} points. If they "
        f"are all in the first block or row of one, it takes at least {_more(given + 1)} to show"
    )

"""The `direct` protocol: the model writes `map`, and is told why each version was rejected."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from snugmap.domain.spec import Spec
from snugmap.errors import NoMap
from snugmap.propose.acceptance import Unsettled
from snugmap.propose.attempt import REJECTED, settle
from snugmap.propose.interview import Interview, Spent, prompt
from snugmap.propose.model import Message, Question
from snugmap.propose.questions import Law


class _Room(NamedTuple):
    points: int  # that a prompt lists
    answer: int  # tokens
    thinking: int
    temperature: float


# Reasoning models fall into loops at low temperatures. A small model rambles until it is stopped.
_LARGE, _SMALL = _Room(500, 4096, 28_672, 0.6), _Room(100, 600, 0, 0.2)
_QUOTED = 6_000  # characters at the end of a reply, which the next prompt repeats
_UNCONFIRMED = "it gives the points, but they do not bear out its law; look for a simpler one"

Outcome = TypeVar("Outcome")


def _opening(spec: Spec, samples: Any, room: _Room) -> list[Message]:
    if spec.points:
        points = samples[: room.points]
        return prompt("direct_points", variables=spec.variables, points=points)
    return prompt(
        "direct",
        spec=json.dumps(spec.document()),
        parameters=list(spec.parameters),
        variables=spec.variables,
        digits=bool(spec.cells) and not spec.order,
        samples=samples,
    )


def converse(
    interview: Interview, spec: Spec, samples: Any, verify: Callable[[Law], Outcome]
) -> Outcome:
    """`verify` raises NoMap, with the reason, for a function that it rejects.

    Each retry repeats only the last reply, and the reasons for the earlier ones.
    """
    room = _LARGE if "direct" in interview.model.protocols else _SMALL
    opening, tries = _opening(spec, samples, room), interview.budget.attempts
    messages, reason = opening, ""
    told: list[str] = []
    for number in range(1, tries + 1):
        question = Question(
            tuple(messages), None, room.answer, room.temperature, thinking_tokens=room.thinking
        )
        try:
            attempt = interview.ask("direct", f"the function, try {number} of {tries}", question)
        except Spent as stop:
            raise NoMap(f"{stop}; the last function: {reason}" if reason else str(stop)) from stop
        try:
            return verify({"protocol": "direct", "reply": attempt.reply})
        except NoMap as rejection:
            reason = f"{'the reply ran out of tokens, and ' * interview.truncated}{rejection}"
            settle([attempt], REJECTED, reason)
            told.append(_UNCONFIRMED if isinstance(rejection, Unsettled) else reason)
        said = attempt.reply.rpartition("</think>")[2][-_QUOTED:].strip() or "(no answer)"
        messages = [*opening, {"role": "assistant", "content": said}]
        messages += prompt("direct_retry", reason=told[-1], earlier=told[-6:-1])
    rejected = (
        f"{tries} functions were rejected; the last" if tries > 1 else "the function was rejected"
    )
    raise NoMap(f"{rejected}: {reason}")

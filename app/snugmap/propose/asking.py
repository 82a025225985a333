"""Asks a model one small question under a schema.

A reply that contradicts the measurements is a rejected attempt, and the question is sampled
again. No reply is ever corrected.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any

from snugmap.errors import NoMap
from snugmap.propose.attempt import REJECTED, settle
from snugmap.propose.interview import Interview, prompt
from snugmap.propose.model import Question

MAX_SAMPLES = 8
_RESAMPLING_TEMPERATURE = 0.9
_TOKENS_A_FIELD = 20
_TYPES = {"integer": int, "string": str}

Fields = Mapping[str, Mapping[str, Any]]  # the schema of each key of a reply
Check = Callable[[list[Any]], bool]


class Asker:
    def __init__(self, interview: Interview) -> None:
        self._interview = interview
        self._answers: dict[str, list[Any]] = {}

    def ask(
        self,
        topic: str,
        fields: Fields,
        fits: Check,
        template: str,
        wordings: Sequence[Mapping[str, Any]],
    ) -> list[Any]:
        """The values of the fields. Samples take the wordings, all of one question, in turn.

        What the model has answered before is not asked again.
        """
        keys = [json.dumps([template, wording]) for wording in wordings]
        for key in keys:
            if key in self._answers and fits(self._answers[key]):
                return self._answers[key]
        schema = {
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }
        for sample, position in zip(range(MAX_SAMPLES), cycle(range(len(wordings)))):
            temperature = _RESAMPLING_TEMPERATURE if sample else 0.0
            messages = prompt(template, **wordings[position])
            question = Question(
                messages, schema, _TOKENS_A_FIELD * len(fields), temperature, seed=sample
            )
            attempt = self._interview.ask("guided", topic, question)
            answer = _parsed(attempt.reply, fields)
            if answer and fits(answer):
                self._answers[keys[position]] = answer
                return answer
            if answer:
                fault = "contradicts the measured points"
            elif self._interview.truncated:
                fault = "was cut short"
            else:
                fault = "is not the JSON that was asked for"
            settle([attempt], REJECTED, f"the reply {fault}")
        raise NoMap(f"none of {MAX_SAMPLES} replies gave {topic}: the last {fault}")


def _parsed(reply: str, fields: Fields) -> list[Any] | None:
    try:
        document = json.loads(reply)
        values = [document[name] for name in fields]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    types = [_TYPES[field["type"]] for field in fields.values()]
    return values if list(map(type, values)) == types else None

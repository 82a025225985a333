"""Puts templated questions to a model, within a budget, and records every exchange."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from snugmap.budget import Budget
from snugmap.errors import NoMap, Unavailable
from snugmap.propose.attempt import FAILED, REJECTED, Attempt
from snugmap.propose.model import Message, Model, Question
from snugmap.resources import resource_folder
from snugmap.run.energy import Energy

_LEAST_REPLY = 64  # tokens


class Spent(NoMap):
    """A limit of the budget is reached."""


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(resource_folder("prompts"))
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, autoescape=False)


def prompt(template: str, **context: Any) -> list[Message]:
    """A template is a conversation, in which a line `### role` opens each message."""
    text = _templates().get_template(f"{template}.j2").render(context)
    parts = re.split(r"^### (system|user|assistant)\n", text, flags=re.MULTILINE)[1:]
    return [{"role": r, "content": c.strip()} for r, c in zip(parts[::2], parts[1::2], strict=True)]


class Interview:
    """`seconds` is the time after which nothing new is asked, unless the budget has its own."""

    def __init__(
        self,
        model: Model,
        attempts: list[Attempt],
        seconds: float,
        report: Callable[[str | None], None],
        budget: Budget | None = None,
    ) -> None:
        self.model, self.attempts, self.budget = model, attempts, budget or Budget()
        self.truncated = False  # whether the last reply was cut short
        self._seconds, self._report = self.budget.seconds or seconds, report
        self._deadline = time.monotonic() + self._seconds
        self._tokens = 0
        self._energies: list[Energy] = []

    def ask(self, protocol: str, topic: str, question: Question) -> Attempt:
        """Raises Spent, where the budget does not allow the question."""
        self._report(f"asking the model for {topic}")
        shown = "\n".join(f"### {m['role']}\n{m['content']}" for m in question.messages)
        question = self._afforded(question, _estimated_tokens(shown))
        began = time.monotonic()
        try:
            reply, energy = self.model.ask(question, self._waiting)
        except Spent as stop:
            energy = Energy(None, None, "the question was cut off", time.monotonic() - began)
            attempt = Attempt("llm", energy, self.model.name, protocol, shown)
            self.attempts.append(replace(attempt, verdict=REJECTED, reason=str(stop)))
            raise
        attempt = Attempt("llm", energy, self.model.name, protocol, shown)
        self.attempts.append(attempt)
        self._energies.append(energy)
        if isinstance(reply, Unavailable):
            attempt.verdict, attempt.reason = FAILED, str(reply)
            raise reply
        attempt.reply, self.truncated = reply.text, reply.truncated
        attempt.prompt_tokens = reply.prompt_tokens
        attempt.completion_tokens = reply.completion_tokens
        self._tokens += reply.prompt_tokens or _estimated_tokens(shown)
        self._tokens += reply.completion_tokens or _estimated_tokens(reply.reasoning + reply.text)
        return attempt

    def _waiting(self) -> None:
        self._report(None)
        if self.budget.seconds:
            self._require_time()

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise Spent(f"the model's budget of {self._seconds:g} s is spent")

    def _afforded(self, question: Question, prompt_tokens: int) -> Question:
        """The question, with no more room for its reply than the budget has left."""
        self._require_time()
        if (limit := self.budget.joules) and self._energies:
            joules = [energy.joules for energy in self._energies if energy.joules is not None]
            if len(joules) < len(self._energies):
                basis = self._energies[-1].basis
                raise Spent(f"a budget of {limit:g} J cannot be kept, with no figure: {basis}")
            if sum(joules) >= limit:
                raise Spent(f"the model's budget of {limit:g} J is spent")
        if self.budget.tokens is None:
            return question
        left = self.budget.tokens - self._tokens - prompt_tokens
        if left < min(question.max_tokens, _LEAST_REPLY):
            raise Spent(f"the model's budget of {self.budget.tokens:,} tokens is spent")
        answer = min(question.max_tokens, left)
        thinking = min(question.thinking_tokens, left - answer)
        return replace(question, max_tokens=answer, thinking_tokens=thinking)


def _estimated_tokens(text: str) -> int:
    """On the high side, as lists of numbers are."""
    return len(text) // 2

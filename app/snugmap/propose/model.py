"""What snugmap needs of a language model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from snugmap.errors import Unavailable
from snugmap.run.energy import Energy, Meter

NO_MODEL = "no model: install the `model` extra, or set SNUGMAP_LLM_URL and SNUGMAP_LLM_MODEL"

Message = Mapping[str, str]  # role and content


@dataclass(frozen=True)
class Question:
    messages: Sequence[Message]
    schema: dict[str, Any] | None  # a JSON schema that the reply should follow
    max_tokens: int  # for the answer
    temperature: float
    seed: int | None = None  # below 2**31. A server repeats its reply, so vary it to resample
    thinking_tokens: int = 8192  # what a server's model may spend on reasoning, beyond max_tokens


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int | None
    completion_tokens: int | None  # reasoning included
    truncated: bool = False  # it ran out of tokens or of context
    reasoning: str = ""  # kept apart from the text


def without_thoughts(text: str) -> tuple[str, str]:
    """Splits off reasoning that was left in the text. A chat template may have opened its tag."""
    thoughts, closed, answer = text.partition("</think>")
    if not (closed or text.lstrip().startswith("<think>")):
        return text, ""
    return answer.lstrip("\n"), thoughts.strip().removeprefix("<think>").strip()


class Backend(Protocol):
    """It is made in one process, and then loaded and asked in another."""

    name: str
    protocols: tuple[str, ...]  # those to try, in order, unless the request names one

    def load(self) -> None:
        """Gets ready, so that loading is not metered as inference. Raises Unavailable."""

    def meter(self) -> Meter: ...

    def ask(self, question: Question) -> Reply:
        """Raises Unavailable."""


class Model(Protocol):
    """A back end, wherever it runs. The heartbeat is called while waiting, and may raise."""

    name: str
    protocols: tuple[str, ...]

    def load(self, heartbeat: Callable[[], None]) -> None: ...

    def ask(
        self, question: Question, heartbeat: Callable[[], None]
    ) -> tuple[Reply | Unavailable, Energy]: ...

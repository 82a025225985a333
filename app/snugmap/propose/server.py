"""A model behind any OpenAI-compatible server."""

import re
import time
from dataclasses import replace
from typing import Any

import httpx

from snugmap.errors import BadInput, Unavailable
from snugmap.propose.endpoint import MALFORMED, Endpoint, Overflow
from snugmap.propose.model import Question, Reply, without_thoughts
from snugmap.run.energy import Meter, local_server_meter, remote_server_meter
from snugmap.settings import LLM_SECONDS

_LAYOUT_TOKENS = 32  # servers let a model indent its JSON, which may double it and add these
_SHORTEST_SECRET = 8  # a shorter key is a placeholder such as "x", and may well occur in code


class ServerModel:
    protocols: tuple[str, ...] = ("direct", "guided")

    def __init__(
        self,
        url: str,
        name: str,
        key: str = "",
        seconds: float = LLM_SECONDS,
        shares_machine: bool | None = None,
    ) -> None:
        """`shares_machine` overrules the URL, which misleads for a container and for a tunnel."""
        self._endpoint = Endpoint(url, key, bool(shares_machine))
        self._metered = self._endpoint.is_local and shares_machine is not False
        if not name:
            raise BadInput("SNUGMAP_LLM_MODEL: must name one of the models at SNUGMAP_LLM_URL")
        self.name, self._seconds = name, seconds
        self._reasons = False  # whether the model has been seen to

    def load(self) -> None:
        self._endpoint.open()

    def meter(self) -> Meter:
        return local_server_meter() if self._metered else remote_server_meter()

    def ask(self, question: Question) -> Reply:
        """Under a schema a model gets room to reason only if it does, or it could ramble there."""
        deadline = time.monotonic() + self._seconds
        ample = question.max_tokens + question.thinking_tokens
        tight = min(ample, 2 * question.max_tokens + _LAYOUT_TOKENS)
        limit = tight if question.schema and not self._reasons else ample
        first = self._sample(question, limit, deadline)
        unanswered = first.truncated and bool(first.reasoning or not first.text.strip())
        self._reasons |= unanswered or bool(first.reasoning)
        if not unanswered or limit == ample:
            return first
        second = self._sample(question, ample, deadline)
        return replace(
            second,
            prompt_tokens=_sum(first.prompt_tokens, second.prompt_tokens),
            completion_tokens=_sum(first.completion_tokens, second.completion_tokens),
        )

    def _sample(self, question: Question, limit: int, deadline: float) -> Reply:
        body: dict[str, Any] = {
            "model": self.name,
            "messages": list(question.messages),
            "temperature": question.temperature,
        }
        if question.seed is not None:
            body["seed"] = question.seed
        if question.schema:
            form = {"name": "answer", "schema": question.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        try:
            response = self._endpoint.complete(body | {"max_tokens": limit}, deadline)
        except Overflow:  # vLLM refuses a limit beyond its context, and without one fills it
            response = self._endpoint.complete(body, deadline)
        reply = self._read(response)
        fenced = question.schema and re.search(r"(?s)```(?:json)?(.*?)```", reply.text)
        return replace(reply, text=fenced[1].strip()) if fenced else reply

    def _read(self, response: httpx.Response) -> Reply:
        try:
            answer = response.json()
            choice, usage = answer["choices"][0], answer.get("usage") or {}
            message = choice["message"]
            text, thoughts = without_thoughts(self._storable(message.get("content")))
            # Ollama and vLLM use the first name; llama.cpp and older vLLM, the second.
            apart = self._storable(message.get("reasoning") or message.get("reasoning_content"))
            return Reply(
                text,
                _count(usage.get("prompt_tokens")),
                _count(usage.get("completion_tokens")),
                choice.get("finish_reason") in ("length", "abort"),
                apart or thoughts,
            )
        except MALFORMED:
            told = self._endpoint.quoted(response)
        raise Unavailable(f"{self._endpoint.place} did not send a chat completion: {told}")

    def _storable(self, text: str | None) -> str:
        text = (text or "").replace("\0", "").encode(errors="replace").decode()
        return self._endpoint.masked(text, _SHORTEST_SECRET)


def _count(tokens: object) -> int | None:
    """Ollama gives 0 for what it did not count."""
    return tokens if type(tokens) is int and 0 < tokens < 2**31 else None


def _sum(one: int | None, other: int | None) -> int | None:
    return one + other if one and other else None

"""A model behind any OpenAI-compatible server."""

import socket
from typing import Any

import httpx

from snugmap.errors import BadInput, Unavailable
from snugmap.propose.model import Question, Reply
from snugmap.run.energy import Meter, local_server_meter, remote_server_meter
from snugmap.settings import is_loopback

_TIMEOUT = httpx.Timeout(600, connect=10)


class ServerModel:
    protocols: tuple[str, ...] = ("direct", "guided")

    def __init__(self, url: str, name: str, key: str = "") -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise BadInput(f"SNUGMAP_LLM_URL: {error}") from error
        if base.scheme not in ("http", "https") or not base.host:
            raise BadInput("SNUGMAP_LLM_URL: must look like http://localhost:11434/v1")
        if not name:
            raise BadInput("SNUGMAP_LLM_MODEL: must name one of the models at SNUGMAP_LLM_URL")
        if not (key.isascii() and key.isprintable()):
            raise BadInput("SNUGMAP_LLM_KEY: may hold only printable ASCII characters")
        self.name, self._base, self._key = name, base, key
        self._place = f"the model server at {base.netloc.decode()}"  # without any password
        self._local = is_loopback(base.host) or base.host in ("0.0.0.0", socket.gethostname())

    def load(self) -> None:
        path = self._base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._client = httpx.Client(
            base_url=self._base.copy_with(path=path),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            trust_env=not self._local,  # a proxy cannot reach this machine's loopback
        )

    def _quoted(self, response: httpx.Response) -> str:
        """Some servers repeat the credentials in their errors."""
        text = response.text
        sent = response.request.headers.get("authorization", "").partition(" ")[2]
        for secret in filter(None, (sent, self._base.password)):
            text = text.replace(secret, "***")
        return repr(text[:200])

    def meter(self) -> Meter:
        return local_server_meter() if self._local else remote_server_meter()

    def ask(self, question: Question) -> Reply:
        body: dict[str, Any] = {
            "model": self.name,
            "messages": list(question.messages),
            "max_tokens": question.max_tokens
            + (0 if question.schema else question.thinking_tokens),
            "temperature": question.temperature,
        }
        if question.seed is not None:
            body["seed"] = question.seed
        if question.schema:
            form = {"name": "answer", "schema": question.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        try:
            response = self._client.post("chat/completions", json=body)
        except httpx.HTTPError as error:
            raise Unavailable(
                f"{self._place} did not answer: {error or type(error).__name__}"
            ) from error
        if not response.is_success:
            raise Unavailable(
                f"{self._place} answered {response.status_code}: {self._quoted(response)}"
            )
        try:
            answer = response.json()
            choice = answer["choices"][0]
            message = choice["message"]
            thoughts = message.get("reasoning") or message.get("reasoning_content") or ""
            text, thoughts = (
                part.replace("\0", "").encode(errors="replace").decode()
                for part in (message["content"] or "", thoughts)
            )
            counts = [
                (answer.get("usage") or {}).get(f"{part}_tokens")
                for part in ("prompt", "completion")
            ]
            usage = [n if type(n) is int and 0 <= n < 2**31 else None for n in counts]
            return Reply(
                text, usage[0], usage[1], choice.get("finish_reason") == "length", thoughts
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Unavailable(
                f"{self._place} did not send a chat completion: {self._quoted(response)}"
            ) from error

"""The HTTP side of a model server: its address, its secrets, and what to do when it refuses."""

import json
import re
import socket
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any
from urllib.parse import quote, quote_plus

import httpx

from snugmap.errors import BadInput, ModelDown, Unavailable
from snugmap.settings import is_loopback

_CONNECT_SECONDS = 10
# How long to keep trying: while the model loads, while the server is busy, and after a fault.
_LOADING_SECONDS, _BUSY_SECONDS, _FAULT_SECONDS = 300, 60, 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8
_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length", re.IGNORECASE)
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Overflow(Unavailable):
    """The question, with the tokens kept for its reply, does not fit the server's context."""


def _base_of(url: str) -> httpx.URL:
    """The message does not quote the URL, which may hold a password."""
    with suppress(httpx.InvalidURL):
        base = httpx.URL(url)
        stray = "@" in base.path + base.fragment + "".join(
            base.params
        )  # a password's `/`, `#`, `?`
        if base.scheme in ("http", "https") and base.host and not stray:
            path = base.path.rstrip("/").removesuffix("/chat/completions")
            return base.copy_with(path=path or "/v1", fragment=None)
    raise BadInput("SNUGMAP_LLM_URL: must look like http://localhost:11434/v1")


def _secrets_of(base: httpx.URL, key: str) -> set[str]:
    """As they were given, and as a URL or JSON spells them. A lone user name is a token."""
    plain = {key, base.password or base.username, *(v for _, v in base.params.multi_items())}
    spellings = (str, quote_plus, partial(quote, safe=""), lambda text: json.dumps(text)[1:-1])
    return {spell(secret) for secret in plain for spell in spellings}


def _asked_pause(response: httpx.Response) -> float | None:
    """Retry-After is a number of seconds, or a date."""
    value = response.headers.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", value, re.ASCII):
        return float(value)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return mktime_tz(date) - time.time()
    return None


def _patience(response: httpx.Response) -> float:
    """With 503, llama.cpp says that it is loading, and Ollama that it is busy."""
    status, told = response.status_code, response.text.lower()
    if status == 503 and "loading" in told:
        return _LOADING_SECONDS
    if status == 429 or (status >= 500 and ("busy" in told or "retry-after" in response.headers)):
        return _BUSY_SECONDS
    return _FAULT_SECONDS if status >= 500 or status == 408 else 0


class Endpoint:
    def __init__(self, url: str, key: str, declared_local: bool) -> None:
        self._base, self._key = _base_of(url), key
        if not (key.isascii() and key.isprintable()):
            raise BadInput("SNUGMAP_LLM_KEY: may hold only printable ASCII characters")
        host = self._base.host
        self.place = f"the model server at {self._base.netloc.decode()}"  # without any password
        self.is_local = (
            declared_local or is_loopback(host) or host in ("0.0.0.0", socket.gethostname())
        )
        self._secrets = _secrets_of(self._base, key)

    def open(self) -> None:
        self._client = httpx.Client(
            base_url=self._base.copy_with(query=None),
            params=self._base.params,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            trust_env=not self.is_local,  # a proxy cannot reach what is on this machine
        )

    def masked(self, text: str, shortest: int = 1) -> str:
        """Some servers repeat the credentials."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= shortest:
                text = text.replace(secret, "***")
        return text

    def quoted(self, response: httpx.Response) -> str:
        """The server's own account of what went wrong."""
        told: Any = response.text
        with suppress(*MALFORMED):
            told = response.json()
            told = told.get("error") or told
            told = told["message"]
        return repr(self.masked(str(told).strip())[:300])

    def complete(self, body: dict[str, Any], deadline: float) -> httpx.Response:
        """Tries again while that may help, and raises Unavailable when it does not."""
        start, backoff = time.monotonic(), _FIRST_PAUSE
        while True:
            pause, sent = backoff, time.monotonic()
            try:
                response = self._post(body, deadline - sent)
            except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError) as error:
                failure, patience = self._silence(error), float(_FAULT_SECONDS)
            except httpx.HTTPError as error:
                raise self._silence(error) from None
            else:
                if response.is_success:
                    return response
                failure, patience = self._refusal(response, body["model"]), _patience(response)
                pause = max(pause, _asked_pause(response) or 0)
            start += time.monotonic() - sent  # only the pauses count against patience
            if time.monotonic() + pause > min(start + patience, deadline):
                raise failure
            time.sleep(pause)
            backoff = min(2 * backoff, _LONGEST_PAUSE)

    def _post(self, body: dict[str, Any], seconds: float) -> httpx.Response:
        timeout = httpx.Timeout(max(seconds, 0.1), connect=_CONNECT_SECONDS)
        response = self._client.post("chat/completions", json=body, timeout=timeout)
        self._secrets.add(response.request.headers.get("authorization", "").partition(" ")[2])
        return response

    def _silence(self, error: httpx.HTTPError) -> Unavailable:
        if isinstance(error, httpx.ReadTimeout):
            return Unavailable(f"{self.place} did not answer in time; raise SNUGMAP_LLM_SECONDS")
        cause = self.masked(str(error) or type(error).__name__)
        return ModelDown(f"{self.place} did not answer: {cause}")

    def _refusal(self, response: httpx.Response, model: str) -> Unavailable:
        status = response.status_code
        told = f"{self.place} answered {status}: {self.quoted(response)}"
        if status == 400 and _OVERFLOW.search(response.text):
            return Overflow(f"{told}; start it with a longer context")
        if status in (401, 403):
            told += "; check SNUGMAP_LLM_KEY"
        elif status == 404 and model in response.text:
            told += f"; set SNUGMAP_LLM_MODEL to a model that it serves{self._models()}"
        elif status in (404, 405):
            told += "; SNUGMAP_LLM_URL must be where its OpenAI API begins, which ends in /v1"
        elif (pause := _asked_pause(response)) is not None:
            told += f"; it asks for a wait of {max(pause, 0):.0f} s"
        return ModelDown(told) if _patience(response) else Unavailable(told)

    def _models(self) -> str:
        with suppress(httpx.HTTPError, *MALFORMED):
            names = [model["id"] for model in self._client.get("models").json()["data"] or ()]
            return f": {self.masked(', '.join(names))[:300] or 'it has none yet'}"
        return ""

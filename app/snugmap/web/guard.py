"""Who may call the server: anyone with the token or, without one, only this machine's programs.

A browser signs in with the token, and then shows a cookie. It would show that, or reach a local
port, on behalf of any page, so its calls must also come from one of the server's own.
"""

import hmac
import re
import time
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from snugmap.settings import is_loopback

SESSION_SECONDS = 14 * 86_400

_READS = ("GET", "HEAD")


def _is_local(request: Request) -> bool:
    """A foreign page can reach a local port by its own name, once that resolves to loopback."""
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname or "")
    return False


def is_own(request: Request) -> bool:
    """Whether nothing shows that another site's page made the call."""
    origins = [f"{scheme}://{request.headers.get('host')}" for scheme in ("http", "https")]
    site = request.headers.get("sec-fetch-site", "none")
    return request.headers.get("origin", origins[0]) in origins and site in ("same-origin", "none")


def _follows_a_link(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"


class Guard:
    def __init__(self, token: str, linkable: bool = False) -> None:
        """Any site may link to a `linkable` route, so reading one must change nothing."""
        self._token, self._linkable = token.encode(), linkable
        self.has_token = bool(token)

    def is_token(self, secret: bytes) -> bool:
        return hmac.compare_digest(secret, self._token)

    def _signed(self, end: int) -> str:
        signature = hmac.new(self._token, f"snugmap session until {end}".encode(), "sha256")
        return f"{end}.{signature.hexdigest()}"

    def session(self) -> str:
        """A cookie's value. It expires, ends when the token changes, and is no Bearer token."""
        return self._signed(int(time.time()) + SESSION_SECONDS)

    @staticmethod
    def cookie(request: Request) -> str:
        """Its name, which has the port, since all servers on a host share their cookies."""
        return "snugmap" + "".join(re.findall(r":(\d+)$", request.headers.get("host", "")))

    def has_session(self, request: Request) -> bool:
        shown = request.cookies.get(self.cookie(request), "")
        if not (found := re.fullmatch(r"(\d{1,12})\.\w+", shown, re.ASCII)):
            return False
        end = int(found[1])
        return (
            self.has_token and end > time.time() and hmac.compare_digest(shown, self._signed(end))
        )

    async def __call__(self, request: Request) -> None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if (
            self.has_token
            and scheme.lower() == "bearer"
            and self.is_token(secret.encode("latin-1"))
        ):
            return
        is_welcome = is_own(request) or (self._linkable and _follows_a_link(request))
        if not self.has_token:
            if not (is_welcome and _is_local(request)):
                cause = "without SNUGMAP_TOKEN, only this machine's own programs are served"
                raise HTTPException(403, cause)
        elif not self.has_session(request):
            cause = "send the server's token as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        elif not is_welcome or (request.method not in _READS and "origin" not in request.headers):
            raise HTTPException(403, "a signed-in browser is served only on the server's own pages")

"""The pages that need no token: signing in and out, and the API's description."""

import re

from fastapi import HTTPException, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool

from snugmap.web.dashboard.pages import page, read_form, router, see, texts
from snugmap.web.guard import SESSION_SECONDS, Guard, is_own

_MAX_BYTES = 16_384

routes = router()


def _guard_of(call: Call) -> Guard:
    if not is_own(call):
        raise HTTPException(403, "sign in and out on the server's own page")
    guard: Guard = call.app.state.guard
    return guard


@routes.get("/sign-in")
async def sign_in_page() -> Response:
    """Any page shows the form in its own place."""
    return see("/")


@routes.post("/sign-in")
async def sign_in(call: Call) -> Response:
    guard, fields = _guard_of(call), texts(await read_form(call, _MAX_BYTES))
    wanted = fields.get("next", "")
    answer = see(wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) else "/")
    if not guard.has_token:
        return answer
    if not guard.is_token(fields.get("token", "").strip().encode(errors="replace")):
        return await page(call, "sign_in.html", 401, next=wanted, error="That is not the token.")
    secure = call.headers.get("origin", "").startswith("https:")
    answer.set_cookie(
        guard.cookie(call), guard.session(), SESSION_SECONDS, secure=secure, httponly=True
    )  # SameSite is Lax, so that a link from elsewhere finds the browser signed in
    return answer


@routes.post("/sign-out")
async def sign_out(call: Call) -> Response:
    answer = see("/")
    answer.delete_cookie(_guard_of(call).cookie(call))
    return answer


@routes.get("/docs")
async def api_page(call: Call) -> Response:
    document = await run_in_threadpool(call.app.openapi)
    calls = [
        operation | {"path": path, "method": method.upper(), "tag": operation["tags"][0]}
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    schemas = document["components"]["schemas"]
    return await page(call, "api.html", calls=calls, schemas=schemas, server=str(call.base_url))

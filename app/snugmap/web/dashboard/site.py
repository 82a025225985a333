"""Adds the dashboard to the server. A new page needs its router here, and a line in NAVIGATION."""

from typing import Any

from fastapi import Depends, FastAPI, Response
from fastapi import Request as Call
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from snugmap.settings import Settings
from snugmap.web.dashboard import (
    entrance,
    forms,
    gallery,
    kernel_pages,
    map_page,
    models,
    split_page,
    work,
)
from snugmap.web.dashboard.easel import Easel
from snugmap.web.dashboard.pages import STATIC, STATIC_FOLDER, error_page
from snugmap.web.guard import Guard


def install(app: FastAPI, settings: Settings) -> None:
    app.state.guard = guard = Guard(settings.token, linkable=True)
    app.state.easel = Easel(settings.home)
    for module in (gallery, map_page, forms, kernel_pages, split_page, work, models):
        app.include_router(module.routes, dependencies=[Depends(guard)])
    app.include_router(entrance.routes)
    app.mount(STATIC, StaticFiles(directory=STATIC_FOLDER))
    as_json: Any = app.exception_handlers[HTTPException]

    async def without_a_route(call: Call, error: Exception) -> Response:
        is_browsing = "text/html" in call.headers.get("accept", "")
        if is_browsing and isinstance(error, HTTPException) and call.url.path[:4] != "/v1/":
            cause = "there is no page at this address" if error.status_code == 404 else error.detail
            return await error_page(call, error.status_code, cause)
        answer: Response = await as_json(call, error)
        return answer

    app.add_exception_handler(HTTPException, without_a_route)

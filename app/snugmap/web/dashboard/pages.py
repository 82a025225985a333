"""What all pages share: templates, headers, forms, and errors that are pages too."""

import csv
import json
from collections.abc import Callable, Coroutine, Iterable
from datetime import datetime
from http import HTTPStatus
from io import StringIO
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader
from pydantic import ValidationError
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.types import Message

from snugmap import __version__
from snugmap.errors import BadInput, SnugmapError, TooLarge
from snugmap.request import MAX_BATCH
from snugmap.store.gallery import Gallery, description, kind_of
from snugmap.web.body import Shape, read_body
from snugmap.web.context import service_of
from snugmap.web.dashboard import mathml
from snugmap.web.dashboard.subject import BLOCK_SIDES

STATIC = f"/static/{__version__}"
STATIC_FOLDER = Path(__file__).with_name("static")
NAVIGATION = {
    "/": "Gallery",
    "/catalogue": "Catalogue",
    "/new": "New map",
    "/kernels": "Kernels",
    "/splits": "Split",
    "/check": "Check",
    "/batches": "Batches",
    "/jobs": "Jobs",
    "/models": "Models",
    "/docs": "API",
}
KINDS = {
    "affine": "Affine",
    "fractal": "Fractal",
    "segments": "Packed batch",
    "curved": "Curved",
    "points": "From points",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be null
    "Cache-Control": "private, no-cache",
}
_PREFIXES = {9: "G", 6: "M", 3: "k", 0: "", -3: "m", -6: "\u00b5", -9: "n", -12: "p"}


def quantity(value: float, unit: str) -> str:
    """To three digits, with an SI prefix."""
    value = float(f"{value:.3g}")
    power = next((power for power in _PREFIXES if value >= 10.0**power), 0)
    power = min(power, 0) if unit == "s" else power
    return f"{value / 10.0**power:g}\xa0{_PREFIXES[power]}{unit}"


def _moment(when: datetime | str) -> str:
    """SQLite forgets the zone, which is UTC."""
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return f"{datetime(*when.utctimetuple()[:6]):%Y-%m-%d %H:%M} UTC"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    static=STATIC,
    version=__version__,
    navigation=NAVIGATION,
    kinds=KINDS,
    block_sides=BLOCK_SIDES,
    math=mathml,
    description=description,
    kind_of=kind_of,
)
_TEMPLATES.filters.update(number="{:,}".format, quantity=quantity, moment=_moment, json=json.dumps)


async def page(call: Call, template: str, status: int = 200, **facts: Any) -> Response:
    def render() -> bytes:
        signed_in = call.app.state.guard.has_session(call)
        known = {"path": call.url.path, "signed_in": signed_in} | facts
        return _TEMPLATES.get_template(template).render(known).encode(errors="replace")

    return HTMLResponse(await run_in_threadpool(render), status, _HEADERS)


def see(location: str) -> Response:
    return RedirectResponse(location, 303)


def gallery_of(call: Call) -> Gallery:
    return Gallery(service_of(call).engine)


async def error_page(call: Call, status: int, cause: str) -> Response:
    if status == HTTPStatus.UNAUTHORIZED:
        wanted = call.url.path + f"?{call.url.query}" * bool(call.url.query)
        answer = await page(call, "sign_in.html", status, next=wanted * (call.method == "GET"))
        answer.headers["WWW-Authenticate"] = "Bearer"
        return answer
    return await page(call, "error.html", status, title=HTTPStatus(status).phrase, cause=cause)


def _first_fault(error: ValidationError | RequestValidationError) -> BadInput:
    first = error.errors()[0]
    return BadInput(f"{first['loc'][-1]}: {first['msg']}")


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Call], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(call: Call) -> Response:
            try:
                response = await handle(call)
            except HTTPException as error:
                return await error_page(call, error.status_code, error.detail)
            except RequestValidationError as error:
                return await error_page(call, BadInput.http_status, str(_first_fault(error)))
            except SnugmapError as error:
                return await error_page(call, error.http_status, str(error))
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return answer


def router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


def with_body(call: Call, body: bytes) -> Call:
    """The same call, with another body: this is how a form reaches a REST route."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await call.receive()

    return Call(call.scope, receive)


async def read_form(call: Call, most: int) -> FormData:
    body = await read_body(call, most)
    if len(body) > most:
        raise TooLarge(f"this form takes at most {most:,} bytes; go back, and send less")
    return await with_body(call, body).form(max_files=MAX_BATCH, max_part_size=most)


def texts(form: FormData) -> dict[str, str]:
    """Without the files, and with the line ends that were typed."""
    return {k: v.replace("\r\n", "\n") for k, v in form.items() if isinstance(v, str)}


def options_of(shape: type[Shape], fields: dict[str, str], **settled: Any) -> Shape:
    chosen = {key: fields[key] for key in shape.model_fields if fields.get(key)}
    try:
        return shape.model_validate(chosen | settled)
    except ValidationError as error:
        raise _first_fault(error) from error


def download(content: str, filename: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return Response(content.encode(errors="replace"), headers=headers, media_type=media_type)


def csv_file(filename: str, rows: Iterable[Iterable[object]]) -> Response:
    """A spreadsheet would run text that opens like a formula, so an apostrophe goes before it."""

    def inert(cell: object) -> object:
        is_live = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_live else cell

    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(inert, row) for row in rows)
    return download(text.getvalue(), filename, "text/csv")

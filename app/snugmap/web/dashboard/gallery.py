"""The gallery of stored maps, the catalogue, and their thumbnails."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Response
from fastapi import Request as Call
from fastapi.concurrency import run_in_threadpool

from snugmap.domain.spec import MAX_VARIABLES
from snugmap.domain.spec_lists import spec_of_value
from snugmap.errors import BadInput, NoMap, Undecided
from snugmap.store.gallery import WITHDRAWN, catalogue
from snugmap.web.dashboard.easel import easel_of
from snugmap.web.dashboard.map_page import subject_of
from snugmap.web.dashboard.pages import KINDS, STATIC_FOLDER, gallery_of, page, router
from snugmap.web.dashboard.subject import Subject

PAGE = 24
_FILTERS: dict[str, tuple[str, dict[str, str]]] = {  # by column: a label, and the choices
    "kind": ("Any kind", KINDS),
    "axes": ("Any dimension", {str(n): f"{n}-D" for n in range(1, MAX_VARIABLES + 2)}),
    "status": (
        "Any status",
        {s: s.title() for s in ("proved", "inferred", "enumerated", WITHDRAWN)},
    ),
    "proposer": ("Any proposer", {"solver": "The solver", "llm": "A model"}),
}
_SHOWCASE: tuple[str, ...] = ("lower_triangle", "sliding_window", "tetrahedron", "gasket")
_SHOWCASE += ("menger", "document_causal", "ball", "wavefront")

routes = router()


@routes.get("/")
async def gallery_page(
    call: Call, q: str = "", number: Annotated[int, Query(alias="page", ge=1, le=10**7)] = 1
) -> Response:
    given = call.query_params
    chosen = {key: given[key] for key, (_, known) in _FILTERS.items() if given.get(key) in known}
    filters = {key: int(value) if key == "axes" else value for key, value in chosen.items()}
    search = gallery_of(call).search
    records, total = await run_in_threadpool(search, q[:200], filters, (number - 1) * PAGE, PAGE)
    return await page(
        call,
        "gallery.html",
        records=records,
        total=total,
        q=q,
        filters=_FILTERS,
        chosen=chosen,
        number=number,
        pages=-(-total // PAGE),
        query=urlencode(chosen | {"q": q}),
        showcase=[catalogue()[name] for name in _SHOWCASE],
    )


@routes.get("/catalogue")
async def catalogue_page(call: Call) -> Response:
    return await page(call, "catalogue.html", specs=catalogue().values())


async def _thumbnail(call: Call, subject: Subject) -> Response:
    try:
        drawn, seconds = await easel_of(call).thumbnail(call, subject), 7 * 86_400
    except (BadInput, NoMap, Undecided):
        drawn, seconds = (STATIC_FOLDER / "blank.svg").read_text(), 3600
    headers = {"Cache-Control": f"private, max-age={seconds}"}
    return Response(drawn, media_type="image/svg+xml", headers=headers)


@routes.get("/maps/{map_id}/thumbnail.svg")
async def map_thumbnail(call: Call, map_id: str) -> Response:
    subject = await run_in_threadpool(lambda: subject_of(gallery_of(call).entry(map_id)))
    return await _thumbnail(call, subject)


@routes.get("/catalogue/{name}/thumbnail.svg")
async def catalogue_thumbnail(call: Call, name: str) -> Response:
    return await _thumbnail(call, Subject(spec_of_value(name)))

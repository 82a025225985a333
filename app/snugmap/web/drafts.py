"""The route that drafts a spec from words."""

from fastapi import APIRouter
from fastapi import Request as Call
from pydantic import Field

from snugmap.describe import Draft, draft_spec
from snugmap.propose.words import MAX_CHARACTERS
from snugmap.web.body import json_body, read_json
from snugmap.web.checks import Line
from snugmap.web.schemas import Strict

_MAX_BYTES = 16_384


class Description(Strict):
    words: str = Field(description=f"A geometry, in at most {MAX_CHARACTERS} characters.")


routes = APIRouter(tags=["drafts"])


@routes.post("/drafts", openapi_extra=json_body(Description))
async def describe_geometry(call: Call) -> Draft:
    """Has the model draft a spec, and draws it. To confirm it, post its `spec` to /v1/maps."""
    given = await read_json(call, Description, _MAX_BYTES)
    line: Line = call.app.state.checks
    return await line.serve(
        call, lambda progress: draft_spec(call.app.state.service, given.words, progress)
    )

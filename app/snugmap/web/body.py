"""Reads the body of a call, but no more of it than can be used."""

from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from snugmap.errors import BadInput, Cancelled, TooLarge

Shape = TypeVar("Shape", bound=BaseModel)


async def read_body(call: Request, most: int) -> bytes:
    """It gives more than `most` bytes only if there are too many."""
    body = bytearray()
    try:
        async for chunk in call.stream():
            body += chunk
            if len(body) > most:
                break
    except ClientDisconnect as error:
        raise Cancelled("the client has left") from error
    return bytes(body)


async def read_json(call: Request, shape: type[Shape], most: int) -> Shape:
    body = await read_body(call, most)
    if len(body) > most:
        raise TooLarge(f"the body may have at most {most:,} bytes")
    try:
        return shape.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{str((first['loc'] or ['the body'])[0])[:40]}: {first['msg']}") from error


def json_body(shape: type[BaseModel]) -> dict[str, Any]:
    """What OpenAPI says of a body that `read_json` reads."""
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}

"""The panel of a map's or a kernel's source."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from fastapi import Request as Call

from snugmap.errors import SnugmapError
from snugmap.web.dashboard.easel import easel_of

_MOST_COLOURED = 120_000  # characters


class Target(NamedTuple):
    label: str
    lexer: str  # Pygments' name
    ending: str


async def source_panel(
    call: Call, owner: str, targets: Mapping[str, Target], read: Callable[[str], Awaitable[str]]
) -> dict[str, Any]:
    """What source.html needs. `owner` is the page's address. Only the wanted target is read."""
    lang = call.query_params.get("lang", "")
    lang = lang if lang in targets else next(iter(targets))
    facts = {"owner": owner, "targets": targets, "lang": lang}
    try:
        text = await read(lang)
    except SnugmapError as error:
        return facts | {"source_error": str(error)}
    coloured = None
    if len(text) <= _MOST_COLOURED:
        coloured = await easel_of(call).extra(call, "highlighted", text, targets[lang].lexer)
    return facts | {"source": text, "coloured": coloured}

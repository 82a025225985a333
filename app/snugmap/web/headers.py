"""Reads headers for many calls at once: all that arrive during one query share the next."""

import asyncio

from fastapi.concurrency import run_in_threadpool

from snugmap.errors import SnugmapError
from snugmap.store.maps import Maps

Found = dict[str, str | SnugmapError]


class HeaderReader:
    """It keeps no copies, so a map is never served once it has been withdrawn."""

    def __init__(self, maps: Maps) -> None:
        self._maps, self._turn = maps, asyncio.Lock()
        self._wanted: set[str] = set()
        self._next: asyncio.Task[Found] | None = None

    async def read(self, map_id: str) -> str:
        self._wanted.add(map_id)
        self._next = self._next or asyncio.create_task(self._query())
        found = (await asyncio.shield(self._next))[map_id]
        if isinstance(found, SnugmapError):
            raise found
        return found

    async def _query(self) -> Found:
        async with self._turn:
            wanted, self._wanted, self._next = self._wanted, set(), None
            return await run_in_threadpool(self._maps.sources, list(wanted))

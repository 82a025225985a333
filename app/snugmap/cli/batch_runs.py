"""The two places where a batch can run: in this process, and on a server."""

from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from snugmap.cli.common import open_service, sole_deriver
from snugmap.errors import DatabaseDown, SnugmapError
from snugmap.request import MAX_BATCH, Request
from snugmap.settings import Settings
from snugmap.store.record import Record, batch_item

if TYPE_CHECKING:
    import httpx

    from snugmap.service import Service

# An item's position, and what it has become. Each ends once.
Changes = Generator[tuple[int, Record], None, None]

_MOST_BYTES = 4 * 2**20  # of the specs that are sent at once


class LocalRun:
    """One after another, in one warm process. Run again, it resumes from the cache."""

    batch_id: str | None = None

    @cached_property
    def _service(self) -> "Service":
        return open_service()

    def changes(self, requests: Mapping[int, Request]) -> Changes:
        outcomes: dict[str, Record] = {}
        for position, request in requests.items():
            key = self._service.key(request)
            if key not in outcomes:
                yield position, batch_item(request.spec.name, "running")
                outcomes[key] = self._outcome(request, key)
            yield position, outcomes[key]

    def _outcome(self, request: Request, key: str) -> Record:
        try:
            with sole_deriver(self._service.settings, key):
                record = self._service.derive(request)
        except DatabaseDown:
            raise
        except SnugmapError as error:
            return batch_item(request.spec.name, "failed", error=error.document())
        except Exception as fault:
            cause = str(fault).strip().rpartition("\n")[2]
            own = SnugmapError(f"snugmap itself failed ({cause}); `derive` it alone to see where")
            return batch_item(request.spec.name, "failed", error=own.document())
        found = {"map_id": record["id"], "status": record["status"], "cached": record["cached"]}
        return batch_item(request.spec.name, "succeeded", **found)

    def source(self, map_id: str) -> str:
        return self._service.maps.source(map_id)


class RemoteRun:
    """What is too much for one of the server's batches is sent as several, in turn."""

    def __init__(self, client: "httpx.Client") -> None:
        self._client = client
        self.batch_id: str | None = None  # the latest

    def changes(self, requests: Mapping[int, Request]) -> Changes:
        from snugmap.cli.remote import batch_remotely

        for positions in _portions(requests):
            known: dict[int, Record] = {}
            with closing(batch_remotely(self._client, [requests[p] for p in positions])) as states:
                for batch in states:
                    self.batch_id = batch["id"]
                    for position, item in zip(positions, batch["items"], strict=True):
                        if known.get(position) != item:
                            known[position] = item
                            yield position, item

    def source(self, map_id: str) -> str:
        from snugmap.cli.remote import fetch

        return fetch(self._client, f"/v1/maps/{map_id}/source").text


def _portions(requests: Mapping[int, Request]) -> list[list[int]]:
    portions: list[list[int]] = []
    room = 0
    for position, request in requests.items():
        size = len(repr(request.spec.document()))
        if size > room or len(portions[-1]) == MAX_BATCH:
            portions.append([])
            room = _MOST_BYTES
        portions[-1].append(position)
        room -= size
    return portions


def open_run(stack: ExitStack, server: str | None) -> LocalRun | RemoteRun:
    if not server:
        return LocalRun()
    from snugmap.cli.remote import connected

    return RemoteRun(stack.enter_context(connected(server, Settings.from_environment().token)))

"""Gets the maps that a sync needs, here or from a server, in the order that the lock gives them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from snugmap import __version__
from snugmap.builds.lock import Locked, digest
from snugmap.builds.manifest import Wanted
from snugmap.cli.batch_runs import open_run
from snugmap.cli.common import open_service, sole_deriver
from snugmap.cli.output import say
from snugmap.domain.spec import read_spec
from snugmap.errors import BadInput, NoMap, NotFound, SnugmapError, Undecided
from snugmap.request import Request
from snugmap.settings import Settings
from snugmap.store.record import ACTIVE, Record

if TYPE_CHECKING:
    from snugmap.service import Service


class _Here:
    version = __version__

    @cached_property
    def _service(self) -> "Service":
        """One for all the maps, so that a model is loaded once."""
        return open_service()

    def source(self, map_id: str, lang: str) -> str | None:
        with suppress(NotFound):
            return self._service.source(map_id, lang)
        return None

    def derive(self, request: Request, lang: str) -> tuple[Record, str]:
        with sole_deriver(self._service.settings, self._service.key(request)):
            record = self._service.derive(request)
        return record, self._service.source(record["id"], lang)


class _Server:
    def __init__(self, url: str) -> None:
        self._url, self._token = url, Settings.from_environment().token

    @cached_property
    def version(self) -> str:
        from snugmap.cli.remote import connected, fetch

        with connected(self._url, self._token) as client:
            return str(fetch(client, "/healthz").json()["version"])

    def source(self, map_id: str, lang: str) -> str | None:
        from snugmap.cli.remote import connected

        with connected(self._url, self._token) as client:
            answer = client.get(f"/v1/maps/{map_id}/source", params={"lang": lang})
        return answer.text if answer.is_success else None  # deriving it names any other cause

    def derive(self, request: Request, lang: str) -> tuple[Record, str]:
        from snugmap.cli.remote import derive_remotely

        record, texts = derive_remotely(self._url, self._token, request, [f"source?lang={lang}"])
        return record, texts[0]


class Supply:
    def __init__(self, server: str | None) -> None:
        self._server, self._origin = server, _Server(server) if server else _Here()

    def prepare(self, maps: Sequence[Wanted]) -> None:
        """Has a server's workers derive these side by side, so that they are then found cached."""
        batches: dict[object, dict[int, Request]] = defaultdict(dict)
        for position, request in enumerate(map(Wanted.request, maps if self._server else ())):
            batches[request.bits, request.tile, request.proposer][position] = request
        for requests in (batch for batch in batches.values() if len(batch) > 1):
            with (
                ExitStack() as stack,
                closing(open_run(stack, self._server).changes(requests)) as changes,
            ):
                for _, item in changes:
                    if not item["cached"]:
                        state = item["stage"] if item["state"] in ACTIVE else item["state"]
                        say(state and f"{item['name']}: {state}")

    def _current(self, request: Request, lang: str) -> tuple[Record, str]:
        """Not what an earlier version left in the cache, which nobody could derive again."""
        record, source = self._origin.derive(request, lang)
        outdated = record["version"] != self._origin.version or record["status"] == "enumerated"
        if record["cached"] and outdated:
            return self._origin.derive(replace(request, refresh=True), lang)
        return record, source

    def _versions(
        self, request: Request, lang: str, pinned: dict[str, Any]
    ) -> Iterator[tuple[Record, str]]:
        """The maps of a pinned spec: as it was asked for, if it still resolves so; and itself."""
        with suppress(BadInput, NoMap, Undecided):
            record, source = self._current(request, lang)
            if _resolved(record) == pinned:
                yield record, source
            else:
                say(f"{request.spec.name}: keeping its locked order, which --reorder would drop")
        if "function" not in pinned:  # a model's own function is no spec
            spec = read_spec(pinned)
            proposer = "solver" if spec.law else request.proposer
            yield self._current(replace(request, spec=spec, proposer=proposer), lang)

    def restore(self, wanted: Wanted, locked: Locked) -> bytes:
        """The locked bytes, and no others."""
        lang, name = wanted.recipe.lang, wanted.recipe.name
        say(f"{name}: restoring")
        stored = self._origin.source(locked.id, lang)
        if stored and digest(stored.encode()) == locked.sha256:
            return stored.encode()
        request = replace(wanted.request(), proposer=locked.author)
        cause = f"snugmap {self._origin.version} derives others"
        try:
            for _, source in self._versions(request, lang, locked.spec):
                # Often a release changes nothing in a map but the version that it states.
                stated = rf"\g<1>{locked.snugmap}. "
                content = re.sub(r"(Generated by snugmap )\S+\. ", stated, source).encode()
                if digest(content) == locked.sha256:
                    return content
        except SnugmapError as error:
            cause = f"deriving it failed: {error}"
        raise SnugmapError(
            f"the locked bytes cannot be had: the cache has no map {locked.id} with them, and "
            f"{cause}. Restore the file from version control, or sync with a server that has that "
            f"map, or with snugmap {locked.snugmap}; or take new code in the same order, with "
            f"`sync --update --only {name}`"
        )

    def derive(self, wanted: Wanted, earlier: Locked | None) -> tuple[Locked, bytes]:
        request, lang, name = wanted.request(), wanted.recipe.lang, wanted.recipe.name
        say(None if self._server else f"{name}: deriving")
        if earlier and earlier.recipe.input == wanted.recipe.input:
            found = next(self._versions(request, lang, earlier.spec | {"name": name}), None)
            if not found:
                raise NoMap(
                    "its locked law is a model's own function, which the model did not write "
                    f"again; `sync --reorder --only {name}` takes another"
                )
        else:
            found = self._current(request, lang)
            if earlier and request.spec.any_order:
                found = self._in_earlier_order(request, lang, found, earlier)
        record, content = found[0], found[1].encode()
        locked = Locked(
            wanted.output,
            wanted.recipe,
            id=record["id"],
            status=record["status"],
            author=record["proposer"],
            snugmap=record["version"],
            sha256=digest(content),
            spec=_resolved(record),
        )
        return locked, content

    def _in_earlier_order(
        self, request: Request, lang: str, found: tuple[Record, str], earlier: Locked
    ) -> tuple[Record, str]:
        """An edited spec that takes any order keeps the locked one, if that still applies."""
        spec, order = _resolved(found[0]), earlier.spec.get("order", [])
        if spec.get("vars") == earlier.spec.get("vars") and spec.get("order", []) != order:
            with suppress(BadInput, NoMap):
                ordered = read_spec(spec | {"order": order})
                return self._current(replace(request, spec=ordered), lang)
        return found


def _resolved(record: Record) -> dict[str, Any]:
    document: dict[str, Any] = record.get("law") or record["spec"]
    return document


def keeps_order(before: Locked, after: Locked) -> bool:
    """Whether each index is known to name the same point."""
    if before.spec | {"name": ""} == after.spec | {"name": ""}:
        return True
    from snugmap.verifier import examine

    with suppress(SnugmapError):
        new, old = read_spec(after.spec), read_spec(before.spec)
        return examine(new, "first_equivalent", [old]) is not None
    return False

"""The headers of a batch, as files."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import chain
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from snugmap.errors import Unavailable, Unfinished
from snugmap.store.record import Record

Source = Callable[[str], str]  # a header, by its map's id


def _file_names(batch: Record) -> dict[str, str]:
    """By map id. Maps whose names are equal, whatever the case, are told apart by their ids."""
    stems = {
        item["map_id"]: item["name"] for item in batch["items"] if item["state"] == "succeeded"
    }
    uses = Counter(stem.lower() for stem in stems.values())
    return {
        map_id: f"{stem}.h" if uses[stem.lower()] == 1 else f"{stem}-{map_id}.h"
        for map_id, stem in stems.items()
    }


def batch_files(batch: Record, source: Source) -> Iterator[tuple[str, str]]:
    """The name and the text of each."""
    if not batch["done"]:
        raise Unfinished("the batch is not done; wait for it, or cancel what is left")
    for map_id, name in _file_names(batch).items():
        if not re.fullmatch(r"\w+(-\w+)?\.h", name, re.ASCII):  # a server chose it
            raise Unavailable(f"{name[:80]!r} cannot be the name of a header")
        yield name, source(map_id)


def zipped(batch: Record, source: Source) -> bytes:
    """With `index.json`, which lists the items. Equal results give equal bytes."""
    names = _file_names(batch)
    index = [
        {key: item[key] for key in ("name", "state", "map_id", "status", "error")}
        | {"file": names.get(item["map_id"])}
        for item in batch["items"]
    ]
    archive = BytesIO()
    with ZipFile(archive, "w") as folder:
        listing = ("index.json", json.dumps(index, indent=2) + "\n")
        for name, text in chain(batch_files(batch, source), [listing]):
            member = ZipInfo(name)
            member.external_attr = 0o644 << 16
            folder.writestr(member, text, ZIP_DEFLATED)
    return archive.getvalue()

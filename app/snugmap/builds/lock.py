"""The lock: the bytes that each output has, and the order that its map has."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from snugmap.builds.manifest import Recipe
from snugmap.builds.paths import naming, output_path, read_toml
from snugmap.domain.fields import as_list, as_table, repeats
from snugmap.domain.names import shown
from snugmap.errors import BadInput
from snugmap.request import MAX_BATCH

FORMAT = 1

_MAX_BYTES = 64 * 2**20
_OPENING = f"# Written by `snugmap sync`. Commit it, and do not edit it.\nformat = {FORMAT}\n"
_PATTERNS = {
    "output": r".+",
    "name": r"\w+",
    "input": r"(catalogue|spec):\w+",
    "tile": r"[\dx]*",
    "lang": r"c|python|triton",
    "proposer": r"auto|llm|solver",
    "id": r"[0-9a-f]{20}",
    "status": r"[a-z]+",
    "author": r"llm|solver",
    "snugmap": r"[\w.+]+",
    "sha256": r"[0-9a-f]{64}",
}


@dataclass(frozen=True)
class Locked:
    output: str
    recipe: Recipe
    id: str
    status: str
    author: str  # the proposer whose map was served
    snugmap: str  # the version that derived it
    sha256: str
    spec: dict[str, Any]  # with nothing left to read, choose or infer, so it fixes the order


def digest(content: bytes) -> str:
    """The same in a checkout that converts line ends."""
    return sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def read_lock(path: Path) -> dict[str, Locked]:
    """By output."""
    with naming(path):
        if not path.exists():
            return {}
        document = read_toml(path, _MAX_BYTES)
        if (found := document.get("format")) != FORMAT:
            remedy = "upgrade snugmap" if found else "restore it from version control"
            raise BadInput(f"is not a lock of format {FORMAT}; {remedy}")
        entries = as_table(document, "the lock", ("format", "maps")).get("maps", [])
        maps = []
        for number, entry in enumerate(as_list(entries, "maps", 0, MAX_BATCH), 1):
            with naming(f"map {number} is damaged, so restore the lock from version control"):
                maps.append(_locked(entry, path.parent))
        if repeated := repeats([each.output for each in maps]):
            raise BadInput(f"{repeated[0]} is locked twice; remove one of the two")
    return {each.output: each for each in maps}


def _locked(entry: object, folder: Path) -> Locked:
    keys = as_table(entry, "it", (*_PATTERNS, "bits", "spec"))
    valid = {
        key: isinstance(keys.get(key), str) and bool(re.fullmatch(pattern, keys[key], re.ASCII))
        for key, pattern in _PATTERNS.items()
    }
    valid |= {"bits": keys.get("bits") in (32, 64), "spec": _is_spec(keys.get("spec"))}
    for key in (key for key in valid if not valid[key]):
        raise BadInput(f"{key}: cannot be {shown(keys[key]) if key in keys else 'missing'}")
    recipe = Recipe(*map(keys.pop, Recipe._fields))
    return Locked(output_path(keys.pop("output"), folder), recipe, **keys)


def _is_spec(document: object) -> bool:
    """It is read in full only when it is needed: most syncs have nothing to derive."""
    return isinstance(document, dict) and not {"where", "fractal", "law"}.isdisjoint(document)


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(toml_lines(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", r"\u007f")


def toml_lines(table: dict[str, Any]) -> list[str]:
    return [
        f"{key if key.isascii() and key.isidentifier() else toml_value(key)} = {toml_value(value)}"
        for key, value in table.items()
        if value is not None
    ]


def lock_text(maps: Iterable[Locked]) -> str:
    """Sorted by output, with one fact a line."""
    sections = [_OPENING]
    for each in sorted(maps, key=lambda each: each.output):
        facts = {"output": each.output} | each.recipe._asdict() | vars(each) | {"recipe": None}
        sections.append("\n".join(["[[maps]]", *toml_lines(facts), ""]))
    return "\n".join(sections)

"""Reads many specs at once. One that is bad becomes an error in its place, and spoils no other."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.fields import unique_keys
from snugmap.domain.spec import Spec, load_spec, parse_spec, spec_of_file
from snugmap.errors import BadInput, TooLarge

MAX_LIST_BYTES = 8 * 2**20
MAX_LISTED = 10_000
SPEC_SUFFIXES = (".json", ".toml", ".jsonl", ".ndjson", ".csv")

_A_LIST = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*[{"]|\{\s*"specs"\s*:)')
_LINES = re.compile(rb"(\xef\xbb\xbf)?\s*\{.*\}[ \t]*[\r\n]\s*\{")


class Entry(NamedTuple):
    origin: str  # where it was found, for a person to read
    spec: Spec | BadInput


def entry(origin: str, read: Callable[..., Spec], *arguments: Any) -> Entry:
    try:
        return Entry(origin, read(*arguments))
    except BadInput as error:
        return Entry(origin, error)


@cache
def _named(name: str) -> Spec:
    with suppress(KeyError):
        return load_spec(catalogue_files()[name])
    raise BadInput(f"spec: {name[:40]!r} is not a name from the catalogue")


def spec_of_value(value: object, folder: Path | None = None) -> Spec:
    """From decoded JSON: a spec, or a name from the catalogue."""

    def refuse(error: BadInput) -> None:
        raise error

    if isinstance(value, str):
        return _named(value)
    if not isinstance(value, dict | BadInput):
        raise BadInput("must be a spec, or a name from the catalogue")
    try:
        return parse_spec(json.dumps(value, default=refuse).encode(), folder)
    except RecursionError as error:
        raise BadInput("the spec is nested too deeply") from error


def _table(pairs: list[tuple[str, Any]]) -> dict[str, Any] | BadInput:
    try:
        return unique_keys(pairs)
    except BadInput as error:
        return error


def _decoded(data: bytes) -> Any:
    try:
        return json.loads(data.decode("utf-8-sig"), object_pairs_hook=_table, strict=False)
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from error
    except RecursionError as error:
        raise BadInput("it is nested too deeply") from error


def _within(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLarge(f"a list of specs may have at most {most:,} {what}")


def read_list(
    data: bytes, origin: str = "", folder: Path | None = None, most: int = MAX_LISTED
) -> list[Entry]:
    """JSON: `{"specs": [...]}`, or the list alone."""
    _within(len(data), MAX_LIST_BYTES, "bytes")
    document = _decoded(data)
    values = (
        document["specs"] if isinstance(document, dict) and [*document] == ["specs"] else document
    )
    if not isinstance(values, list):
        raise BadInput('a list of specs must look like {"specs": [...]}, with no other key')
    _within(len(values), most, "specs")
    return [entry(f"{origin}[{n}]", spec_of_value, each, folder) for n, each in enumerate(values)]


def read_lines(data: bytes, origin: str, folder: Path | None = None) -> list[Entry]:
    """JSON Lines. A line may also be a bare name from the catalogue, a comment or empty."""
    _within(len(data), MAX_LIST_BYTES, "bytes")
    if b"\0" in data[:4]:
        raise BadInput("it is not UTF-8; save it as UTF-8")

    def read(line: bytes) -> Spec:
        value = line.decode() if re.fullmatch(rb"\w+", line) else _decoded(line.removesuffix(b","))
        return spec_of_value(value, folder)

    numbered = enumerate(map(bytes.strip, data.removeprefix(b"\xef\xbb\xbf").splitlines()), 1)
    lines = [
        (n, line) for n, line in numbered if line and not line.startswith((b"#", b"//", b"```"))
    ]
    _within(len(lines), MAX_LISTED, "specs")
    return [entry(f"{origin}:{number}", read, line) for number, line in lines]


def entries_of_file(name: PurePath, data: bytes, folder: Path | None = None) -> list[Entry]:
    """One spec in any form, a JSON list of specs, or JSON Lines."""
    try:
        if _A_LIST.match(data):
            return read_list(data, str(name), folder)
        if name.suffix.lower() in (".jsonl", ".ndjson") or _LINES.match(data):
            return read_lines(data, str(name), folder)
    except BadInput as error:
        return [Entry(str(name), error)]
    return [entry(str(name), spec_of_file, name, data, folder)]


def entries_at(path: Path) -> Iterator[Entry]:
    """Of a file; or of a folder's own files that are named like specs, sorted by name."""
    try:
        if path.is_dir():
            for inner in sorted(path.iterdir()):
                is_spec = inner.suffix.lower() in SPEC_SUFFIXES and not inner.name.startswith(".")
                yield from entries_at(inner) if is_spec and not inner.is_dir() else ()
            return
        with path.open("rb") as file:
            data = file.read(MAX_LIST_BYTES + 1)
    except OSError as error:
        yield Entry(str(path), BadInput(error.strerror))
    else:
        yield from entries_of_file(path, data, path.parent)

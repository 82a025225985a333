"""Reads a project's TOML files, and keeps the outputs that they name inside it and apart."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from snugmap.errors import BadInput, SnugmapError, TooLarge


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Puts a place in front of any error's message."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"{place}: {error.strerror}") from error
    except SnugmapError as error:
        raise type(error)(f"{place}: {error}") from error


def read_toml(path: Path, most: int) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(most + 1)
    if len(data) > most:
        raise TooLarge(f"may have at most {most:,} bytes")
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")).replace("\xa0", " ")
        if re.search(r"(?m)^<{7} ", text):
            raise BadInput("has the marks of a merge conflict; settle it, and then sync")
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise BadInput(f"byte {error.start} is not UTF-8; save it as UTF-8") from error
    except ValueError as error:
        raise BadInput(f"not valid TOML: {error}") from error
    except RecursionError as error:
        raise BadInput("is nested too deeply") from error


def output_path(text: str, folder: Path) -> str:
    """In one standard spelling. It stays inside the folder, through any symbolic link too."""
    path = PurePosixPath(text)
    if not text.isprintable() or re.search(r'[\\:*?"<>|{}]', text) or len(text) > 1024:
        raise BadInput(f"output: {text[:80]!r} must be a plain path, with / between its folders")
    inside = Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))
    if not inside or not path.name or path.is_absolute() or ".." in path.parts:
        raise BadInput(f"output: {text} must be a relative path within the manifest's folder")
    if ".git" in map(str.lower, path.parts):
        raise BadInput(f"output: {text} is among git's own files")
    return str(path)


def _place(path: Path) -> PurePosixPath:
    """As a file system that ignores case sees it."""
    return PurePosixPath(unicodedata.normalize("NFC", os.path.realpath(path)).casefold())


def require_apart(outputs: Iterable[str], inputs: Iterable[Path], folder: Path) -> None:
    files = {_place(path): path.name for path in inputs}
    folders = {parent: name for place, name in files.items() for parent in place.parents}
    for output in outputs:
        place = _place(folder / output)
        rivals = (folders.get(place), *map(files.get, (place, *place.parents)))
        if rival := next(filter(None, rivals), None):
            raise BadInput(
                f"output: {output} collides with {rival}; each map needs a file of its own, "
                "and case does not tell files apart"
            )
        files[place] = output
        folders |= dict.fromkeys(place.parents, output)

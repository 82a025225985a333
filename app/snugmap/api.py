"""snugmap from Python, with no server.

Each call runs the command line, so solvers never load into the caller's process, and a script
needs no `if __name__ == "__main__"` guard.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from snugmap.cli.output import write
from snugmap.domain.tiling import tile_text
from snugmap.errors import BadInput, SnugmapError, Undecided
from snugmap.settings import Settings

Geometry = str | os.PathLike[str] | Mapping[str, Any]
Tile = str | Sequence[int]
Size = int | Sequence[int]  # a parameter's value, or its segments' lengths

_ERRORS: dict[int, type[SnugmapError]] = {2: BadInput, 3: Undecided}


def _command(name: str, spec: str | bytes, *options: str) -> str:
    """`spec` is a name or a path, or the bytes of a document."""
    with TemporaryDirectory() as folder:
        if isinstance(spec, bytes):
            (path := Path(folder, "spec.json")).write_bytes(spec)
            spec = str(path)
        command = [sys.executable, "-P", "-m", "snugmap", name, *options, "--", spec]
        plain = os.environ | {"TYPER_USE_RICH": "0"}  # so that a bad option's cause is one line
        done = subprocess.run(command, capture_output=True, text=True, check=False, env=plain)
    if done.returncode:
        cause = re.split(r"(?m)^(?:snugmap|Error): ", done.stderr.strip())[-1]
        raise _ERRORS.get(done.returncode, SnugmapError)(cause.replace(f"{folder}/spec.json: ", ""))
    return done.stdout


def _joined(size: Size) -> str:
    if isinstance(size, str) or not isinstance(size, Iterable):
        return str(size)
    return ",".join(map(str, size))


@cache
def _imported(source: str, home: Path) -> ModuleType:
    """From a file, since Triton reads its functions' source."""
    path = home / "modules" / f"snugmap_{sha256(source.encode()).hexdigest()[:20]}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, source)
    location = spec_from_file_location(path.stem, path)
    assert location and location.loader
    sys.modules[path.stem] = module = module_from_spec(location)
    location.loader.exec_module(module)
    return module


@dataclass(frozen=True)
class Map:
    """A verified map. `record` is what `derive --json` prints."""

    record: dict[str, Any]
    _spec: str | bytes
    _proposer: str

    def source(self, lang: str = "c") -> str:
        return _source(self.record["id"], lang, Settings.from_environment().database_url)

    def module(self, lang: str = "python") -> ModuleType:
        """The `python` or `triton` source, imported."""
        if lang == "c":
            raise BadInput("lang: a header cannot be imported; use python or triton")
        return _imported(self.source(lang), Settings.from_environment().home)

    def _measured(self, command: str, options: Sequence[str], size: Mapping[str, Size]) -> Any:
        sizes = [f"--size={name}={_joined(value)}" for name, value in size.items()]
        return json.loads(_command(command, self._spec, "--json", *options, *sizes))

    def bench(self, *options: str, **size: Size) -> Any:
        """What `snugmap bench --json` prints with these options."""
        own = [f"--bits={self.record['bits']}", f"--proposer={self._proposer}"]
        return self._measured("bench", [*own, *options], size)

    def tune(self, *options: str, **size: Size) -> Any:
        """What `snugmap tune --json` prints with these options."""
        return self._measured("tune", options, size)


@cache
def _source(map_id: str, lang: str, database: str) -> str:
    return _command("source", map_id, f"--lang={lang}")


@cache
def _record(spec: str | bytes, options: tuple[str, ...], settings: Settings) -> str:
    return _command("derive", spec, "--json", *options)


def _listed(value: Any) -> Any:
    """An array or its scalar, as JSON can hold it."""
    if not hasattr(value, "tolist"):
        raise BadInput(f"spec: a {type(value).__name__} has no place in one")
    return value.tolist()


def _sides(tile: Tile) -> str:
    if not isinstance(tile, Iterable):
        raise BadInput(f"tile: {tile!r} must be one side for each coordinate, as in (128, 64)")
    return tile if isinstance(tile, str) else tile_text(tuple(tile))


def derive(
    spec: Geometry,
    *,
    bits: int = 64,
    tile: Tile = "",
    proposer: str = "solver",
    refresh: bool = False,
) -> Map:
    """`spec` is a catalogue name, a file, or a spec as a dictionary."""
    options = (
        f"--bits={bits}",
        f"--tile={_sides(tile)}",
        f"--proposer={proposer}",
        *["--refresh"] * refresh,
    )
    given = (
        json.dumps(dict(spec), default=_listed).encode()
        if isinstance(spec, Mapping)
        else os.fspath(spec)
    )
    if refresh or isinstance(given, str):  # a file may have changed
        _record.cache_clear()
    return Map(json.loads(_record(given, options, Settings.from_environment())), given, proposer)


def block_mask(
    spec: Geometry,
    q_len: int,
    kv_len: int,
    /,
    *,
    tile: Tile = (128, 128),
    device: Any = "cpu",
    **size: int,
) -> Any:
    """FlexAttention's BlockMask for one size of a geometry over (query, key).

    The Q and V of a `mask` spec are the two lengths, unless they are given or fixed.
    """
    if not _sides(tile):
        raise BadInput("tile: a BlockMask needs two sides, as in (128, 128)")
    found = derive(spec, tile=tile)
    if "mask" in found.record.get("given", {}):
        free = found.record["spec"].get("params", ())
        fixed = found.record["spec"].get("fix", {})
        lengths = {"Q": q_len, "V": kv_len}
        size = {n: value for n, value in lengths.items() if n in free and n not in fixed} | size
    return found.module().Tiles(**size).block_mask(q_len, kv_len, device)

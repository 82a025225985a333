"""The manifest: which maps a project wants, and where."""

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from snugmap.builds.paths import naming, output_path, read_toml, require_apart
from snugmap.domain.fields import as_list, as_string, as_table
from snugmap.domain.names import shown
from snugmap.domain.spec import Spec, load_spec, read_spec
from snugmap.domain.spec_lists import spec_of_value
from snugmap.domain.tiling import read_tile, tile_text
from snugmap.errors import BadInput
from snugmap.request import MAX_BATCH, PROPOSERS, Request

MANIFEST_NAME = "snugmap.toml"
MAX_MANIFEST_BYTES = 2**20

_SUFFIXES = {"c": ".h", "python": ".py", "triton": "_triton.py"}
# Only the solver gives the same bytes everywhere, so it is the default here.
_DEFAULTS = {"bits": 64, "tile": "", "lang": "c", "proposer": "solver", "output": "./"}


class Recipe(NamedTuple):
    """What was asked for. While it stays the same, so do a map's bytes."""

    name: str
    input: str  # a name from the catalogue, or a hash of the spec without its name
    bits: int
    tile: str
    lang: str
    proposer: str


@dataclass(frozen=True)
class Wanted:
    output: str
    recipe: Recipe
    spec: Spec

    def request(self) -> Request:
        recipe = self.recipe
        return Request(self.spec, recipe.bits, recipe.proposer, tile=read_tile(recipe.tile))


def lock_path(manifest: Path) -> Path:
    return manifest.with_suffix(".lock")


def read_manifest(path: Path) -> list[Wanted]:
    inputs = [path, lock_path(path)]
    with naming(path):
        keys = as_table(read_toml(path, MAX_MANIFEST_BYTES), "the manifest", (*_DEFAULTS, "maps"))
        if "maps" not in keys:
            raise BadInput('maps: missing; add [[maps]], and under it spec = "lower_triangle"')
        entries = as_list(keys.pop("maps"), "maps, each under [[maps]]", 0, MAX_BATCH)
        defaults = _DEFAULTS | _options(keys)
        wanted = []
        for number, entry in enumerate(entries, 1):
            with naming(f"map {number}"):
                wanted.append(_wanted(entry, defaults, path.parent, inputs))
        require_apart((each.output for each in wanted), inputs, path.parent)
    return wanted


def _choice(value: object, place: str, choices: tuple[str, ...]) -> str:
    if (text := str(value).strip().lower()) not in choices:
        raise BadInput(f"{place}: must be one of {', '.join(choices)}, not {shown(value)}")
    return text


def _options(keys: dict[str, Any]) -> dict[str, Any]:
    """Those that are set."""
    given = _DEFAULTS | keys
    tile = given["tile"]
    tile = "x".join(map(str, tile)) if isinstance(tile, list) else str(tile)
    options = {
        "bits": int(_choice(given["bits"], "bits", ("32", "64"))),
        "tile": tile_text(read_tile(tile.strip())),
        "lang": _choice(given["lang"], "lang", tuple(_SUFFIXES)),
        "proposer": _choice(given["proposer"], "proposer", PROPOSERS),
        "output": as_string(given["output"], "output").strip(),
    }
    return {key: options[key] for key in keys}


def _wanted(entry: object, defaults: dict[str, Any], folder: Path, inputs: list[Path]) -> Wanted:
    table = {"spec": entry} if isinstance(entry, str) else entry
    if not isinstance(table, dict):
        raise BadInput("must be a table, a spec's file or a name from the catalogue")
    keys = as_table(table, "it", tuple(key.strip().lower() for key in table))
    options = defaults | _options({key: keys.pop(key) for key in _DEFAULTS if key in keys})
    spec, origin = _spec(keys, folder, inputs)
    output = options.pop("output")
    if output.endswith("/") or not PurePosixPath(output).suffix:
        output = str(PurePosixPath(output, spec.name + _SUFFIXES[options["lang"]]))
    return Wanted(output_path(output, folder), Recipe(spec.name, origin, **options), spec)


def _spec(keys: dict[str, Any], folder: Path, inputs: list[Path]) -> tuple[Spec, str]:
    """Also gives a recipe's `input`. A spec's file is added to `inputs`."""
    named = ""
    if not keys:
        raise BadInput("spec: missing; give a spec's file, or a name from the catalogue")
    if "spec" not in keys:
        spec = read_spec(keys, folder)
    else:
        given = as_table(keys, "beside its options, it", ("spec", "name"))["spec"]
        if not isinstance(given, str):
            spec = read_spec(given, folder)
        elif re.fullmatch(r"\w*", given := given.strip()):
            spec, named = spec_of_value(given), f"catalogue:{given}"
        else:
            inputs.append(folder / given)
            spec = load_spec(folder / given)
        if "name" in keys:
            spec = read_spec(spec.document() | {"name": keys["name"]})
    digest = sha256(json.dumps(spec.document() | {"name": ""}).encode()).hexdigest()
    return spec, named or f"spec:{digest[:32]}"

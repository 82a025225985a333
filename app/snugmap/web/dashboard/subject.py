"""What a picture is of, and how it is to be shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from snugmap.domain.spec import Spec
from snugmap.domain.tiling import Tile
from snugmap.errors import BadInput

BLOCK_SIDES = (2, 4, 8, 16)
_SIZE = "size."
_MAX_SEGMENTS = 64


@dataclass(frozen=True)
class Subject:
    spec: Spec
    limits: Mapping[str, Sequence[int]] = field(default_factory=dict)
    tile: Tile = ()
    function: str = ""  # a law that is a model's own code


@dataclass(frozen=True)
class View:
    wishes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    slices: bool = False
    tiles: bool = False
    block: int = 0  # its side; 0 for the usual one
    still: bool = False  # also as SVG, for a browser without scripts

    @staticmethod
    def of(fields: Mapping[str, str], still: bool) -> "View":
        wishes = {}
        for key, text in fields.items():
            if not key.startswith(_SIZE) or not (words := text.replace(",", " ").split()):
                continue
            name = key.removeprefix(_SIZE)[:64]
            if len(words) > _MAX_SEGMENTS:
                raise BadInput(f"{name}: at most {_MAX_SEGMENTS} segments can be drawn")
            if not all(re.fullmatch(r"-?\d{1,9}", word, re.ASCII) for word in words):
                raise BadInput(f"{name}: must be a whole number of at most nine digits")
            wishes[name] = list(map(int, words))
        block = next((side for side in BLOCK_SIDES if fields.get("block") == str(side)), 0)
        return View(wishes, fields.get("as") == "slices", fields.get("of") == "tiles", block, still)

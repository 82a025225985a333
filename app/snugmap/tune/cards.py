"""What the model needs to know of a GPU."""

import re
import tomllib
from dataclasses import MISSING, dataclass, fields
from pathlib import Path

from snugmap.errors import BadInput
from snugmap.run.devices import Gpu


@dataclass(frozen=True)
class Card:
    name: str
    architecture: int  # as in 90 for sm_90
    processors: int
    gigahertz: float
    gigabytes_a_second: float
    resident_threads: int = 2048  # on one processor, as are the next two
    resident_blocks: int = 32
    registers: int = 65_536


# From NVIDIA's data sheets, with the boost clock.
CARDS = {
    "h100": Card("H100 SXM", 90, 132, 1.98, 3350),
    "h200": Card("H200 SXM", 90, 132, 1.98, 4800),
    "a100": Card("A100 SXM 80GB", 80, 108, 1.41, 2039),
    "rtx4090": Card("RTX 4090", 89, 128, 2.52, 1008, 1536, 24),
}
_MAX_BYTES = 4096
_LINE = re.compile(r"[^\x00-\x1f\x7f-\x9f]+")
# Wide enough for any card, and narrow enough to catch another unit, as megahertz for gigahertz.
_RANGES = {
    "architecture": (50, 999),
    "processors": (1, 4096),
    "gigahertz": (0.1, 10),
    "gigabytes_a_second": (10, 100_000),
    "resident_threads": (256, 4096),
    "resident_blocks": (4, 256),
    "registers": (8192, 262_144),
}


def card_of(gpu: Gpu) -> Card:
    facts, attributes = gpu.properties, gpu.attributes
    return Card(
        gpu.name,
        facts["major"] * 10 + facts["minor"],
        facts["multiProcessorCount"],
        attributes["ClockRate"] / 1e6,
        attributes["MemoryClockRate"] * attributes["GlobalMemoryBusWidth"] / 4e6,
        facts["maxThreadsPerMultiProcessor"],
        facts["maxBlocksPerMultiProcessor"],
        facts["regsPerMultiprocessor"],
    )


def read_card(given: str) -> Card:
    """A name, or the path of a TOML file with the fields of a Card."""
    if known := CARDS.get(re.sub(r"[ _-]", "", given.lower())):
        return known
    try:
        with Path(given).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError(f"has more than {_MAX_BYTES:,} bytes")
        written = tomllib.loads(content.decode("utf-8-sig"))
        document = {key.lower(): value for key, value in written.items()}
        if len(document) < len(written):
            raise ValueError("has a key twice")
    except OSError as error:
        names = ", ".join(CARDS)
        raise BadInput(
            f"--device {given[:200]}: {error.strerror}, and not one of cpu, {names}"
        ) from error
    except ValueError as error:
        raise BadInput(f"--device {given}: {error}") from error
    kinds = {field.name: field.type for field in fields(Card)}
    needed = [field.name for field in fields(Card) if field.default is MISSING]
    if unknown := [key for key in document if key not in kinds]:
        raise BadInput(f"--device {given}: {unknown[0][:40]!r} must be one of {', '.join(kinds)}")
    if missing := [name for name in needed if name not in document]:
        raise BadInput(f"--device {given}: must have {', '.join(missing)}")
    if not isinstance(document["name"], str) or not _LINE.fullmatch(document["name"]):
        raise BadInput(f"--device {given}: name must be a line of text")
    for key, (low, high) in _RANGES.items():
        value = document.get(key, low)
        if type(value) not in (int, kinds[key]) or not low <= value <= high:
            wanted = "an integer" if kinds[key] is int else "a number"
            hint = ", as 86 for compute capability 8.6" * (key == "architecture")
            hint = ", without quotes" if isinstance(value, str) else hint
            raise BadInput(f"--device {given}: {key} must be {wanted} from {low} to {high}{hint}")
    return Card(**document)

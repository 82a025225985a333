"""What the model needs to know of a GPU."""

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
    if known := CARDS.get(given.lower().replace(" ", "")):
        return known
    try:
        with Path(given).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError(f"has more than {_MAX_BYTES:,} bytes")
        document = {key.lower(): v for key, v in tomllib.loads(content.decode("utf-8-sig")).items()}
    except OSError as error:
        names = ", ".join(CARDS)
        raise BadInput(
            f"--device {given[:200]}: {error.strerror}, and not one of {names}"
        ) from error
    except ValueError as error:
        raise BadInput(f"--device {given}: {error}") from error
    kinds = {field.name: field.type for field in fields(Card)}
    needed = [field.name for field in fields(Card) if field.default is MISSING]
    if not set(needed) <= document.keys() <= kinds.keys():
        others = ", ".join(name for name in kinds if name not in needed)
        raise BadInput(f"--device {given}: must have {', '.join(needed)}, and may have {others}")
    for key, value in document.items():
        number = type(value) in (int, kinds[key]) and kinds[key] is not str and 0 < value < 1e6
        if not (isinstance(value, str) if kinds[key] is str else number):
            wanted = "text" if kinds[key] is str else "a positive number below a million"
            raise BadInput(f"--device {given}: {key} must be {wanted}")
    return Card(**document)

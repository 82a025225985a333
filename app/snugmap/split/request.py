"""What is to be split, and over what machines. It needs no solver."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snugmap.domain.fields import as_list, as_table
from snugmap.domain.names import check_name
from snugmap.domain.spec import Spec, decoded, naming, parse_spec
from snugmap.domain.spec_lists import spec_of_value
from snugmap.domain.tiling import Tile
from snugmap.errors import BadInput, TooLarge
from snugmap.kernel.spec import MAX_KERNEL_BYTES, KernelSpec, load_kernel, read_kernel

MAX_KERNELS, MAX_RANKS, MAX_SECONDS = 6, 4096, 600
MAX_WORK_BYTES = 4 * MAX_KERNEL_BYTES

_UNITS = {"": 1e9, "b": 1.0} | {f"{unit}b": 1000.0**n for n, unit in enumerate("kmgt", 1)}
_UNITS |= {f"{unit}ib": 1024.0**n for n, unit in enumerate("kmgt", 1)}


@dataclass(frozen=True)
class Cluster:
    nodes: int = 1
    gpus: int = 1  # of each node
    memory: float = 80e9  # bytes, of each GPU
    inside: float = 450e9  # bytes a second that a GPU takes from the others of its node
    between: float = 50e9  # that a node takes from other nodes
    rate: float = 2e13  # operations a second, of each GPU

    def __post_init__(self) -> None:
        if min(self.nodes, self.gpus) < 1 or self.ranks > MAX_RANKS:
            raise BadInput(
                f"nodes and gpus: must be at least 1, and {MAX_RANKS:,} GPUs in all at most"
            )
        for name in ("memory", "inside", "between", "rate"):
            if not 1 <= getattr(self, name) < math.inf:
                raise BadInput(f"{name}: must be a positive number")

    @property
    def ranks(self) -> int:
        return self.nodes * self.gpus


@dataclass(frozen=True)
class Work:
    """A geometry alone, or kernels of which later ones read earlier ones' outputs by name."""

    name: str
    geometry: Spec | None = None
    kernels: tuple[KernelSpec, ...] = ()

    @property
    def geometries(self) -> list[Spec]:
        return [self.geometry] if self.geometry else [each.geometry for each in self.kernels]

    def document(self) -> dict[str, Any]:
        if self.geometry:
            return self.geometry.document()
        return {"name": self.name, "kernels": [each.document() for each in self.kernels]}


@dataclass(frozen=True)
class SplitRequest:
    work: Work
    size: dict[str, list[int]]
    cluster: Cluster = field(default_factory=Cluster)
    tile: Tile = ()  # cuts fall on multiples of its sides
    seconds: float = 5  # after which no further plan is looked for
    row_bytes: int = 16  # of the input that each coordinate of a bare geometry reads

    def __post_init__(self) -> None:
        if not 0 <= self.seconds <= MAX_SECONDS:
            raise BadInput(f"seconds: must be from 0 to {MAX_SECONDS}")
        if not 1 <= self.row_bytes <= 2**24:
            raise BadInput("row_bytes: must be from 1 to 2^24")


def read_bytes(text: str, place: str) -> float:
    """As in 80GB or 512 MiB, with any /s. A bare number is gigabytes."""
    found = re.fullmatch(r"(\d{1,15}\.?\d{0,9})\s*([A-Za-z]*)(?:/s)?", text.strip(), re.ASCII)
    if not found or found[2].lower() not in _UNITS or re.fullmatch("[KMGT]i?b", found[2]):
        raise BadInput(
            f"{place}: {text[:40]!r} must be in bytes and not bits, as in 80GB or 512MiB"
        )
    return float(found[1]) * _UNITS[found[2].lower()]


def load_work(path: Path) -> Work:
    with naming(path), path.open("rb") as file:
        return parse_work(file.read(MAX_WORK_BYTES + 1), path.parent)


def parse_work(data: bytes, folder: Path | None = None) -> Work:
    """A spec may name other files only if there is a folder to look in."""
    if len(data) > MAX_WORK_BYTES:
        raise TooLarge(f"it may have at most {MAX_WORK_BYTES:,} bytes")
    document = decoded(data)
    keys = {key.strip().lower() for key in document} if isinstance(document, dict) else set()
    if "kernels" in keys:
        chain = as_table(document, "the chain", ("name", "description", "kernels"))
        listed = as_list(chain.get("kernels"), "kernels", 1, MAX_KERNELS)
        kernels = tuple(_kernel(each, n, folder) for n, each in enumerate(listed, 1))
        return Work(check_name(chain.get("name"), "name"), kernels=kernels)
    if keys == {"geometry"}:
        geometry = spec_of_value(as_table(document, "it", ("geometry",)).get("geometry"))
    elif keys & {"formula", "outputs"}:
        kernel = read_kernel(document, folder)
        return Work(kernel.name, kernels=(kernel,))
    else:
        geometry = parse_spec(data, folder)
    return Work(geometry.name, geometry)


def _kernel(given: object, number: int, folder: Path | None) -> KernelSpec:
    try:
        return (
            load_kernel(folder / given)
            if folder and isinstance(given, str)
            else read_kernel(given, folder)
        )
    except BadInput as error:
        raise BadInput(f"kernel {number}: {error}") from error

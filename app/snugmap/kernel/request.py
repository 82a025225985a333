"""What a user asks of `snugmap kernel`: a spec and options."""

import json
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import Any

from snugmap.domain.tiling import Tile
from snugmap.kernel.spec import KernelSpec, read_kernel
from snugmap.tune.cards import CARDS, Card


@dataclass(frozen=True)
class KernelRequest:
    spec: KernelSpec
    card: Card | None = CARDS["h100"]  # what it is tuned for. None: a CPU
    size: dict[str, list[int]] = field(default_factory=dict)  # and at what size
    tile: Tile = ()  # in place of the tuner's
    bits: int = 64
    require_gpu: bool = False
    refresh: bool = False

    def document(self) -> dict[str, Any]:
        card = self.card and asdict(self.card)
        return vars(self) | {"spec": self.spec.document(), "card": card, "tile": list(self.tile)}

    def key(self) -> str:
        asked = self.document() | {"refresh": None, "size": sorted(self.size.items())}
        return sha256(json.dumps(asked).encode()).hexdigest()

    @staticmethod
    def from_document(document: dict[str, Any]) -> "KernelRequest":
        card = document["card"] and Card(**document["card"])
        parts: dict[str, Any] = {
            "spec": read_kernel(document["spec"]),
            "card": card,
            "tile": tuple(document["tile"]),
        }
        return KernelRequest(**document | parts)

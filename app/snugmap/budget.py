"""How much a derivation may spend on a model."""

import math
from dataclasses import dataclass, fields

from snugmap.errors import BadInput

MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class Budget:
    """None is no limit, or for seconds the proposer's own."""

    attempts: int = 3  # functions that `direct` asks for
    tokens: int | None = None  # of all prompts and replies, reasoning included
    seconds: float | None = None
    joules: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.attempts <= MAX_ATTEMPTS:
            raise BadInput(f"attempts: must be from 1 to {MAX_ATTEMPTS}")
        for name in ("tokens", "seconds", "joules"):
            if (limit := getattr(self, name)) is not None and not 0 < limit < math.inf:
                raise BadInput(f"the budget of {name} must be a number above 0")

    def chosen(self) -> dict[str, float]:
        """The limits that are not the defaults."""
        limits = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        return {name: limit for name, limit, default in limits if limit != default}

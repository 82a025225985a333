"""A geometry's points by index, from a draft of its map. They serve to choose, compare and draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snugmap import stages
from snugmap.domain.spec import Spec
from snugmap.errors import NoMap
from snugmap.split.routes import Numbers


class Listing:
    def __init__(self, spec: Spec, size: Sequence[int]) -> None:
        drafted, _ = stages.draft(spec, 64, None)
        if isinstance(drafted, NoMap):
            raise drafted
        module: dict[str, Any] = {}
        exec(stages.printed(drafted)["python"], module)  # snugmap wrote it
        self._domain = module["Domain"](*size)

    def at(self, indices: Numbers) -> Numbers:
        """By coordinate."""
        return np.array(self._domain.map(indices), np.int64).reshape(-1, len(indices))

    def spread(self, count: int) -> Numbers:
        """One index from each of so many equal ranges, in no order."""
        total, rng = self._domain.count, np.random.default_rng(0)
        count = min(count, total)
        indices = ((np.arange(count) + rng.random(count)) * (total / count)).astype(np.int64)
        return rng.permutation(np.minimum(indices, total - 1))

    def sample(self, count: int) -> Numbers:
        return self.at(self.spread(count))

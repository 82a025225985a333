"""Times launches against each other."""

import math
import random
from collections.abc import Mapping
from statistics import median
from typing import TypeVar

from snugmap.run.devices import Launch

Key = TypeVar("Key")

_SAMPLE_SECONDS = 0.002
_LEAST_ROUNDS = 3


def median_seconds(
    launches: Mapping[Key, Launch], rounds: int = 11, patience: float = 0.5
) -> dict[Key, float]:
    """Of one launch of each. They take turns, so that a slow spell falls on all alike.

    A turn is a batch of launches, and the first only warms up. One that has had `patience`
    seconds stops at three turns.
    """
    batches = {
        key: math.ceil(_SAMPLE_SECONDS / max(launch(1), 1e-6)) for key, launch in launches.items()
    }
    times: dict[Key, list[float]] = {key: [] for key in launches}
    shuffler = random.Random(0)
    for turn in range(rounds):
        for key in shuffler.sample(list(launches), len(launches)):
            if turn < _LEAST_ROUNDS or sum(times[key]) < patience:
                times[key].append(launches[key](batches[key]))
    return {key: median(times[key]) / batches[key] for key in launches}

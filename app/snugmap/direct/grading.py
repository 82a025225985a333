"""The points of any readable reply, right or wrong. Call it in a child process."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from snugmap.direct.native import Compiled, Integers, stretches
from snugmap.direct.reply import find_code, read_map
from snugmap.domain.spec import Spec

NO_POINT = np.iinfo(np.int64).min
_STRETCH = 4096


def reply_points(reply: str, axes: int, count: int, seconds: float = 20) -> Integers:
    """A row for each index: NO_POINT where the call fails, or the time ran out before it.

    Raises BadInput for a reply that cannot be read.
    """
    deadline = time.monotonic() + seconds
    spec = Spec("graded", tuple("xyzw"[:axes]), ("count",), points=((0,) * axes,))
    function = read_map(find_code(reply), spec)
    points = np.full((count, axes), NO_POINT)
    with TemporaryDirectory() as folder:
        compiled = Compiled(function, Path(folder))
        for indices in stretches(count, _STRETCH):
            if time.monotonic() > deadline:
                break
            values, _, flagged = compiled(indices)
            points[indices] = np.where(flagged[:, None], NO_POINT, values)
    return points

"""Compares what a proposer gave with a domain's true points. It runs in a child process."""

from array import array
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from snugmap.direct.grading import NO_POINT, reply_points
from snugmap.domain.fields import COORDINATES
from snugmap.evaluate.domains import GRADED, Domain, Points
from snugmap.run.devices import Cpu

_REPLY_SECONDS = 60

# It lists as many of the points as `init` accepts.
_LISTING = """
void snugmap_list(const long long *wanted, long long *out, unsigned long long worker,
                  unsigned long long workers) {{
    {name}_domain domain;
    long long count = 0;
    for (long long step = 1ll << 40; step; step /= 2)
        if (count + step <= *wanted && {name}_init(&domain, count + step)) count += step;
    if (!{name}_init(&domain, count)) return;
    for (long long index = 0; index < count; index++) {{
        const {name}_point point = {name}_map(&domain, ({name}_index)index);
        {stores}
    }}
}}
"""


class Score(NamedTuple):
    """Shares of the true points."""

    ordered: float = 0.0  # that come at their own index
    any_order: float = 0.0  # that come at any index


def score(given: Points, true: Points) -> Score:
    ordered = int((given == true).all(axis=1).sum())
    if ordered == len(true):
        return Score(1.0, 1.0)
    both = np.concatenate([true, given])
    order = np.lexsort(both.T)  # stable, so a true point comes just before its copies
    repeated = (both[order[1:]] == both[order[:-1]]).all(axis=1)
    found = int((repeated & (order[:-1] < len(true))).sum())
    return Score(ordered / len(true), found / len(true))


def grade_header(domain: Domain, header: str) -> Score:
    """Runs the very source that would ship."""
    true = domain.shape.points(GRADED)
    stores = " ".join(f"*out++ = point.{name};" for name in COORDINATES[: true.shape[1]])
    out = array("q", [NO_POINT]) * true.size
    with TemporaryDirectory() as folder:
        source = header + _LISTING.format(name=domain.name, stores=stores)
        kernels = Cpu(Path(folder)).build(source, optimise=False)
        kernels.launch("snugmap_list", [array("q", [GRADED]), out], 1)
    return score(np.frombuffer(out, np.int64).reshape(true.shape), true)


def grade_reply(domain: Domain, reply: str) -> Score:
    """The reply is parsed, and never executed. Raises BadInput if it cannot be read."""
    given = reply_points(reply, domain.shape.points(1).shape[1], GRADED, _REPLY_SECONDS)
    return score(given, domain.shape.points(GRADED))

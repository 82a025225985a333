"""Everything needed to tune on a machine that has no solver."""

import json
from dataclasses import dataclass

from snugmap.bench.suite import Suite
from snugmap.run.bundle import Trial


@dataclass(frozen=True)
class Problem:
    suites: dict[int, Suite]  # by index width; each has the one workload
    size: Trial
    count: int
    map_cost: int  # see ir.cost
    strip: float  # about how many points a strip has
    rank_cost: int
    contains_cost: int

    @property
    def workload(self) -> str:
        return self.suites[64].workloads[0]

    def to_json(self) -> str:
        suites = {bits: suite.to_json() for bits, suite in self.suites.items()}
        figures = [self.count, self.map_cost, self.strip, self.rank_cost, self.contains_cost]
        return json.dumps([suites, vars(self.size), *figures])

    @staticmethod
    def from_json(text: str) -> "Problem":
        suites, size, *figures = json.loads(text)
        return Problem(
            {int(b): Suite.from_json(s) for b, s in suites.items()}, Trial(**size), *figures
        )

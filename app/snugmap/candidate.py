"""A proposed map, lowered and rendered but not yet verified."""

from dataclasses import dataclass, field
from typing import Any

from snugmap.domain.spec import Spec
from snugmap.ir.prefix import AnyProgram


@dataclass(frozen=True)
class Candidate:
    spec: Spec  # for points, with the law that was proposed
    program: AnyProgram
    protocol: str | None  # None for the solver's
    header: str
    pushed_header: str | None  # with estimates at the ends of their error bounds, if it has any
    kernel: str
    complexity: str
    cost: int
    range: str
    facts: dict[str, Any] = field(default_factory=dict)  # more for the record, such as the law
    notes: list[str] = field(default_factory=list)  # what was assumed
    remarks: list[str] = field(default_factory=list)  # that the source opens with
    targets: dict[str, str] = field(default_factory=dict)  # in other languages, once it is served
    credit: str = ""  # whose the code is, where the header says more than who proposed the map

    def map_function(self) -> str:
        start = (self.header.index if self.spec.law else self.header.rindex)(
            "// The point at an index"
        )
        return self.header[start : self.header.index("\n}\n", start) + 2]

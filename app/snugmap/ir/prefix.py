"""A map of the first `count` points of a sequence, by way of the map of a whole size."""

from dataclasses import dataclass
from typing import NamedTuple

from snugmap.ir.program import Program, Span
from snugmap.ir.table import TableProgram


class Stage(NamedTuple):
    """A size of the shape, which serves the counts up to `reach`."""

    size: tuple[int, ...]
    reach: int
    shift: tuple[int, ...]  # from the shape's point to the sequence's


@dataclass(frozen=True)
class PrefixProgram:
    bits: int
    shape: Program  # its index may be the wider
    shape_parameters: tuple[str, ...]  # their names
    stages: tuple[Stage, ...]  # init takes the first that reaches the count

    @property
    def parameters(self) -> tuple[Span, ...]:
        return ((0, self.stages[-1].reach),)


AnyProgram = Program | TableProgram | PrefixProgram

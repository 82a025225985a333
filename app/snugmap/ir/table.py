"""A map that looks its points up in a table which `init` fills."""

from dataclasses import dataclass

from snugmap.ir.expr import Expr
from snugmap.ir.program import Program, Span

MAX_ENTRIES = 2**31 - 1
MAX_RADICAND = 2**62 - 1


@dataclass(frozen=True)
class TableProgram:
    """The map language has no memory, so this is C, and the proof reads the text that ships."""

    bits: int
    parameters: tuple[Span, ...]
    source: str  # `$` stands for the map's name
    shape: Program | None = None  # the lowered map of one segment, which `source` calls
    squares: tuple[Expr, ...] = ()  # hints for the proof: values whose squares matter
    reach: int = 0  # how far from the origin the box of a geometry with squares may extend


@dataclass(frozen=True)
class Descent(TableProgram):
    """The tiles of a fractal: `source` descends through constant tables, one digit a step.

    A node is a block of tiles, and like blocks share one. Nodes 0, 1 and 2 are single tiles that
    are empty, partial and full; node 0 is also the empty block of any size.
    """

    children: tuple[tuple[int, ...], ...] = ()  # by node and slot
    before: tuple[tuple[int, ...], ...] = ()  # the tiles in a node's earlier slots
    levels: tuple[tuple[int, int, int], ...] = ()  # the root, its height and its count

"""A user's function in the IR, with the types that its language gives it.

Python's integers are `Type.WIDE`. The results are `Type.I64`, whatever holds them in the code.
"""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from snugmap.errors import BadInput
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import INDEX, Body, Span, names_read

MAX_BYTES = 65_536
MAX_DEPTH = 100  # of the syntax, with calls expanded
MAX_OPERATIONS = 20_000
MAX_ROUNDS = 2**18  # of all the loops in one call
MAX_TABLE = 4_096
_QUOTED = 80


class Origin(NamedTuple):
    line: int
    text: str

    @staticmethod
    def of(line: int, text: str) -> "Origin":
        text = " ".join(text.split())
        return Origin(line, text if len(text) <= _QUOTED else f"{text[: _QUOTED - 3]}...")

    def refuse(self, cause: str) -> BadInput:
        return BadInput(f"line {self.line}: `{self.text}` {cause}")


class Operation(Expr):
    """A node that knows where it was written."""

    __slots__ = ("complaint", "ideal", "origin")

    def __init__(
        self, origin: Origin, op: Op, args: tuple[Expr, ...], type: Type, value: Any = None
    ) -> None:
        super().__init__(op, args, type, value)
        self.origin = origin
        self.complaint = ""  # what it means that a `demand` fails; none for a limit of the reader
        self.ideal: Decimal | None = None  # a folded float constant, had nothing been rounded


class Argument(NamedTuple):
    declaration: str
    type: Type
    span: Span  # the values that it can be given


@dataclass(frozen=True)
class Function:
    language: str
    body: Body
    arguments: dict[str, Argument]  # by their names in the IR
    approximate: tuple[str, ...] = ()  # intrinsics whose results only the hardware knows
    names: dict[str, str] = field(default_factory=dict)  # what the code calls its variables

    @property
    def reads_parameters(self) -> bool:
        return not names_read(self.body).isdisjoint(self.arguments.keys() - {INDEX})

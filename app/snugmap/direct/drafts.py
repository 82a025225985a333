"""What a reply has become when it is ready to be verified. These pass between processes."""

from dataclasses import dataclass, field

from snugmap.candidate import Candidate
from snugmap.check.function import Function
from snugmap.direct.reply import Code
from snugmap.ir.program import Program


@dataclass(frozen=True)
class Known:
    """A function whose map the solver can write too."""

    function: Function
    ours: Candidate  # the solver's code
    theirs: Candidate | None  # the same, with the function, lowered, as its `map`
    lowering: str  # what was done to it, or why nothing was
    indices: int  # on which the function, as written, was right
    caveats: list[str]
    notes: list[str] = field(default_factory=list)  # what a law of points assumes
    is_limited: bool = False  # whether the function leaves its law beyond a width of word


@dataclass(frozen=True)
class Novel:
    """A function that is itself the law."""

    code: Code
    function: Function
    program: Program  # lowered
    complexity: str
    map: str  # whose each part is
    rank: str
    caveats: list[str]

    @property
    def count(self) -> int:
        return self.program.parameters[0][1]

"""What the first points of a law need, beyond the proof of its shape's map."""

from collections.abc import Sequence

from snugmap.domain.prefix import PrefixDomain
from snugmap.ir.prefix import PrefixProgram
from snugmap.ir.program import MAX_COUNT, Let, Program, Require, parameter_names
from snugmap.ir.symbolic import Term, to_term
from snugmap.ir.terms import ALWAYS, Poly
from snugmap.prove.verdict import Refuted, Unknown


def _count_at(shape: Program, size: Sequence[int]) -> int:
    """What `init` gives, or -1 if it refuses. The shape's proof has shown it to be exact."""
    if not all(low <= p <= high for p, (low, high) in zip(size, shape.parameters, strict=True)):
        return -1
    values: dict[str, Term] = dict(zip(parameter_names(len(size)), map(Poly.of, size), strict=True))
    for statement in shape.init.statements:
        if isinstance(statement, Let):
            values[statement.name] = to_term(statement.value, values)
        elif not isinstance(statement, Require):
            raise Unknown("init: is straight-line code")
        elif to_term(statement.test, values) is not ALWAYS:
            return -1
    return int(to_term(shape.init.results[0], values).constant)


def prove_stages(domain: PrefixDomain, program: PrefixProgram) -> int:
    """Gives the number of obligations."""
    for size, reach, shift in program.stages:
        claims = {
            "the size opens with the law's points": domain.opens_with_law(size),
            "the size has the points that are asked for": reach <= _count_at(program.shape, size),
            "the count fits the index": reach <= MAX_COUNT[program.bits],
            "the shape is moved to the law's first point": shift == domain.shift(size),
        }
        if broken := [claim for claim, holds in claims.items() if not holds]:
            raise Refuted(f"init: {broken[0]}")
    return len(program.stages) * len(claims)

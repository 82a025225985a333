"""What the first points of a law need, beyond the proof of its shape's map."""

from snugmap.domain.prefix import PrefixDomain
from snugmap.ir.interpret import Instance, Refused
from snugmap.ir.prefix import PrefixProgram
from snugmap.ir.program import MAX_COUNT
from snugmap.prove.verdict import Refuted


def prove_stages(domain: PrefixDomain, program: PrefixProgram) -> int:
    """Gives the number of obligations. The shape's proof has shown its `init` to be exact."""
    for size, reach, shift in program.stages:
        try:
            count = Instance(program.shape, size).count
        except Refused:
            raise Refuted("init: the shape accepts the size that is chosen") from None
        claims = {
            "the size opens with the law's points": domain.opens_with_law(size),
            "the size has as many points as are asked for": reach <= count,
            "the count fits the index": reach <= MAX_COUNT[program.bits],
            "the shape is moved to the law's first point": shift == domain.shift(size),
        }
        if broken := [claim for claim, holds in claims.items() if not holds]:
            raise Refuted(f"init: {broken[0]}")
    return len(program.stages) * (len(claims) + 1)

"""Writes the program for the first points of a law."""

from collections.abc import Callable

from snugmap.domain.prefix import PrefixDomain, Shape
from snugmap.emit.lower import lower
from snugmap.ir.prefix import PrefixProgram
from snugmap.ir.program import Program
from snugmap.propose.solver import solve


def prefix_program(
    domain: PrefixDomain, bits: int, write: Callable[[Shape, int], Program] = solve
) -> PrefixProgram:
    """`write` gives the shape's program, for an index of some width. It is lowered here."""
    shape = lower(write(domain.shape, domain.shape_bits(bits)))
    return PrefixProgram(bits, shape, domain.shape.spec.parameters, domain.stages(bits))

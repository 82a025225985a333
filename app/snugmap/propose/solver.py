"""The analytic solver."""

from snugmap.domain.build import Domain, TableDomain
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.polynomial import PolynomialDomain
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.domain.tiles import TileDomain
from snugmap.errors import NoMap
from snugmap.ir.program import Program
from snugmap.propose.digits import digit_program
from snugmap.propose.nest import nest_program
from snugmap.propose.polynomial import polynomial_program
from snugmap.propose.rows import row_program
from snugmap.propose.tiles import with_tile_functions


def solve(domain: Domain | PolynomialDomain, bits: int) -> Program:
    if isinstance(domain, PolynomialDomain):
        return polynomial_program(domain, bits)
    if isinstance(domain, TableDomain):
        raise NoMap("the geometry needs a table, so no formula alone maps it")
    if isinstance(domain, SortedFractal):
        return row_program(domain, bits)
    if isinstance(domain, FractalDomain):
        return digit_program(domain, bits)
    program = nest_program(domain, bits)
    return with_tile_functions(domain, program) if isinstance(domain, TileDomain) else program

"""Proves that a lowered program is the ordered bijection, at every size that it accepts."""

import time

from snugmap.domain.build import AnyDomain, TableDomain
from snugmap.domain.curved import CurvedDomain
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.fractal_tiles import FractalTiles
from snugmap.domain.polynomial import PolynomialDomain
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.segments import SegmentedDomain
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.ir.prefix import AnyProgram, PrefixProgram
from snugmap.ir.table import TableProgram
from snugmap.prove.affine import prove_affine
from snugmap.prove.curves import Curves
from snugmap.prove.descent import prove_descent
from snugmap.prove.fractal import prove_fractal
from snugmap.prove.polynomial import prove_polynomial
from snugmap.prove.prefix import prove_stages
from snugmap.prove.rows import prove_rows
from snugmap.prove.segments import Segments
from snugmap.prove.table import prove_table
from snugmap.prove.verdict import Refuted, Unknown, Verdict


def _discharge(domain: AnyDomain | PolynomialDomain, program: AnyProgram) -> int:
    if isinstance(domain, PrefixDomain) and isinstance(program, PrefixProgram):
        return _discharge(domain.shape, program.shape) + prove_stages(domain, program)
    if isinstance(domain, PrefixDomain) or isinstance(program, PrefixProgram):
        raise Refuted("the map takes a count just if the geometry does")
    if isinstance(domain, FractalDomain) and domain.spec.tile:
        return prove_descent(FractalTiles(domain.spec), program)
    if isinstance(program, TableProgram):
        if isinstance(domain, SegmentedDomain) and program.shape:
            parts = Segments(domain, program.shape, program.source)
            return prove_table(parts, program) + _discharge(domain.shape, program.shape)
        if isinstance(domain, CurvedDomain):
            curves = Curves(domain, program)
            return curves.prove_functions() + prove_table(curves, program)
        raise Refuted("the table is of the kind that the geometry needs")
    if isinstance(domain, TableDomain):
        raise Refuted("the map has a table")
    if isinstance(domain, SortedFractal):
        return prove_rows(domain, program)
    if isinstance(domain, FractalDomain):
        return prove_fractal(domain, program)
    if isinstance(domain, PolynomialDomain):
        return prove_polynomial(domain, program)
    return prove_affine(domain, program)


def prove(domain: AnyDomain, program: AnyProgram) -> Verdict:
    start = time.perf_counter()
    try:
        obligations = _discharge(domain, program)
    except Refuted as fault:
        return Verdict("refuted", fault.claim, fault.witness)
    except Unknown as doubt:
        return Verdict("undecided", doubt.claim)
    return Verdict("proved", obligations=obligations, seconds=time.perf_counter() - start)

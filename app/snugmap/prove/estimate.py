"""Proves that an estimate, rounded as badly as it may be, is the right slab or the next.

SymPy turns a float estimate's roots and quotients into one polynomial equation between its ideal
value and the position. z3 then decides the claim over the reals.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import z3
from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement, ring

from snugmap.ir.expr import Expr, Op
from snugmap.ir.floats import Unbounded, analyse
from snugmap.ir.interval import Located
from snugmap.ir.program import Estimate
from snugmap.ir.terms import Poly
from snugmap.prove.smt import refute_over_reals
from snugmap.prove.verdict import Unknown

CLAIM = "map: the float estimate is the right slab or the next, at any rounding"


def require_reciprocal(bits: int) -> None:
    position, size, inverse, slab = z3.Reals("position size inverse slab")
    top = 2**bits
    facts = [size >= 1, position >= 0, position < top, inverse * size >= top - size]
    facts += [inverse * size < top, slab * size <= position, position < (slab + 1) * size]
    for fault in (position * inverse < (slab - 1) * top, position * inverse >= (slab + 1) * top):
        refute_over_reals("map: a reciprocal gives the right slab or the next", [*facts, fault])


def require_close(
    estimate: Estimate,
    differences: Sequence[Poly],
    position: Poly,
    bounds: Located,
    meaning: Callable[[Expr], Poly],
    short: int = 0,
    over: int = 1,
) -> None:
    """The estimate may be `short` slabs early, or `over` late.

    A difference that is not constant stands for any value from 0 up.
    """
    try:
        core, offset, relative, absolute = analyse(estimate.value)
    except Unbounded as error:
        raise Unknown(CLAIM) from error
    unknowns = list(dict.fromkeys([position, *(d for d in differences if d.factors)]))
    slab, ideal = z3.Reals("slab ideal")
    inputs = z3.RealVector("input", len(unknowns))

    def start(t: z3.ArithRef) -> z3.ArithRef:
        total, binomial = _number(0), _number(1)
        for order, d in enumerate(differences):
            binomial = binomial * (t - order) * z3.Q(1, order + 1)
            total += (inputs[unknowns.index(d)] if d.factors else d.constant) * binomial
        return total

    def evaluated(poly: PolyElement) -> z3.ArithRef:
        def powers(exponents: Sequence[int]) -> list[z3.ArithRef]:
            return [x for x, n in zip([ideal, *inputs], exponents, strict=True) for _ in range(n)]

        return z3.Sum([z3.Product([_number(c), *powers(ns)]) for ns, c in poly.terms()])

    def shape(node: Expr) -> _Shape:
        if node.op is not Op.CAST:
            return node.op, node.value, tuple(map(shape, node.args))
        if (poly := meaning(node)) in unknowns:
            return Op.VAR, unknowns.index(poly), ()
        if poly.factors or poly.constant < 0:
            raise Unknown(CLAIM)
        return Op.CONST, poly.constant, ()

    facts = [*(real >= 0 for real in inputs), z3.Or(slab == 0, slab == 1, slab >= 2)]
    facts += [slab <= bounds.slab[1], inputs[0] <= bounds.position[1]]
    facts += [start(slab) <= inputs[0], inputs[0] <= start(slab + 1) - 1]

    def vanishes(node: _Shape) -> z3.BoolRef:
        op, value, args = node
        if not args:
            return inputs[value] == 0 if op is Op.VAR else z3.BoolVal(value == 0)
        zeros = list(map(vanishes, args))
        if op is Op.DIV:
            refute_over_reals("map: an estimate never divides by zero", [*facts, zeros[1]])
        return (z3.And if op is Op.ADD else z3.Or)(zeros)

    formula = shape(core)
    zero = vanishes(formula)
    cases = [z3.And(zero, ideal == 0)]
    for factor in _equation(formula, len(unknowns)):
        cases.append(z3.And(z3.Not(zero), ideal > 0, evaluated(factor) == 0))
    least = ideal * _number(1 - relative) + _number(offset - absolute)
    most = ideal * _number(1 + relative) + _number(offset + absolute)
    too_low = z3.And(slab - short >= 1 + estimate.raised, least < slab - short)
    for case in cases:
        for fault in (least <= -1, too_low, most >= slab + over + 1):
            refute_over_reals(CLAIM, [*facts, case, fault])


def _number(fraction: Any) -> z3.ArithRef:
    return z3.Q(int(fraction.numerator), int(fraction.denominator))


# An operation, its value and its operands. A variable's value is its place among the inputs.
_Shape = tuple[Op, Any, tuple["_Shape", ...]]


def _roots(node: _Shape) -> list[_Shape]:
    """Outer ones first."""
    return [node] * (node[0] is Op.ROOT) + [root for arg in node[2] for root in _roots(arg)]


@cache
def _equation(core: _Shape, inputs: int) -> list[PolyElement]:
    """The factors of a polynomial in the core's value and the inputs, which is zero."""
    roots = list(dict.fromkeys(_roots(core)))
    names = [*(f"root{n}" for n in range(len(roots))), "ideal"]
    field, *symbols = ring([*names, *(f"input{n}" for n in range(inputs))], QQ)

    def fraction(node: _Shape) -> tuple[PolyElement, PolyElement]:
        op, value, args = node
        if op is Op.ROOT:
            return symbols[roots.index(node)], field.one
        if op is Op.CONST:
            return field(value.numerator), field(value.denominator)
        if op is Op.VAR:
            return symbols[len(names) + value], field.one
        (a, b), (c, d) = map(fraction, args)
        return {Op.ADD: (a * d + c * b, b * d), Op.MUL: (a * c, b * d), Op.DIV: (a * d, b * c)}[op]

    top, bottom = fraction(core)
    equation = symbols[len(roots)] * bottom - top
    for symbol, (_, degree, (radicand,)) in zip(symbols, roots, strict=False):
        top, bottom = fraction(radicand)
        equation = equation.resultant((symbol**degree * bottom - top).set_ring(equation.ring))
    if not equation:
        raise Unknown(CLAIM)
    return [factor for factor, _ in equation.factor_list()[1]]

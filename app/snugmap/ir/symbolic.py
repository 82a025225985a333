"""Translates between expressions and symbolic terms."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.terms import ALWAYS, NEVER, Atom, Cond, Monomial, Poly, either, entry, partial_sum

Term = Any  # a Cond where the expression's type is BOOL, and otherwise a Poly

_FEW_TERMS = 12


class NotPolynomial(Exception):
    """A division by something other than a positive constant."""


def _divisor(poly: Poly) -> int:
    if poly.factors or poly.constant <= 0:
        raise NotPolynomial
    return poly.constant


def _select(test: Cond, yes: Term, no: Term) -> Term:
    return (test & yes) | (~test & no) if isinstance(yes, Cond) else either(test, yes, no)


_MEANING: dict[Op, Callable[..., Term]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: lambda a, b: a // _divisor(b),
    Op.MOD: lambda a, b: a % _divisor(b),
    Op.ABS: lambda a: either(a >= 0, a, -a),
    Op.MIN: lambda a, b: either(a <= b, a, b),
    Op.MAX: lambda a, b: either(a >= b, a, b),
    Op.SELECT: _select,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: Poly.equals,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
    Op.CAST: lambda a: a,
}


def combine(node: Expr, args: Sequence[Term]) -> Term:
    """The unbounded-integer meaning of one node, given the meanings of its operands."""
    if node.op is Op.CONST:
        return (ALWAYS if node.value else NEVER) if node.type is Type.BOOL else Poly.of(node.value)
    if node.op is Op.CHOOSE:
        return args[0].choose(node.value)
    if node.op is Op.LOOKUP:
        return entry(node.value, args[0])
    return _MEANING[node.op](*args)


def to_term(expr: Expr, values: Mapping[str, Term] | None = None) -> Term:
    if expr.op is Op.VAR:
        free = Poly.of(expr.value)
        return (values or {}).get(expr.value) or (free >= 1 if expr.type is Type.BOOL else free)
    if expr.type.is_float:
        raise NotPolynomial
    return combine(expr, [to_term(arg, values) for arg in expr.args])


def to_expr(poly: Poly) -> Expr:
    """Writes a polynomial with few terms: C(t + 2, 3), not t + 2 C(t, 2) + C(t, 3)."""
    shifts: dict[Atom, int] = {}
    for atom in sorted(poly.factors):
        differences = poly.along(atom)
        if len(differences) > 2:
            options = [
                differences[0] + partial_sum(differences[1:], Poly.of(atom) - shift)
                for shift in range(len(differences) - 1)
            ]
            poly = min(options, key=lambda option: len(option.terms))
            shifts[atom] = options.index(poly)

    def term(monomial: Monomial, magnitude: int) -> Expr:
        factors = (ir.choose(_atom(a) + shifts.get(a, 0), order) for a, order in monomial)
        return reduce(operator.mul, factors, ir.const(magnitude))

    terms = sorted(poly.terms.items(), key=lambda t: (not t[0], t[0]))
    added = ir.total([term(monomial, c) for monomial, c in terms if c > 0])
    taken = [term(monomial, -c) for monomial, c in terms if c < 0]
    return reduce(operator.sub, taken if len(taken) <= _FEW_TERMS else [ir.total(taken)], added)


def _atom(atom: Atom) -> Expr:
    if atom.kind == "floor":
        divisor: int = atom.args[1]
        return to_expr(atom.args[0]) // divisor
    if atom.kind == "select":
        return ir.select(to_test(atom.args[0]), to_expr(atom.args[1]), to_expr(atom.args[2]))
    return ir.var(str(atom))


def to_test(cond: Cond) -> Expr:
    if cond.kind == "or":
        return ir.any_of(map(to_test, cond.args))
    parts = cond.args if cond.kind == "and" else (cond,)
    bounds: list[Poly] = [part.args[0] for part in parts if part.kind == "nonnegative"]
    tests = []
    for position, poly in enumerate(bounds):
        if -poly in bounds[:position]:
            continue
        strict = poly.constant < 0 and len(poly.terms) > 2
        op = Op.EQ if -poly in bounds else Op.LT if strict else Op.LE
        difference = poly + int(op is Op.LT)
        above = Poly(term for term in difference.terms.items() if term[1] > 0)
        tests.append(ir.apply(op, to_expr(above - difference), to_expr(above)))
    return ir.all_of(tests + [to_test(part) for part in parts if part.kind != "nonnegative"])


def _holes(differences: Sequence[Expr]) -> list[Poly]:
    return [Poly.of(d.value if d.op is Op.CONST else f"@{m}") for m, d in enumerate(differences)]


def _filling(differences: Sequence[Expr]) -> dict[str, Expr]:
    return {f"@{m}": d for m, d in enumerate(differences)}


def _in_series(
    formula: Callable[[list[Poly], Poly], Poly], differences: Sequence[Expr], slab: Expr
) -> Expr:
    filling = _filling(differences) | {"@slab": slab}
    return to_expr(formula(_holes(differences), Poly.of("@slab"))).substitute(filling)


def series_start(differences: Sequence[Expr], slab: Expr) -> Expr:
    """How many points lie before a slab of a series."""
    return _in_series(partial_sum, differences, slab)


def slab_size(differences: Sequence[Expr], slab: Expr) -> Expr:
    return series_start(differences[1:], slab) + differences[0]


def size_before(differences: Sequence[Expr], slab: Expr) -> Expr:
    """The size of the slab before this one."""
    return _in_series(lambda d, t: partial_sum(d, t) - partial_sum(d, t - 1), differences, slab)


def scaled_start(differences: Sequence[Expr], slab: Expr) -> tuple[int, Expr]:
    """The least multiple of `series_start` that needs no division, and that in Horner's form."""
    holes = _holes(differences)
    scale = math.lcm(
        *(
            math.factorial(m) // (1 if d.factors else math.gcd(d.constant, math.factorial(m)))
            for m, d in enumerate(holes, 1)
        )
    )
    powers, falling = [Poly() for _ in holes], [1]  # of the slab, from the first up
    for m, d in enumerate(holes, 1):
        weight = d * scale // math.factorial(m)
        powers = [p + weight * c for p, c in zip(powers, falling, strict=False)] + powers[m:]
        falling = [lower - m * c for lower, c in zip([0, *falling], [*falling, 0], strict=True)]
    total = ir.const(0)
    for power in reversed(powers):
        coefficient = to_expr(power).substitute(_filling(differences))
        if total.op is Op.MUL and total.args[1].op is Op.CONST and total.args[1].value < 0:
            total = slab * (coefficient - slab * -total.args[1].value)
        else:
            total = slab * (total + coefficient)
    return scale, total

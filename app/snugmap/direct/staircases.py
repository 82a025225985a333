"""Guesses the `Locate` that a root or a search stands for. Nothing trusts the guess.

A polynomial that a model compares with 0 changes sign at one value of its variable. If, counted
from some origin and in some direction, it is a position less a series with constant differences,
then that value is a slab of the series.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from snugmap.check.machine import name_of
from snugmap.ir.expr import RING_OPS, Expr, Op, Type, binomial
from snugmap.ir.interpret import Values, evaluate
from snugmap.ir.program import Body, Let, Loop, expressions_in, statements_in
from snugmap.ir.symbolic import combine, to_expr
from snugmap.ir.terms import Poly, partial_sum

UNKNOWN = "@t"
_SHIFTS = (0, -1, 1, -2, 2, -3, 3, -4, 4)
_MAX_DEGREE = 6
_MAX_TERMS = 40


class Staircase(NamedTuple):
    differences: tuple[int, ...]
    position: Poly
    origin: Poly  # the last value before the sign changes is origin + direction * slab
    direction: int

    def start(self, slab: int) -> int:
        return sum(d * binomial(slab, order) for order, d in enumerate(self.differences, 1))

    def slab_of(self, position: int) -> int:
        return bisect_right(range(2**32), position, key=self.start) - 1

    def starts(self, slab: Poly) -> Poly:
        return partial_sum(map(Poly.of, self.differences), slab)

    def boundaries(self, samples: Sequence[Values]) -> list[int]:
        origin, position = to_expr(self.origin), to_expr(self.position)
        return [
            evaluate(origin, values) + self.direction * self.slab_of(evaluate(position, values))
            for values in samples
        ]


def is_plain(poly: Poly) -> bool:
    """Whether it is small, and has no floors or choices."""
    small = poly.degree <= _MAX_DEGREE and len(poly.terms) <= _MAX_TERMS
    return small and all(atom.kind == "var" for atom in poly.factors)


def power(base: Poly, exponent: int) -> Poly:
    return math.prod([base] * exponent, start=Poly.of(1))


def staircase(margin: Poly, samples: Sequence[Values], direction: int) -> Staircase | None:
    """Where a polynomial in UNKNOWN changes sign, going from its middle in that direction."""
    parts, unknown = margin.along(UNKNOWN), Poly.of(UNKNOWN)
    if len(parts) < 2 or parts[-1].factors:
        return None
    drift, leading = parts[-2] - parts[-2].constant, parts[-1].constant
    if any(c % leading for c in drift.terms.values()):
        return None
    centre = Poly((monomial, -c // leading) for monomial, c in drift.terms.items())
    for shift, side in product(_SHIFTS, (margin, -margin - 1)):
        origin = centre + shift
        position, *steps = side.substitute({UNKNOWN: origin + unknown * direction}).along(UNKNOWN)
        differences = [-step.constant for step in steps]
        if any(step.factors for step in steps) or differences[0] < 1 or min(differences) < 0:
            continue
        common = math.gcd(*differences, *(position - position.constant).terms.values())
        position = position // common
        expression = to_expr(position)
        if all(evaluate(expression, values) >= 0 for values in samples):
            return Staircase(tuple(d // common for d in differences), position, origin, direction)
    return None


def _polynomial(node: Expr, known: dict[str, Poly]) -> Poly | None:
    if node.type is not Type.WIDE:
        return None
    if node.op is Op.VAR:
        return known.get(node.value) or Poly.of(node.value)
    args = [poly for arg in node.args if (poly := _polynomial(arg, known)) is not None]
    result = None
    if len(args) == len(node.args) and node.op in (Op.CONST, *RING_OPS):
        result = combine(node, args)
    elif len(args) == 2 and not args[1].factors and 0 < (number := args[1].constant) < 2**30:
        divisors = {"floordiv": number, "shr": 2 ** min(number, 62)}
        with suppress(KeyError):
            result = args[0] // divisors[name_of(node)]
    return result if result is not None and is_plain(result) else None


def margins(body: Body) -> list[Poly]:
    """What the code compares with 0, in each variable that a search may be for.

    Whatever a loop starts from or divides may also be having its root taken.
    """
    found = [*_margins(body, probes=False), *_margins(body, probes=True)]
    return sorted(dict.fromkeys(found), key=lambda margin: len(margin.along(UNKNOWN)) < 3)


def _margins(body: Body, probes: bool) -> Iterator[Poly]:
    """With `probes`, a sum of a loop's variables, such as low + step, stays one variable."""
    known: dict[str, Poly] = {}
    radicands: list[Expr] = []
    carried: set[str] = set()
    middles: set[str] = set()
    for statement in statements_in(body):
        if isinstance(statement, Loop):
            radicands += statement.initial[:8]
            carried |= set(statement.names)
        elif isinstance(statement, Let):
            poly = _polynomial(statement.value, known)
            if poly and not (probes and poly.degree == 1 and len(poly.factors & carried) > 1):
                known[statement.name] = poly
            elif statement.value.names() & carried:
                middles.add(statement.name)
    for node in (node for expression in expressions_in(body) for node in expression.nodes()):
        if name_of(node) == "floordiv" and node.args[1].op is not Op.CONST:
            radicands.append(node.args[0])
        if node.op in (Op.LT, Op.LE):
            left, right = (_polynomial(arg, known) for arg in node.args)
            if left is not None and right is not None:
                margin = right - left - int(node.op is Op.LT)
                for atom in sorted(margin.factors):
                    if atom in middles or len(margin.along(atom)) > 2:
                        yield margin.substitute({atom: Poly.of(UNKNOWN)})
    for radicand in filter(None, (_polynomial(node, known) for node in radicands)):
        yield from _roots(radicand)


def _roots(radicand: Poly) -> Iterator[Poly]:
    for degree in (2, 3) if radicand.factors else ():
        yield radicand - power(Poly.of(UNKNOWN), degree)

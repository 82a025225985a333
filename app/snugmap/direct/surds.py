"""Reads a model's floats as exact numbers, of a form that has at most one root."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from snugmap.ir.terms import Poly

_DENOMINATOR = 10_000  # so that 0.333333 is a third, and a guard of 1e-9 is nothing


class Inexact(Exception):
    """The value is of no such form."""


@dataclass(frozen=True)
class Surd:
    """(whole + factor * radicand ** (1 / degree)) / divisor, where the divisor is positive."""

    whole: Poly
    divisor: int = 1
    factor: int = 0
    radicand: Poly = Poly()  # noqa: RUF009 (it is never changed)
    degree: int = 1

    @staticmethod
    def of(number: float) -> "Surd":
        if not math.isfinite(number):
            raise Inexact
        ratio = Fraction(number).limit_denominator(_DENOMINATOR)
        return Surd(Poly.of(ratio.numerator), ratio.denominator)

    @property
    def constant(self) -> Fraction:
        if self.factor or self.whole.factors:
            raise Inexact
        return Fraction(self.whole.constant, self.divisor)

    def scaled(self, ratio: Fraction) -> "Surd":
        whole, factor = self.whole * ratio.numerator, self.factor * ratio.numerator
        divisor = self.divisor * ratio.denominator
        common = math.gcd(factor, divisor, *whole.terms.values())
        return replace(
            self, whole=whole // common, factor=factor // common, divisor=divisor // common
        )

    def __neg__(self) -> "Surd":
        return self.scaled(Fraction(-1))

    def __add__(self, other: "Surd") -> "Surd":
        if other.factor:
            if self.factor:
                raise Inexact
            return other + self
        whole = self.whole * other.divisor + other.whole * self.divisor
        total = replace(self, whole=whole, factor=self.factor * other.divisor)
        return total.scaled(Fraction(1, other.divisor))

    def __sub__(self, other: "Surd") -> "Surd":
        return self + -other

    def __mul__(self, other: "Surd") -> "Surd":
        if not self.factor and not other.factor:
            return Surd(self.whole * other.whole, self.divisor).scaled(Fraction(1, other.divisor))
        return self.scaled(other.constant) if self.factor else other.scaled(self.constant)

    def __truediv__(self, other: "Surd") -> "Surd":
        if not other.constant:
            raise Inexact
        return self.scaled(1 / other.constant)

    def power(self, exponent: Fraction) -> "Surd":
        if self.factor or exponent not in (2, 3, *(Fraction(1, degree) for degree in (2, 3, 4))):
            raise Inexact
        if exponent > 1:
            return self * self if exponent == 2 else self * self * self
        degree = exponent.denominator
        outer = next(
            n
            for n in range(1, _DENOMINATOR + 2)
            if n**degree % self.divisor == 0 or n > _DENOMINATOR
        )
        if outer**degree % self.divisor:
            raise Inexact
        return Surd(Poly(), outer, 1, self.whole * (outer**degree // self.divisor), degree)

    def numerator(self, root: Callable[[Poly, int], Poly]) -> Poly:
        """Rounded down, which leaves the floor of the whole as it is. `root` rounds down too."""
        if not self.factor:
            return self.whole
        radicand = self.radicand * abs(self.factor) ** self.degree
        if self.factor > 0:
            return self.whole + root(radicand, self.degree)
        return self.whole - root(radicand - 1, self.degree) - 1

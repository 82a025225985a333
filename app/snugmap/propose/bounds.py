"""Writes out a loop's bound, from its coefficients, as a formula of the outer coordinates."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from snugmap.ir.expr import binomial

# By (a, b, ...), the coefficient of C(i, a) * C(j, b) * ..., where i and j count loops' steps.
Series = dict[tuple[int, ...], int]
Formula = dict[tuple[str, ...], Fraction]  # by their sorted factors, the coefficients


@dataclass(frozen=True)
class Bound:
    pieces: list[Series]  # two where it bends
    start: tuple[int, ...]  # a place where the first piece holds

    def text(self, counters: Sequence[Formula]) -> str:
        texts = [_text(expanded(piece, counters)) for piece in self.pieces]
        if len(texts) == 1:
            return texts[0]
        early, late = (value_at(piece, self.start) for piece in self.pieces)
        return f"{'max' if early > late else 'min'}({', '.join(texts)})"


def value_at(series: Series, place: Sequence[int]) -> int:
    return sum(c * math.prod(map(binomial, place, orders)) for orders, c in series.items())


def counter(name: str, start: Formula, step: int) -> Formula:
    """How many steps a loop has taken."""
    back = ((factors, -c / step) for factors, c in start.items())
    return _collected([((name,), Fraction(1, step)), *back])


def expanded(series: Series, counters: Sequence[Formula]) -> Formula:
    terms: list[tuple[tuple[str, ...], Fraction]] = []
    for orders, coefficient in series.items():
        term: Formula = {(): Fraction(coefficient)}
        for steps, order in zip(counters, orders, strict=True):
            for taken in range(order):
                term = _collected(
                    (ours + theirs, a * b / (taken + 1))
                    for ours, a in term.items()
                    for theirs, b in [*steps.items(), ((), Fraction(-taken))]
                )
        terms += term.items()
    return _collected(terms)


def _collected(terms: Iterable[tuple[tuple[str, ...], Fraction]]) -> Formula:
    sums: Formula = defaultdict(Fraction)
    for factors, coefficient in terms:
        sums[tuple(sorted(factors))] += coefficient
    return {factors: coefficient for factors, coefficient in sums.items() if coefficient}


def _text(formula: Formula) -> str:
    divisor = math.lcm(*(coefficient.denominator for coefficient in formula.values()))
    text = ""
    for factors in sorted(formula, key=lambda factors: (-len(factors), factors)):
        coefficient = int(formula[factors] * divisor)
        powers = [name if n == 1 else f"{name}**{n}" for name, n in Counter(factors).items()]
        number = [str(abs(coefficient))] if abs(coefficient) != 1 or not powers else []
        text += f" {'+' if coefficient > 0 else '-'} {' * '.join(number + powers)}"
    text = f"-{text[3:]}" if text.startswith(" -") else text[3:] or "0"
    return text if divisor == 1 else f"({text}) // {divisor}"

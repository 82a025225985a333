"""Finds the simplest formulas for one end of a row, from its values at the outer coordinates."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, product
from operator import floordiv, mul
from typing import NamedTuple

from snugmap.domain.laws import MAX_DEGREE, grouped
from snugmap.domain.points import Point

_MAX_TERMS = 3  # of a polynomial that the rows leave open
_MAX_DIVISOR = {1: 64, 2: 8, 3: 4}  # by the number of outer coordinates
_MAX_SLOPE = {1: 8, 2: 3, 3: 2}
_MAX_ANSWERS = 6


class Term(NamedTuple):
    text: str
    values: Sequence[int]  # one for each row


def solve_exactly(terms: Sequence[Term], wanted: Sequence[int]) -> list[Fraction] | None:
    """Factors with which the terms add up to the wanted values. One that is not needed gets 0."""
    width = len(terms)
    pivots: dict[int, list[int]] = {}
    for (*row,) in zip(*(term.values for term in terms), wanted, strict=True):
        for column, pivot in pivots.items():
            if factor := row[column]:
                row = [a * pivot[column] - b * factor for a, b in zip(row, pivot, strict=True)]
        lead = next((column for column, entry in enumerate(row) if entry), None)
        if lead == width:
            return None
        if lead is not None:
            common = math.gcd(*row)
            pivots[lead] = [entry // common for entry in row]
    factors = [Fraction(0)] * width
    for column, pivot in reversed(pivots.items()):
        factors[column] = Fraction(pivot[width] - sum(map(mul, pivot, factors)), pivot[column])
    return factors


def written(factors: Sequence[Fraction | int], texts: Sequence[str]) -> str:
    """A sum, whose constant has the text "". It opens with a minus only if it must."""
    divisor = math.lcm(*(factor.denominator for factor in factors))
    pairs = [(int(f * divisor), text) for f, text in zip(factors, texts, strict=True) if f]
    total = ""
    pairs.sort(key=lambda pair: (-pair[1].count("*"), not pair[1]))
    if pairs and pairs[0][0] < 0:
        pairs.sort(key=lambda pair: pair[0] < 0)
    for factor, text in pairs:
        plain = factor == 1 or (factor == -1 and total) or not {*text} & {*"/%"}
        size = [str(abs(factor))] if abs(factor) > 1 or not text else []
        term = "*".join([*size, *([text if plain else f"({text})"] if text else [])])
        total += f" {'-' if factor < 0 else '+'} {term}" if total else "-" * (factor < 0) + term
    return (total or "0") if divisor == 1 else f"{grouped(total)} // {divisor}"


class Ends:
    """Where some rows begin or end.

    A last value may be any of `slack` more in the direction of the row, short of another step.
    """

    def __init__(
        self, names: Sequence[str], rows: Sequence[Point], values: Sequence[int], slack: int = 0
    ) -> None:
        self.names, self.rows, self.values, self.slack = names, rows, values, slack
        self.affine = self._monomials(1)
        # A coordinate that moves in strides is divided by them, so that its slopes are whole.
        strides = [math.gcd(*(x - axis[0] for x in axis)) or 1 for axis in zip(*rows, strict=True)]
        self.units = [n if s == 1 else f"{n} // {s}" for n, s in zip(names, strides, strict=True)]
        self.places = [list(map(floordiv, row, strides)) for row in rows]

    def _monomials(self, degree: int) -> list[Term]:
        axes = range(len(self.names))
        return [
            Term(
                "*".join(self.names[axis] for axis in factors),
                [math.prod(row[axis] for axis in factors) for row in self.rows],
            )
            for order in range(degree + 1)
            for factors in combinations_with_replacement(axes, order)
        ]

    def _fit(self, terms: Sequence[Term]) -> Iterator[str]:
        if (factors := solve_exactly(terms, self.values)) is not None:
            yield written(factors, [term.text for term in terms])

    def formulas(self, period: int, plain: bool) -> list[str]:
        """An affine formula if there is one, as every other is more complex. Otherwise all kinds.

        `period` is the size of the row's step. With `plain`, only affine formulas will do.
        """
        found = [*self._fit(self.affine)] or [*self._loose()]
        if not (found or plain) and self.names:
            extremes = [*self._extremes(period, 0)] or [*self._extremes(period, self.slack)]
            found = [*self._polynomials(), *self._floors(period), *extremes]
        return list(dict.fromkeys(found))

    def _polynomials(self) -> Iterator[str]:
        for degree in range(2, MAX_DEGREE + 1):
            constant, *others = terms = self._monomials(degree)
            if dense := list(self._fit(terms)):
                sparse = (
                    text
                    for count in range(1, _MAX_TERMS + 1)
                    for chosen in combinations(others, count)
                    for text in self._fit([constant, *chosen])
                )
                yield from [*dense, *list(dict.fromkeys(sparse))[:_MAX_ANSWERS]]
                if len(self.rows) > len(terms) or len(self.names) > 1:
                    return

    def _remainders(
        self, divisors: Sequence[int], most: int
    ) -> Iterator[tuple[str, int, list[int]]]:
        """Small sums of the coordinates, each with a divisor."""
        texts = ["", *self.units]
        for divisor in divisors:
            slopes = range(min(divisor, most + 1))
            for *factors, constant in product(*[slopes] * len(self.names), range(divisor)):
                if math.gcd(divisor, *factors) == 1:
                    text = written([constant, *factors], texts)
                    values = [sum(map(mul, factors, row)) + constant for row in self.places]
                    yield grouped(text), divisor, values

    def _floors(self, period: int) -> Iterator[str]:
        """An affine formula, and a multiple of one quotient or one remainder."""
        divisors = sorted({*range(2, _MAX_DIVISOR[len(self.names)] + 1), min(period, 64)} - {1})
        found: list[str] = []
        for text, divisor, values in self._remainders(divisors, 2 if len(self.names) == 1 else 1):
            quotient = Term(f"{text} // {divisor}", [value // divisor for value in values])
            if texts := list(self._fit([*self.affine, quotient])):
                remainder = Term(f"{text} % {divisor}", [value % divisor for value in values])
                found.append(min([*texts, *self._fit([*self.affine, remainder])], key=len))
            if len(found) == _MAX_ANSWERS:
                break
        yield from found

    def _planes(self) -> Iterator[tuple[list[int], list[str], list[int]]]:
        """Small slopes with their names, and by how much each row's end exceeds their sum."""
        most = _MAX_SLOPE[len(self.names)] if self.names else 0
        for slopes in product(range(-most, most + 1), repeat=len(self.names)):
            sums = (sum(map(mul, slopes, row)) for row in self.places)
            yield list(slopes), self.units, list(map(int.__sub__, self.values, sums))

    def _loose(self) -> Iterator[str]:
        """The nearest and the farthest bound of each slope that the steps stop short of."""
        for slopes, names, gaps in self._planes() if self.slack else ():
            low, high = max(gaps) + min(0, self.slack), min(gaps) + max(0, self.slack)
            if low <= high and len(set(gaps)) > 1:
                yield from (written([*slopes, end], [*names, ""]) for end in (low, high))

    def _extremes(self, period: int, slack: int) -> Iterator[str]:
        """The lesser or the greater of two formulas, each of which is tight on some rows."""
        arms = list(self._planes())
        for text, divisor, values in self._remainders([period] * (1 < period <= 16), 1):
            gaps = [end - value % divisor for end, value in zip(self.values, values, strict=True)]
            arms.append(([1], [f"{text} % {divisor}"], gaps))
        every_row = (1 << len(self.rows)) - 1
        for word, tightest, sign in (("max", min, 1), ("min", max, -1)):
            room = max(0, sign * slack)
            tight = []
            for slopes, names, gaps in arms:
                constant = tightest(gaps) + sign * room
                met = (abs(gap + sign * room - constant) <= abs(slack) for gap in gaps)
                rows = sum(1 << n for n, is_met in enumerate(met) if is_met)
                tight.append((rows, written([*slopes, constant], [*names, ""])))
            pairs = (
                f"{word}({one}, {other})"
                for (here, one), (there, other) in combinations(tight, 2)
                if here | there == every_row
            )
            yield from sorted(pairs, key=len)[:_MAX_ANSWERS]

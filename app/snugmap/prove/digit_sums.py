"""Exact reasoning about values of the form constant + f0(digit 0) + f1(digit 1) + ...

Each digit is a free choice among a few options. Whatever leaves this form raises `Inseparable`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from snugmap.ir.expr import Table, binomial
from snugmap.ir.terms import Atom, Cond, Monomial, Poly

_MAX_COMBINATIONS = 40_000


class Inseparable(Exception):
    """The value is not a sum of functions of single digits."""


@dataclass(frozen=True)
class DigitSum:
    """Each part is a digit and its contribution by option; option 0 always contributes 0."""

    constant: int
    parts: tuple[tuple[int, tuple[int, ...]], ...] = ()

    @staticmethod
    def of(constant: int, parts: Iterable[tuple[int, Sequence[int]]]) -> "DigitSum":
        sums: dict[int, Sequence[int]] = {}
        for digit, values in parts:
            old = sums.get(digit)
            sums[digit] = [a + b for a, b in zip(old, values, strict=True)] if old else values
        kept = []
        for digit, values in sorted(sums.items()):
            constant += (first := values[0])
            if any(shifted := tuple(v - first for v in values) if first else tuple(values)):
                kept.append((digit, shifted))
        return DigitSum(constant, tuple(kept))

    @property
    def low(self) -> int:
        return self.constant + sum(min(values) for _, values in self.parts)

    @property
    def high(self) -> int:
        return self.constant + sum(max(values) for _, values in self.parts)

    def floor(self, divisor: int) -> "DigitSum":
        """Separable when the remainders can never carry."""
        arcs = [_arc(values, divisor) for _, values in self.parts]
        lows = [start for _, start in arcs]
        if arcs:  # only the widest arc can be over half the circle, and so start elsewhere
            widest = arcs.index(max(arcs))
            others = self.constant + sum(lows) - lows[widest]
            lows[widest] = min(self.parts[widest][1], key=lambda v: (others + v) % divisor)
        base = self.constant + sum(lows)
        raised = [(d, [v - low for v in vs]) for (d, vs), low in zip(self.parts, lows, strict=True)]
        if base % divisor + sum(max(v % divisor for v in vs) for _, vs in raised) >= divisor:
            return tabulate(lambda value: value // divisor, [self])
        return DigitSum.of(base // divisor, ((d, [v // divisor for v in vs]) for d, vs in raised))


def _arc(values: Iterable[int], divisor: int) -> tuple[int, int]:
    """The length and the start of the shortest arc that holds all the remainders."""
    rests = sorted({value % divisor for value in values})
    return min(((rests[n - 1] - start) % divisor, start) for n, start in enumerate(rests))


def tabulate(function: Callable[..., int], inputs: Sequence[DigitSum]) -> DigitSum:
    """Applies a function at every combination of the digits, and checks that it stays a sum."""
    options = {digit: len(values) for x in inputs for digit, values in x.parts}
    if math.prod(options.values()) > _MAX_COMBINATIONS:
        raise Inseparable

    def spread(x: DigitSum) -> list[int]:
        parts, values = dict(x.parts), [x.constant]
        for digit, count in options.items():
            values = [v + step for step in parts.get(digit, (0,) * count) for v in values]
        return values

    results = list(map(function, *map(spread, inputs)))
    stride, parts = 1, []
    for digit, count in options.items():
        parts.append((digit, [value - results[0] for value in results[: stride * count : stride]]))
        stride *= count
    guess = DigitSum.of(results[0], parts)
    if spread(guess) != results:
        raise Inseparable
    return guess


@lru_cache(maxsize=1024)
def _looked_up(table: Table, position: DigitSum) -> DigitSum:
    if position.low < 0 or position.high >= len(table.entries):
        raise Inseparable
    return tabulate(table.entries.__getitem__, [position])


# The options that each digit may take for a condition to hold, if it restricts the digit at all.
Allowed = dict[int, frozenset[int]]


class Digits:
    """Evaluates terms whose variables are digit sums."""

    def __init__(self, variables: Mapping[str, DigitSum]) -> None:
        self._atoms = dict(variables)
        self._polys: dict[str, DigitSum] = {}

    def value(self, poly: Poly) -> DigitSum:
        if poly.key not in self._polys:
            terms = [(self._monomial(monomial), c) for monomial, c in poly.terms.items()]
            self._polys[poly.key] = DigitSum.of(
                sum(term.constant * c for term, c in terms),
                ((d, [v * c for v in values]) for term, c in terms for d, values in term.parts),
            )
        return self._polys[poly.key]

    def _monomial(self, monomial: Monomial) -> DigitSum:
        factors = [self._atom(atom) for atom, _ in monomial]
        orders = [order for _, order in monomial]
        if orders == [1] or not orders:
            return factors[0] if factors else DigitSum(1)
        return tabulate(lambda *values: math.prod(map(binomial, values, orders)), factors)

    def _atom(self, atom: Atom) -> DigitSum:
        if atom not in self._atoms:
            if atom.kind == "var":
                raise Inseparable
            if atom.kind == "floor":
                self._atoms[atom] = self.value(atom.args[0]).floor(atom.args[1])
            elif atom.kind == "lookup":
                self._atoms[atom] = _looked_up(atom.args[1], self.value(atom.args[0]))
            else:
                self._atoms[atom] = self._select(*atom.args)
        return self._atoms[atom]

    def _select(self, test: Cond, yes: Poly, no: Poly) -> DigitSum:
        truth = self._truth(test)
        if not truth.parts:
            return self.value(yes if truth.constant else no)
        base, gain = self.value(no), tabulate(int.__mul__, [truth, self.value(yes - no)])
        return DigitSum.of(base.constant + gain.constant, base.parts + gain.parts)

    def _truth(self, cond: Cond) -> DigitSum:
        if cond.kind != "nonnegative":
            join = min if cond.kind == "and" else max
            return tabulate(lambda *values: join(values), [self._truth(arg) for arg in cond.args])
        value = self.value(cond.args[0])
        if value.low >= 0 or value.high < 0:
            return DigitSum(int(value.low >= 0))
        return tabulate(lambda v: int(v >= 0), [value])

    def allowed(self, cond: Cond) -> Allowed | None:
        """Exactly where a condition holds, or None for nowhere."""
        if cond.kind == "nonnegative":
            return self._at_least_zero(self.value(cond.args[0]))
        if cond.kind == "or":
            cases = [case for case in map(self.allowed, cond.args) if case is not None]
            if len(cases) > 1 and all(cases):
                raise Inseparable
            return min(cases, key=len, default=None)
        result: Allowed = {}
        for arg in cond.args:
            if (case := self.allowed(arg)) is None:
                return None
            result |= {digit: kept & result.get(digit, kept) for digit, kept in case.items()}
        return result if all(result.values()) else None

    @staticmethod
    def _at_least_zero(value: DigitSum) -> Allowed | None:
        if (high := value.high) < 0:
            return None
        result, least = {}, value.constant
        for digit, values in value.parts:
            needed = max(values) - high
            kept = {n: v for n, v in enumerate(values) if v >= needed}
            least += min(kept.values())
            if len(kept) < len(values):
                result[digit] = frozenset(kept)
        if least < 0:
            raise Inseparable
        return result

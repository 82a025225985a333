"""An affine domain's count, and the point at an index, as formulas in exact arithmetic.

A verified map is the one bijection that follows the domain's order, so these formulas are its own
if they are the domain's. They come from the solver's outline, and are run against isl's points.
"""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import sympy

from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import sizes_near
from snugmap.domain.sets import Space
from snugmap.errors import NoMap
from snugmap.ir.outline import Axis, Run
from snugmap.ir.terms import Atom, Cond, Poly, every
from snugmap.propose.slices import outline

Line = tuple[str, str]  # a name, and its value in Python. `_lambda1` is a Greek letter and a number

_MAX_RUNS, _MAX_LINE, _MAX_TEXT = 4, 420, 1800
_SIZES, _POINTS = 8, 150  # that are run
_INDEX = "_lambda"
_FUNCTIONS = {
    "__builtins__": {"max": max, "min": min},
    "between": lambda low, high: map(Fraction, range(int(low), int(high) + 1)),
    "sqrt": lambda x: Fraction(math.isqrt(int(x) << 128), 1 << 64),
}


def closed_form(domain: AffineDomain) -> list[Line] | None:
    """`count` comes first, and then the coordinates. None if they would be too long to read."""
    try:
        axes = outline(domain)
    except NoMap:
        return None
    if any(len(axis.runs) > _MAX_RUNS for axis in axes):
        return None
    lines = _needed(_Writer(domain, axes).lines, {"count", *domain.coordinates})
    lengths = [len(text) for _, text in lines]
    if max(lengths) > _MAX_LINE or sum(lengths) > _MAX_TEXT or not agrees(domain, lines):
        return None
    spec = domain.spec
    own = [*domain.parameters, *domain.coordinates]
    names = dict(zip(own, (*spec.parameters, *spec.variables), strict=True))
    names |= _numbered([name for name, _ in lines if name not in (*own, "count")])

    def renamed(text: str) -> str:
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)

    return [(renamed(name), renamed(text)) for name, text in lines]


def _numbered(helpers: list[str]) -> dict[str, str]:
    letters = [re.sub(r"\d", "", name) for name in helpers]
    return {
        name: f"{letter}{letters[: n + 1].count(letter)}"
        for n, (name, letter) in enumerate(zip(helpers, letters, strict=True))
    }


def _needed(lines: list[Line], wanted: set[str]) -> list[Line]:
    kept = []
    for name, text in reversed(lines):
        if name in wanted:
            kept.append((name, text))
            wanted |= set(re.findall(r"\w+", text))
    return kept[::-1]


def agrees(domain: AffineDomain, lines: list[Line]) -> bool:
    """The lines are snugmap's own text, over the IR's names: none of it is a user's."""
    program = compile("\n".join(f"{name} = {text}" for name, text in lines), "formula", "exec")
    offsets = range(1, 8, 3 if len(domain.parameters) < 4 else 6)
    sizes, compared = list(sizes_near(domain, offsets)), False
    for size in sizes[:: -1 - len(sizes) // _SIZES]:
        count = domain.count(size)
        for index, point in enumerate(domain.points(size, _POINTS)):
            given = zip((_INDEX, *domain.parameters), map(Fraction, (index, *size)), strict=True)
            values: dict[str, Any] = _FUNCTIONS | dict(given)
            try:
                exec(program, values)
            except (ArithmeticError, ValueError):
                return False
            if [values[name] for name in ("count", *domain.coordinates)] != [count, *point]:
                return False
            compared = True
    return compared


class _Writer:
    def __init__(self, domain: AffineDomain, axes: tuple[Axis, ...]) -> None:
        self.lines: list[Line] = []
        self._names = {
            axis.name: f"_sigma{n}"
            for n, axis in enumerate(axes)
            if axis.name not in domain.coordinates
        }
        position, outer, known = Poly.of(_INDEX), list(domain.parameters), domain.assumed
        for axis in axes:
            outer, known = [*outer, axis.name], known & axis.holds()
            self._space, self._known = Space(outer), known
            position = self._scan(axis, position, outermost=axis is axes[0])

    def _define(self, letter: str, text: str) -> Poly:
        """Equal values share a name."""
        names = {text: name for name, text in self.lines if name.startswith(letter)}
        if text not in names:
            names[text] = f"{letter}{len(self.lines)}"
            self.lines.append((names[text], text))
        return Poly.of(names[text])

    def _may_fail(self, claim: Cond) -> bool:
        return self._space.possible(self._known & ~claim)

    def _bound(self, bounds: tuple[Poly, ...], sign: int) -> Poly:
        """The greatest of lower bounds, or with a sign of -1 the least of upper ones."""
        for bound in bounds:
            if not self._may_fail(every((bound - other) * sign >= 0 for other in bounds)):
                return bound
        letter, function = ("_alpha", "max") if sign > 0 else ("_omega", "min")
        return self._define(letter, f"{function}({', '.join(map(self._text, bounds))})")

    def _points(self, run: Run, first: Poly, last: Poly) -> str:
        text = self._text(run.points(first, last))
        tests = [*run.guards, *(gap + 1 for gap in run.gaps())]
        doubts = dict.fromkeys(self._test(t) for t in tests if self._may_fail(t >= 0))
        return f"{text} if {' and '.join(doubts)} else 0" if doubts else text

    def _scan(self, axis: Axis, position: Poly, outermost: bool) -> Poly:
        """Defines the axis, and gives the position among the points that share its value."""
        ends = [(self._bound(run.lower, 1), self._bound(run.upper, -1)) for run in axis.runs]
        sizes = [self._points(run, *end) for run, end in zip(axis.runs, ends, strict=True)]
        starts = [Poly()]
        for size in sizes if len(sizes) > 1 else ():
            starts.append(starts[-1] + self._define("_nu", size))
        if outermost:
            self.lines.append(("count", self._text(starts[-1]) if len(sizes) > 1 else sizes[0]))
        found = [
            self._within(run, *end, position - start)
            for run, end, start in zip(axis.runs, ends, starts, strict=False)
        ]
        tests = [f"{self._text(position)} < {self._text(start)}" for start in starts[1:-1]]
        values, rests = zip(*found, strict=True)
        self.lines.append((self._names.get(axis.name, axis.name), _cases(values, tests)))
        rest = _cases(rests, tests)
        if rest == self._text(position):
            return position
        return Poly() if rest == "0" else self._define(_INDEX, rest)

    def _within(self, run: Run, first: Poly, last: Poly, position: Poly) -> tuple[str, str]:
        """The value of the axis at a position in this run, and what is left of the position."""
        at, start = self._text(position), f"{self._text(first)} + " if first.terms else ""
        if run.single:
            return self._text(first), at
        if run.weight == Poly.of(1):
            return self._text(first + position), "0"
        rest = f"{at} - ({self._text(run.points(first, Poly.of(run.axis) - 1))})"
        growth = run.phases(first, 1)[0] if run.period == 1 else []
        if len(growth) == 1:
            weight = self._text(growth[0])
            return f"{start}({at}) // ({weight})", f"({at}) % ({weight})"
        if len(growth) == 2 and not growth[1].factors:
            return start + self._root(growth[0], growth[1].constant, at), rest
        before = self._text(run.points(first, Poly.of("_tau") - 1))
        span = f"between({self._text(first)}, {self._text(last)})"
        return f"max(_tau for _tau in {span} if {before} <= {at})", rest

    def _root(self, size: Poly, step: int, at: str) -> str:
        """The slab that holds a position. The first has `size` points, and each `step` more."""
        linear, factor, divisor = size * 2 - step, 8 * abs(step), 2 * abs(step)
        while not (factor % 4 or divisor % 2 or any(c % 2 for c in linear.terms.values())):
            linear, factor, divisor = linear // 2, factor // 4, divisor // 2
        square = f"({self._text(linear)})**2" if linear.factors else str(linear.constant**2)
        scaled = f"({at})" if factor == 1 else f"{factor}*({at})"
        if step < 0:
            return f"({self._text(linear)} - sqrt({square} - {scaled})) // {divisor}"
        if not linear.terms:
            return f"sqrt({scaled}) // {divisor}"
        shift = f"- ({self._text(linear)})" if linear.factors else f"{-linear.constant:+}"
        return f"(sqrt({scaled} + {square}) {shift}) // {divisor}"

    def _test(self, poly: Poly) -> str:
        above = Poly(term for term in poly.terms.items() if term[1] > 0)
        return f"{self._text(above)} >= {self._text(above - poly)}"

    def _symbol(self, atom: Atom) -> Any:
        if atom.kind == "floor":
            return sympy.Symbol(f"(({self._text(atom.args[0])}) // {atom.args[1]})")
        return sympy.Symbol(self._names.get(atom, str(atom)))

    def _text(self, poly: Poly) -> str:
        total = sympy.Integer(0)
        for monomial, coefficient in poly.terms.items():
            falling = [self._symbol(atom) - n for atom, order in monomial for n in range(order)]
            divisor = math.prod(math.factorial(order) for _, order in monomial)
            total += sympy.Rational(coefficient, divisor) * sympy.Mul(*falling)
        if poly.degree < 2:
            return _sum(total)
        scale, factors = sympy.factor_list(sympy.expand(total))
        factors.sort(key=lambda pair: (pair[0].is_Add, abs(pair[0].as_coeff_Add()[0])))
        for n, (factor, power) in reversed(list(enumerate(factors))):
            if scale < 0 and power % 2 and factor.is_Add:
                scale, factors[n] = -scale, (-factor, power)
        parts = [f"({_sum(factor)})" + f"**{power}" * (power != 1) for factor, power in factors]
        product = "*".join([str(scale.p)] * (scale.p != 1) + parts)
        return product if scale.q == 1 else f"{product}/{scale.q}"


def _sum(total: Any) -> str:
    """A positive term leads, and a constant comes last if it can."""
    terms = sympy.expand(total).as_ordered_terms()
    terms.sort(key=lambda term: (term.is_number, term.could_extract_minus_sign()))
    if terms[0].could_extract_minus_sign() and terms[-1].is_positive:
        terms.insert(0, terms.pop())
    return " + ".join(map(str, terms)).replace("+ -", "- ")


def _cases(values: Iterable[str], tests: list[str]) -> str:
    *earlier, last = values
    if all(value == last for value in earlier):
        return last
    return "".join(f"{v} if {t} else " for v, t in zip(earlier, tests, strict=True)) + last

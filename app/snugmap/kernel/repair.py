"""Derives the repair term of a reduction whose terms read another reduction's result.

With terms g(r, x), a repair h turns what was folded under an old r into what a new r would have
given: h(g(old, x)) = g(new, x) for every x, and h distributes over the fold.
"""

import math
import operator
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import sympy

from snugmap.kernel import nodes
from snugmap.kernel.nodes import Node, Reduction, apply, const, walk

_MEANING: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "over": operator.truediv,
    "exp": sympy.exp,
    "log": sympy.log,
    "sqrt": sympy.sqrt,
    "abs": sympy.Abs,
    "pow": sympy.Pow,
    "exp2": lambda x: 2**x,
    "log2": lambda x: sympy.log(x, 2),
    "rsqrt": lambda x: 1 / sympy.sqrt(x),
    "real": lambda x: x,
}
_WORDS = {sympy.Add: "add", sympy.Mul: "mul", sympy.exp: "exp", sympy.log: "log", sympy.Abs: "abs"}
_MAX_OPERATIONS = 60  # of a term, beyond which simplifying may take very long


class NoRepair(Exception):
    """With the reason."""


@dataclass(frozen=True)
class Repair:
    """h(t) is t `op` `change`, where `change` reads the result and its `old` node."""

    op: str  # mul or add
    change: Node
    text: str
    shrinks: bool  # as a maximum grows or a minimum falls, unless a sign says otherwise at run time
    anchor: int | None  # an old value that is safe to hold throughout, if there is one


def old(result: Node) -> Node:
    return nodes.node("old", (result,), None, result.span)


@cache
def running_factor(result: Node, change: Node) -> Node:
    """One that would magnify lost digits is NaN instead, so that the row is done again."""
    before = old(result)
    unset = apply("eq", before, nodes.identity(result.value.fold, result))
    safe = apply("select", apply("le", apply("abs", change), 1.0), change, math.nan)
    still = apply("eq", before, result)
    # An exponential knows what to make of an infinite extreme. A ratio does not.
    still = still if change.op in ("exp", "exp2") else apply("or", still, unset)
    return apply("select", still, 1.0, safe)


def _is_nonnegative(each: Node) -> bool:
    if each.span:
        return each.span[0] >= 0
    if each.op == "select":
        return all(map(_is_nonnegative, each.args[1:]))
    squares = each.op == "mul" and each.args[0] is each.args[1]
    if each.op in ("add", "mul", "over", "fold", "max", "min", "real") and not squares:
        return all(map(_is_nonnegative, each.args))
    return (
        squares
        or each.op in ("abs", "exp", "exp2", "sqrt")
        or (each.op == "const" and each.value >= 0)
    )


class _Terms:
    """Whatever does not read the result is one opaque symbol."""

    def __init__(self, reduction: Reduction, result: Node) -> None:
        self.result, self.steady = result, {*reduction.kept, *reduction.dense}
        sign = {"positive" if _is_nonnegative(result.value.body) else "real": True}
        self.old, self.new = sympy.symbols("old new", **sign)
        self.opaque: dict[Any, Node] = {}
        self.of = cache(self._of)

    def _symbol(self, each: Node) -> Any:
        symbol = sympy.Symbol(f"x{len(self.opaque)}", real=True)
        self.opaque[symbol] = each
        return symbol

    def _of(self, each: Node) -> Any:
        if each is self.result:
            return self.new
        if each.op == "const" and abs(each.value) < float("inf"):
            return sympy.Rational(str(each.value))
        if self.result not in walk([each]):
            return self._symbol(each)
        if each.op == "select" and self.result not in walk(each.args[:1]):
            test, yes, no = map(self.of, each.args)
            return test * yes + (1 - test) * no
        if each.op not in _MEANING:
            raise NoRepair(f"it is read within `{each.op}`, which cannot be undone")
        return _MEANING[each.op](*map(self.of, each.args))

    def varies(self, term: Any) -> bool:
        return any(
            not self.opaque[s].free <= self.steady for s in term.free_symbols & {*self.opaque}
        )

    def node(self, term: Any) -> Node:
        if term.is_Symbol:
            known = {self.new: self.result, self.old: old(self.result)} | self.opaque
            return nodes.real(known[term])
        if term.is_number and term.is_real:
            return const(float(term))
        if term.is_Add and len(term.args) == 2 and term.args[1].could_extract_minus_sign():
            return apply("sub", self.node(term.args[0]), self.node(-term.args[1]))
        if term.is_Pow and term.base == 2:
            return apply("exp2", self.node(term.exp))
        if term.is_Pow:
            base, exponent = map(self.node, term.args)
            return apply("over", 1, base) if term.exp == -1 else apply("pow", base, exponent)
        if term.func not in _WORDS:
            raise NoRepair(f"its repair needs {term.func}")
        args = list(map(self.node, term.args))
        word = _WORDS[term.func]
        return nodes.combined(word, args) if word in ("add", "mul") else apply(word, *args)

    def text(self, op: str, change: Any) -> str:
        """`old` comes before `new`, and `t` before both."""
        inner = sympy.sstr(change, order="rev-lex")
        inner = f"({inner})" if op == "mul" and change.is_Add else inner
        spaced = re.sub(r"\*+|/", r" \g<0> ", inner)
        return f"t {'*' if op == 'mul' else '+'} {spaced}"

    def ratio_node(self, change: Any) -> Node:
        """A power of old / new is computed from that ratio, whose parts might overflow."""
        power = sympy.simplify(sympy.diff(change, self.old) * self.old / change)
        ratio = self.old / self.new
        if power.is_Rational and power != 0 and sympy.simplify(change - ratio**power) == 0:
            parts = (self.old, self.new) if power > 0 else (self.new, self.old)
            base = apply("over", *map(self.node, parts))
            if power.is_Integer:
                return nodes.combined("mul", [base] * abs(int(power)))
            return apply("pow", base, float(abs(power)))
        return self.node(change)


def _is_zero(term: Any) -> bool:
    return bool(sympy.simplify(sympy.expand(term)) == 0)


def derive_repair(reduction: Reduction, result: Node) -> Repair:
    """Raises NoRepair."""
    terms = _Terms(reduction, result)
    if not result.free <= terms.steady:
        raise NoRepair("it differs from term to term")
    if reduction.body.span:
        raise NoRepair("the terms are integers")
    after = terms.of(reduction.body)
    if sympy.count_ops(after) > _MAX_OPERATIONS:
        raise NoRepair(f"a term has more than {_MAX_OPERATIONS} operations on it")
    before = after.subs(terms.new, terms.old)
    t, a, b = sympy.symbols("t a b", real=True)
    reason = "no function of the total so far gives the new one"
    # Inverting a term leaves the ratio or the difference of the new and the old.
    for op, inverse in (("mul", after / before), ("add", after - before)):
        change = sympy.simplify(sympy.powsimp(sympy.expand(inverse)))
        repair = _MEANING[op](t, change)
        if change.has(sympy.nan, sympy.zoo) or terms.varies(change):
            continue
        if not _is_zero(repair.subs(t, before) - after):
            continue
        if reduction.fold == "sum":
            distributes = _is_zero(repair.subs(t, a + b) - repair.subs(t, a) - repair.subs(t, b))
        else:  # it must keep the order
            distributes = bool(sympy.diff(repair, t).is_positive)
        if distributes:
            return _described(terms, op, change, terms.text(op, change))
        reason = f"its repair, {terms.text(op, change)}, does not distribute over {reduction.fold}"
    raise NoRepair(reason)


def _is_mild(change: Any, old: Any) -> bool:
    """Of degree 1 at most. Terms such as (x / scale) ** 8 would overflow without their scale."""
    degree = (sympy.diff(change, old) * old / change).subs(
        dict.fromkeys(change.free_symbols, 10**9)
    )
    return bool(degree.is_comparable and abs(degree) < 1.25)


def _described(terms: _Terms, op: str, change: Any, text: str) -> Repair:
    old, new = terms.old, terms.new
    slope = sympy.simplify(sympy.diff(change, new) / change) if op == "mul" else sympy.Integer(1)
    slope *= {"max": 1, "min": -1, "sum": 0}[terms.result.value.fold]
    exponents = [power.args[-1] for power in change.atoms(sympy.exp, sympy.Pow)]
    steep = any(exponent.has(old, new) for exponent in exponents)
    shrinks = (
        op == "mul" and slope != 0 and bool(slope.is_negative or (steep and not slope.is_positive))
    )
    anchor = None
    if not steep and change.free_symbols <= {old, new} and (op == "add" or _is_mild(change, old)):
        values = ((n, change.subs(old, n)) for n in ((1, 0, 2) if op == "mul" else (0, 1)))
        usable = (
            n for n, held in values if held != 0 and not held.has(sympy.nan, sympy.zoo, sympy.I)
        )
        anchor = next(usable, None)
    built = terms.ratio_node(change) if op == "mul" else terms.node(change)
    return Repair(op, built, text, shrinks, anchor)

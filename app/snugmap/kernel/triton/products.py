"""Finds the matrix products in a sum's terms, by the variables that each factor varies with."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from snugmap.kernel.nodes import Node, apply, const

ONE = const(1.0)

_Factors = dict[str, Node]  # by the field of a Product


class Product(NamedTuple):
    """`outside` does not vary with what is summed over."""

    left: Node = ONE
    right: Node = ONE
    outside: Node = ONE


def dense_products(terms: Node, rows: Node, axis: Node, columns: Node) -> list[Product]:
    """Of a sum over a dense axis. There are none unless they make up the whole sum."""

    def side(factor: Node) -> str | None:
        if axis not in factor.free:
            return "outside"
        return "left" if columns not in factor.free else None if rows in factor.free else "right"

    found = _products(terms, side, conditions=False)
    return found if all(rows in each.left.free for each in found) else []


def swept_products(terms: Node, rows: Node, swept: Node, axis: Node) -> list[Product]:
    """Of a sum over a coordinate, with a total for each row and each value of a dense axis."""

    def side(factor: Node) -> str | None:
        if axis not in factor.free:
            return "left"
        return "outside" if swept not in factor.free else None if rows in factor.free else "right"

    return _products(terms, side, conditions=True)


def _products(terms: Node, side: Callable[[Node], str | None], conditions: bool) -> list[Product]:
    """A product of sums is not multiplied out, since its terms might then cancel.

    With `conditions`, one side's zeros stand for terms that a condition leaves out. That fails
    where the other side is not finite, which the caller must see to.
    """

    @cache
    def factors(each: Node) -> _Factors | None:
        found = None
        if not each.span and each.op in ("mul", "over"):
            one, other = map(factors, each.args)
            if one and other:
                found = {
                    name: _joined(each.op, one.get(name, ONE), other.get(name, ONE))
                    for name in one | other
                }
        elif conditions and each.op == "select" and each.args[2].is_const(0):
            test, own, found = each.args[0], side(each.args[0]), factors(each.args[1])
            if not (own and found):
                return None
            found = found | {own: apply("select", test, found.get(own, ONE), 0.0)}
        whole = side(each)
        return {whole: each} if whole and (not found or len(found) == 1) else found

    @cache
    def summands(each: Node) -> tuple[Product, ...]:
        if (found := factors(each)) and "right" in found:
            return (Product(**found),)
        if each.op not in ("add", "sub"):
            return ()
        one, other = map(summands, each.args)
        if each.op == "sub":
            other = tuple(p._replace(outside=_joined("mul", const(-1.0), p.outside)) for p in other)
        return one + other if one and other and len(one + other) <= 8 else ()

    return [] if terms.span else list(summands(terms))


def _joined(op: str, one: Node, other: Node) -> Node:
    if one.op == other.op == "const" and other.value:
        return const(one.value * other.value if op == "mul" else one.value / other.value)
    return apply(op, one, other)

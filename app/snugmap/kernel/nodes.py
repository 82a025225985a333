"""A formula's expressions. Equal ones are one object, so sharing and memoising come free."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any

from snugmap.ir.expr import Expr, Op, Type, compute
from snugmap.ir.interval import fits, transfer
from snugmap.ir.program import MAX_COUNT, Span

FUNCTIONS = (
    "exp",
    "exp2",
    "log",
    "log2",
    "sqrt",
    "rsqrt",
    "sin",
    "cos",
    "tanh",
    "erf",
    "floor",
    "ceil",
)
FOLDS = {"sum": "add", "max": "max", "min": "min"}
TESTS = ("lt", "le", "eq", "and", "or", "not")
ELEMENTS: dict[str, Span | None] = {
    **dict.fromkeys(("f16", "f32", "f64")),
    "u8": (0, 255),
    "i32": (Type.I32.low, Type.I32.high),
    "i64": (Type.I64.low, Type.I64.high),
}
REACH = (-(2**30) - 2**12, 2**30 + 2**12)  # of a parameter, and of a coordinate in any tile


@dataclass(frozen=True, eq=False)
class Node:
    """Besides the operations of the map language and FUNCTIONS, `op` is one of these.

    const; given, a parameter or a scalar; coordinate; axis, a dense one. `value` is their name.
    over, the division of reals; pow; real, of an integer.
    load, of the Array in `value`; place, a point's rank or -1.
    fold, over a dense axis: `value` is the fold and the axis.
    result, of the Reduction in `value`; old, a result before its latest update.
    """

    op: str
    args: tuple[Node, ...]
    value: Any
    span: Span | None  # None: it is real

    @cached_property
    def free(self) -> frozenset[Node]:
        """The coordinates and dense axes that it varies with."""
        if self.op in ("coordinate", "axis"):
            return frozenset([self])
        inner = frozenset[Node]().union(*(arg.free for arg in self.args))
        return inner - {self.value[1]} if self.op == "fold" else inner

    @cached_property
    def depth(self) -> int:
        below = [*self.args, self.value.body] if self.op == "result" else self.args
        return 1 + max((arg.depth for arg in below), default=0)

    @property
    def extent(self) -> int:
        """Of a dense axis."""
        return self.span[1] + 1 if self.span else 0

    @property
    def is_narrow(self) -> bool:
        return bool(self.span and fits(self.span, Type.I32))

    def is_const(self, number: float) -> bool:
        return self.op == "const" and bool(self.value == number)


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    element: str
    shape: tuple[Node, ...]  # of a packed one: what follows the point's rank
    packed: bool = False


@dataclass(frozen=True, eq=False)
class Reduction:
    """Folds `body` over the points that share the `kept` coordinates, for each of `dense`."""

    fold: str
    kept: tuple[Node, ...]
    dense: tuple[Node, ...]
    body: Node

    @cached_property
    def node(self) -> Node:
        return node(
            "result", (*self.kept, *self.dense), self, _folded(self.fold, self.body, MAX_COUNT[64])
        )


@cache
def node(op: str, args: tuple[Node, ...], value: Any, span: Span | None) -> Node:
    return Node(op, args, value, span)


def const(number: float) -> Node:
    return node("const", (), number, (number, number) if isinstance(number, int) else None)


def axis(name: str, extent: int) -> Node:
    return node("axis", (), name, (0, extent - 1))


def by_name(nodes: Iterable[Node]) -> tuple[Node, ...]:
    return tuple(sorted(nodes, key=lambda each: str(each.value)))


def dense_axes(expression: Node) -> tuple[Node, ...]:
    return by_name(each for each in expression.free if each.op == "axis")


def width(axes: Iterable[Node]) -> int:
    return math.prod(each.extent for each in axes)


def real(operand: Node) -> Node:
    if operand.op == "const":
        return const(float(operand.value))
    return node("real", (operand,), None, None) if operand.span else operand


def place(point: Iterable[Node]) -> Node:
    return node("place", tuple(point), None, (-1, MAX_COUNT[64]))


def _clipped(span: Span) -> Span:
    """Integers have 64 bits, so a wider span says only that they are all needed."""
    return span if fits(span, Type.I64) else (Type.I64.low, Type.I64.high)


def apply(op: str, *operands: Node | float) -> Node:
    """Integers stay integers unless a real, a function or `over` meets them."""
    args = [each if isinstance(each, Node) else const(each) for each in operands]
    first = int(op == "select")
    if op in (*FUNCTIONS, "over", "pow") or not all(arg.span for arg in args[first:]):
        args[first:] = map(real, args[first:])
    if first and args[0].op == "const":
        return args[1 if args[0].value else 2]
    neutral = {"add": 0, "sub": 0, "mul": 1, "over": 1, "div": 1}.get(op)
    if neutral is not None and args[1].is_const(neutral):
        return args[0]
    if op in ("add", "mul") and args[0].is_const(op == "mul"):
        return args[1]
    if not args[-1].span:
        return node(op, tuple(args), None, (0, 1) if op in TESTS else None)
    if all(arg.op == "const" for arg in args):
        return const(int(compute(Op(op), [arg.value for arg in args], None)))
    span = transfer(Op(op), [arg.span for arg in args if arg.span])
    return node(op, tuple(args), None, (0, 1) if op in TESTS else _clipped(span))


def combined(op: str, operands: Iterable[Node]) -> Node:
    return reduce(lambda one, other: apply(op, one, other), operands)


def _folded(fold: str, body: Node, terms: int) -> Span | None:
    """An integer fold of nothing gives the end of its type, so that is in its span."""
    if not body.span:
        return None
    if fold == "sum":
        return _clipped((min(0, body.span[0] * terms), max(0, body.span[1] * terms)))
    return ELEMENTS["i32" if body.is_narrow else "i64"]


def identity(fold: str, like: Node) -> Node:
    """What a fold of nothing gives, in the type of its result."""
    if fold == "sum":
        return const(0 if like.span else 0.0)
    return const((like.span or (-math.inf, math.inf))[fold == "min"])


def fold_axis(fold: str, over: Node, body: Node) -> Node:
    return node("fold", (body,), (fold, over), _folded(fold, body, over.extent))


@cache
def fold_points(fold: str, kept: tuple[Node, ...], body: Node) -> Node:
    return Reduction(fold, kept, dense_axes(body), body).node


@cache
def any_point(kept: tuple[Node, ...], dense: tuple[Node, ...], test: Node) -> Node:
    """Above 0 if the test holds at one. It is kept for each of `dense`, so that they can batch."""
    return Reduction("max", kept, by_name({*dense, *dense_axes(test)}), test).node


def rebuilt(old: Node, args: Iterable[Node]) -> Node:
    if old.op == "fold":
        return fold_axis(*old.value, *args)
    if old.op == "real":
        return real(*args)
    if old.op in ("load", "place", "result", "old") or not old.args:
        return node(old.op, tuple(args), old.value, old.span)
    return apply(old.op, *args)


def substitute(expression: Node, values: Mapping[Node, Node]) -> Node:
    """A fold's own axis is renamed where it would capture one in `values`."""

    @cache
    def visit(each: Node) -> Node:
        if each in values:
            return values[each]
        if each.op != "fold":
            return rebuilt(each, map(visit, each.args))
        fold, own = each.value
        inner = {key: value for key, value in values.items() if key is not own}
        taken = each.free.union(*(value.free for value in inner.values()))
        fresh = own
        while fresh in taken:
            fresh = axis(f"{fresh.value}'", own.extent)
        return fold_axis(fold, fresh, substitute(each.args[0], inner | {own: fresh}))

    return visit(expression)


def walk(roots: Iterable[Node], into_results: bool = False) -> list[Node]:
    """Each node once, after its operands."""
    seen: dict[Node, None] = {}

    def visit(each: Node) -> None:
        if each not in seen:
            inner = [each.value.body] if into_results and each.op == "result" else []
            for arg in (*inner, *each.args):
                visit(arg)
            seen[each] = None

    for root in roots:
        visit(root)
    return list(seen)


def results_in(expression: Node) -> Iterator[Node]:
    return (each for each in walk([expression]) if each.op == "result")


def reading(expression: Node, target: Node, usable: Callable[[Node, bool], Node]) -> Node:
    """A truth that holds wherever the value of `expression` rests on that of `target`.

    `usable` gives something that follows from a test's being true, or false.
    """
    never, always = const(0), const(1)

    def joined(op: str, parts: Iterable[Node]) -> Node:
        neutral, absorbing = (always, never) if op == "and" else (never, always)
        left = [each for each in dict.fromkeys(parts) if each is not neutral]
        return absorbing if absorbing in left else combined(op, left or [neutral])

    @cache
    def visit(each: Node) -> Node:
        if each is target:
            return always
        parts = list(map(visit, each.args))
        if each.op == "select":
            test = each.args[0]
            for arm in (1, 2):
                below = walk([each.args[arm]])
                hidden = any(n.op == "fold" and n.value[1] in test.free for n in below)
                parts[arm] = joined(
                    "and", [always if hidden else usable(test, arm == 1), parts[arm]]
                )
        return joined("or", parts)

    return visit(expression)


def from_expr(expr: Expr, variable: Callable[[str], Node]) -> Node:
    """Of the map language, before lowering."""
    if expr.op is Op.CONST:
        return const(int(expr.value))
    if expr.op is Op.VAR:
        return variable(expr.value)
    return apply(expr.op.value, *(from_expr(arg, variable) for arg in expr.args))

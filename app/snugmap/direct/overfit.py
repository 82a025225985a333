"""Whether some points are evidence for a function that gives them, or only its contents."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from snugmap.check.function import Function, Operation, Origin
from snugmap.check.machine import Number, Run, TooLong, name_of
from snugmap.direct.screen import scattered
from snugmap.domain.points import Point
from snugmap.errors import NoMap
from snugmap.ir.expr import Op
from snugmap.ir.program import INDEX, expressions_in
from snugmap.propose.simplicity import MIN_POINTS

_WATCHED = 200  # calls among the given points at each end, and as many in between
_PASSING = "passing"


def _constant_bits(function: Function) -> int:
    """Of its tables, and of its other numbers, among which 0 and 1 count for nothing."""
    nodes = [node for expression in expressions_in(function.body) for node in expression.nodes()]
    tables = {node.value.entries for node in nodes if node.op is Op.LOOKUP}
    masks = {arg for node in nodes if name_of(node) == "and" for arg in node.args}
    numbers = {
        (node.origin, int(node.value))
        for node in nodes
        if node.op is Op.CONST
        and isinstance(node, Operation)
        and not node.type.is_float
        and node not in masks
        and (node.origin.text.lstrip("-")[:1].isdigit() or abs(node.value) > 255)
    }
    tabled = sum(entry.bit_length() + 1 for entries in tables for entry in entries)
    return tabled + sum(max(0, number.bit_length() - 1) for _, number in numbers)


def _values(function: Function, indices: Iterable[int]) -> dict[tuple[Origin, str], set[Number]]:
    """Up to two of the values that each operation takes, but for sums and products.

    One that may give its operand back, as `abs` and `%` do, is also watched for whether it does.
    """
    seen: dict[tuple[Origin, str], set[Number]] = defaultdict(set)

    def watch(node: Operation, args: Sequence[Number], value: Number) -> None:
        plain = node.op in (Op.ADD, Op.SUB, Op.CAST) or (node.op is Op.MUL and value)
        name = name_of(node)
        if args and not plain and len(values := seen[node.origin, name]) < 2:
            values.add(value)
        if node.op is Op.ABS or name == "floormod":
            seen[node.origin, _PASSING].add(value in args[:1])

    for index in indices:
        with suppress(TooLong):
            Run(function.body, {INDEX: index}, watch=watch)
    return seen


def require_small(function: Function, points: Sequence[Point]) -> None:
    """The reason says nothing of the points themselves."""
    given = len(points)
    if given < MIN_POINTS:
        raise NoMap(f"too few points: no law is inferred from fewer than {MIN_POINTS}")
    held, stated = _constant_bits(function), sum(x.bit_length() + 1 for p in points for x in p)
    if 2 * held > stated:
        raise NoMap(
            f"it tabulates the points, or they are too few for it: its constants have {held:,} "
            f"bits, which is over half as many as all {given:,} points have"
        )


def require_exercised(
    function: Function, given: int, later: Sequence[int], exact: Collection[int]
) -> None:
    """`later` are indices beyond the given points. The lines in `exact` only correct a root."""
    watched = {*range(given)[:_WATCHED], *range(given)[-_WATCHED:], *scattered(given, _WATCHED)}
    confirmed = _values(function, watched)
    for (origin, name), values in _values(function, later).items():
        known = confirmed.get((origin, name), set())
        if len(known) == 1 and values - known and origin.line not in exact:
            habit = "goes one way" if name == _PASSING else "has one value"
            raise NoMap(
                f"it is fitted to the points, or they are too few for it: line {origin.line}: "
                f"`{origin.text}` {habit} on all {given:,} of them but not later, so "
                "nothing confirms what it does there"
            )

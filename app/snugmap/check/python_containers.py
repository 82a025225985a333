"""Python's tuples, lists and dictionaries, each as a tuple of values.

No Python number has the types I32, U32 or U64, so these mark the other kinds. A list whose length
is known only at run time is its I32 length, whether it is reversed, and SLOTS numbers with the
latest first. A dictionary is a U32 and then its pairs. A string is a U64 that is only compared.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snugmap.check.builder import Builder, Value, leaves
from snugmap.check.function import MAX_TABLE
from snugmap.check.python_numbers import INT, TEXT, Numbers
from snugmap.ir.expr import FALSE, TRUE, Expr, Op, Type

SLOTS = 64


class Items(NamedTuple):
    """What a `for` goes over: `at` gives the item for each value of a counter."""

    start: Expr
    stop: Expr
    step: int
    at: Callable[[Expr], Value]

    @property
    def known(self) -> range | None:
        constant = self.start.op is self.stop.op is Op.CONST
        return range(self.start.value, self.stop.value, self.step) if constant else None


def _marked(value: Value, type: Type) -> bool:
    return isinstance(value, tuple) and bool(value) and getattr(value[0], "type", None) is type


def is_growing(value: Value) -> bool:
    return _marked(value, Type.I32)


def is_dictionary(value: Value) -> bool:
    return _marked(value, Type.U32)


class Containers:
    def __init__(self, builder: Builder, numbers: Numbers) -> None:
        self.builder, self.numbers = builder, numbers
        self._texts: dict[str, int] = {}

    def _int(self, number: int) -> Expr:
        return self.builder.const(number, INT)

    def text(self, text: str) -> Expr:
        return self.builder.const(self._texts.setdefault(text, len(self._texts)), TEXT)

    def plain(self, value: Value) -> tuple[Value, ...]:
        if not isinstance(value, tuple) or is_growing(value) or is_dictionary(value):
            raise self.builder.origin.refuse("needs a tuple or a list of a fixed length")
        return value

    def limited(self, length: int) -> int:
        if length > MAX_TABLE:
            raise self.builder.origin.refuse(f"has more than {MAX_TABLE:,} items")
        return length

    def dictionary(self, pairs: Sequence[tuple[Value, Value]]) -> Value:
        return (self.builder.const(0, Type.U32), *pairs)

    def keys(self, value: Value) -> tuple[Value, ...]:
        """What `in` looks among."""
        if isinstance(value, tuple) and is_dictionary(value):
            return tuple(self.plain(pair)[0] for pair in value[1:])
        return self.plain(value)

    def equal(self, one: Value, other: Value) -> Expr:
        builder = self.builder
        if isinstance(one, Expr) and isinstance(other, Expr):
            alike = (one.type is TEXT) == (other.type is TEXT)
            return builder.compare("==", one, other) if alike else FALSE
        ours, theirs = self.plain(one), self.plain(other)
        result = TRUE if len(ours) == len(theirs) else FALSE
        for pair in zip(ours, theirs, strict=False):
            result = builder.apply(Op.AND, result, self.equal(*pair))
        return result

    def length(self, value: Value) -> Expr:
        if is_growing(value):
            return self.builder.cast(leaves(value)[0], INT)
        return self._int(len(self.keys(value)))

    def item(self, owner: Value, key: Value) -> Value:
        builder = self.builder
        if isinstance(owner, tuple) and is_dictionary(owner):
            key, position = builder.stored(key), self._int(-1)
            for place, each in enumerate(self.keys(owner)):
                here = self.equal(key, each)
                position = builder.apply(Op.SELECT, here, self._int(place), position)
            position = builder.let(position)
            builder.demand(builder.compare(">=", position, self._int(0)), "raises KeyError")
            return self._picked([self.plain(pair)[1] for pair in owner[1:]], position)
        return self._at(owner, self._position(owner, key))

    def _picked(self, items: Sequence[Value], position: Expr) -> Value:
        if not items:
            raise self.builder.origin.refuse("needs a tuple or a list with something in it")
        return self.builder.element(items, position)

    def _position(self, owner: Value, key: Value) -> Expr:
        builder, length = self.builder, self.builder.let(self.length(owner))
        position = builder.let(self.numbers.integer(self.numbers.number(key)))
        for symbol, limit in ((">=", builder.negate(length)), ("<", length)):
            builder.demand(builder.compare(symbol, position, limit), "raises IndexError")
        negative = builder.compare("<", position, self._int(0))
        from_end = builder.apply(Op.ADD, position, length)
        return builder.let(builder.apply(Op.SELECT, negative, from_end, position))

    def _at(self, owner: Value, position: Expr) -> Value:
        if not is_growing(owner):
            return self._picked(self.keys(owner), position)
        builder, (_, flipped, *slots) = self.builder, leaves(owner)
        last = builder.apply(Op.SUB, self.length(owner), self._int(1))
        slot = builder.apply(Op.SELECT, flipped, position, builder.apply(Op.SUB, last, position))
        return builder.element(slots, builder.let(slot))

    def assigned(self, owner: Value, key: Value, value: Value) -> Value:
        builder, items = self.builder, self.plain(owner)
        position, value = self._position(owner, key), builder.stored(value)
        if position.op is Op.CONST:
            return tuple(value if n == position.value else old for n, old in enumerate(items))
        return tuple(
            builder.choose(
                builder.compare("==", position, self._int(n)),
                lambda: value,
                lambda old=old: old,  # type: ignore[misc]
            )
            for n, old in enumerate(items)
        )

    def items(self, value: Value) -> Items:
        length = self.builder.let(self.length(value))
        return Items(self._int(0), length, 1, lambda position: self._at(value, position))

    def listed(self, items: Items) -> tuple[Value, ...]:
        if (known := items.known) is None:
            raise self.builder.origin.refuse("needs a fixed number of items")
        self.limited(len(known[: MAX_TABLE + 1]))
        return tuple(items.at(self._int(counter)) for counter in known)

    def growing(self, value: Value, flipped: bool) -> Value:
        """The form that lets a loop change the length: at the front if it is `flipped`."""
        if is_growing(value):
            return value
        slots = [self.numbers.integer(self.numbers.number(item)) for item in self.plain(value)]
        if len(slots) > SLOTS:
            raise self.builder.origin.refuse(f"resizes a list of more than {SLOTS} items")
        head = (self.builder.const(len(slots), Type.I32), TRUE if flipped else FALSE)
        slots = slots[:: 1 if flipped else -1] + [self._int(0)] * (SLOTS - len(slots))
        return (*head, *map(self.builder.copy, slots))  # so that a loop sees them all move at once

    def flipped(self, value: Value) -> Value:
        if not is_growing(value):
            return self.plain(value)[::-1]
        length, flipped, *slots = leaves(value)
        return (length, self.builder.apply(Op.NOT, flipped), *slots)

    def _resized(self, value: Value, front: bool, change: int) -> tuple[Expr, Expr, list[Expr]]:
        builder, (length, flipped, *slots) = self.builder, leaves(value)
        if not flipped.is_const(front):
            raise builder.origin.refuse("changes a list at both ends")
        length = builder.let(builder.apply(Op.ADD, length, builder.const(change, Type.I32)))
        if change > 0:
            builder.demand(builder.compare("<=", length, builder.const(SLOTS, Type.I32)), "")
        else:
            empty = builder.compare(">=", length, builder.const(0, Type.I32))
            builder.demand(empty, "raises IndexError")
        return length, flipped, slots

    def pushed(self, value: Value, item: Value, front: bool) -> Value:
        if not is_growing(value):
            self.limited(len(items := self.plain(value)) + 1)
            return (item, *items) if front else (*items, item)
        length, flipped, slots = self._resized(value, front, 1)
        return (length, flipped, self.numbers.integer(self.numbers.number(item)), *slots[:-1])

    def popped(self, value: Value) -> tuple[Value, Value]:
        """What is left, and the last item."""
        if not is_growing(value):
            return self.plain(value)[:-1], self.item(value, self._int(-1))
        length, flipped, slots = self._resized(value, False, -1)
        return (length, flipped, *slots[1:], slots[-1]), slots[0]

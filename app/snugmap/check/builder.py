"""Turns assignments and jumps into the IR, where every variable is assigned once.

A jump is data: it clears `live` and sets its label, and what follows runs only while `live` holds.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

from snugmap.check.function import MAX_DEPTH, MAX_OPERATIONS, Operation, Origin
from snugmap.check.machine import Fault, TooLong, operate, rounded
from snugmap.ir import expr as ir
from snugmap.ir.expr import COMPARISONS, FALSE, LOGIC_OPS, TRUE, Expr, Op, Table, Type
from snugmap.ir.program import Body, Branch, Let, Loop, Statement

Value: TypeAlias = "Expr | tuple[Value, ...]"  # a tuple is an array, or Python's tuple
Action = Callable[[], object]
Item = TypeVar("Item")

_LIVE = object()
_INLINE_NODES = 16
_LARGEST_CONSTANT = 2**126


class Label:
    """A place that a jump leads to."""


class Slot(NamedTuple):
    value: Value | None
    assigned: Expr = TRUE


_UNSET = Slot(None, FALSE)


def leaves(value: Value | None) -> list[Expr]:
    if isinstance(value, Expr):
        return [value]
    return [leaf for part in value or () for leaf in leaves(part)]


def _same(one: Expr, other: Expr) -> bool:
    return one is other or (not one.args and one.same(other))


def _blank(like: Value) -> Value:
    if isinstance(like, tuple):
        return tuple(map(_blank, like))
    return ir.const(0.0 if like.type.is_float else 0, like.type)  # type: ignore[arg-type]


class Builder:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.slots: dict[Hashable, Slot] = {_LIVE: Slot(TRUE)}
        self.origin = Origin(1, "")
        self.names: dict[str, str] = {}  # what the code calls each variable
        self._serial = count()
        self._depth = self._work = 0

    @contextmanager
    def at(self, origin: Origin) -> Iterator[None]:
        """What is built inside was written there."""
        outer, self.origin = self.origin, origin
        self._depth += 1
        self._spend(1)
        if self._depth > MAX_DEPTH:
            raise origin.refuse(f"is nested more than {MAX_DEPTH} deep, counting calls and jumps")
        yield
        self._depth -= 1
        self.origin = outer

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > 2 * MAX_OPERATIONS:  # its syntax and its node
            raise self.origin.refuse(f"takes the code past {MAX_OPERATIONS:,} operations")

    def const(self, value: float, type: Type) -> Expr:
        self._spend(1)
        if not type.is_float and abs(value) >= _LARGEST_CONSTANT:
            raise self.origin.refuse("is beyond the limit for constants, 2^126")
        return Operation(
            self.origin, Op.CONST, (), type, rounded(value, type) if type.is_float else value
        )

    def node(self, op: Op, type: Type, *args: Expr, value: Any = None, complaint: str = "") -> Expr:
        self._spend(1)
        node = Operation(self.origin, op, args, type, value)
        node.complaint = complaint
        if all(arg.op is Op.CONST for arg in args):
            with suppress(Fault, TooLong):  # left for the run, which may never come here
                return self._folded(node)
        return self.let(node) if node.size > _INLINE_NODES else node

    def _folded(self, node: Expr) -> Expr:
        result = self.const(operate(node, [arg.value for arg in node.args]), node.type)
        if node.type.is_float and isinstance(result, Operation):
            ideals = [getattr(arg, "ideal", None) or arg.value for arg in node.args]
            result.ideal = Decimal(operate(node, ideals, exact=True))
        return result

    def apply(self, op: Op, *args: Expr) -> Expr:
        return self.node(op, Type.BOOL if op in COMPARISONS + LOGIC_OPS else args[-1].type, *args)

    def call(self, name: str, *args: Expr) -> Expr:
        return self.node(Op.PRIMITIVE, args[0].type, *args, value=name)

    def negate(self, value: Expr) -> Expr:
        if value.type.is_float:  # 0 - x would lose the sign of a zero
            return self.apply(Op.MUL, self.const(-1, value.type), value)
        return self.apply(Op.SUB, self.const(0, value.type), value)

    def compare(self, symbol: str, left: Expr, right: Expr) -> Expr:
        if symbol == "!=":
            return self.apply(Op.NOT, self.apply(Op.EQ, left, right))
        op = Op.EQ if symbol == "==" else Op.LE if "=" in symbol else Op.LT
        return self.apply(op, right, left) if ">" in symbol else self.apply(op, left, right)

    def cast(self, value: Expr, type: Type) -> Expr:
        if value.type is type:
            return value
        if type is Type.BOOL:
            return self.compare("!=", value, self.const(0, value.type))
        if value.type is Type.BOOL:
            return self.apply(Op.SELECT, value, self.const(1, type), self.const(0, type))
        return self.node(Op.CAST, type, value)

    def demand(self, test: Expr, complaint: str) -> None:
        if test.is_const(1):
            return
        self.let(self.node(Op.PRIMITIVE, Type.BOOL, test, value="demand", complaint=complaint))

    def _variable(self, type: Type, *earlier: Expr) -> Expr:
        """It takes the name of the values that it joins, if they have the same one."""
        self._spend(1)
        variable = ir.var(f"v{next(self._serial)}", type)
        names = {self.names.get(each.value, "") for each in earlier if each.op is not Op.CONST}
        if len(names) == 1 and all(names):
            self.names[variable.value] = names.pop()
        return variable

    def let(self, value: Expr) -> Expr:
        return self.copy(value) if value.args else value

    def copy(self, value: Expr) -> Expr:
        variable = self._variable(value.type)
        self.statements.append(Let(variable.value, value))
        return variable

    def stored(self, value: Value) -> Value:
        return self.let(value) if isinstance(value, Expr) else tuple(map(self.stored, value))

    def write(self, key: Hashable, value: Value) -> None:
        self.slots[key] = Slot(self.stored(value))

    def read(self, key: Hashable, complaint: str = "is read before it has a value") -> Value:
        value, assigned = self.slots.get(key, _UNSET)
        if value is None:
            raise self.origin.refuse(complaint)
        if not assigned.is_const(1):
            self.demand(assigned, complaint)
        return value

    def element(self, items: Sequence[Value], position: Expr) -> Value:
        """The item at a position that `demand` has kept within them."""
        if position.op is Op.CONST:
            return items[min(max(0, position.value), len(items) - 1)]
        rows = [item for item in items if isinstance(item, tuple)]
        if len(rows) == len(items) and len(set(map(len, rows))) == 1:
            return tuple(self.element(column, position) for column in zip(*rows, strict=True))
        entries = [item for item in items if isinstance(item, Expr)]
        if len(entries) < len(items) or len({entry.type for entry in entries}) > 1:
            raise self.origin.refuse("picks among items of different types or lengths")
        type = entries[0].type
        if all(e.op is Op.CONST and abs(e.value) < 2**62 for e in entries) and not type.is_float:
            least = min(0, *(entry.value for entry in entries))
            table = Table(f"table{next(self._serial)}", (e.value - least for e in entries))
            found = self.node(Op.LOOKUP, Type.I64, self.cast(position, Type.I32), value=table)
            return self.cast(self.apply(Op.ADD, found, self.const(least, Type.I64)), type)
        found = entries[0]
        for place, entry in enumerate(entries[1:], 1):
            here = self.compare("==", position, self.const(place, position.type))
            found = self.apply(Op.SELECT, here, entry, found)
        return found

    @property
    def live(self) -> Expr:
        return leaves(self.slots[_LIVE].value)[0]

    def jump(self, label: Label) -> None:
        self.slots |= {_LIVE: Slot(FALSE), label: Slot(TRUE)}

    @contextmanager
    def landing(self) -> Iterator[Label]:
        """Gives a label that leads to the end of the `with`."""
        self.slots[label := Label()] = Slot(FALSE)
        yield label
        (jumped,) = leaves(self.slots.pop(label).value)
        further = [leaves(s.value)[0] for key, s in self.slots.items() if isinstance(key, Label)]
        if all(flag.is_const(0) for flag in further):
            self.slots[_LIVE] = Slot(TRUE)
        elif not jumped.is_const(0):
            self.write(_LIVE, self.apply(Op.OR, self.live, jumped))

    def _resume(self) -> None:
        """Where code runs, no jump is under way."""
        self.slots |= {key: Slot(FALSE) for key in self.slots if isinstance(key, Label)}
        self.slots[_LIVE] = Slot(TRUE)

    def block(self, items: Sequence[Item], run: Callable[[Item], object]) -> None:
        for position, item in enumerate(items):
            if self.live.is_const(1):
                run(item)
                continue

            def rest(position: int = position) -> None:
                self._resume()
                self.block(items[position:], run)

            def skip() -> None:
                self.slots[_LIVE] = Slot(FALSE)

            with self.at(self.origin):
                self.branch(self.live, rest, skip)
            return

    def apart(self, action: Action) -> tuple[tuple[Statement, ...], dict[Hashable, Slot]]:
        """What an action would add and leave behind. Nothing of it is kept."""
        outer = self.statements, self.slots
        self.statements, self.slots = [], dict(self.slots)
        self._spend(len(self.slots) // 8)
        action()
        inner = tuple(self.statements), self.slots
        self.statements, self.slots = outer
        return inner

    def _join(self, one: Value, other: Value, join: Callable[[Expr, Expr], Expr]) -> Value:
        """Combines two values that a variable may have, number by number."""
        if isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
            self._spend(len(one) // 8)
            return tuple(self._join(a, b, join) for a, b in zip(one, other, strict=True))
        if isinstance(one, tuple) or isinstance(other, tuple):
            raise self.origin.refuse("leaves a tuple of one length or another; give it one")
        if one.type is not other.type:  # as in `x = 0`, which Python lets become a float
            whole, real = (other, one) if one.type.is_float else (one, other)
            if not real.type.is_float or whole.type is not Type.WIDE:
                raise self.origin.refuse("leaves values of different kinds; give it one")
            if whole.op is not Op.CONST or abs(whole.value) > 2**53:
                raise self.origin.refuse("leaves an int or a float; write int() or float()")
            one, other = self.cast(one, real.type), self.cast(other, real.type)
        return one if _same(one, other) else join(one, other)

    def _join_slots(self, one: Slot, other: Slot, join: Callable[[Expr, Expr], Expr]) -> Slot:
        like = other.value if one.value is None else one.value
        if one is other or like is None:
            return one
        first, second = (_blank(like) if s.value is None else s.value for s in (one, other))
        (assigned,) = leaves(self._join(one.assigned, other.assigned, join))
        return Slot(self._join(first, second, join), assigned)

    def branch(self, test: Expr, yes: Action, no: Action = lambda: None) -> None:
        if test.op is Op.CONST:
            (yes if test.value else no)()
            return
        (first, ours), (second, theirs) = self.apart(yes), self.apart(no)
        merged: list[tuple[Expr, Expr, Expr]] = []

        def merge(one: Expr, other: Expr) -> Expr:
            merged.append((self._variable(one.type, one, other), one, other))
            return merged[-1][0]

        self.slots = {
            key: self._join_slots(ours.get(key, _UNSET), theirs.get(key, _UNSET), merge)
            for key in ours | theirs
        }
        names = tuple(row[0].value for row in merged)
        bodies = (
            Body(first, tuple(row[1] for row in merged)),
            Body(second, tuple(row[2] for row in merged)),
        )
        self.statements.append(Branch(names, (test,), bodies, (None,) * len(names)))

    def choose(self, test: Expr, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """Evaluates only the one that the test picks."""
        key = object()
        self.branch(test, lambda: self.write(key, yes()), lambda: self.write(key, no()))
        value = self.read(key)
        del self.slots[key]
        return value

    def loop(self, one_round: Callable[[Label], object]) -> None:
        """Repeats until a jump. It is read again whenever it turns out to change more variables."""
        with self.landing() as end:
            initial: dict[str, Expr] = {}
            results: dict[str, Expr] = {}

            def carry(before: Expr, after: Expr) -> Expr:
                if before.op is not Op.VAR or before.value not in initial:
                    variable = self._variable(before.type, before, after)
                    initial[variable.value], before = before, variable
                results[before.value] = after
                return before

            def run() -> None:
                self._resume()
                one_round(end)

            known = -1
            while known != len(initial):
                known = len(initial)
                results.clear()
                statements, after = self.apart(run)
                self.slots = {
                    key: self._join_slots(
                        self.slots.get(key, _UNSET), after.get(key, _UNSET), carry
                    )
                    for key in self.slots | after
                }
            updates = [results.get(name) or ir.var(name, e.type) for name, e in initial.items()]
            test = Operation(self.origin, Op.PRIMITIVE, (self.live,), Type.BOOL, "again")
            body = Body(statements, tuple(updates))
            self.statements.append(Loop(tuple(initial), tuple(initial.values()), test, body))
            self.slots[_LIVE] = Slot(FALSE)

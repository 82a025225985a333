"""A Triton function as it is being written: its names, its nested blocks, and what each knows."""

import keyword
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from snugmap.kernel.emit.program import indented
from snugmap.kernel.nodes import Node, walk

Dims = tuple[Node, ...]  # the variables along a tensor's dimensions, of which there are at most two

TIGHT = 7
_OWN = "at band domain end float job last range tile tiles tl first step COARSE"
_SMALLEST = 16  # of the dimensions that tensor cores take


class Value(NamedTuple):
    text: str
    dims: Dims
    type: str
    binding: int = TIGHT


@dataclass
class Scope:
    checked: bool  # whether an index may lie outside its array
    sealed: bool = False  # whether nothing is lifted out of it
    bound: dict[Node, Value] = field(default_factory=dict)  # variables, and totals as they run
    lanes: dict[Node, int] = field(default_factory=dict)  # of its variables. 0: it is one number
    known: dict[Node, Value] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


def padded(axis: Node) -> int:
    return max(_SMALLEST, 1 << (axis.extent - 1).bit_length())


class Scopes:
    def __init__(self, prefix: str) -> None:
        self.scopes = [Scope(checked=True, sealed=True)]
        self._prefix, self._taken = prefix, {*_OWN.split(), *keyword.kwlist}
        self._names: dict[Hashable, str] = {}

    def name(self, wish: str, key: Hashable) -> str:
        """A key always gives the same name, and no other key gives that."""
        if key not in self._names:
            stem = re.sub(r"\W", "", wish, flags=re.ASCII).lstrip("_0123456789")[:40] or "t"
            stem = "my_" * stem.startswith(self._prefix) + stem
            options = (f"{stem}{n if n > 1 else ''}" for n in count(1))
            self._names[key] = next(each for each in options if each not in self._taken)
            self._taken.add(self._names[key])
        return self._names[key]

    def write(self, *lines: str) -> None:
        self.scopes[-1].lines.extend(lines)

    @contextmanager
    def block(self, head: str, checked: bool | None = None, sealed: bool = False) -> Iterator[None]:
        """With no head, it only keeps its lines together."""
        self.scopes.append(Scope(self.scopes[-1].checked if checked is None else checked, sealed))
        yield
        lines = self.scopes.pop().lines
        self.write(*([head, *indented(lines)] if head else lines))

    @contextmanager
    def back_in(self, depth: int) -> Iterator[None]:
        """What is written goes ahead of the blocks that are open within that one."""
        inner, self.scopes = self.scopes, self.scopes[: depth + 1]
        yield
        self.scopes = inner

    def binder(self, each: Node) -> Scope | None:
        return next((scope for scope in self.scopes[::-1] if each in scope.bound), None)

    def lanes(self, variable: Node) -> int:
        scope = self.binder(variable)
        return scope.lanes[variable] if scope else 0

    def shape(self, dims: Dims) -> str:
        return str(tuple(map(self.lanes, dims)))

    def bind(self, variable: Node, first: str, lanes: int = 0) -> None:
        name = self.name(variable.value, (variable, len(self.scopes), lanes))
        parts = [first] * bool(first) + [f"tl.arange(0, {lanes})"] * bool(lanes)
        self.write(f"{name} = {' + '.join(parts)}")
        self.scopes[-1].bound[variable] = Value(name, (variable,) * bool(lanes), "i32")
        self.scopes[-1].lanes[variable] = lanes

    def home(self, each: Node | None = None) -> int:
        """The outermost block that it can stand in."""
        reads = {*each.free, *(n for n in walk([each]) if n.op == "result")} if each else set()
        return max(
            depth
            for depth, scope in enumerate(self.scopes)
            if scope.sealed or not reads.isdisjoint(scope.bound)
        )

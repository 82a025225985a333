"""Turns a loop over digits, such as Hilbert's, into table reads that each take several digits.

From the top digit down, a state and a digit choose a cell and the next state. The states are found
by running the function, so the tables are a guess until they have been compared with it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from snugmap.direct.native import Integers
from snugmap.domain.fractal import MAX_TABLE
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Table
from snugmap.ir.program import Body, Let, Statement

_SCALES = (2, 3, 4, 5)
_MAX_STATES = 96
_MAX_CELLS = 125

Cell = tuple[int, ...]
Move = tuple[Cell, int]  # a cell, and the next state


@dataclass(frozen=True)
class Automaton:
    scale: int
    levels: int
    corner: Cell
    moves: tuple[tuple[Move, ...], ...]  # by state and digit. The first state is 0

    @property
    def base(self) -> int:
        return len(self.moves[0])

    @property
    def count(self) -> int:
        return int(self.base**self.levels)

    def _walk(self, state: int, digits: tuple[int, ...]) -> Move:
        point = [0] * len(self.corner)
        for digit in digits:
            cell, state = self.moves[state][digit]
            point = [x * self.scale + offset for x, offset in zip(point, cell, strict=True)]
        return tuple(point), state

    def is_exercised(self, given: int) -> bool:
        """Whether the first points take every move."""
        taken = set()
        for index in range(min(given, self.count)):
            state = 0
            for level in reversed(range(self.levels)):
                taken.add((state, digit := index // self.base**level % self.base))
                state = self.moves[state][digit][1]
        return len(taken) == len(self.moves) * self.base

    def _steps(self) -> Iterator[tuple[int, int]]:
        """From the top down: how many digits a step takes, and how many lie below them."""
        entries = len(self.moves)
        grid = self.scale ** len(self.corner)
        most = max(n for n in range(1, 13) if n == 1 or entries * grid**n <= MAX_TABLE)
        for below in reversed(range(0, self.levels, most)):
            yield min(most, self.levels - below), below

    def _tables(self, digits: int) -> tuple[Table, Table]:
        """From a state and digits to the next state and a cell, and from a cell to the digits."""
        side, chunk = self.scale**digits, self.base**digits
        grid = side ** len(self.corner)
        forward, backward = [], [0] * (len(self.moves) * grid)
        for state in range(len(self.moves)):
            for number, word in enumerate(product(range(self.base), repeat=digits)):
                cell, after = self._walk(state, word)
                packed = sum(x * side**axis for axis, x in enumerate(cell))
                forward.append(after * grid + packed)
                backward[state * grid + packed] = after * chunk + number
        return Table(f"cells_of_{digits}", forward), Table(f"digits_of_{digits}", backward)

    def bodies(self, index: Expr, point: list[Expr]) -> tuple[Body, Body]:
        """`map`, and its inverse, which is defined for any point."""
        tables, axes = cache(self._tables), range(len(self.corner))
        mapping: list[Statement] = []
        ranking: list[Statement] = [
            Let(f"x{n}_offset", (x - low) % self.scale**self.levels)
            for n, (x, low) in enumerate(zip(point, self.corner, strict=True))
        ]
        coordinates, rank = [ir.const(low) for low in self.corner], ir.const(0)
        state = inverse_state = ir.const(0)
        for step, (digits, below) in enumerate(self._steps()):
            side, chunk = self.scale**digits, self.base**digits
            grid, (forward, backward) = side ** len(axes), tables(digits)
            position = state * chunk + index // self.base**below % chunk
            mapping.append(Let(f"block{step}", ir.lookup(forward, position)))
            block = ir.var(f"block{step}")
            state = block // grid
            for axis in axes:
                coordinates[axis] += block // side**axis % side * self.scale**below
            cell = (ir.var(f"x{n}_offset") // self.scale**below % side * side**n for n in axes)
            ranking.append(
                Let(f"entry{step}", ir.lookup(backward, inverse_state * grid + ir.total(cell)))
            )
            inverse_state = ir.var(f"entry{step}") // chunk
            rank += ir.var(f"entry{step}") % chunk * self.base**below
        return Body(tuple(mapping), tuple(coordinates)), Body(tuple(ranking), (rank,))


def automata(points_at: Callable[[Integers], Integers], count: int) -> Iterator[Automaton]:
    """Those that might give the function's points, for as many whole levels as `count` holds."""
    first = points_at(np.arange(_MAX_CELLS + 1))
    reach = (np.maximum.accumulate(first) - np.minimum.accumulate(first)).max(axis=1)
    for scale in _SCALES:
        base = int((reach < scale).sum())
        if 2 <= base <= scale ** first.shape[1] <= _MAX_CELLS:
            levels = max(n for n in range(53) if base**n <= count)
            falls = (first < first[0]).any(axis=0)
            corner = first[0] - falls * (scale**levels - 1)
            if moves := _moves(lambda k, corner=corner: points_at(k) - corner, base, scale, levels):  # type: ignore[misc]
                yield Automaton(scale, levels, tuple(corner.tolist()), moves)


def _moves(
    points_at: Callable[[Integers], Integers], base: int, scale: int, levels: int
) -> tuple[tuple[Move, ...], ...] | None:
    """Two blocks have one state if their top two levels are laid out alike."""

    def layout(block: int, level: int) -> tuple[Cell, ...]:
        starts = (block * base**2 + np.arange(base**2)) * base ** (level - 2)
        return tuple(map(tuple, (points_at(starts) // scale ** (level - 2) % scale**2).tolist()))

    if levels < 3:
        return None
    states, blocks, moves = {layout(0, levels): 0}, [(0, levels)], []
    for block, level in blocks:
        cells = [tuple(x // scale for x in point) for point in layout(block, level)[::base]]
        if level < 3 or len(blocks) > _MAX_STATES or len(set(cells)) < base:
            return None
        row = []
        for digit, cell in enumerate(cells):
            inner = block * base + digit, level - 1
            if (state := states.setdefault(layout(*inner), len(states))) == len(blocks):
                blocks.append(inner)
            row.append((cell, state))
        moves.append(tuple(row))
    return tuple(moves)

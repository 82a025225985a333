"""Runs a model's function as it is written, and words what is wrong with it for the model."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snugmap.check.function import Function, Operation
from snugmap.check.machine import Run, TooLong
from snugmap.direct.native import MAX_ROUNDS, Compiled, Header, Integers
from snugmap.domain.points import spelled
from snugmap.domain.spec import Spec
from snugmap.errors import NoMap
from snugmap.ir.expr import Op
from snugmap.ir.interpret import Values
from snugmap.ir.program import INDEX, expressions_in, parameter_names
from snugmap.run.bundle import Trial

MIDDLING = 2**28  # points, up to which a size shows what the loops cost before they grow
_FEW_ROUNDS = 256
_GROWTH = 8  # of the rounds from N points to N^2: twice that of two nested digit loops
_RUNGS = (2**13, 2**16)  # values of N below which a walk with a cap or a guard still shows
_FIRST, _SMALL_FIRST, _SCATTERED = 2**16, 2**11, 2**12
_EXACT_FLOATS = 2**32  # from this index on, a fault that only rounding causes is forgiven
_MAX_FORGIVEN = 2_000
_ENDLESS_STEPS = 200_000


class Call(NamedTuple):
    size: tuple[int, ...]
    position: int

    def inputs(self) -> Values:
        sizes = zip(parameter_names(len(self.size)), self.size, strict=True)
        return dict(sizes) | {INDEX: self.position}


class Departure(NoMap):
    """The function does not give the right point."""

    position = 0


def landmarks(function: Function, count: int) -> list[int]:
    """Indices at which code tends to change course: round numbers, and its own constants."""
    marks = {base**n for base in (2, 3, 5, 10) for n in range(53)} | {0, count}
    nodes = (node for expression in expressions_in(function.body) for node in expression.nodes())
    marks |= {
        abs(int(node.value)) for node in nodes if node.op is Op.CONST and abs(node.value) < count
    }
    return sorted(
        {mark + step for mark in marks for step in (-1, 0, 1) if 0 <= mark + step < count}
    )


def scattered(count: int, many: int) -> list[int]:
    """Seeded, and as dense in each order of magnitude."""
    rng = random.Random(count)
    return [
        rng.randrange(max(1, count >> rng.randrange(count.bit_length()) * (n % 2)))
        for n in range(many)
    ]


def outcome(function: Function, inputs: Values) -> str:
    """What a call does, as in "gives (1, 2)"."""
    try:
        run = Run(function.body, inputs, most_steps=_ENDLESS_STEPS)
    except TooLong:
        return "does not finish: a loop is still running, or a number or a list grows without bound"
    if run.fault:
        node = run.fault.node
        place = (
            f"line {node.origin.line}: `{node.origin.text}` " if isinstance(node, Operation) else ""
        )
        return f"fails: {place}{run.fault.text}"
    return f"gives {spelled(run.point or ())}"


def place_of(spec: Spec, call: Call) -> str:
    sizes = zip(() if spec.points else spec.parameters, call.size, strict=False)
    at = ", ".join(f"{name}={value}" for name, value in sizes)
    return f"{f'at {at}, ' if at else ''}index {call.position}"


def require_cheap(
    compiled: Compiled, spec: Spec, sizes: Sequence[tuple[tuple[int, ...], int]]
) -> None:
    """The cost verdict, from the rounds that the loops make. Each size comes with its count."""
    middling, large = [(0, Call((), 0))], [(0, Call((), 0))]
    for size, count in sizes:
        ends = {count, *(min(count, rung**power) for rung in _RUNGS for power in (1, 2))}
        picks = {index for end in ends for index in (end - 1, end // 2, *scattered(end, 30))}
        indices = sorted(picks)
        each = compiled(np.array(indices), size).rounds.tolist()
        calls = (Call(size, index) for index in indices)
        (large if count > MIDDLING else middling).extend(zip(each, calls, strict=True))

    def below(end: int) -> tuple[int, Call]:
        return max(found for found in middling + large if found[1].position < end)

    growths = [(max(middling), max(middling + large)), *((below(n), below(n * n)) for n in _RUNGS)]
    for (before, _), (rounds, call) in growths:
        if rounds <= min(MAX_ROUNDS, max(_FEW_ROUNDS, _GROWTH * before)):
            continue
        many = f"over {MAX_ROUNDS:,}" if rounds > MAX_ROUNDS else f"{rounds:,}"
        raise NoMap(
            f"its first points are right, but it is not O(1) or O(log N): {place_of(spec, call)} "
            f"takes {many} rounds of its loops, as it walks rows or points. Use a root, a "
            "bisection or a loop over digits"
        )


class Screen:
    """Compares a function with a header of the same map. It can only reject."""

    def __init__(
        self, spec: Spec, function: Function, header: str, folder: Path, forgiving: bool = True
    ) -> None:
        self.spec, self.function = spec, function
        self._most_forgiven = _MAX_FORGIVEN if forgiving else 0
        self.compiled, self._header = Compiled(function, folder), Header(spec, header, folder)
        self.indices = 0  # at which it is right as it stands
        self.forgiven: list[Call] = []  # right only if floats are exact
        self._nodes = {
            n for expression in expressions_in(function.body) for n in expression.nodes()
        }

    def run(self, trial: Trial) -> None:
        count = trial.count or 0
        indices = np.arange(min(count, _SMALL_FIRST if trial.small else _FIRST))
        if count > len(indices):
            others = [*landmarks(self.function, count), *(trial.indices or ())]
            others += scattered(count, 64 if trial.small else _SCATTERED)
            indices = np.union1d(indices, others)
        self.compare(tuple(trial.size), indices)

    def compare(self, size: tuple[int, ...], indices: Integers) -> None:
        """Raises Departure. The indices are in order."""
        forgiven = len(self.forgiven)
        for part in np.split(indices, [64]):  # a loop that never ends is slow to give up on
            for row in self._suspects(size, part):
                if not self._is_right(Call(size, int(part[row]))):
                    good = int(indices[indices < part[row]].max(initial=-1))
                    raise self._departure(self._earliest(size, good, int(part[row])))
        self.indices += len(indices) - (len(self.forgiven) - forgiven)

    def _suspects(self, size: tuple[int, ...], indices: Integers) -> Iterator[int]:
        got, _, flagged = self.compiled(indices, size)
        return iter(np.flatnonzero(flagged | (got != self._header(indices, size)).any(axis=1)))

    def _expected(self, call: Call) -> tuple[int, ...]:
        return tuple(self._header(np.array([call.position]), call.size)[0].tolist())

    def _is_right(self, call: Call) -> bool:
        """Whether the interpreter clears a call that native code suspects."""
        expected, large = self._expected(call), call.position >= _EXACT_FLOATS
        large = large or any(
            abs(value) >= _EXACT_FLOATS**0.5 for value in call.size if not self.spec.points
        )
        try:
            if Run(self.function.body, call.inputs(), most_steps=_ENDLESS_STEPS).gives(expected):
                return True
            exact = Run(self.function.body, call.inputs(), self._nodes, most_steps=_ENDLESS_STEPS)
        except TooLong:
            return False
        if large and exact.gives(expected) and len(self.forgiven) < self._most_forgiven:
            self.forgiven.append(call)
            return True
        return False

    def _earliest(self, size: tuple[int, ...], good: int, bad: int) -> Call:
        """A wrong index that follows a right one."""
        while bad - good > 1:
            middle = (good + bad) // 2
            suspect = any(True for _ in self._suspects(size, np.array([middle])))
            wrong = suspect and not self._is_right(Call(size, middle))
            good, bad = (good, middle) if wrong else (middle, bad)
        return Call(size, bad)

    def _departure(self, call: Call) -> Departure:
        expected = spelled(self._expected(call))
        right = (
            f"the law of its own first points has {expected}"
            if self.spec.points
            else f"{expected} is right"
        )
        error = Departure(
            f"{place_of(self.spec, call)} {outcome(self.function, call.inputs())}, where {right}"
        )
        error.position = call.position
        return error

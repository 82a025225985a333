"""A law outside the solver's families. The function itself is the law, so every index is run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snugmap.check.function import Function
from snugmap.direct import bitwise
from snugmap.direct.arithmetic import Target, Unliftable
from snugmap.direct.automaton import automata
from snugmap.direct.drafts import Novel
from snugmap.direct.inverse import fitted_inverse
from snugmap.direct.lifting import Lowered, lift
from snugmap.direct.native import Compiled, Integers
from snugmap.direct.overfit import require_exercised, require_small
from snugmap.direct.reply import Code, read_rank
from snugmap.direct.samples import observe
from snugmap.direct.screen import landmarks, outcome, scattered
from snugmap.domain.spec import Spec
from snugmap.emit.lower import lower
from snugmap.errors import BadInput, NoMap
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr
from snugmap.ir.interpret import run
from snugmap.ir.program import (
    INDEX,
    MAX_MAGNITUDE,
    MAX_ROUNDS,
    Body,
    Let,
    Loop,
    Program,
    Span,
    coordinate_names,
    statements_in,
)

COUNT, EXHAUSTIVE_COUNT, LEAST_COUNT = 2**26, 2**30, 2**16
_SLOW = 128  # rounds of loops a call, beyond which a sixteenth as many indices are run
_FIRST = 3_000
_POSITION = ir.var("position")  # the index, or in `contains` a rank


class _Probe(NamedTuple):
    """Some points of the function, below the count that it is good for."""

    reach: int
    indices: Integers
    points: Integers
    caveats: list[str]

    def spread(self, many: int) -> list[int]:
        """Rows, from the first ones and from all over."""
        rows = len(self.indices)
        later = np.flatnonzero(self.indices >= LEAST_COUNT)
        picks = {*range(many // 3), *scattered(rows, many // 3), rows - 1}
        return sorted(picks | {*later[:: 1 + 3 * len(later) // many].tolist()})


def _probe(compiled: Compiled, count: int) -> _Probe:
    """A function with a fixed size of its own is good up to where it fails or repeats itself."""
    function = compiled.function
    if compiled(np.array(scattered(count, 64))).rounds.max() > _SLOW:
        count //= 16
    marks = [*landmarks(function, count), *scattered(count, 4096)]
    indices = np.union1d(np.arange(LEAST_COUNT), marks)
    points, _, flagged = compiled(indices)
    _, first, group = np.unique(points, axis=0, return_index=True, return_inverse=True)
    far = np.abs(points).max(axis=1) > MAX_MAGNITUDE
    faults = np.flatnonzero(flagged | far | (first[group] != np.arange(len(indices))))
    if not faults.size:
        return _Probe(count, indices, points, [])
    row, index = faults[0], int(indices[faults[0]])
    cause = f"index {index} {outcome(function, {INDEX: index})}"
    if not flagged[row]:
        cause += (
            ", which is beyond 2^30"
            if far[row]
            else f", as index {indices[first[group[row]]]} does"
        )
    least = _FIRST if far[row] and not flagged[row] else LEAST_COUNT
    if index < least:
        raise NoMap(f"a law must give new points for {least:,} indices or more: {cause}")
    return _Probe(
        int(indices[row - 1]) + 1, indices[:row], points[:row], [f"the function ends: {cause}"]
    )


def _agrees(body: Body, inputs: Sequence[str], given: Integers, wanted: Integers) -> bool:
    rows = zip(given.tolist(), wanted.tolist(), strict=True)
    try:
        return all(
            run(body, dict(zip(inputs, one, strict=True))) == (*other,) for one, other in rows
        )
    except ArithmeticError:
        return False


def draft(spec: Spec, bits: int, code: Code, compiled: Compiled, count: int, folder: Path) -> Novel:
    function, axes = compiled.function, coordinate_names(len(spec.variables))
    probe = _probe(compiled, count)
    rows = probe.spread(150)
    observed = observe(function, ({INDEX: index} for index in probe.indices[rows].tolist()))
    lowered: Lowered | Unliftable
    try:
        lowered = lift(function, observed, Target({INDEX: _POSITION}, probe.reach - 1))
    except Unliftable as failure:
        lowered = failure
    later = [index for index in probe.indices[rows].tolist() if index >= len(spec.points)]
    later += [index for index in landmarks(function, probe.reach) if index >= len(spec.points)]
    require_small(function, spec.points)
    searches = set() if isinstance(lowered, Unliftable) else lowered.searches
    point = [ir.var(f"{name}_boxed") for name in axes]

    for automaton in automata(lambda indices: compiled(indices).values, probe.reach):
        map_, rank = automaton.bodies(_POSITION, point)
        within = [row for row in rows if probe.indices[row] < automaton.count]
        is_whole = automaton.count >= len(spec.points)
        if is_whole and _agrees(
            map_, [_POSITION.value], probe.indices[within, None], probe.points[within]
        ):
            if not automaton.is_exercised(len(spec.points)):
                require_exercised(function, len(spec.points), later, searches)
            side = automaton.scale**automaton.levels
            extents = [(low, low + side - 1) for low in automaton.corner]
            tables = (
                f"reads of snugmap's tables, of {len(automaton.moves)} states, filled by running"
            )
            return Novel(
                code,
                function,
                _program(bits, automaton.count, extents, map_, rank),
                "O(log N)",
                f"{tables} the function",
                "snugmap's: the same tables, inverted",
                probe.caveats,
            )
    require_exercised(function, len(spec.points), later, searches)
    if isinstance(lowered, Unliftable):
        raise NoMap(f"{lowered}; use integers, with isqrt, icbrt or a bisection for a root")
    rank, author, caveats = _inverse(spec, code, probe, point, folder)
    reach = min(MAX_MAGNITUDE, 2 ** (2 * int(np.abs(probe.points).max())).bit_length())
    program = _program(bits, probe.reach, [(-reach, reach)] * len(axes), lowered.body, rank)
    loops = any(isinstance(statement, Loop) for statement in statements_in(lowered.body))
    order = "O(log N)" if loops else "O(1)"
    return Novel(
        code,
        function,
        program,
        order,
        f"the model's, {lowered.summary}",
        author,
        probe.caveats + caveats,
    )


def _inverse(
    spec: Spec, code: Code, probe: _Probe, point: list[Expr], folder: Path
) -> tuple[Body, str, list[str]]:
    """The model's if it is right, and otherwise a fitted one."""
    fault = "it has no function rank"
    try:
        if theirs := read_rank(code, spec):
            return _their_inverse(theirs, probe, point, folder), "the model's, lowered likewise", []
        caveats = []
    except (BadInput, NoMap, Unliftable) as error:
        fault = f"its rank is of no use: {error}"
        caveats = [fault]
    rows = sorted({*range(_FIRST), *probe.spread(600)})
    if (fitted := fitted_inverse(probe.indices[rows], probe.points[rows], point)) is None:
        raise NoMap(
            f"map gives every point, but a header needs its inverse too, and {fault}. Keep map, "
            f"and write rank({', '.join(spec.variables)}), which returns the index of a point"
        )
    return (
        Body((), (fitted,)),
        "snugmap's: polynomials that it fitted to the function's points",
        caveats,
    )


def _their_inverse(theirs: Function, probe: _Probe, point: list[Expr], folder: Path) -> Body:
    names = coordinate_names(len(point))
    ranks, rounds, flagged = Compiled(theirs, folder, len(point))(probe.points)
    for row in np.flatnonzero(flagged | (ranks[:, 0] != probe.indices))[:1]:
        values, index = probe.points[row].tolist(), probe.indices[row]
        got = outcome(theirs, dict(zip(names, values, strict=True)))
        raise NoMap(f"rank(*map({index})) {got}")
    if rounds.max() > MAX_ROUNDS:
        raise NoMap(f"its loops make {rounds.max():,} rounds, and may make {MAX_ROUNDS}")
    calls = (
        dict(zip(names, values, strict=True)) for values in probe.points[probe.spread(150)].tolist()
    )
    observed = observe(theirs, calls)
    inputs = dict(zip(names, point, strict=True))
    return lift(theirs, observed, Target(inputs, probe.reach, "rank_", total=True)).body


def _program(bits: int, count: int, extents: list[Span], map_: Body, rank: Body) -> Program:
    """`contains` maps the point's rank back, so it is right wherever `map` and `rank` are."""
    axes = [ir.var(name) for name in coordinate_names(len(extents))]
    boxed = [
        Let(f"{x.value}_boxed", bitwise.clamped(x, *span))
        for x, span in zip(axes, extents, strict=True)
    ]
    back = Let(_POSITION.value, bitwise.clamped(rank.results[0], 0, count - 1))
    same = [got.equals(x) for got, x in zip(map_.results, axes, strict=True)]
    contains = ir.all_of([ir.var("p0") > _POSITION, *same])
    program = Program(
        bits,
        ((0, count),),
        tuple(extents),
        init=Body((), (ir.var("p0"),)),
        map=replace(
            map_, statements=(Let(_POSITION.value, ir.var(INDEX), (0, count - 1)), *map_.statements)
        ),
        rank=Body(
            (*(Let(let.name, x) for let, x in zip(boxed, axes, strict=True)), *rank.statements),
            rank.results,
        ),
        contains=Body((*boxed, *rank.statements, back, *map_.statements), (contains,)),
        next=None,
    )
    return lower(program)

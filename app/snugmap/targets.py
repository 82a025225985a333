"""Runs a map's Python source against its spec, before it is first served. It runs in a child."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from snugmap.domain.build import FormulaDomain, any_domain_of
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.spec import Spec
from snugmap.domain.tiling import Tile, tiled
from snugmap.errors import NoMap
from snugmap.ir.program import Span
from snugmap.run import plan
from snugmap.run.bundle import Trial
from snugmap.run.plan_prefix import plan_prefix

_Printed = FormulaDomain | PrefixDomain

_SMALL_SIZES, _FIRST_POINTS, _PLAIN_POINTS = 16, 48, 8


def check_python(
    spec: Spec, bits: int, source: str, only: Sequence[Span] | None, tile: Tile
) -> None:
    """The source is snugmap's own printing of a program. `only` is an unproved map's range."""
    module: dict[str, Any] = {}
    exec(compile(source, f"{spec.name}.py", "exec"), module)
    parts = [(spec, module["Domain"], only)]
    parts += [(tiled(spec, tile), module["Tiles"], None)] if tile else []
    for part, kind, limits in parts:
        domain = any_domain_of(part)
        assert isinstance(domain, _Printed)
        for trial in _trials(domain, bits, limits):
            instance = _instance(kind, trial)
            faults = _faults(domain, instance, trial)
            if part.tile and instance and (points := _instance(module["Domain"], trial)):
                faults = chain(faults, _tile_faults(instance, points, trial.small))
            for fault in faults:
                raise NoMap(f"as Python, {part.name} at the size {trial.size}: {fault}")


def _trials(domain: _Printed, bits: int, only: Sequence[Span] | None) -> list[Trial]:
    if isinstance(domain, PrefixDomain):
        trials = plan_prefix(domain, bits, only[0][1] if only else None).trials
    else:
        trials = (plan.plan_every_size(domain, only) if only else plan.plan(domain, bits)).trials
    small = [trial for trial in trials if trial.small]
    return [*small[:: 1 + len(small) // _SMALL_SIZES], *(t for t in trials if not t.small)]


def _instance(kind: type, trial: Trial) -> Any:
    try:
        return kind(*trial.size)
    except ValueError:
        return None


def _tile_faults(tiles: Any, points: Any, small: bool) -> Iterator[str]:
    """Counts the cells of some tiles, and of the tile after each along the last axis."""
    cells = np.indices(tiles.shape, sparse=True)
    for index in range(0, tiles.count, 1 + tiles.count // _PLAIN_POINTS):
        *line, last = tiles.map(index)
        for tile in ((*line, last), (*line, last + 1)):
            axes = zip(tile, tiles.shape, cells, strict=True)
            held = points.contains(*(at * side + offsets for at, side, offsets in axes))
            if (tiles.contains(*tile), tiles.full(*tile)) != (held.any(), held.all()):
                yield "a tile is not empty, partial or full as its cells are"
            if small and len(tile) == 2:
                for ranges, at in ((tiles.row(tile[0]), tile[1]), (tiles.column(tile[1]), tile[0])):
                    kinds = [each.full for each in ranges if each.first <= at < each.end]
                    if kinds != [held.all()] * int(held.any()):
                        yield "a range disagrees with the cells of one of its tiles"


def _faults(domain: _Printed, instance: Any, trial: Trial) -> Iterator[str]:
    if (None if instance is None else instance.count) != trial.count:
        yield "the count is wrong"
    if not instance:
        return
    expected = {index: tuple(point) for index, point in trial.anchors}
    if trial.small:
        expected |= enumerate(domain.points(trial.size, _FIRST_POINTS))
    indices = np.array(sorted({instance.count - 1, *expected, *(trial.indices or ())}))
    points = instance.map(indices)
    listed = dict(
        zip(indices.tolist(), zip(*(axis.tolist() for axis in points), strict=True), strict=True)
    )
    if any(listed[index] != point for index, point in expected.items()):
        yield "map gives a point that the spec does not have there"
    if not instance.contains(*points).all() or (instance.rank(*points) != indices).any():
        yield "contains or rank does not undo map"
    following = instance.next(*(axis[:-1] for axis in points))
    if not np.array_equal(following, instance.map(indices[:-1] + 1)):
        yield "next does not give the following point"
    for index, point in list(listed.items())[:: -1 - len(listed) // _PLAIN_POINTS]:
        if instance.map(index) != point or instance.rank(*point) != index:
            yield "integers and arrays disagree"

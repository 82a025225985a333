"""Counts a size's points, and drafts its tiles in several shapes. It runs in a child process."""

import random
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from snugmap import stages
from snugmap.bench.suite import Suite, Tiling
from snugmap.candidate import Candidate
from snugmap.domain.build import FormulaDomain, any_domain_of
from snugmap.domain.spec import Spec
from snugmap.domain.tiling import Tile, tile_text, tiled
from snugmap.emit.lower import lower
from snugmap.errors import BadInput
from snugmap.ir.cost import static_cost
from snugmap.ir.interpret import Instance, run
from snugmap.ir.program import MAX_COUNT, Program, coordinate_names, parameter_names
from snugmap.ir.table import Descent
from snugmap.propose.solver import solve
from snugmap.tune.problem import Problem

_SHAPES: dict[int, list[Tile]] = {
    2: [(16, 16), (32, 32), (32, 128), (64, 64), (128, 128)],
    3: [(8, 4, 32), (16, 8, 32)],
}
_SAMPLES = 64


def _shapes(spec: Spec) -> list[Tile]:
    """A fractal's tiles are few to describe only if their sides are powers of its scale."""
    shapes = _SHAPES.get(len(spec.variables), [])
    if not spec.cells:
        return shapes
    powers = [spec.scale**n for n in range(8)]
    return sorted(
        {tuple(max(p for p in powers if p <= side) for side in shape) for shape in shapes}
    )


def _tilings(spec: Spec, bits: int, size: list[int]) -> dict[str, Tiling]:
    """These are drafts. The header to use comes from `derive --tile`, which verifies it."""
    tilings = {}
    for shape in _shapes(spec):
        with suppress(BadInput):
            drafted, _ = stages.draft(tiled(spec, shape), bits, None)
            if not isinstance(drafted, Candidate):
                continue
            if isinstance(drafted.program, Descent):
                counts = [count for _, _, count in drafted.program.levels[size[0] :][:1]]
            else:
                domain = any_domain_of(drafted.spec)
                counts = [domain.count(size)]
            if counts and counts[0] <= MAX_COUNT[bits]:
                tilings[tile_text(shape)] = Tiling(drafted.header + drafted.kernel, counts[0])
    return tilings


def _strip(program: Program, size: list[int]) -> float:
    """From a point taken at random, half of its strip is left."""
    if not program.strip_length:
        return 1
    instance, rng = Instance(program, size), random.Random(0)
    left: list[int] = []
    for _ in range(_SAMPLES):
        point = instance.map(rng.randrange(instance.count))
        names = [*parameter_names(len(size)), *coordinate_names(len(point))]
        left += run(program.strip_length, dict(zip(names, [*size, *point], strict=True)))
    return 2 * fmean(left) - 1


def problem(spec: Spec, suites: dict[int, Suite], backend: str) -> Problem:
    domain, size = any_domain_of(spec), suites[64].size or suites[64].bundle.workloads[backend]
    if not isinstance(domain, FormulaDomain):
        raise BadInput(
            "tuning needs an affine geometry or a fractal, and this map reads a table; "
            "`snugmap bench` times it with a map a point and with a walk"
        )
    count = domain.count(size.size) if domain.allows(size.size) else 0
    if not 0 < count <= MAX_COUNT[64]:
        raise BadInput("--size: has no points, or lies outside the map's verified range")
    tiled_suites = {
        bits: replace(suite, tilings=_tilings(spec, bits, size.size))
        for bits, suite in suites.items()
    }
    program = lower(solve(domain, 32 if count <= MAX_COUNT[32] else 64))
    mapping, *probing = (
        static_cost(replace(program, map=body))
        for body in (program.map, program.rank, program.contains)
    )
    strip = _strip(solve(domain, 64), size.size)
    return Problem(tiled_suites, size, count, mapping, strip, *probing)

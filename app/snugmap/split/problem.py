"""A request as stages: each a geometry at a size, with the operators that run over it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import Size, domain_of, same_meaning
from snugmap.domain.fractal import FractalDomain
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir.program import MAX_COUNT
from snugmap.kernel.bounds import Geometry
from snugmap.kernel.design import checked_formula
from snugmap.split.operators import BYTES, Buffer, Operator, Use, operators_of
from snugmap.split.request import SplitRequest

_BARE_OPERATIONS = 20  # a point, where there is no formula
_MOST_BYTES = 2**50  # of an array


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    domain: Geometry
    size: Size
    operators: list[Operator]

    @property
    def count(self) -> int:
        return self.domain.count(self.size)

    def uses(self) -> list[Use]:
        return [use for each in self.operators for use in (*each.reads, *each.writes)]


@dataclass(frozen=True)
class Problem:
    stages: list[Stage]
    buffers: dict[str, Buffer]
    groups: list[list[Stage]]  # those that share a packed array, and so their shards

    def element_bytes(self, array: str) -> int:
        buffer = self.buffers[array]
        return BYTES[buffer.element] * (math.prod(buffer.shape or ()) if buffer.packed else 1)

    def is_routed(self, array: str) -> bool:
        """A packed array stays with its points, and every rank is told a scalar."""
        return not self.buffers[array].packed and not self.buffers[array].by_value

    def users(self, array: str) -> list[Stage]:
        return [each for each in self.stages if any(use.array == array for use in each.uses())]

    def is_read(self, array: str) -> bool:
        operators = (each for stage in self.stages for each in stage.operators)
        return any(use.array == array for each in operators for use in each.reads)

    def is_written(self, array: str) -> bool:
        operators = (each for stage in self.stages for each in stage.operators)
        return any(use.array == array for each in operators for use in each.writes)


def read_problem(request: SplitRequest, plains: Sequence[Spec]) -> Problem:
    """`plains` are the geometries, each resolved."""
    wanted = {name for plain in plains for name in plain.parameters}
    if set(request.size) != wanted or any(len(values) != 1 for values in request.size.values()):
        raise BadInput(
            f"size: must give one integer for each of: {', '.join(sorted(wanted)) or 'nothing'}"
        )
    stages, buffers = [], dict[str, Buffer]()
    for number, plain in enumerate(plains, 1):
        domain, named = domain_of(plain), {name: request.size[name][0] for name in plain.parameters}
        size, axes = tuple(named.values()), len(plain.variables)
        if plain.lengths or not isinstance(domain, AffineDomain | FractalDomain):
            raise BadInput(
                "only an affine geometry or a fractal can be "
                "split; `lengths`, discs and balls cannot"
            )
        if not domain.allows(size) or not 0 < domain.count(size) <= MAX_COUNT[64]:
            raise BadInput(f"size: has no points, or lies outside the range of {plain.name}")
        if request.tile and (len(request.tile) != axes or plain.cells):
            raise BadInput(
                f"tile: needs one side for each coordinate of {plain.name}, and no fractal"
            )
        if not request.work.kernels:
            buffers["input"] = Buffer("input", "u8", None)
            reads = [Use("input", ((x, 0), (-1, request.row_bytes))) for x in range(axes)]
            stages.append(Stage(plain.name, domain, size, [Operator(reads, [], _BARE_OPERATIONS)]))
            continue
        kernel = request.work.kernels[number - 1]
        if plain.cells or axes > 3:
            raise BadInput(
                f"{kernel.name}: a kernel over a fractal, or over more than 3 coordinates, cannot "
                "be split; give its geometry alone, to have the points divided"
            )
        formula, _ = checked_formula(kernel, plain)
        stages.append(
            Stage(kernel.name, domain, size, operators_of(formula, named, buffers, str(number)))
        )
    for each in buffers.values():
        if math.prod(each.shape or ()) * BYTES[each.element] > _MOST_BYTES:
            raise BadInput(f"size: {each.name} would have more than 2^50 bytes")
    return Problem(stages, buffers, _groups(stages, buffers))


def _groups(stages: list[Stage], buffers: dict[str, Buffer]) -> list[list[Stage]]:
    def packed(stage: Stage) -> set[str]:
        return {use.array for use in stage.uses() if buffers[use.array].packed}

    groups: list[list[Stage]] = []
    for stage in stages:
        linked = [group for group in groups if any(packed(stage) & packed(each) for each in group)]
        joined = [each for group in linked for each in group]
        for other in joined:
            if other.size != stage.size or not same_meaning(other.domain, stage.domain):
                raise BadInput(
                    f"{other.name} and {stage.name} share a packed array, and not its geometry"
                )
        groups = [*(group for group in groups if group not in linked), [*joined, stage]]
    return groups

"""Schedules a formula for Triton: its kernels, their tiles, warps and stages. It needs no map."""

from collections.abc import Iterator, Sequence

from snugmap.domain.spec import Spec
from snugmap.domain.tiling import Tile, tile_text, tiled
from snugmap.errors import BadInput
from snugmap.kernel import explain
from snugmap.kernel.bounds import coordinate_ranges
from snugmap.kernel.design import checked_formula, contiguous_coordinate
from snugmap.kernel.emit.dialects import TritonDesign, python_name
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.triton.dots import Dot
from snugmap.kernel.triton.module import Step, module_text
from snugmap.kernel.triton.plan import Plan, plan_launches
from snugmap.kernel.triton.sweeps import Kernel, SweepWriter, finishing

_TILES = [(128, 64), (64, 64), (128, 32), (64, 32), (64, 16), (32, 16), (16, 16)]  # rows first
_SHARED_BYTES = 99 * 1024  # that a block may have on every card since sm_80
_WORDS = 160  # of a thread's 255 registers, for the products' operands and totals
_BYTES = {"f16": 2, "split": 2, "tf32x3": 4, "f64": 8}
_METHODS = {
    "f16": "f16 operands, whose products are exact in f32",
    "split": "f32 times f16, as two f16 products",
    "tf32x3": "f32 operands, as three TF32 products",
    "f64": "f64 operands",
}
_NO_PRODUCT = (
    "the formula has no matrix product of reals, such as sum[d](a[i, d] * b[j, d]) or "
    "sum[j](p[i, j] * b[j, e]); a product of sums, as in (a - b) ** 2, is not multiplied out"
)


def _refused(reason: str) -> BadInput:
    return BadInput(f"lang: there is no Triton source, since {reason}. Use cuda or cupy")


def _shared_bytes(dots: Sequence[Dot], stages: int) -> int:
    """What a loop loads is there once a stage. The parts of a split f32 operand are there too."""
    total = 0
    for dot in dots:
        parts = 2 * (dot.method == "tf32x3")
        left = 0 if dot.is_swept else (stages if dot.is_piece else max(1, parts))
        cells = dot.inner * (dot.rows * left + dot.columns * (stages + parts))
        total += cells * _BYTES[dot.method]
    return total


def _words(dots: Sequence[Dot], warps: int) -> float:
    total = 0.0
    for dot in dots:
        results, left = {"f16": (1, 0.5), "split": (3, 1)}.get(dot.method, (2, 2))
        total += dot.rows * (dot.columns * results + dot.inner * left)
    return total / (32 * warps)


def _step(name: str, kernel: Kernel) -> Step:
    """A warp takes 16 rows, so that a row's totals stay within it."""
    warps = min(8, max([4, *(dot.rows // 16 for dot in kernel.dots)]))
    stages = next((n for n in (3, 2) if _shared_bytes(kernel.dots, n) <= _SHARED_BYTES), 1)
    return Step(name, kernel, warps, stages)


def _steps(plan: Plan, tile: Tile) -> Iterator[Step]:
    formula, stored = plan.passes.formula, plan.stored()
    for number, launch in enumerate(plan.launches, 1):
        yield _step(
            f"_{formula.name}_sweep{number}", SweepWriter(formula, launch, tile, stored).written()
        )
    for number, output in enumerate(plan.finishes, 1):
        yield _step(f"_{formula.name}_finish{number}", finishing(formula, output))


def _chosen_tile(plan: Plan) -> Tile:
    """The largest that leaves room for two stages. It is square if both coordinates own rows."""
    owners = {each.owned for each in plan.launches}
    for sides in (each for each in _TILES if len(owners) < 2 or each[0] <= 64):
        tile = sides[::-1] if owners == {1} else sides if len(owners) < 2 else (sides[1],) * 2
        sweeps = list(_steps(plan, tile))[: len(plan.launches)]
        if all(s.stages > 1 and _words(s.kernel.dots, s.warps) <= _WORDS for s in sweeps):
            break
    return tile


def design(wishes: KernelRequest, plain: Spec) -> TritonDesign:
    formula, domain = checked_formula(wishes.spec, plain)
    if plain.cells:
        raise _refused("the geometry is a fractal, whose tiles would be mostly empty")
    if len(plain.variables) != 2:
        raise _refused(
            f"its tiles have two coordinates, and the geometry has {len(plain.variables)}"
        )
    if formula.ties:
        raise _refused("a max or min of reals is compared, and two products need not round alike")
    if wishes.tile:
        tiled(plain, wishes.tile)
        if any(side not in (16, 32, 64, 128, 256) for side in wishes.tile):
            raise BadInput("tile: for Triton, the sides are powers of 2 from 16 to 256")
    plan = plan_launches(formula, int(contiguous_coordinate(domain) != 0))
    tile = wishes.tile or _chosen_tile(plan)
    steps = list(_steps(plan, tile))
    if not any(step.kernel.dots for step in steps):
        raise _refused(_NO_PRODUCT)
    facts = {
        "tile": list(tile),
        "passes": len(plan.launches),
        "tuned_for": "tensor cores",
        "layouts": [],
        "explanation": {
            "formula": explain.formula_lines(formula),
            "fused reductions": explain.pass_lines(plan.passes),
            "tiles": [f"They are {tile_text(tile)}.", *_batch_lines(plan)],
            "layouts": ["Triton's compiler chooses them."],
            "source": [line for step in steps for line in _step_lines(step)],
        },
    }
    text = module_text(plan, coordinate_ranges(formula, domain), steps)
    arrays = [
        {
            "name": a.name,
            "element": a.element,
            "axes": len(a.shape) + a.packed,
            "output": a not in formula.inputs,
        }
        for a in formula.arrays
    ]
    signature = {"name": python_name(formula.name), "arrays": arrays}
    return TritonDesign(formula.geometry, tile, text, signature, facts)


def _batch_lines(plan: Plan) -> Iterator[str]:
    for number, launch in enumerate(plan.launches, 1):
        if axes := ", ".join(sorted(axis.value for axis in launch.batch)):
            yield f"In pass {number}, each value of {axes} has its own programs."


def _step_lines(step: Step) -> Iterator[str]:
    yield f"{step.name}, with {step.warps} warps and {step.stages} stage{'s' * (step.stages > 1)}"
    for dot in step.kernel.dots:
        sides = f"{dot.rows}x{dot.inner} by {dot.inner}x{dot.columns}"
        yield f"  tl.dot over {dot.over}, {sides}: {_METHODS[dot.method]}"

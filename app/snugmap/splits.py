"""Plans a split in a child process, and builds the kernels that its program runs."""

from collections.abc import Sequence
from typing import Any

from snugmap.domain.spec import Spec, read_spec
from snugmap.errors import BadInput
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import read_kernel
from snugmap.kernels import Kernels
from snugmap.request import Request
from snugmap.service import Service
from snugmap.split.program import program_text
from snugmap.split.request import SplitRequest
from snugmap.store.record import Record
from snugmap.tune.cards import Card
from snugmap.verifier import Progress, Verifier, examine


def _plain(geometry: Spec) -> Spec:
    if geometry.points or geometry.law:
        raise BadInput("a split needs a spec with a size; `snugmap show` prints one for a law")
    plain: Spec = examine(geometry, "inspect")[0]
    return examine(plain, "ordered")[0] if plain.any_order else plain


def plan(request: SplitRequest, progress: Progress) -> tuple[Record, Record]:
    """The record, and the script of its program."""
    progress("planning")
    geometries = request.work.geometries
    plains: list[Spec] = []
    for each in geometries:
        first = geometries.index(each)
        plains.append(plains[first] if first < len(plains) else _plain(each))
    found: tuple[Record, Record] = Verifier(plains[0], 64, progress).call(
        "plan_split", plains, request
    )
    return found


def write_program(
    service: Service, record: Record, script: Record, card: Card | None, progress: Progress
) -> str:
    """Each operator is a kernel over a box of the geometry, verified and cached like any other."""
    kernels, sources = Kernels(service), {}

    def module_of(map_id: str) -> str:
        sources[map_id] = service.source(map_id, "python")
        return map_id

    for number, stage in enumerate(script["stages"]):
        arrays = (each for each in script["arrays"].values() if each["stage"] == number)
        in_files = any(each["packed"] and each["role"] != "between" for each in arrays)
        for position, step in enumerate(each for each in stage["steps"] if "kernel" in each):
            if not step["kernel"]:
                raise BadInput("a geometry alone has nothing to run; give a kernel's spec")
            spec = read_kernel(step.pop("kernel"))
            progress(f"building {spec.name}")
            size = _whole(spec.geometry.parameters, step["boxes"])
            made, texts = kernels.build(KernelRequest(spec, card, size), progress)
            step |= {"id": made["id"], "signature": made["signature"]}
            sources |= {f"{made['id']}.{lang}": texts[lang] for lang in ("cupy", "opencl")}
            if in_files and not position:
                whole = service.derive(
                    Request(read_spec(stage["geometry"]), 64, "solver"), progress
                )
                step["map"], stage["map"] = module_of(made["map_id"]), module_of(whole["id"])
    predicted = {key: record["bytes"][key] for key in ("between_nodes", "inside_nodes")}
    return program_text(record["name"], script | {"predicted": predicted}, sources)


def _whole(names: Sequence[str], boxes: Any) -> dict[str, list[int]]:
    """The size to tune for is the box around all shards, so other clusters share the kernel."""
    every = [box for own in boxes for box in own]
    if not every:
        return {}
    hull = [
        (min(box[n][0] for box in every), max(box[n][1] for box in every))
        for n in range(len(names) // 2)
    ]
    numbers = (number for first, end in hull for number in (first, end - first))
    return {name: [number] for name, number in zip(names, numbers, strict=True)}

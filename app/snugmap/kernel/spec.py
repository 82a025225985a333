"""A kernel's spec as the user wrote it, checked for shape and size. It needs no solver."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snugmap.domain.fields import as_integer, as_string, as_table
from snugmap.domain.names import check_name
from snugmap.domain.spec import MAX_BYTES, Spec, decoded, load_spec, naming, read_spec
from snugmap.domain.spec_lists import spec_of_value
from snugmap.errors import BadInput, TooLarge

MAX_ARRAYS, MAX_AXES, MAX_EXTENT, MAX_FORMULA = 24, 8, 65_536, 8192
MAX_KERNEL_BYTES = 2 * MAX_BYTES

_KEYS = ("name", "description", "geometry", "axes", "inputs", "outputs", "formula")


@dataclass(frozen=True)
class KernelSpec:
    name: str
    geometry: Spec
    axes: dict[str, int]  # the dense ones, with their extents
    inputs: dict[str, str]  # each with its type, as in f32[n, d]
    outputs: dict[str, str]
    formula: str
    description: str = field(default="", compare=False)

    def document(self) -> dict[str, Any]:
        parts = {key: getattr(self, key) for key in _KEYS if key != "description"}
        return parts | {"geometry": self.geometry.document()}


def load_kernel(path: Path) -> KernelSpec:
    with naming(path), path.open("rb") as file:
        return parse_kernel(file.read(MAX_KERNEL_BYTES + 1), path.parent)


def parse_kernel(data: bytes, folder: Path | None = None) -> KernelSpec:
    """JSON or TOML. The geometry may name a file only if there is a folder to look in."""
    if len(data) > MAX_KERNEL_BYTES:
        raise TooLarge(f"a kernel's spec may have at most {MAX_KERNEL_BYTES:,} bytes")
    return read_kernel(decoded(data), folder)


def read_kernel(document: object, folder: Path | None = None) -> KernelSpec:
    keys = as_table(document, "the kernel's spec", _KEYS)
    if "formula" in _table(keys, "outputs", MAX_ARRAYS + 1) and "formula" not in keys:
        raise BadInput("formula: in TOML it must stand above the first [table]")
    for key in ("name", "geometry", "outputs", "formula"):
        if not keys.get(key):
            raise BadInput(
                f"{key}: missing; a kernel has a name, a geometry, outputs and a formula"
            )
    name = check_name(keys["name"], "name")
    lines = keys["formula"] if isinstance(keys["formula"], list) else [keys["formula"]]
    formula = "\n".join(as_string(line, "formula") for line in lines)
    if len(formula) > MAX_FORMULA:
        raise TooLarge(f"formula: may have at most {MAX_FORMULA:,} characters")
    axes = {
        axis: as_integer(extent, f"axes.{axis}", 1, MAX_EXTENT)
        for axis, extent in _table(keys, "axes", MAX_AXES).items()
    }
    inputs, outputs = (
        {
            array: as_string(type, f"{key}.{array}")
            for array, type in _table(keys, key, MAX_ARRAYS).items()
        }
        for key in ("inputs", "outputs")
    )
    geometry = _geometry(keys["geometry"], name, folder)
    description = as_string(keys.get("description", ""), "description")
    return KernelSpec(name, geometry, axes, inputs, outputs, formula, description)


def _table(keys: dict[str, Any], key: str, most: int) -> dict[str, Any]:
    table = keys.get(key, {})
    if not isinstance(table, dict) or len(table) > most:
        raise BadInput(f"{key}: must be a table of up to {most} names")
    return {check_name(name, key, "snugmap"): value for name, value in table.items()}


def _geometry(given: object, kernel: str, folder: Path | None) -> Spec:
    try:
        if isinstance(given, dict):
            return read_spec({"name": f"{kernel[:56]}_shape"} | given)
        if folder and isinstance(given, str) and "." in given:
            return load_spec(folder / given)
        return spec_of_value(given)
    except BadInput as error:
        raise BadInput(f"geometry: {str(error).removeprefix('spec: ')}") from error

"""A spec as the user wrote it, read from JSON or TOML and checked for shape and size."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from snugmap.domain.fields import (
    COORDINATES,
    MAX_CONSTANT,
    as_formula,
    as_integer,
    as_list,
    as_string,
    as_table,
    read_cells,
    repeats,
    unique_keys,
)
from snugmap.domain.fields import Cell as Cell
from snugmap.domain.names import check_name, shown, usable_name
from snugmap.domain.points import MAX_POINT_BYTES, Point, read_points
from snugmap.errors import BadInput, TooLarge

if TYPE_CHECKING:  # laws and files of points are slow to import, and most specs have neither
    from snugmap.domain.laws import PointLaw

MAX_BYTES = 65_536
MAX_VARIABLES = 6
MAX_PARAMETERS = 6

_FORMS = ("where", "loops", "mask", "isl", "fractal", "points", "law")
_KEYS = ("name", "description", "vars", "params", *_FORMS, "order", "assume", "fix", "lengths")
_SETTINGS = "|".join(key for key in _KEYS if key != "points")
_A_KEY = re.compile(rf"""(?im)(^[ \t]*|[{{,/] ?)["']?({_SETTINGS})(["']? *=|["'] *:)""")


@dataclass(frozen=True)
class Spec:
    """One with a `form` has no variables, parameters or condition until it is resolved."""

    name: str
    variables: tuple[str, ...]
    parameters: tuple[str, ...]  # those given at run time, so without the ones in `fixed`
    where: str = ""
    scale: int = 0
    cells: tuple[Cell, ...] = ()
    order: tuple[str, ...] = ()
    assume: str = ""
    fixed: dict[str, int] = field(default_factory=dict)
    lengths: str = ""  # the parameter that differs from segment to segment
    any_order: bool = False  # whether any bijection will do
    form: str = ""  # loops, mask or isl
    source: str = ""  # the text in that form
    points: tuple[Point, ...] = ()  # the first of a sequence, whose law is to be inferred
    law: "PointLaw | None" = None  # with `points`, the law that was inferred from them
    tile: tuple[int, ...] = ()  # set on the spec of a geometry's tiles, and never by users
    description: str = field(default="", compare=False)  # no part of the map

    @property
    def is_plain(self) -> bool:
        """Whether it is a `where` or `fractal` spec."""
        return not (self.form or self.points or self.law)

    def document(self) -> dict[str, Any]:
        """The spec as JSON, in one standard spelling."""
        geometry: dict[str, Any]
        if self.law:
            geometry = {"law": self.law.document()}
        elif self.points:
            geometry = {"points": list(map(list, self.points))}
        elif self.cells:
            geometry = {"fractal": {"scale": self.scale, "cells": list(map(list, self.cells))}}
        elif self.form:
            geometry = {self.form: self.source}
        else:
            geometry = {
                "vars": list(self.variables),
                "params": [*self.parameters, *self.fixed],
                "where": self.where,
            }
        optional = {
            "order": "any" if self.any_order else list(self.order),
            "assume": self.assume,
            "fix": self.fixed,
            "lengths": self.lengths,
        }
        return {"name": self.name} | geometry | {k: v for k, v in optional.items() if v}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (BadInput, ValueError) as error:
        raise BadInput(f"{path}: {error}") from error


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_POINT_BYTES + 1)


def load_spec(path: Path) -> Spec:
    with naming(path):
        return spec_of_file(path, _read(path), path.parent)


def spec_of_file(name: PurePath, data: bytes, folder: Path | None = None) -> Spec:
    """A file that sets no key of a spec is taken for a list of points, and gives it its name."""
    opening = data[:MAX_BYTES].replace(b"\0", b"").decode("utf-8-sig", "replace")
    is_table = name.suffix == ".toml" or (name.suffix == ".json" and opening.lstrip()[:1] != "[")
    if is_table or not opening.strip() or _A_KEY.search(opening):
        return parse_spec(data, folder)
    return _of_file(usable_name(name.stem, ""), data)


def parse_spec(data: bytes, folder: Path | None = None) -> Spec:
    """A document that opens with a brace or a bracket is JSON, and any other is TOML.

    `points` may name a file only if there is a folder to look in.
    """
    most = MAX_POINT_BYTES if re.search(rb"""points["']?\s*[:=]\s*\[""", data) else MAX_BYTES
    if len(data) > most:
        raise TooLarge(f"a spec may have at most {most:,} bytes")
    return read_spec(decoded(data), folder)


def decoded(data: bytes) -> object:
    try:
        text = _as_typed(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadInput(f"byte {error.start} is not UTF-8; save the spec as UTF-8") from error
    if not text.strip():
        raise BadInput("the spec is empty")
    if all(line.startswith("//") for line in text.strip().split("\n")):  # copied from a header
        text = re.sub(r"(?m)^//", "", text.strip())
    uncommented = re.sub(r"(?m)^[ \t]*(#|//).*", "", text)
    is_json = re.match(r'\s*(\{|/\*|\[\s*[\[{"\d\]])', uncommented)
    try:
        if is_json:  # not strict, so that pasted code may keep its line breaks and tabs
            return json.loads(text, object_pairs_hook=unique_keys, strict=False)
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"not valid {'JSON' if is_json else 'TOML'}: {error}") from error
    except RecursionError as error:
        raise BadInput("the spec is nested too deeply") from error


def _as_typed(text: str) -> str:
    """Without what copying adds: other line ends, no-break spaces and a Markdown fence."""
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ")
    fenced = re.fullmatch(r"```[\w+]*(\n.*)```", text.strip(), re.DOTALL)
    return fenced[1] if fenced else text


def read_spec(document: object, folder: Path | None = None) -> Spec:
    keys = as_table(document, "the spec", _KEYS)
    if "name" not in keys:
        raise BadInput("name: missing; give a C identifier, which prefixes the header's functions")
    forms = [form for form in _FORMS if form in keys]
    if len(forms) != 1:
        raise BadInput(f"give exactly one of {', '.join(f'`{form}`' for form in _FORMS)}")
    name = check_name(keys["name"], "name")
    if "where" in keys:
        spec = _read_where(name, keys)
    elif "fractal" in keys:
        spec = _read_fractal(name, keys)
    elif forms[0] in ("points", "law"):
        spec = _read_sequence(name, forms[0], keys, folder)
    else:
        spec = _read_source(name, forms[0], keys)
    return replace(
        spec,
        order=_order(keys),
        any_order=keys.get("order") == "any",
        assume=as_formula(keys.get("assume", ""), "assume"),
        description=as_string(keys.get("description", ""), "description"),
    )


def _read_where(name: str, keys: dict[str, Any]) -> Spec:
    if "vars" not in keys:
        raise BadInput('vars: missing; list the coordinates, outermost first, as in ["i", "j"]')
    variables = [
        check_name(v, "vars", name) for v in as_list(keys["vars"], "vars", 1, MAX_VARIABLES)
    ]
    fixed = _fixed(keys)
    parameters = [
        check_name(p, "params", name)
        for p in as_list(keys.get("params", []), "params", 0, MAX_PARAMETERS + len(fixed))
    ]
    for key in fixed:
        if key not in parameters:
            raise BadInput(f"fix: {key[:40]!r} is not in params")
    if repeated := repeats(variables + parameters):
        raise BadInput(f"vars and params: {repeated[0]!r} is listed twice")
    lengths = keys.get("lengths", "")
    if "lengths" in keys and (lengths not in parameters or lengths in fixed):
        raise BadInput(f"lengths: {shown(lengths)} must be one of params, and not in `fix`")
    if lengths and "segment" in variables + parameters:
        raise BadInput("lengths: adds the coordinate `segment`, so nothing else can have that name")
    return Spec(
        name,
        tuple(variables),
        tuple(p for p in parameters if p not in fixed),
        where=as_formula(keys["where"], "where"),
        fixed=fixed,
        lengths=lengths,
    )


def _read_source(name: str, form: str, keys: dict[str, Any]) -> Spec:
    for key in ("vars", "params"):
        if key in keys:
            raise BadInput(f"{key}: cannot be used with `{form}`, whose text gives the names")
    source = _as_typed(as_string(keys[form], form)).rstrip()
    if not source:
        raise BadInput(f"{form}: is empty")
    if found := re.search(r"[\0\ud800-\udfff]", source):
        line = source.count("\n", 0, found.start()) + 1
        raise BadInput(f"{form}, line {line}: {found[0]!r} cannot be used here")
    lengths = as_string(keys.get("lengths", ""), "lengths")
    return Spec(name, (), (), fixed=_fixed(keys), lengths=lengths, form=form, source=source)


def _fixed(keys: dict[str, Any]) -> dict[str, int]:
    if not isinstance(keys.get("fix", {}), dict):
        raise BadInput('fix: must be a table of parameters and values, as in {"w": 128}')
    return {
        key: as_integer(value, f"fix.{key[:64]}", -MAX_CONSTANT, MAX_CONSTANT)
        for key, value in sorted(keys.get("fix", {}).items())
    }


def _order(keys: dict[str, Any]) -> tuple[str, ...]:
    order = [] if keys.get("order") == "any" else keys.get("order", [])
    return tuple(as_formula(key, "order") for key in as_list(order, "order", 0, MAX_VARIABLES))


def _refuse_keys(keys: dict[str, Any], form: str, parameter: str, *more: str) -> None:
    for key in ("vars", "params", "assume", "fix", "lengths", *more):
        if key in keys:
            raise BadInput(
                f"{key}: cannot be used with `{form}`, "
                f"which has the coordinates x, y, z and the parameter {parameter}"
            )


def _read_fractal(name: str, keys: dict[str, Any]) -> Spec:
    _refuse_keys(keys, "fractal", "level")
    scale, cells = read_cells(as_table(keys["fractal"], "fractal", ("scale", "cells")), "fractal")
    return Spec(name, tuple(COORDINATES[: len(cells[0])]), ("level",), scale=scale, cells=cells)


def _read_sequence(name: str, form: str, keys: dict[str, Any], folder: Path | None) -> Spec:
    _refuse_keys(keys, form, "count", "order")
    if form == "law":
        from snugmap.domain.laws import read_law

        return with_law(Spec(name, (), ()), read_law(keys["law"]))
    if not isinstance(keys["points"], str):
        return _of_points(name, read_points(keys["points"]))
    if folder is None:
        raise BadInput(
            "points: must be a list; only a spec file on the command line may name a file"
        )
    path = folder / as_string(keys["points"], "points")
    with naming(path):
        return _of_file(name, _read(path))


def _of_file(name: str, data: bytes) -> Spec:
    from snugmap.domain.point_files import parse_points

    return _of_points(name, parse_points(data))


def _of_points(name: str, points: tuple[Point, ...]) -> Spec:
    return Spec(name, tuple(COORDINATES[: len(points[0])]), ("count",), points=points)


def with_law(spec: Spec, law: "PointLaw") -> Spec:
    """The `law` spec of the same name. Any points stay with it, for its map to be run against."""
    return replace(spec, variables=law.coordinates, parameters=("count",), law=law)

"""Between a spec and the fields of the form that writes one."""

import json
import re
from pathlib import PurePath
from typing import Any, NamedTuple

from snugmap.domain.names import check_name
from snugmap.domain.spec import Spec, parse_spec, spec_of_file
from snugmap.domain.spec_lists import spec_of_value
from snugmap.errors import BadInput
from snugmap.store.gallery import catalogue

Fields = dict[str, str]


class Form(NamedTuple):
    title: str
    label: str  # of its main field
    example: Fields
    extras: tuple[str, ...] = ()


_REFINEMENTS = ("order", "assume", "fix", "lengths")
_LOOPS = """\
for (int i = 0; i < n; ++i)
    for (int j = i + 1; j < min(n, i + reach + 1); ++j)
        interact(i, j);"""
_MASK = """\
def mask_mod(b, h, q_idx, kv_idx):
    near = torch.abs(q_idx - kv_idx) <= window
    return near | (q_idx < 2) | (kv_idx < 2)"""
_WHERE = {"vars": "q, v", "params": "n, w", "text": "0 <= v <= q < n and q - v < w"}
_ISL = "[n] -> { [i, j] : 0 <= j <= i < n and (i - j) mod 3 = 0 }"
_TOML = 'name = "pyramid"\nvars = ["z", "y", "x"]\nparams = ["n"]\n'
_TOML += 'where = "abs(x) <= z < n and abs(y) <= z"'
_POINTS = "\n".join(f"{x}, {y}" for x in range(6) for y in range(2 * x + 1))
_CELLS = {"scale": "3", "text": "1, 0\n0, 1\n1, 1\n2, 1\n1, 2"}
_WORDS = "Pairs i, j below n that are at most w apart"

FORMS = {
    "where": Form("Condition", "Condition, in Python", {"name": "window"} | _WHERE, _REFINEMENTS),
    "loops": Form("Loops", "A loop nest, in C", {"name": "pairs", "text": _LOOPS}, _REFINEMENTS),
    "mask": Form(
        "Mask", "A FlexAttention mask_mod", {"name": "local", "text": _MASK}, _REFINEMENTS
    ),
    "isl": Form("isl", "A set in isl notation", {"name": "stripes", "text": _ISL}, _REFINEMENTS),
    "fractal": Form("Fractal", "Cells, one a line", {"name": "cross"} | _CELLS, ("order",)),
    "points": Form("Points", "The first points, in order", {"name": "odd_rows", "text": _POINTS}),
    "spec": Form("Spec", "A whole spec, in JSON or TOML", {"text": _TOML}),
    "words": Form("Words", "The geometry, in a sentence or two", {"text": _WORDS}),
}


def spec_of_text(text: str) -> Spec:
    """JSON, TOML, or a name from the catalogue."""
    name = text.strip()
    return spec_of_value(name) if re.fullmatch(r"\w+", name) else parse_spec(text.encode())


def _integer(text: str, place: str) -> int:
    if not re.fullmatch(r"-?\d{1,18}", text.strip(), re.ASCII):
        raise BadInput(f"{place}: {text.strip()[:40]!r} must be an integer")
    return int(text)


def _split(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _fixed(text: str) -> dict[str, int]:
    pairs = [part.partition("=") for part in _split(text)]
    if not all(sign for _, sign, _ in pairs) or len({n.strip() for n, _, _ in pairs}) < len(pairs):
        raise BadInput("fix: must give each parameter one value, as in w = 128, d = 2")
    return {name.strip(): _integer(value, "fix") for name, _, value in pairs}


def _cells(text: str) -> list[list[int]]:
    """One a line, or each in brackets."""
    text = re.sub(r'#[^\r\n]*|["\ufeff]', "", text)
    rows = re.findall(r"[\[(]([^\[\]()]+)[\])]", text) or text.splitlines()
    cells = (re.findall(r"[^\s,;]+", row) for row in rows)
    return [[_integer(offset, "cells") for offset in cell] for cell in cells if cell]


def spec_of(fields: Fields) -> Spec:
    form, text, name = fields["form"], fields.get("text", ""), fields.get("name", "").strip()
    if form in ("spec", "words"):
        return spec_of_text(text)
    if form == "points":
        return spec_of_file(PurePath(f"{check_name(name, 'name')}.txt"), text.encode())
    document: dict[str, Any] = {"name": name, form: text}
    if form == "where":
        document |= {k: fields.get(k, "").replace(",", " ").split() for k in ("vars", "params")}
    if form == "fractal":
        scale = _integer(fields.get("scale", ""), "scale")
        document[form] = {"scale": scale, "cells": _cells(text)}
    extras: dict[str, Any] = {key: fields.get(key, "").strip()[:4000] for key in FORMS[form].extras}
    if extras["order"] != "any":
        extras["order"] = _split(extras["order"])
    extras["fix"] = _fixed(extras.get("fix", ""))
    return spec_of_value(document | {key: value for key, value in extras.items() if value})


def fields_of(document: dict[str, Any]) -> Fields:
    """Of a spec's document."""
    form = next((form for form in FORMS if form in document), "spec")
    order = document.get("order", [])
    fields = {
        "form": form,
        "name": document["name"],
        "text": document.get(form, json.dumps(document)),
        "order": order if order == "any" else ", ".join(order),
        "fix": ", ".join(f"{name} = {value}" for name, value in document.get("fix", {}).items()),
        **{key: document.get(key, "") for key in ("assume", "lengths")},
        **{key: ", ".join(document.get(key, ())) for key in ("vars", "params")},
    }
    if form in ("fractal", "points"):
        rows = document["points"] if form == "points" else document[form]["cells"]
        fields["text"] = "\n".join(", ".join(map(str, row)) for row in rows)
    return fields | ({"scale": str(document[form]["scale"])} if form == "fractal" else {})


def opening_fields(form: str, name: str) -> Fields:
    """An entry of the catalogue, or else the form's example."""
    if name in catalogue():
        return fields_of(catalogue()[name].document())
    form = form if form in FORMS else "where"
    return FORMS[form].example | {"form": form}

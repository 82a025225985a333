"""The calls that the pages make."""

import json
from dataclasses import replace
from functools import lru_cache
from typing import Any

from snugmap import inspection
from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import domain_of
from snugmap.domain.laws import SelfSimilar
from snugmap.domain.scene import MOST_COUNT, USUAL_COUNT, Scene, tile_scene
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput, NoMap
from snugmap.web.dashboard.studio import launch, svg
from snugmap.web.dashboard.studio.placing import Placement, Point, along_the_diagonal, place
from snugmap.web.dashboard.subject import Subject, View

# Readers of code, Pygments and SymPy are imported by the steps that need them.


@lru_cache(4)
def _runner(function: str, spec_text: str) -> tuple[Any, list[Point]]:
    from snugmap.direct.reply import find_code, read_map
    from snugmap.domain.spec import read_spec

    return read_map(find_code(function), read_spec(json.loads(spec_text))).body, []


def _of_sequence(subject: Subject, view: View) -> Scene:
    """The given points, and then those of any function, from the interpreter that checked it."""
    from snugmap.check.machine import Run
    from snugmap.ir.program import INDEX

    spec = subject.spec
    most = min(MOST_COUNT, subject.limits.get("count", (0, MOST_COUNT))[1])
    count = view.wishes.get("count", [min(most, max(USUAL_COUNT, len(spec.points)))])[0]
    if not 0 <= count <= most:
        raise BadInput(f"count: from 0 to {most:,} points can be drawn")
    if subject.function:
        body, later = _runner(subject.function, json.dumps(spec.document()))
        indices = range(len(spec.points) + len(later), count)
        later += (Run(body, {INDEX: index}).point or () for index in indices)
    else:
        later, most = [], len(spec.points)
    points = [*spec.points, *later][:count]
    axes, size = list(range(len(spec.variables))), {"count": [len(points)]}
    return Scene(spec.variables, axes, size, {"count": (1, most)}, len(points), points)


def _scene(subject: Subject, view: View) -> tuple[Scene, dict[str, Any]]:
    spec = subject.spec
    if subject.function:
        return _of_sequence(subject, view), {}
    if view.tiles and subject.tile:
        return tile_scene(spec, subject.tile, view.wishes, subject.limits), {}
    try:
        return inspection.scene(spec, view.wishes, subject.limits)
    except (BadInput, NoMap) as lawless:
        if not spec.points or spec.law:
            raise
        note = f"only the given points are drawn: {lawless}"
        return _of_sequence(subject, view), {"notes": [note]}


def _placed(scene: Scene, spec: Spec, view: View) -> Placement:
    if spec.lengths and len(scene.coordinates) == 3 and not view.slices:
        return along_the_diagonal(scene.points, scene.coordinates)
    base = spec.law.scale if isinstance(spec.law, SelfSimilar) else spec.scale or 2
    return place(scene.points, scene.coordinates, scene.layout, not view.slices, base)


def picture(subject: Subject, view: View) -> dict[str, Any]:
    scene, reading = _scene(subject, view)
    side = view.block or (4 if len(scene.coordinates) - bool(subject.spec.lengths) < 3 else 2)
    found = {name: getattr(scene, name) for name in ("coordinates", "size", "sliders", "count")}
    found |= {"reading": reading, "drawn": len(scene.points), "partial": len(scene.partial)}
    if not scene.points:
        return found | {"block": side}
    placement = _placed(scene, subject.spec, view)
    data = placement._asdict() | {"points": scene.points, "partial": scene.partial}
    data |= {"names": scene.coordinates, "palette": svg.PALETTE, "view": (svg.YAW, svg.PITCH)}
    is_whole = len(scene.points) == scene.count and not view.tiles
    return found | {
        "block": side,
        "remark": placement.remark,
        "solid": len(placement.cells[0]) == 3,
        "json": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "svg": svg.picture(placement.cells) if view.still else "",
        "launch": launch.compare(scene, side, bool(subject.spec.lengths)) if is_whole else None,
    }


def thumbnail(subject: Subject) -> str:
    scene, _ = _scene(subject, View())
    if not scene.points:
        raise BadInput("it has no points at the sizes that can be drawn")
    return svg.picture(_placed(scene, subject.spec, View()).cells)


def formula(spec: Spec) -> list[tuple[str, str]] | None:
    """Of a `where` spec, or of one segment of it."""
    from snugmap.web.dashboard.studio.formula import closed_form

    domain = domain_of(replace(spec, lengths=""))
    return closed_form(domain) if isinstance(domain, AffineDomain) else None


def layouts(facts: dict[str, Any]) -> dict[str, Any]:
    """Of one pass of a kernel."""
    from snugmap.web.dashboard.studio.layouts import drawn

    return drawn(facts)


def shards(*facts: Any) -> dict[str, Any]:
    """Of one stage of a split."""
    from snugmap.web.dashboard.studio.shards import drawn

    return drawn(*facts)


def highlighted(source: str, language: str) -> str:
    """As HTML, with the text escaped."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    lexer = get_lexer_by_name(language, stripnl=False, ensurenl=False)
    return str(highlight(source, lexer, HtmlFormatter(nowrap=True)))

"""Draws a small size of a geometry as text, from its domain alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from snugmap.domain.build import AnyDomain, Size, sizes_near, smallest_size
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.segments import point_fields
from snugmap.errors import BadInput

MAX_POINTS, MAX_COLUMNS, MAX_LINES = 2_000, 100, 2_000
_LIMITS = MAX_POINTS, MAX_COLUMNS
_MOST_GIVEN = 256  # points that are drawn unasked
_SIDE = 8

Point = tuple[int, ...]
Wishes = Mapping[str, Sequence[int]]  # values by parameter; the one in `lengths` has several


class Ease(NamedTuple):
    """What a default size keeps to."""

    side: int
    widths: tuple[int, ...]  # for parameters that shape the inside, such as a window's
    points: int
    columns: int


_AS_TEXT = Ease(_SIDE, (3, 2, 1), 90, 28)


def draw(domain: AnyDomain, wishes: Wishes) -> dict[str, Any]:
    """The size, its points in order, and their picture."""
    if isinstance(domain, PrefixDomain) and not wishes:
        counts = (len(domain.spec.points) or _AS_TEXT.points, *(2**n for n in range(8, -1, -1)))
        sizes = ((count,) for count in counts if count <= min(counts[0], _MOST_GIVEN))
        fitting = (s for s in sizes if domain.allows(s) and not _excess(domain, s, *_LIMITS))
        wishes = {"count": next(fitting)}
    size = choose_size(domain, wishes, _AS_TEXT)
    spec, named = domain.spec, by_name(domain, size)
    place = ", ".join(f"{name}={','.join(map(str, values))}" for name, values in named.items())
    title = f"{spec.name}{place and ' at '}{place}"
    remedy = "choose a smaller --size" if size else "draw a copy with smaller constants"
    if excess := _excess(domain, size, *_LIMITS):
        raise BadInput(f"{title} {excess}; {remedy}")
    count = domain.count(size)
    points = domain.points(size, count)
    lines = [f"{title}: {count:,} point{'s' * (count != 1)}"]
    for line in _grids(domain, points) if points else ():
        if len(lines) == MAX_LINES:
            raise BadInput(f"{title} needs more than {MAX_LINES:,} lines; {remedy}")
        lines.append(line)
    return {
        "size": {
            name: values if name == spec.lengths else values[0] for name, values in named.items()
        },
        "coordinates": point_fields(spec),
        "points": points,
        "picture": "\n".join(lines) + "\n",
    }


def layout(domain: AnyDomain) -> list[int]:
    """The axes from the outermost to the one that runs across, which for a fractal is x."""
    axes = list(range(len(domain.coordinates)))
    if isinstance(domain, PrefixDomain):
        names = domain.spec.variables
        keys = (key.lstrip("-") for key in domain.shape.spec.order)
        if len(nested := [names.index(key) for key in keys if key in names]) == len(axes):
            return nested
        return axes[::-1] if domain.shape.spec.cells else axes
    return axes[::-1] if domain.spec.cells else axes


def _excess(domain: AnyDomain, size: Size, most_points: int, most_columns: int) -> str | None:
    """The box comes first, since counting a large ball takes long."""
    if isinstance(domain, PrefixDomain) and size[0] > most_points:  # its box is from a listing
        return f"has {size[0]:,} points, and {most_points:,} can be drawn"
    box = domain.box(size) or [(0, 0)] * len(domain.coordinates)
    *heights, columns = (box[axis][1] - box[axis][0] + 1 for axis in layout(domain))
    if columns > most_columns:
        return f"is {columns:,} columns wide, and {most_columns} fit"
    if max(heights, default=0) > MAX_LINES:
        return f"needs more than {MAX_LINES:,} lines"
    if (count := domain.count(size)) > most_points:
        return f"has {count:,} points, and {most_points:,} can be drawn"
    return None


def _grids(domain: AnyDomain, points: list[Point]) -> Iterator[str]:
    """One grid of indices for each value of all but the last two coordinates."""
    axes, names = layout(domain), point_fields(domain.spec)
    *outer, across = (names[axis] for axis in axes)
    grids: dict[Point, dict[Point, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
    for index, point in enumerate(points):
        *leading, column = (point[axis] for axis in axes)
        grids[tuple(leading[:-1])][tuple(leading[-1:])][column] = index
    width = max(len(str(n)) for n in (len(points) - 1, *(point[axes[-1]] for point in points)))
    corner = f"{outer[-1]}\\{across}" if outer else across
    margin = max(
        len(corner), *(len(str(point[axis])) for point in points for axis in axes[-2:-1] or axes)
    )

    def line(label: object, cells: Sequence[object], end: object) -> str:
        return f"{label:>{margin}} | {' '.join(f'{cell:>{width}}' for cell in cells)} | {end}"

    for place, rows in sorted(grids.items()):
        yield ""
        if place:
            yield ", ".join(f"{name}={value}" for name, value in zip(outer, place, strict=False))
        columns = range(min(map(min, rows.values())), max(map(max, rows.values())) + 1)
        yield line(corner, columns, "points")
        yield f"{'-' * margin}-+-{'-' * (len(columns) * (width + 1))}+-------"
        for label in range(min(rows)[0], max(rows)[0] + 1) if outer else [""]:
            row = rows.get((label,) if isinstance(label, int) else (), {})
            yield line(label, [row.get(column, ".") for column in columns], len(row))


def by_name(domain: AnyDomain, size: Size) -> dict[str, list[int]]:
    spec = domain.spec
    named = {name: [value] for name, value in zip(spec.parameters, size, strict=False)}
    if spec.lengths:
        named[spec.lengths] += size[len(named) :]
    return named


def as_size(domain: AnyDomain, named: Wishes) -> Size:
    spec = domain.spec
    return (*(named[name][0] for name in spec.parameters), *named.get(spec.lengths, ())[1:])


def choose_size(domain: AnyDomain, wishes: Wishes, ease: Ease) -> Size:
    """The largest that is easy to take in, with the wished values."""
    spec = domain.spec
    for name, values in wishes.items():
        if name not in spec.parameters:
            known = ", ".join(spec.parameters) or "none"
            raise BadInput(f"--size: {name[:64]} is not a parameter; the parameters are: {known}")
        if len(values) > 1 and name != spec.lengths:
            raise BadInput(f"--size: {name} takes one value; only `lengths` takes several")
    if isinstance(domain, PrefixDomain):
        if not domain.allows(wishes["count"]):
            raise BadInput("--size: is outside the geometry's range")
        return tuple(wishes["count"])
    allowed = []
    for named in _candidates(domain, wishes, ease):
        if (size := as_size(domain, {**named, **wishes})) not in allowed and domain.allows(size):
            allowed.append(size)
            is_hard = _excess(domain, size, ease.points, ease.columns)
            if wishes if is_hard else domain.count(size):
                return size
    if not allowed:
        assumed = f", and the spec assumes {spec.assume}" if spec.assume else ""
        raise BadInput(f"--size: is outside the geometry's range{assumed}")
    return min(allowed, key=lambda size: (not domain.box(size), sum(map(abs, size))))


def _candidates(domain: AnyDomain, wishes: Wishes, ease: Ease) -> Iterator[Wishes]:
    spec = domain.spec
    least = {name: values[0] for name, values in by_name(domain, smallest_size(domain)).items()}

    inner = _inner_parameters(domain, least)
    # A wished side serves for the other sides too, and a wished width needs room around it.
    wished = [max(values) * (2 if name in inner else 1) for name, values in wishes.items()]
    for side in [max(ease.side, *wished)] if wished else range(ease.side, 0, -1):
        named = {name: [max(side, low)] for name, low in least.items()}
        named |= {
            n: [max(min(w, side // 2), least[n])] for n, w in zip(inner, ease.widths, strict=False)
        }
        if spec.lengths:
            named[spec.lengths] = [
                max(n, least[spec.lengths]) for n in (side // 2, side // 4, side)
            ]
        yield named
    # Those may all break `assume`.
    for size in sizes_near(domain, range(_SIDE if len(least) < 4 else 3)):
        yield by_name(domain, size)


def _inner_parameters(domain: AnyDomain, least: dict[str, int]) -> list[str]:
    """Those that can be small while the bounding box stays large."""

    def sides(small: str) -> list[int]:
        named = {name: [2 if name == small else max(_SIDE, low)] for name, low in least.items()}
        box = domain.allows(size := as_size(domain, named)) and domain.box(size)
        return [min(high - low, _SIDE - 3) for low, high in box or ()]

    whole = (sides(""), [_SIDE - 3] * len(domain.coordinates))
    inner = [name for name in least if (found := sides(name)) and found in whole]
    return inner[1:] if len(inner) == len(least) else inner

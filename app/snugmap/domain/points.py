"""The points that a user gives, and which of them a proposer may see."""

from collections.abc import Sequence

from snugmap.domain.fields import COORDINATES, MAX_CONSTANT, as_integer, as_list
from snugmap.errors import BadInput, NoMap

MAX_POINTS, MAX_POINT_BYTES = 20_000, 2**20
_HELD_ONE_IN = 5

Point = tuple[int, ...]


def read_points(value: object) -> tuple[Point, ...]:
    """A number stands for a point with one coordinate."""
    entries = as_list(value, "points", 1, MAX_POINTS)
    return as_points([(f"points[{index}]", entry) for index, entry in enumerate(entries)])


def as_points(entries: Sequence[tuple[str, object]]) -> tuple[Point, ...]:
    """Each entry comes with its place, for messages."""
    points: list[Point] = []
    for place, entry in entries:
        values = entry if isinstance(entry, list) else [entry]
        if points and len(values) != len(points[0]):
            raise BadInput(
                f"{place}: has {len(values)} coordinates, but the first point has {len(points[0])}"
            )
        if not 1 <= len(values) <= len(COORDINATES):
            raise BadInput(f"{place}: has {len(values)} coordinates, and a point has 1 to 4")
        points.append(tuple(as_integer(x, place, -MAX_CONSTANT, MAX_CONSTANT) for x in values))
    return tuple(points)


def shown_points(points: Sequence[Point]) -> list[Point]:
    """All that a proposer sees. The last fifth is held back, to test its law."""
    return list(points[: len(points) - max(1, len(points) // _HELD_ONE_IN)])


def require_distinct(points: Sequence[Point]) -> None:
    seen: dict[Point, int] = {}
    for index, point in enumerate(points):
        if seen.setdefault(point, index) != index:
            raise NoMap(
                f"{spelled(point)} is at index {seen[point]} and again at {index}, "
                "but a map gives each point once"
            )


def spelled(point: Point) -> str:
    return f"({', '.join(map(str, point))})"


def first_difference(one: Sequence[Point], other: Sequence[Point]) -> int | None:
    """A list that ends differs from one that goes on."""
    if len(one) == len(other) and list(one) == list(other):
        return None
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def require_reproduced(listed: Sequence[Point], points: Sequence[Point]) -> None:
    """The reason may be passed on to the proposer: it gives away no point that was held back."""
    index = first_difference(listed[: len(points)], points)
    if index is None:
        return
    got = spelled(listed[index]) if index < len(listed) else "no point"
    if index < len(shown_points(points)):
        raise NoMap(f"index {index} gives {got}, where {spelled(points[index])} is right")
    raise NoMap(f"index {index} gives {got}, which is not the point that was held back there")

"""Whether a list of points settles a law, whoever proposed it."""

from collections.abc import Sequence

from snugmap.domain.laws import PointLaw
from snugmap.domain.points import Point, require_reproduced


def accept(law: PointLaw, points: Sequence[Point]) -> list[str]:
    """Raises NoMap with the reason, or gives notes on what was assumed."""
    require_reproduced(law.points(len(points)), points)
    return []

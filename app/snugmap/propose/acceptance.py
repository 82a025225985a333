"""Whether a list of points settles a law, whoever proposed it."""

from collections.abc import Sequence

from snugmap.domain.laws import PointLaw
from snugmap.domain.points import Point, require_reproduced, shown_points
from snugmap.propose.induction import induce


def accept(law: PointLaw, points: Sequence[Point]) -> list[str]:
    """Raises NoMap with the reason, or gives notes on what was assumed."""
    require_reproduced(law.points(len(points)), points)
    return []


def infer(points: Sequence[Point]) -> tuple[PointLaw, list[str]]:
    """The solver's law, from the points that it is shown, with the notes of its acceptance."""
    law = induce(shown_points(points))
    return law, accept(law, points)

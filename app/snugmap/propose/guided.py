"""The `guided` protocol: small questions about measured points, answered under a schema."""

from collections.abc import Sequence
from itertools import pairwise
from operator import mul
from typing import Any

from snugmap.propose.asking import Asker, Check
from snugmap.propose.guided_points import point_law
from snugmap.propose.interview import Interview
from snugmap.propose.questions import Boundary, Growth, Law
from snugmap.propose.survey import Survey


def guided_law(interview: Interview, evidence: Growth | list[Boundary] | Survey) -> Law:
    if isinstance(evidence, Survey):
        return {"protocol": "guided", "pattern": point_law(interview, evidence).document()}
    asker = _GeometryAsker(interview)
    if isinstance(evidence, Growth):
        base = asker.ratio("the blocks a level", evidence.counts)
        scale = asker.ratio("the scale", evidence.gains)
        cells = [asker.cell(n, base, corner, scale) for n, corner in enumerate(evidence.corners, 1)]
        return {"protocol": "guided", "scale": scale, "cells": cells}
    return {"protocol": "guided", "bounds": [asker.bound(boundary) for boundary in evidence]}


class _GeometryAsker(Asker):
    """The questions about a geometry whose points can be listed at any size."""

    def ratio(self, topic: str, terms: list[int]) -> int:
        def fits(answer: list[int]) -> bool:
            return all(before * answer[0] == after for before, after in pairwise(terms))

        return self._integers(topic, ["ratio"], fits, "guided_ratio", terms=terms)[0]

    def cell(self, number: int, base: int, point: Sequence[int], scale: int) -> list[int]:
        def fits(answer: list[int]) -> bool:
            return all(0 <= x - cell * scale < scale for x, cell in zip(point, answer, strict=True))

        axes = "xyz"[: len(point)]
        topic = f"the place of block {number} of {base}"
        return self._integers(topic, axes, fits, "guided_cell", axes=axes, point=point, scale=scale)

    def bound(self, boundary: Boundary) -> list[int]:
        def gaps(slopes: list[int]) -> list[tuple[int, int]]:
            return [(sum(map(mul, slopes, xs)), value) for xs, value in boundary.values.items()]

        def steady(slopes: list[int]) -> bool:
            return len({measured - formula for formula, measured in gaps(slopes)}) == 1

        names = [step.name for step in boundary.steps]
        topic = f"the slopes of {boundary.label}"
        slopes = (
            self._integers(topic, names, steady, "guided_slopes", steps=boundary.steps)
            if names
            else []
        )
        pairs = gaps(slopes)

        def fits(answer: list[int]) -> bool:
            return all(formula + answer[0] == measured for formula, measured in pairs)

        topic = f"the constant of {boundary.label}"
        return slopes + self._integers(
            topic, ["constant"], fits, "guided_constant", pairs=[pairs[0], pairs[-1]]
        )

    def _integers(
        self, topic: str, names: Sequence[str], fits: Check, template: str, **context: Any
    ) -> list[int]:
        fields = {name: {"type": "integer"} for name in names}
        return self.ask(topic, fields, fits, template, [context])

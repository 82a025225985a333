"""From a reply to code that is ready to be verified. It runs in a child process."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from snugmap.check.function import Function
from snugmap.direct import known, novel
from snugmap.direct.drafts import Known, Novel
from snugmap.direct.native import Compiled
from snugmap.direct.reply import Code, find_code, read_map
from snugmap.direct.screen import outcome, require_cheap
from snugmap.domain.laws import PointLaw
from snugmap.domain.points import Point, first_difference, require_reproduced
from snugmap.domain.spec import Spec, with_law
from snugmap.errors import BadInput, NoMap
from snugmap.ir.program import INDEX, MAX_COUNT
from snugmap.propose.acceptance import Unsettled, accept
from snugmap.propose.induction import fitting_laws
from snugmap.propose.simplicity import doubt

_BEYOND = 2_000  # of the function's own points, from which its law is recognised


def draft(spec: Spec, bits: int, reply: str, exhaustive: bool) -> Known | Novel:
    """Raises NoMap. Unless that is Unsettled, its reason is for the model."""
    try:
        code = find_code(reply)
        function = read_map(code, spec)
        with TemporaryDirectory() as folder:
            if not spec.points:
                return known.draft(spec, bits, function, Path(folder))
            count = novel.EXHAUSTIVE_COUNT if exhaustive else novel.COUNT
            return _of_points(spec, bits, code, function, count, Path(folder))
    except BadInput as error:
        raise NoMap(str(error)) from error


def _of_points(
    spec: Spec, bits: int, code: Code, function: Function, count: int, folder: Path
) -> Known | Novel:
    compiled = Compiled(function, folder)
    _require_given(compiled, spec)
    require_cheap(compiled, spec, [((), 2**26), ((), MAX_COUNT[64])])
    own = _listed(compiled, len(spec.points) + _BEYOND)
    if found := _recognised(own, spec):
        law, notes = found
        drafted = known.draft(with_law(spec, law), bits, function, folder)
        return replace(drafted, notes=notes)
    for rival in fitting_laws(spec.points):
        if not doubt(rival, spec.points):
            parting = first_difference(own, rival.points(len(own) + 1))
            raise Unsettled(
                f"the points confirm the simpler law [{rival}], which the function leaves at "
                f"index {parting}"
            )
    return novel.draft(spec, bits, code, compiled, count, folder)


def _listed(compiled: Compiled, count: int) -> list[Point]:
    """Up to the first call that fails."""
    values, _, flagged = compiled(np.arange(count))
    return list(map(tuple, values[: flagged.argmax() if flagged.any() else count].tolist()))


def _require_given(compiled: Compiled, spec: Spec) -> None:
    listed = _listed(compiled, len(spec.points))
    if first_difference(listed, spec.points) == len(listed):
        raise NoMap(f"index {len(listed)} {outcome(compiled.function, {INDEX: len(listed)})}")
    require_reproduced(listed, spec.points)


def _recognised(own: list[Point], spec: Spec) -> tuple[PointLaw, list[str]] | None:
    """The law of the function's own points, if it is in the solver's families."""
    law = next((law for law in fitting_laws(own) if not doubt(law, own)), None)
    return (law, accept(law, spec.points)) if law else None

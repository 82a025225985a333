"""Symbolic regression with gplearn, one formula of the index for each coordinate."""

from importlib import import_module
from typing import Any

import numpy as np

from snugmap.direct.grading import NO_POINT
from snugmap.evaluate.domains import GRADED, Domain
from snugmap.evaluate.grading import Score, score
from snugmap.run.energy import Energy, cpu_meter

POPULATION, GENERATIONS = 500, 12
_LARGEST = 2.0**62


def _remainder(top: Any, bottom: Any) -> Any:
    return np.mod(top, np.where(np.abs(bottom) > 0.001, bottom, 1.0))


def regress(domain: Domain, count: int, seed: int) -> tuple[Score, Energy, list[str]]:
    """It sees all `count` points, as nothing verifies it. Call it in a child process."""
    regressor = import_module("gplearn.genetic").SymbolicRegressor
    make = import_module("gplearn.functions").make_function
    extras = {"floor": (1, lambda x: np.floor(x)), "cbrt": (1, lambda x: np.cbrt(x))}
    functions = [
        *("add", "sub", "mul", "div", "sqrt"),
        *(make(function=f, name=n, arity=arity, wrap=False) for n, (arity, f) in extras.items()),
        make(function=_remainder, name="mod", arity=2, wrap=False),
    ]
    true = domain.shape.points(GRADED)
    indices = np.arange(GRADED, dtype=float)[:, None]
    with np.errstate(all="ignore"):
        meter = cpu_meter()
        fits = [
            regressor(
                population_size=POPULATION,
                generations=GENERATIONS,
                function_set=functions,
                const_range=(-10.0, 10.0),
                feature_names=["index"],
                random_state=seed,
            ).fit(indices[:count], values)
            for values in true[:count].T
        ]
        energy = meter.stop()
        guessed = np.rint(np.stack([fit.predict(indices) for fit in fits], axis=1))
        given = np.where(np.abs(guessed) < _LARGEST, guessed, NO_POINT).astype(np.int64)
    return score(given, true), energy, [str(fit) for fit in fits]

"""Turns the law of `guided` answers into a program, without mending anything in it."""

from dataclasses import replace

from snugmap.domain.build import Domain, domain_of
from snugmap.domain.spec import Spec, read_spec
from snugmap.errors import BadInput, NoMap
from snugmap.ir.program import Program
from snugmap.propose.questions import Law
from snugmap.propose.solver import solve


def assemble(domain: Domain, bits: int, law: Law) -> Program:
    """The model's answers are the whole geometry."""
    try:
        return solve(domain_of(_described(domain.spec, law)), bits)
    except (BadInput, ArithmeticError) as error:
        raise NoMap(str(error)) from error


def _described(spec: Spec, law: Law) -> Spec:
    if "cells" in law:
        return read_spec(
            {"name": spec.name, "fractal": {"scale": law["scale"], "cells": law["cells"]}}
        )
    names = [*spec.parameters, *spec.variables]
    formulas = [
        " + ".join(
            [
                *(f"{slope} * {name}" for slope, name in zip(slopes, names, strict=False)),
                str(constant),
            ]
        )
        for *slopes, constant in law["bounds"]
    ]
    ranges = zip(formulas[::2], spec.variables, formulas[1::2], strict=True)
    return replace(spec, where=" and ".join(" <= ".join(parts) for parts in ranges))

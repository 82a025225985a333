"""Programs and outlines that are wrong in ways that no solver's or model's should be."""

from dataclasses import replace

import pytest

import mutants
from snugmap.domain.build import domain_of
from snugmap.emit.lower import lower
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import Body, Branch, Let
from snugmap.ir.terms import Poly
from snugmap.propose.solver import solve
from snugmap.prove.proof import prove
from support import TRIANGLE, lowered, shape

U32, I64 = Type.U32, Type.I64
ROW = ir.var("x0", Type.I32)


def verdict(program, spec=TRIANGLE):
    found = prove(domain_of(spec), program)
    return found.outcome, found.claim


def test_one_conversion_in_single_precision():
    def change(value):
        narrow = isinstance(value, Expr) and (value.op, value.type) == (Op.CAST, Type.F64)
        return Expr(Op.CAST, value.args, Type.F32) if narrow else value

    assert verdict(mutants.rewritten(lowered("lower_triangle", 64), change))[0] == "undecided"


def test_an_axis_that_is_not_its_coordinate():
    square, column = (
        shape("g", "i j", "n", f"0 <= i < n and {j}") for j in ("0 <= j < n", "j == 0")
    )
    right, wrong = (lower(solve(domain_of(spec), 32)) for spec in (square, column))
    outline = (wrong.outline[0], replace(wrong.outline[1], meaning=Poly.of("x1") * 2))
    program = replace(right, init=wrong.init, map=wrong.map, rank=wrong.rank, outline=outline)
    assert verdict(program, square) == ("refuted", "outline: each coordinate is an axis")


def test_a_run_of_negative_width():
    program = lowered("lower_triangle", 32)
    outer, inner = program.outline
    empty = replace(outer.runs[0], upper=(Poly.of(-1),), width=-1)
    outline = (replace(outer, runs=(empty, *outer.runs)), inner)
    assert verdict(replace(program, outline=outline))[1] == "outline: a run's width is positive"


ARM = Body((Let("t", ir.const(1, U32)),), (ir.var("t", U32),))


@pytest.mark.parametrize(
    ("statements", "claim"),
    [
        ([Branch(("t",), (ir.FALSE,), (Body((), (ir.const(1, U32),)),), (None,))], "one more arm"),
        ([*ARM.statements, Branch(("u",), (ROW < 3,), (ARM, ARM), (None,))], "assigned once"),
        ([Branch(("u",), (ROW < 3,), (ARM, ARM), (None,))], "in scope"),
    ],
)
def test_ill_formed_code(statements, claim):
    program = replace(lowered("lower_triangle", 32), rank=Body(tuple(statements), ARM.results))
    outcome, said = verdict(program)
    assert (outcome, claim in said) == ("refuted", True)


def test_a_count_is_known_not_to_be_negative_only_at_a_point():
    program = lowered("lower_triangle", 32)
    before = ir.cast(Expr(Op.CHOOSE, (ir.cast(ROW, I64) + 1,), Type.U64, 2), I64)
    below = Let("x0_below", ir.select(ROW < 0, ir.const(-1, I64), before))
    answer = ir.any_of([*program.contains.results, ir.var(below.name, I64) < 0])
    assert verdict(replace(program, contains=Body((below,), (answer,))))[0] == "refuted"


def test_a_branch_that_gives_nothing_is_harmless():
    right, n = solve(domain_of(TRIANGLE), 32), ir.var("p0")
    arms = (Body((Let("t", ir.var("index") // n),), ()), Body((), ()))
    statements = (Branch((), (n > 1,), arms, ()), *right.map.statements)
    assert verdict(lower(replace(right, map=Body(statements, right.map.results)))) == ("proved", "")

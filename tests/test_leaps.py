"""Runs with too many slabs for one float32 estimate."""

import random
from dataclasses import replace
from fractions import Fraction

import pytest

import mutants
from listing import check_against_brute_force
from snugmap import stages
from snugmap.domain.build import domain_of
from snugmap.emit.lower import lower
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.program import Estimate, Locate, Series, expressions_in, statements_in
from snugmap.propose.solver import solve
from snugmap.prove.proof import prove
from snugmap.run.devices import Cpu
from snugmap.run.enumeration import Mismatch, enumerate_bundle
from support import bundle, header, shape

WEDGE = "0 <= i < n and 0 <= j < m and 0 <= k <= i"
SPECS = {
    "wedge": shape("wedge", "i j k", "n m", WEDGE),
    # With m = 0 its slabs do not grow, and there are up to 2^30 of them.
    "keel": shape(
        "keel",
        "i j k",
        "n m",
        f"({WEDGE}) or (0 <= i < n and j == -1 and k == 0)",
        assume="m >= 0",
    ),
}


def lowered(name):
    return lower(solve(domain_of(SPECS[name]), 32))


def changed(name, change):
    program = lowered(name)
    return replace(program, map=mutants.rewritten(program.map, change))


@pytest.mark.parametrize(("name", "degrees"), [("wedge", {1}), ("keel", {1, 2})])
def test_they_are_proved_and_right_without_float64(name, degrees, tmp_path):
    spec, program = SPECS[name], lowered(name)
    leaps = [s for s in statements_in(program.map) if isinstance(s, Locate) and s.leap]
    assert {len(locate.series.differences) for locate in leaps} == degrees
    assert Type.F64 not in {node.type for e in expressions_in(program.map) for node in e.nodes()}
    assert prove(domain_of(spec), program).outcome == "proved"
    check_against_brute_force(spec, header(spec, program), tmp_path, 5, 5)
    assert enumerate_bundle(bundle(spec, program), Cpu(tmp_path), False)["indices"] > 0


def test_python_leaps_too():
    module = {}
    exec(stages.printed(stages.candidate(SPECS["wedge"], lowered("wedge"), None))["python"], module)
    m = 700_000_000
    domain, rng = module["Domain"](3, m), random.Random(0)
    for _ in range(500):
        i, j = rng.randrange(3), rng.randrange(m)
        k = rng.randint(0, i)
        assert domain.map(m * i * (i + 1) // 2 + j * (i + 1) + k) == (i, j, k)


def overshooting(value):
    if isinstance(value, Expr) and value.op is Op.CONST and 0.999 < value.value < 1:
        return ir.const(Fraction(1), Type.F32)
    return value


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.parametrize(
    "change",
    [
        overshooting,
        lambda v: replace(v, reach=v.reach // 4) if isinstance(v, Estimate) else v,
        lambda v: replace(v, reach=v.reach << 12) if isinstance(v, Estimate) else v,
    ],
)
def test_a_leap_that_may_miss_is_not_proved(name, change):
    assert prove(domain_of(SPECS[name]), changed(name, change)).outcome != "proved"


def test_enumeration_reaches_far_enough_to_see_a_bad_leap(tmp_path):
    with pytest.raises(Mismatch):
        enumerate_bundle(
            bundle(SPECS["wedge"], changed("wedge", overshooting)), Cpu(tmp_path), False
        )


def test_a_false_claim_of_growth_is_refuted():
    domain = domain_of(SPECS["keel"])
    program = solve(domain, 32)
    claim = lambda v: replace(v, growing=True) if isinstance(v, Series) else v  # noqa: E731
    verdict = prove(domain, lower(replace(program, map=mutants.rewritten(program.map, claim))))
    assert (verdict.outcome, verdict.claim) == ("refuted", "map: a run's slabs grow")

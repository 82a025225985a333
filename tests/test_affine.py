"""Unions, strides, keys and many parameters: proved, and equal to brute force."""

import random
from dataclasses import replace
from itertools import product

import pytest

import mutants
from listing import check_against_brute_force
from snugmap.domain.build import domain_of
from snugmap.emit.lower import lower
from snugmap.errors import BadInput, NoMap
from snugmap.ir.cost import complexity, static_cost
from snugmap.ir.program import Estimate, Let, Reciprocal
from snugmap.ir.terms import Poly
from snugmap.propose import successor
from snugmap.propose.ordering import cheapest_order
from snugmap.propose.solver import solve
from snugmap.prove.proof import prove
from snugmap.run.devices import Cpu
from snugmap.run.enumeration import enumerate_bundle
from snugmap.run.plan import plan
from support import brute_force, bundle, derive, header, shape

SQUARE = "0 <= i < n and 0 <= j < n"
CUBE = "0 <= i < n and 0 <= j < m and 0 <= k < n"
# Its running total needs all 64 bits before it needs more.
VAST = "0 <= i < n and 0 <= j < m and j <= i + 2 * w + 3 and (j >= i - w or j >= 2 * w + 2)"
# Each with the greatest size to compare, and how far the points then reach.
SHAPES = {
    spec.name: (spec, top, reach)
    for spec, top, reach in [
        (
            shape("dilated", "i j", "n w", f"{SQUARE} and abs(i - j) <= w and (i - j) % 3 == 0"),
            9,
            9,
        ),
        (shape("blocks", "i j", "n", f"{SQUARE} and j // 12 <= i // 12"), 30, 30),
        (shape("shallow", "i j", "n", "0 <= i < n and 0 <= 40 * j <= 3 * i"), 45, 45),
        (shape("steep", "i j", "n m", "0 <= i < n and 0 <= j < m + 30 * i"), 3, 70),
        (shape("gaps", "i j", "n", "-n <= i < n and 3 * j == 2 * i + 1"), 12, 12),
        (shape("halves", "i j", "n", "0 <= j <= i < n // 2 and j < (n + 1) // 3"), 14, 8),
        (
            shape("saltire", "i j", "n w", f"{SQUARE} and min(abs(i - j), abs(i + j - n)) <= w"),
            8,
            8,
        ),
        (shape("snake", "i j", "n", SQUARE, order=["i", "j if i % 2 == 0 else -j"]), 6, 6),
        (shape("tiled", "i j", "n", "0 <= j <= i < n", order=["i // 3", "j // 3"]), 11, 11),
        (
            shape("rings", "i j", "n", "max(abs(i), abs(j)) <= n", order=["max(abs(i), abs(j))"]),
            4,
            4,
        ),
        (shape("folded", "i j", "n", "0 <= j <= i < n", order=["min(i, n - 1 - i)"]), 8, 8),
        (shape("nested", "i", "n m", "m <= i < n and abs(i - 4) % 5 // 2 != 1"), 14, 14),
        (shape("fan", "i j k", "n m", "0 <= i < n and 0 <= j <= i and 0 <= k < m"), 5, 5),
        (shape("heads", "i j k l", "n m", f"{CUBE} and k <= i and 0 <= l <= m"), 3, 3),
        (shape("vast", "i j", "n m w", VAST, assume="n >= 0 and m >= 0 and w >= 0"), 5, 5),
        (shape("lattice", "i j k", "n m", f"{CUBE} and k <= i + j and (i + 2 * k) % 3 == 1"), 6, 6),
        (shape("hull", "i j k", "n m", f"{CUBE} and not (0 < i < n - 1 and 0 < j < m - 1)"), 5, 5),
    ]
}


def lowered(name, bits=32):
    return lower(solve(domain_of(SHAPES[name][0]), bits))


@pytest.mark.parametrize(("name", "bits"), list(zip(SHAPES, [32, 64] * len(SHAPES), strict=False)))
def test_proved_enumerated_and_equal_to_brute_force(name, bits, tmp_path):
    spec, top, reach = SHAPES[name]
    program = lowered(name, bits)
    verdict = prove(domain_of(spec), program)
    assert (verdict.outcome, verdict.claim) == ("proved", "")
    assert complexity(program, False) == ("O(log N)" if name == "lattice" else "O(1)")
    check_against_brute_force(spec, header(spec, program), tmp_path, top, reach)
    assert enumerate_bundle(bundle(spec, program), Cpu(tmp_path), False)["indices"] > 0


def random_solid(rng):
    def side():
        names = rng.sample(["i", "j", "n", "m"], 2)
        return " + ".join([*(f"{rng.choice([-1, 1, 1, 2])} * {name}" for name in names), "1"])

    def cut():
        return f"{rng.choice('jkk')} {rng.choice(['<', '>='])} {side()}"

    parts = [
        "-1 <= i < n and 0 <= j < m and 0 <= k < n",
        f"({cut()} {rng.choice(['and', 'or'])} {cut()})",
    ]
    parts += [f"(i + {rng.choice('jk')}) % 2 == 1"] * (rng.random() < 0.3)
    order = rng.choice([[], [], ["-j"], ["k", "i"]])
    return shape("solid", "i j k", "n m", " and ".join(parts), order=order)


@pytest.mark.parametrize("seed", range(10))
def test_random_solids(seed, tmp_path):
    rng = random.Random(seed)
    spec = random_solid(rng)
    try:
        domain = domain_of(spec)
    except BadInput:
        assert not any(brute_force(spec, size, 6) for size in product(range(6), repeat=2))
        return
    program = lower(solve(domain, rng.choice([32, 64])))
    assert prove(domain, program).outcome == "proved"
    check_against_brute_force(spec, header(spec, program), tmp_path, 6, 6)


def first_run(change):
    return lambda runs: (change(runs[0]), *runs[1:])


@pytest.mark.parametrize(
    ("change", "claim"),
    [
        (lambda runs: runs[1:], "the runs leave nothing out"),
        (lambda runs: runs[::-1], "the runs ascend"),
        (lambda runs: (*runs, runs[-1]), "the runs ascend"),
        (lambda runs: [replace(r, width=1) for r in runs], "a run is no wider than it says"),
        (first_run(lambda r: replace(r, weight=r.weight + 1)), "a weight is the sum"),
        (first_run(lambda r: replace(r, choices=())), "a run's bounds are the tightest"),
        (first_run(lambda r: replace(r, guards=(Poly.of("x1"),))), "each axis depends only"),
    ],
)
def test_a_wrong_outline_is_refuted(change, claim):
    program = lowered("dilated")
    outer, *inner = program.outline
    outline = (replace(outer, runs=tuple(change(outer.runs))), *inner)
    verdict = prove(domain_of(SHAPES["dilated"][0]), replace(program, outline=outline))
    assert (verdict.outcome, claim in verdict.claim) == ("refuted", True), verdict.claim


def test_a_reciprocal_of_something_else_is_not_proved():
    def change(value):
        if isinstance(value, Let) and "inverse" in value.name:
            return replace(value, value=(value.value.args[0] - 9) // value.value.args[1])
        return value

    program = lowered("fan")
    methods = []
    mutants.rewritten(program.map, lambda value: methods.append(type(value)) or value)
    assert Reciprocal in methods
    wrong = replace(program, init=mutants.rewritten(program.init, change))
    assert prove(domain_of(SHAPES["fan"][0]), wrong).outcome != "proved"


def test_a_steep_estimate_must_be_raised():
    def change(value):
        return replace(value, raised=False) if isinstance(value, Estimate) else value

    program = lowered("steep")
    wrong = replace(program, map=mutants.rewritten(program.map, change))
    assert prove(domain_of(SHAPES["steep"][0]), wrong).outcome == "refuted"


def test_next_goes_through_rank_when_isl_runs_out_of_steps(monkeypatch, tmp_path):
    monkeypatch.setattr(successor, "_OPERATIONS", 100)
    spec, program = SHAPES["saltire"][0], lowered("saltire")
    assert program.next is None
    assert prove(domain_of(spec), program).outcome == "proved"
    check_against_brute_force(spec, header(spec, program), tmp_path, 6, 6)


def test_too_intricate_a_count_is_refused_with_a_remedy():
    spec = shape("coins", "a b c", "n", "min(a, b, c) >= 0 and 17 * a + 19 * b + 23 * c <= n")
    with pytest.raises(NoMap, match="simplify the spec"):
        solve(domain_of(spec), 32)


@pytest.mark.parametrize("where", ["0 <= i < j < n + m", "0 <= i < n and i <= j < m"])
def test_any_order_finds_a_cheaper_bijection(where, tmp_path):
    plain = shape("free", "i j", "n m", where)
    spec = replace(plain, order=cheapest_order(domain_of(plain)))
    default, program = (lower(solve(domain_of(each), 32)) for each in (plain, spec))
    assert static_cost(program) < static_cost(default)
    assert prove(domain_of(spec), program).outcome == "proved"
    check_against_brute_force(spec, header(spec, program), tmp_path, 5, 11)


def test_the_record_states_the_order_that_was_chosen():
    record = derive(shape("free", "i j", "n", "0 <= i < j < n", order="any"))
    assert (record["given"]["order"], record["spec"]["order"]) == ("any", ["j"])


def test_points_where_isl_has_no_lexicographic_minimum():
    text = "0 <= i < m + n and i % 2 == 0 and 1 <= j < min(m, n) + m and j % 2 == 1 and m - i != j"
    spec = shape("odd", "i j", "m n", text)
    assert domain_of(spec).points((2, 2), 99) == brute_force(spec, (2, 2), 9)


def test_a_large_size_is_run_although_a_stride_empties_its_neighbours():
    spec = shape("sparse", "i j", "n m", "0 <= i < n and m <= j < n and j % 3 == 0")
    assert max(t.count or 0 for t in plan(domain_of(spec), 32).trials if t.indices is None) >= 2**26

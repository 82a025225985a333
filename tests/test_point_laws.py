"""Inferring a law from points, and refusing to."""

import random
import re
from itertools import count, islice, product

import pytest

from random_laws import sequence
from snugmap.domain.laws import read_law
from snugmap.domain.points import shown_points
from snugmap.errors import BadInput, NoMap
from snugmap.propose import acceptance
from snugmap.propose.acceptance import Unsettled, accept, infer
from support import CATALOGUE, brute_force


def first(points, number=1500):
    return list(islice(points, number))


def rows(*sweeps):
    keys = ("over", "first", "last", "step")
    return read_law({"rows": [dict(zip(keys, sweep, strict=False)) for sweep in sweeps]})


def by_rows(name, level):
    return sorted(brute_force(CATALOGUE[name], [level], 0), key=lambda point: point[::-1])


TRIANGLE = first((x, y) for y in count() for x in range(y + 1))
MENGER = brute_force(CATALOGUE["menger"], [3], 0)
# Each with a number of points that must be enough.
KNOWN = {
    "triangle": (20, TRIANGLE),
    "tetrahedron": (
        20,
        first((x, y, z) for z in count() for y in range(z + 1) for x in range(y + 1)),
    ),
    "gasket by rows": (20, [(x, y) for y in range(128) for x in range(y + 1) if x & y == x]),
    "carpet": (20, brute_force(CATALOGUE["carpet"], [4], 0)),
    "sierpinski": (20, brute_force(CATALOGUE["sierpinski_3d"], [6], 0)),
    "menger": (50, MENGER),
    "carpet by rows": (100, by_rows("carpet", 3)),
    "rectangle": (100, first((x, y) for y in count() for x in range(32))),
    "box": (50, first((i, j, k) for i in count(1) for j in range(3) for k in range(4))),
    "band": (50, first((i, j) for i in count() for j in range(max(0, i - 2), i + 3))),
    "pairs": (100, [(i, j) for i in range(30) for j in range(i + 1, 30)]),
    "diamond": (140, [p for p in product(range(-8, 9), repeat=2) if sum(map(abs, p)) <= 8]),
    "checkerboard": (50, first((i, j) for i in count() for j in range(8) if (i + j) % 2)),
    "diagonals": (20, first((s - j, j) for s in count() for j in range(s + 1))),
    "harmonics": (20, first((n, m) for n in count() for m in range(-n, n + 1))),
    "cubes": (120, first((i, j) for i in count() for j in range(i**3 + 1))),
    "parabola": (20, first((i, i * i) for i in count(-3))),
    "odd numbers": (8, first((n,) for n in count(7, -2))),
    "runs": (20, first((n,) for n in count(5) if (n - 5) % 10 < 3)),
    "short loop": (50, first((i, j, k) for i in count() for j in (0, 1) for k in range(j, i + 2))),
}


@pytest.mark.parametrize("name", KNOWN)
def test_everyday_sequences(name):
    given, points = KNOWN[name]
    law, _ = infer(points[:given])
    assert law.points(1500) == points[:1500]
    assert read_law(law.document()).points(200) == points[:200]


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_generated_laws(seed):
    points = sequence(seed, 1500)
    if any(len(set(column)) == 1 for column in zip(*points, strict=True)):
        with pytest.raises(Unsettled, match="never changes"):
            infer(points[:200])
    else:
        assert infer(points[:200])[0].points(1500) == points


@pytest.mark.parametrize("seed", range(24))
def test_random_points_have_no_law(seed):
    rng = random.Random(seed)
    axes = 1 + seed % 4
    grid = list(product(range({1: 200, 2: 14, 3: 6, 4: 4}[axes]), repeat=axes))
    points = rng.sample(grid, rng.choice([20, 50, 100]))
    ragged = [(i, j) for i in range(25) for j in range(rng.randint(1, 6))]
    for given in (points, sorted(points), ragged):
        with pytest.raises(NoMap):
            infer(given)


@pytest.mark.parametrize("index", [30, 85, 99])
def test_one_stray_point_is_named(index):
    points = [*TRIANGLE[:index], (50, 50), *TRIANGLE[index + 1 : 100]]
    with pytest.raises(NoMap, match=rf"at index {index}, not \(50, 50\)"):
        infer(points)


def test_a_curve_through_a_few_random_rows_is_no_law():
    points = [(i, j) for i, length in enumerate([10, 6, 7, 10, 12, 5]) for j in range(length)]
    with pytest.raises(Unsettled, match="only 5 rows"):
        infer(points)


def test_a_repeated_point_is_named():
    with pytest.raises(NoMap, match=r"\(0, 1\) is at index 1 and again at 20"):
        infer([*TRIANGLE[:20], (0, 1)])


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("triangle", 6),
        ("menger", 20),
        ("menger", 25),
        ("rectangle", 50),
        ("pairs", 40),
        ("cubes", 30),
    ],
)
def test_following_the_advice_on_too_few_points_leads_to_the_law(name, given):
    points = KNOWN[name][1]
    for _ in range(3):
        with pytest.raises(NoMap) as refusal:
            infer(points[:given])
        given += int(re.findall(r"(\d+) more point", str(refusal.value))[-1])
        try:
            assert infer(points[:given])[0].points(400) == points[:400]
            return
        except Unsettled:
            continue
    pytest.fail("the advice led nowhere")


def test_rival_laws_are_named_with_the_index_where_they_part():
    band = first((i, j) for i in count() for j in range(max(0, i - 3), i + 1))
    steps = first((i, j) for i in count() for j in range(i // 4, i + 1))
    parting = next(k for k, (a, b) in enumerate(zip(band, steps, strict=True)) if a != b)
    with pytest.raises(Unsettled, match=f"part at index {parting}, so 1 more point would") as error:
        accept(rows(("x", 0), ("y", "max(0, x - 3)", "x")), band[:parting])
    assert "x // 4" in str(error.value)


def test_a_fractal_by_rows_is_not_rivalled_by_copies_of_its_own_second_level():
    cells = ((0, 0, 0), (1, 0, 2), (2, 3, 0), (3, 2, 0), (3, 1, 1), (3, 0, 3))
    law = read_law({"scale": 4, "cells": list(map(list, cells)), "order": ["x", "z", "y"]})
    assert infer(law.points(100))[0].points(1500) == law.points(1500)


def test_a_column_that_never_changes_is_not_taken_for_constant():
    with pytest.raises(Unsettled, match="x never changes"):
        infer(first(product(range(9), range(20), range(5)), 100))


@pytest.mark.parametrize("last", ["min(y, 5000)", "y + y // 5000", "y if y < 5000 else 0"])
def test_a_part_that_no_point_shows_is_refused(last):
    with pytest.raises(Unsettled):
        accept(rows(("y", 0), ("x", 0, last)), TRIANGLE[:100])


def test_an_untidy_law_is_accepted():
    assert accept(rows(("y", "0 + 0"), ("x", "0 * y + 0", "1 * y + -0")), TRIANGLE[:20])


def test_the_solver_sees_no_point_that_is_held_back(monkeypatch):
    seen, induce = [], acceptance.induce
    monkeypatch.setattr(acceptance, "induce", lambda points: seen.append(points) or induce(points))
    infer(TRIANGLE[:100])
    assert seen == [TRIANGLE[:80]] == [shown_points(TRIANGLE[:100])]


def test_a_rejection_gives_away_no_point_that_is_held_back():
    with pytest.raises(NoMap, match=r"index 90 gives \(0, 13\), which is not") as error:
        accept(rows(("y", 0), ("x", 0, "min(y, 11)")), TRIANGLE[:100])
    assert str(TRIANGLE[90]) not in str(error.value)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"rows": [{"over": "y", "first": 0}]}, "once over each coordinate"),
        ({"rows": [{"over": "x", "first": 0}, {"over": "y", "first": 0}]}, r"\[1\].last: missing"),
        ({"rows": [{"over": "x", "first": "x"}]}, "`x` is unknown"),
        ({"rows": [{"over": "x", "first": 0, "step": 0}]}, "must not be 0"),
        ({"rows": [{"over": "x", "first": "__import__(1)"}]}, "not supported"),
        ({"rows": [{"over": "x", "first": "2 ** 9"}]}, "power from 1 to 3"),
        ({"rows": [], "scale": 2}, "`rows` alone"),
        ({"scale": 2, "cells": [[0, 0], [1, 0]], "order": ["y", "x"]}, "level: missing"),
        ({"scale": 2, "cells": [[0, 0], [1, 1]], "order": ["y"]}, "each of x, y once"),
    ],
)
def test_malformed_laws(document, cause):
    with pytest.raises(BadInput, match=cause):
        read_law(document)

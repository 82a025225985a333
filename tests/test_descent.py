"""The proof of the C that finds a fractal's tiles."""

from dataclasses import replace

import pytest

from snugmap import stages
from snugmap.domain.build import domain_of
from snugmap.domain.spec import read_spec
from snugmap.domain.tiling import tiled
from snugmap.prove.proof import prove
from target_cases import drafted


@pytest.mark.parametrize(
    ("scale", "cells", "tile", "bits"),
    [
        (3, [[0], [2]], (5,), 32),
        (2, [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], (2, 4, 3), 64),
        (13, [[0, 0], [12, 5], [6, 6], [3, 12]], (13, 2), 64),
    ],
)
def test_the_descent_is_proved(scale, cells, tile, bits):
    spec = tiled(read_spec({"name": "dust", "fractal": {"scale": scale, "cells": cells}}), tile)
    assert prove(domain_of(spec), stages.draft(spec, bits, None)[0].program).outcome == "proved"


@pytest.mark.parametrize(
    ("old", "new", "claim"),
    [
        ("level < 0 ||", "level < -1 ||", "init"),
        ("$_sides(domain->level)", "$_sides(0)", "init"),
        ("step) <= index", "step) < index", "map"),
        ("step = 8;", "step = 4;", "map"),
        ("slot + step < 9 &&", "slot + step < 8 &&", "map"),
        ("slot / 3 % 3", "slot % 3", "map"),
        ("side > 1; side", "side > 3; side", "map"),
        ("coordinate / side % 3", "coordinate % 3", "digit"),
        ("tile.y >= place.side", "tile.y > place.side", "find"),
        ("tile.x < 0 || tile.x >= place.side", "tile.x >= place.side", "find"),
        ("place.rank +=", "place.rank =", "find"),
        ("place.side) * 3", "place.side) * 2", "find"),
        ("return place.rank", "return place.rank / 2", "rank"),
        ("place.node != 0", "place.node == 1", "contains"),
        ("place.node == 2", "place.node != 0", "full"),
        ("tile) + 1;", "tile) + 0;", "next"),
        ("place.side - tile.y % place.side", "place.side", "row_span"),
        ("($_index)-tile.x", "($_index)-tile.x + 1", "column_span"),
        ("0, 0, 0, 0, 0, 0, 0, 0, 0, 0,", "1, 0, 0, 0, 0, 0, 0, 0, 0, 0,", "tiles"),
    ],
)
def test_a_fault_in_its_text_is_refuted(old, new, claim):
    right = drafted("carpet", 32, (3, 9))
    assert old in right.program.source
    wrong = replace(right.program, source=right.program.source.replace(old, new))
    verdict = prove(domain_of(right.spec), wrong)
    assert (verdict.outcome, verdict.claim.partition(":")[0]) == ("refuted", claim)

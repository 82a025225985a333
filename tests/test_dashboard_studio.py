"""Pictures, launches and formulas, against brute force."""

import json
import math
import random
import re
from contextlib import suppress
from fractions import Fraction
from itertools import product

import pytest

import replies
from snugmap.direct.reply import find_code
from snugmap.domain.build import domain_of
from snugmap.domain.scene import MAX_POINTS
from snugmap.domain.spec import read_spec
from snugmap.errors import BadInput
from snugmap.web.dashboard import mathml
from snugmap.web.dashboard.spec_form import fields_of, spec_of
from snugmap.web.dashboard.studio import steps
from snugmap.web.dashboard.studio.formula import agrees
from snugmap.web.dashboard.subject import Subject, View
from support import CATALOGUE, SPECS, TRIANGLE, brute_force, shape
from test_affine import random_solid

ALL = CATALOGUE | SPECS


def drawn(subject, **view):
    picture = steps.picture(subject, View(**view))
    data = json.loads(picture["json"])
    return picture, list(map(tuple, data["points"])), data


def test_every_geometry_has_a_picture_and_a_form():
    for spec in ALL.values():
        for slices in (False, True):
            picture, points, data = drawn(Subject(spec), slices=slices)
            assert 20 <= picture["count"] == len({*map(tuple, data["cells"])}) == len(points)
        assert spec_of(fields_of(spec.document())) == spec


@pytest.mark.parametrize("name", ["diamond", "odd", "wavefront", "prism", "dust", "menger", "disc"])
def test_the_points_and_the_blocks_are_the_geometrys(name):
    spec, value = ALL[name], 2 if ALL[name].cells else 5
    wishes = {parameter: [value] for parameter in spec.parameters}
    picture, points, _ = drawn(Subject(spec), wishes=wishes, block=2)
    assert points == brute_force(spec, [value] * len(wishes), value)
    side = 2 if len(spec.variables) > 1 else 4
    starts = [range(min(axis), max(axis) + 1, side) for axis in zip(*points, strict=True)]
    blocks = [set(product(*(range(x, x + side) for x in at))) for at in product(*starts)]
    launch, wasted = picture["launch"], sum(block.isdisjoint(points) for block in blocks)
    assert (launch["launched"], launch["wasted"]) == (len(blocks), wasted)
    assert launch["mapped"] == math.ceil(len(points) / len(blocks[0]))


@pytest.mark.parametrize(
    ("name", "tile", "size"), [("sliding_window", (4, 2), [21, 9]), ("carpet", (2, 4), [3])]
)
def test_tiles(name, tile, size):
    spec = ALL[name]
    wishes = {parameter: [value] for parameter, value in zip(spec.parameters, size, strict=True)}
    picture, tiles, data = drawn(Subject(spec, tile=tile), wishes=wishes, tiles=True)
    held = [(a // tile[0], b // tile[1]) for a, b in brute_force(spec, size, 21)]
    assert (sorted(tiles), picture["count"]) == (sorted({*held}), len({*held}))
    assert data["partial"] == [n for n, each in enumerate(tiles) if held.count(each) < 8]


@pytest.mark.parametrize("text", ["[[0, 0], [1, 1]]", '"0";"0"\r1\t1 # (the last)', "(0 0) (1 1)"])
def test_cells_as_typed(text):
    fields = {"form": "fractal", "name": "line", "scale": "2", "text": text}
    assert spec_of(fields).cells == ((0, 0), (1, 1))


def test_a_models_function_is_drawn_beyond_the_given_points():
    code, names = find_code(replies.HILBERT), {"math": math}
    exec(code.text, names)
    curve = [tuple(names[code.entry](k)) for k in range(300)]
    spec = read_spec({"name": "curve", "points": list(map(list, curve[:100]))})
    assert drawn(Subject(spec, function=code.text), wishes={"count": [300]})[1] == curve


def test_sizes_keep_to_the_maps_range_and_large_ones_are_cut():
    limited = Subject(TRIANGLE, {"n": [0, 9]})
    assert drawn(limited)[0]["sliders"] == {"n": (1, 9)}
    with pytest.raises(BadInput, match="from 0 to 9"):
        drawn(limited, wishes={"n": [10]})
    picture, points, _ = drawn(Subject(ALL["carpet"]), wishes={"level": [9]})
    assert (picture["count"], len(points), picture["launch"]) == (8**9, MAX_POINTS, None)


def test_formulas_hold_at_other_sizes_than_they_were_run_at():
    names = "lower_triangle condensed_pairs sliding_window tetrahedron diamond odd wavefront wedge"
    specs = [ALL[name] for name in names.split()]
    specs += [shape("t", "i j", "n", "0 <= j < 3 * (n - i) and i >= 0", order=["-i"])]
    assert all(map(steps.formula, specs))
    tools = {"between": lambda low, high: map(Fraction, range(int(low), int(high) + 1))}
    for seed in range(6):
        with suppress(BadInput):  # some have no points
            specs.append(domain_of(random_solid(random.Random(seed))).spec)
    for spec in specs:
        if not (lines := steps.formula(spec)):
            continue
        program = compile("\n".join(map(" = ".join, lines)), "formula", "exec")
        for size in ([3, 2], [2, 5]):
            points = brute_force(spec, size := size[: len(spec.parameters)], 9)
            for index, point in enumerate(points):
                given = zip(("_lambda", *spec.parameters), (index, *size), strict=True)
                values = tools | {"sqrt": math.sqrt} | {n: Fraction(v) for n, v in given}
                exec(program, values)
                assert [values[n] for n in ("count", *spec.variables)] == [len(points), *point]


def test_a_wrong_formula_is_not_shown():
    right = {"count": "p0*(p0 + 1)/2", "x0": "(sqrt(8*_lambda + 1) - 1) // 2"}
    right["x1"] = "_lambda - x0*(x0 + 1)/2"
    assert agrees(domain_of(TRIANGLE), list(right.items()))
    for wrong in ({"count": "p0*p0"}, {"x0": "sqrt(2*_lambda) // 1"}, {"x1": "1 // (x0 - x0)"}):
        assert not agrees(domain_of(TRIANGLE), list((right | wrong).items()))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("a - (b - c)", "a &minus; ( b &minus; c )"),
        ("a + (b - c)", "a + b &minus; c"),
        ("(a or b) and not c < 1", "( a &or; b ) &and; &not; ( c &lt; 1 )"),
        ("(a + 1) % 2 * b", "( ( a + 1 ) mod 2 ) &sdot; b"),
        ("(-a) ** 2", "( &minus; a ) 2"),
        ("'<b>'", "&lt;b&gt;"),
    ],
)
def test_typesetting_keeps_the_brackets_that_matter(text, read):
    assert " ".join(re.sub(r"<[^>]*>", " ", mathml.expression(text)).split()) == read


def test_layouts_are_drawn_as_they_lie():
    def table(shape, stride, element=4, swizzle=None):
        return {"shape": shape, "stride": stride, "swizzle": swizzle, "element_bytes": element}

    flipped = table([4, 32], [32, 1], swizzle={"bits": 2, "base": 0, "shift": 5})
    tile = {"tile": [2, 4], "thread_value": {"shape": [2, 2, 2], "stride": [2, 4, 1]}}
    found = steps.layouts(tile | {"shared": [flipped, table([16, 2], [1, 17], element=8)]})
    threads, swizzled, padded = (
        json.loads(each["json"])["cells"] for each in (found["threads"], *found["banks"])
    )
    assert threads == [[0, 4, 1, 5], [2, 6, 3, 7]]  # thread + 4 * value
    assert swizzled == [[line + 4 * (bank ^ line) for bank in range(32)] for line in range(4)]
    assert padded == [[*range(16)], [-1, *range(16, 31)], [31, *[-1] * 15]]
    assert [each["padding"] for each in found["banks"]] == [0, 1]

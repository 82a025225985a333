"""Functions for a list of points: laws in the solver's families, laws outside them, and fakes."""

import math
import random

import pytest

import replies
from replies import RIGHT
from snugmap import stages
from snugmap.budget import Budget
from snugmap.direct import novel, proofs, sweep
from snugmap.direct.drafting import draft
from snugmap.direct.drafts import Known, Novel
from snugmap.direct.grading import NO_POINT, reply_points
from snugmap.direct.reply import find_code, read_map
from snugmap.domain.spec import read_spec
from snugmap.errors import NoMap
from snugmap.propose.acceptance import Unsettled
from snugmap.verifier import quiet
from support import derive, run_c, service
from test_header import nvrtc_compile

TRIANGLE = RIGHT["lower_triangle/isqrt"].replace("index, n", "index")
PEANO = """
def map(k):
    digits = []
    while k or len(digits) % 2:
        digits.insert(0, k % 3)
        k //= 3
    x = y = flip_x = flip_y = 0
    for i in range(0, len(digits), 2):
        a, b = digits[i], digits[i + 1]
        x, flip_y = 3 * x + (2 - a if flip_x % 2 else a), flip_y + a
        y, flip_x = 3 * y + (2 - b if flip_y % 2 else b), flip_x + b
    return x, y
"""
SHELLS = """
def map(k):
    r = int(k ** 0.5)
    t = k - r * r
    x, y = (t, r) if t <= r else (r, 2 * r - t)
    return (y, x) if r & 1 else (x, y)
"""
# Prints each point with its rank, and then how many points of a box `contains` accepts.
DRIVER = """
#include <stdio.h>
int main(void) {
    given_domain d;
    if (given_init(&d, MOST + 1) || given_init(&d, -1) || !given_init(&d, 3000)) return 1;
    given_point walked = given_map(&d, 0);
    for (int k = 0; k < 3000; k++, walked = given_next(&d, walked))
        printf("%d %d %d\\n", walked.x, walked.y, (int)given_rank(&d, given_map(&d, k)));
    int inside = 0, far[] = {-2147483647 - 1, -70000, 65536, 1 << 30, 2147483647};
    for (int x = -400; x < 400; x++)
        for (int y = -400; y < 400; y++) inside += given_contains(&d, (given_point){x, y});
    for (int n = 0; n < 25; n++)
        inside += given_contains(&d, (given_point){far[n / 5], far[n % 5]});
    printf("%d\\n", inside);
}
"""


@pytest.fixture(autouse=True)
def short_sweeps(monkeypatch):
    monkeypatch.setattr(novel, "COUNT", 2**20)


def listed(reply, count):
    """By Python itself: these replies are the tests' own."""
    code, names = find_code(reply), {"math": math}
    exec(code.text, names)
    return [tuple(names[code.entry](k)) for k in range(count)]


def given(points):
    return read_spec({"name": "given", "points": list(map(list, points))})


def drafted(reply, points):
    return draft(given(points), 64, reply, False)


@pytest.mark.parametrize(
    "reply",
    [TRIANGLE, RIGHT["tetrahedron/doubling"], RIGHT["morton/masks"], replies.GASKET_BY_ROWS],
    ids=["triangle", "tetrahedron", "morton", "gasket by rows"],
)
def test_a_law_in_the_families_is_recognised_from_the_function(reply):
    reply = reply.replace("index, level", "index")
    found = drafted(reply, listed(reply, 60))
    assert isinstance(found, Known)
    assert found.ours.spec.law.points(5000) == listed(reply, 5000)
    assert not found.theirs or proofs.prove_lowered(found).outcome == "proved"


def test_a_function_with_a_word_size_still_gives_its_law():
    reply = RIGHT["morton/sum"].replace("index, level", "index, level=16")
    found = drafted(reply, listed(reply, 60))
    assert "index 4294967296" in found.caveats[0]
    assert proofs.prove_written(found).outcome == "undecided"


@pytest.mark.parametrize(
    ("reply", "points", "rank"),
    [
        (replies.HILBERT, 50, "the same tables"),
        (PEANO, 100, "the same tables"),
        (replies.SPIRAL, 20, "polynomials"),
        (replies.SPIRAL + replies.SPIRAL_RANK, 50, "the model's"),
        (replies.SPIRAL + replies.SPIRAL_RANK.replace("6 *", "5 *"), 50, "polynomials"),
        (SHELLS, 50, "polynomials"),
        (replies.GRAY_ROWS + replies.GRAY_ROWS_RANK, 100, "the model's"),
    ],
    ids=[
        "hilbert",
        "peano",
        "spiral",
        "with rank",
        "wrong rank",
        "shells",
        "gray",
    ],
)
def test_a_law_outside_them_gets_a_whole_header(reply, points, rank, tmp_path):
    spec = given(listed(reply, points))
    found = draft(spec, 64, reply, False)
    assert isinstance(found, Novel)
    assert rank in found.rank
    header = sweep.compare(spec, found).header
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O1", "-fsanitize=undefined"]
    flags += ["-fsanitize-undefined-trap-on-error", f"-DMOST={found.count}"]
    *lines, inside = run_c(tmp_path, header + DRIVER, *flags).splitlines()
    assert lines == [f"{x} {y} {k}" for k, (x, y) in enumerate(listed(reply, 3000))]
    assert inside == "3000"


@pytest.mark.parametrize("reply", [replies.HILBERT, replies.SPIRAL], ids=["hilbert", "spiral"])
def test_its_checker_compiles_for_the_gpu_and_finds_a_wrong_rank(reply, tmp_path):
    spec = given(listed(reply, 50))
    found = draft(spec, 32, reply, False)
    header = sweep.candidate(spec, found).header
    assert "snugmap_check" in nvrtc_compile(
        sweep.bundle(spec, header, None, found.count, True).source
    )
    opening = "given_rank(const given_domain *domain, given_point point) {"
    wrong = header.replace(opening, f"{opening} if (point.x == 300 && point.y == 7) return 0;")
    with pytest.raises(NoMap, match=r"maps to \[300, 7\]; rank does not"):
        stages.enumeration(
            sweep.bundle(spec, wrong, None, found.count, True), "cpu", tmp_path, False
        )


def test_a_law_ends_where_its_coordinates_reach_their_limit():
    reply = (
        "def map(k): return (k * (k + 1) // 2,)\ndef rank(x): return (isqrt(8 * x + 1) - 1) // 2"
    )
    spec = given(listed(reply, 50))
    found = draft(spec, 64, reply, False)
    assert found.count == 46_341
    assert sweep.compare(spec, found).range == "0 <= count <= 46341"


def test_a_difference_at_one_index_fails_the_sweep():
    spec = given(listed(replies.HILBERT, 100))
    found = draft(spec, 64, replies.HILBERT, False)
    other = replies.HILBERT.replace("side, index)", "side, index + (index == 777777))")

    changed = Novel(**vars(found) | {"function": read_map(find_code(other), spec)})
    with pytest.raises(NoMap, match="index 777777 gives"):
        sweep.compare(spec, changed)


NOISE = random.Random(1).sample([(x, y) for x in range(40) for y in range(40)], 50)
TURNS = listed(replies.SPIRAL, 50)
CAPPED_WALK = """
def map(k):
    for row in range(50_000):
        if k <= row:
            return row, k
        k -= row + 1
"""
CHAIN = "".join(f"    if k == {k}: return {p}\n" for k, p in enumerate(NOISE[:20]))


@pytest.mark.parametrize(
    ("reply", "points", "reason"),
    [
        (f"T = {NOISE}\ndef map(k): return T[k]", NOISE, "index 50 fails: .* IndexError"),
        (f"T = {NOISE}\ndef map(k): return T[k % 50]", NOISE, "as index 0 does"),
        (f"T = {NOISE}\ndef map(k): return T[k] if k < 50 else (k, -1)", NOISE, "tabulates"),
        (
            f"T = {NOISE}\ndef map(k):\n x, y = T[k % 50]\n return x + k // 50 * 40, y",
            NOISE,
            "tabul",
        ),
        (f"def map(k):\n{CHAIN}    return k, -1", NOISE[:20], "tabulates|too deep|nested"),
        (f"T = {TURNS[:40]}\ndef map(k): return T[k] if k < 40 else (k, k)", TURNS, "held back"),
        (
            replies.SPIRAL.replace("    ring =", "    if index > 999: return index, 0\n    ring ="),
            TURNS,
            "`index > 999` has one value on all 50 of them but",
        ),
        (
            replies.ZIGZAG.replace("return (t, d - t)", "return (t + d // 500 * 9**6, d - t)"),
            listed(replies.ZIGZAG, 50),
            "`d // 500` has one value",
        ),
        (
            TRIANGLE.replace("return i,", "return i + index // 10**5,"),
            listed(TRIANGLE, 50),
            "index 100000 gives .* the law of its own first points",
        ),
        (
            replies.ZIGZAG.replace("d % 2", "d % 501 % 2"),
            listed(replies.ZIGZAG, 50),
            "`d % 501` goes one way",
        ),
        (
            TRIANGLE.replace("return i,", "return i + (divmod(index, 907) == (911, 5)),"),
            listed(TRIANGLE, 50),
            "index 826282 gives",
        ),
        (CAPPED_WALK, listed(CAPPED_WALK, 50), "walks rows"),
        (replies.GASKET_WALK, listed(replies.GASKET_WALK, 50), "walks rows"),
        (replies.GRAY_ROWS, listed(replies.GRAY_ROWS, 100), r"write rank\(x, y\)"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_fakes_and_costly_functions_are_rejected(reply, points, reason):
    with pytest.raises(NoMap, match=reason):
        drafted(reply, points)


def test_a_function_that_leaves_a_confirmed_law_is_rejected():
    reply = TRIANGLE.replace("return i,", "return i + (i > 11) * (i % 2),")
    with pytest.raises(Unsettled, match="leaves at index 91"):
        drafted(reply, listed(TRIANGLE, 50))


def test_no_prompt_holds_a_point_that_was_held_back(model_server):
    points = [(x + 7000, y + 9000) for x, y in NOISE]
    model_server.script(f"T = {points[:40]}\ndef map(k): return T[k] if k < 40 else (0, 0)")
    with pytest.raises(NoMap, match="held back"):
        derive(given(points), "llm", protocol="direct", budget=Budget(attempts=2))
    prompts = "\n".join(m["content"] for r in model_server.requests for m in r["messages"])
    assert [str(point) in prompts for point in points] == [True] * 40 + [False] * 10
    assert "index 40 gives (0, 0)" in prompts


def test_no_prompt_names_the_solvers_law(model_server):
    model_server.script(TRIANGLE.replace("return i,", "return i + (i > 11) * (i % 2),"))
    with pytest.raises(NoMap, match="confirm the simpler law"):
        derive(given(listed(TRIANGLE, 50)), "llm", protocol="direct", budget=Budget(attempts=2))
    assert (
        "rejected: it gives the points, but" in model_server.requests[1]["messages"][-1]["content"]
    )


def test_the_record_of_a_new_law_says_what_was_verified(model_server):
    model_server.script(replies.HILBERT_BY_STATES)
    record = derive(given(listed(replies.HILBERT_BY_STATES, 100)), "auto")
    assert [record[k] for k in ("status", "proposer", "protocol")] == ["inferred", "llm", "direct"]
    assert record["range"] == "0 <= count <= 65536"
    assert "def map" in record["law"]["function"]
    verified, unverified = ("\n".join(record["account"][k]) for k in ("verified", "unverified"))
    assert "all 100 points, of which 20 were held back" in verified
    assert "each of the 65,536 indices" in verified
    assert "index 65536 gives (0, 0), as index 0 does" in unverified
    assert len(service().verify(record["id"], quiet, False, False)["enumerations"]) == 2


def test_any_readable_reply_can_be_graded():
    points = reply_points("def f(n):\n    return 10**30 // 10**28 // (n - 3), n", 2, 10_000)
    assert points[:5, 0].tolist() == [-34, -50, -100, NO_POINT, 100]
    assert points[-1].tolist() == [0, 9999]

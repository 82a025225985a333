"""The evaluation: its domains, its grading, its totals and its command."""

import json
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from typer.testing import CliRunner

from guided_support import careful
from snugmap.cli import evaluate as command
from snugmap.cli.main import app
from snugmap.direct.grading import NO_POINT
from snugmap.domain.spec import read_spec
from snugmap.errors import BadInput, Undecided
from snugmap.evaluate.control import RandomModel
from snugmap.evaluate.domains import GRADED, fresh_domains, paper_domains
from snugmap.evaluate.grading import grade_header, grade_reply, score
from snugmap.evaluate.summary import pass_at, summarise, table
from snugmap.ir.program import MAX_MAGNITUDE
from snugmap.propose.model import Question
from snugmap.stages import draft
from support import service

PAPER = {domain.name: domain for domain in paper_domains()}
ROW_WALK = """
def map(index):
    y = 0
    while index > y:
        index -= y + 1
        y += 1
    return {}
"""


def ones_in(point, place):
    return sum(x // 3**place % 3 == 1 for x in point)


MEMBERS = {  # a side, and which points of that box belong
    "triangle": (9, lambda x, y: x <= y),
    "tetrahedron": (7, lambda x, y, z: x <= y <= z),
    "gasket": (16, lambda x, y: x & y == x),
    "carpet": (27, lambda *point: all(ones_in(point, place) < 2 for place in range(3))),
    "sierpinski_3d": (8, lambda x, y, z: not (x & y or y & z or x & z)),
    "menger": (9, lambda *point: all(ones_in(point, place) < 2 for place in range(2))),
}


@pytest.mark.parametrize("name", MEMBERS)
def test_the_papers_domains_hold_the_points_of_their_definitions(name):
    side, member = MEMBERS[name]
    box = product(range(side), repeat=PAPER[name].shape.points(1).shape[1])
    expected = sorted((point for point in box if member(*point)), key=lambda point: point[::-1])
    listed = list(map(tuple, PAPER[name].shape.points(len(expected)).tolist()))
    by_rows = name in ("triangle", "tetrahedron", "gasket")
    assert (listed if by_rows else sorted(listed, key=lambda point: point[::-1])) == expected


def test_generated_domains_follow_their_seed_and_never_repeat_a_point():
    domains = fresh_domains(2, 15)
    assert domains[:4] == fresh_domains(2, 4)
    assert all(a.shape != b.shape for a, b in zip(domains, fresh_domains(3, 15), strict=True))
    for domain in domains:
        points = domain.shape.points(3000)
        assert len(np.unique(points, axis=0)) == 3000
        assert (points[:100] == domain.shape.points(100)).all()
    assert {domain.shape.points(1).shape[1] for domain in domains} == {1, 2, 3, 4}
    assert domains[6].shape.points(GRADED).max() <= MAX_MAGNITUDE


def test_scores_agree_with_sets():
    random = np.random.default_rng(0)
    for _ in range(50):
        true = random.permutation(np.array(list(product(range(-2, 4), repeat=2))))[:20]
        given = np.where(random.random((20, 1)) < 0.4, true, random.integers(-3, 5, (20, 2)))
        given[random.integers(20)] = NO_POINT
        ours, theirs = (list(map(tuple, points.tolist())) for points in (true, given))
        in_place = sum(a == b for a, b in zip(ours, theirs, strict=True))
        assert score(given, true) == (in_place / 20, len({*ours} & {*theirs}) / 20)


def test_a_header_that_is_wrong_at_one_index_is_not_exact():
    triangle = PAPER["triangle"]
    spec = read_spec({"name": "triangle", "points": triangle.shape.points(50).tolist()})
    header = draft(spec, 64, None)[0].header
    assert grade_header(triangle, header) == (1, 1)
    slip = "\n#define triangle_map(d, k) triangle_map(d, (k) == 999998 ? 0 : (k))\n"
    assert grade_header(triangle, header + slip) == (1 - 1 / GRADED,) * 2
    short = "\n#define triangle_init(d, n) ((n) <= 1234 && triangle_init(d, n))\n"
    assert grade_header(triangle, header + short) == (1234 / GRADED,) * 2


def test_a_reply_is_graded_in_both_orders_and_never_executed(tmp_path):
    ordered, any_order = grade_reply(PAPER["triangle"], ROW_WALK.format("y - index, y"))
    assert ordered < 0.001 and any_order > 0.999
    mark = tmp_path / "ran"
    with pytest.raises(BadInput):
        grade_reply(PAPER["triangle"], ROW_WALK.format(f"open({str(mark)!r}, 'w').write('x'), y"))
    assert not mark.exists()


def test_pass_at_k_is_the_share_of_draws_with_an_exact_try():
    for tries, exact, k in product(range(1, 6), range(6), range(1, 6)):
        if max(exact, k) <= tries:
            draws = combinations(range(tries), k)
            assert pass_at(k, tries, exact) == pytest.approx(fmean(min(d) < exact for d in draws))


def test_totals_name_a_wrong_acceptance_an_estimate_and_a_missing_figure():
    common = {"suite": "paper", "points": 20, "proposer": "llm", "model": "m", "protocol": "direct"}
    common |= {"prompt_tokens": None, "completion_tokens": 5, "seconds": 1, "joules": 30}
    common |= {"energy_method": "estimated", "accepted": True, "any_order": 1}
    scores = [("a", 1), ("a", 0.999999), ("b", 0.999999), ("b", 0.999999)]
    (row,) = summarise(common | {"domain": name, "ordered": share} for name, share in scores)
    assert (row["exact"], row["wrongly_accepted"], row["pass_at"]) == (1, 3, {"1": 0.25, "2": 0.5})
    cells = [cell.strip() for cell in table([row]).splitlines()[2].split("|")[4:-1]]
    assert cells == ["1/4", "50% @2", "4", "3", "99.99%", "100%", "-", "5", "1.0", "~30"]


def test_the_control_covers_its_schema_evenly():
    fields = {"n": {"minimum": -1, "maximum": 1}, "key": {"enum": ["x", "y"]}}
    model, question = RandomModel("0"), Question([], {"properties": fields}, 9, 0)
    replies = [model.ask(question, print)[0].text for _ in range(600)]
    assert [70 < replies.count(reply) < 130 for reply in set(replies)] == [True] * 6


def evaluate(*options):
    small = ["--domains=triangle", "--points=30", "--protocols=guided"]
    result = CliRunner().invoke(app, ["evaluate", *small, *options])
    if result.exception:
        raise result.exception
    return result


def test_a_run_is_stored_plotted_and_resumed(model_server, monkeypatch, home):
    monkeypatch.setattr(command, "find_spec", lambda _: None)
    model_server.answer = careful
    report = json.loads(evaluate("--json").stdout)
    outcomes = [(t["proposer"], t["accepted"], t["ordered"]) for t in report["trials"]]
    assert outcomes == [("llm", True, 1), ("solver", True, 1), ("random", False, 0)]
    guided = report["trials"][0]
    attempts = service().maps.attempts(99, job_id=guided["key"])
    assert guided["completion_tokens"] == sum(a["completion_tokens"] for a in attempts) > 0
    assert "gplearn" in report["notes"][0]
    assert (home / "plots/accuracy.png").read_bytes().startswith(b"\x89PNG")

    asked = len(model_server.requests)
    assert json.loads(evaluate("--json").stdout) == report
    with pytest.raises(Undecided, match="2 of 5 trials have no result"):
        evaluate("--seeds=2", "--stored")
    assert len(model_server.requests) == asked

    model_server.answer = lambda _: (401, "{}")
    with pytest.raises(Undecided, match="1 of 5 trials have no result"):
        evaluate("--seeds=2")
    model_server.answer = lambda _: "{}"
    assert "| scripted (guided)       | 1/2   | 100% @2" in (evaluate("--seeds=2").stdout)
    first, last = model_server.requests[0], model_server.requests[-8]
    assert first["messages"] == last["messages"] and first["seed"] != last["seed"]


def test_a_rejected_function_is_graded_for_each_model(model_server, monkeypatch):
    monkeypatch.setattr(command, "find_spec", lambda _: None)
    replies = {"walker": ROW_WALK.format("index, y"), "talker": "I cannot tell."}
    model_server.answer = lambda request: replies[request["model"]]
    options = ("--protocols=direct", "--attempts=1", "--models=walker,talker", "--json")
    walker, talker, *_ = json.loads(evaluate(*options).stdout)["trials"]
    assert (walker["model"], walker["accepted"], walker["ordered"]) == ("walker", False, 1)
    assert "not O(1) or O(log N)" in walker["details"]["reason"]
    assert (talker["accepted"], talker["any_order"]) == (False, 0)
    assert talker["details"]["ungraded"]
    assert len(model_server.requests) == 2


def test_symbolic_regression_finds_a_line(monkeypatch):
    pytest.importorskip("gplearn", reason="the `gplearn` extra is not installed")
    from snugmap.evaluate import regression
    from snugmap.evaluate.domains import Domain, Nest

    monkeypatch.setattr(regression, "GENERATIONS", 3)
    diagonal = Domain("fresh", "diagonal", Nest((0, 1), 0, [({(0,): 2}, {(0,): 2})], [1]))
    assert regression.regress(diagonal, 20, 0)[0] == (1, 1)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--points=20,x", "each must be a number from 2"),
        ("--points=1", "each must be a number from 2"),
        ("--domains=sponge", "one or more of paper, fresh, triangle"),
        ("--protocols=auto", "one or more of guided, direct"),
        ("--models=", "one or more"),
        ("--attempts=0", "attempts: must be from 1"),
        ("--plots=/dev/null/plots", "Not a directory"),
    ],
)
def test_a_bad_option_is_named(option, cause):
    with pytest.raises(BadInput, match=cause):
        evaluate(option)

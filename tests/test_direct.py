"""Functions as a model writes them for a spec: read, lowered, proved, and never executed."""

import json
import time

import pytest

from replies import RIGHT
from snugmap.budget import Budget
from snugmap.cli.output import report
from snugmap.direct import proofs
from snugmap.direct.drafting import draft
from snugmap.errors import BadInput, NoMap, Unavailable
from snugmap.ir.program import Loop, statements_in
from snugmap.request import Request
from support import SPECS, TRIANGLE, derive, saved, service, snugmap

ROOT = RIGHT["lower_triangle/isqrt"]
WRONG = ROOT.replace("- 1)", "+ 1)")
ROW_WALK = """
def map(index, n):
    i = 0
    while index > i:
        index -= i + 1
        i += 1
    return i, index
"""
AFFINE = [name for name in RIGHT if not SPECS[name.split("/")[0]].cells]


def drafted(name, reply, bits=64):
    return draft(SPECS[name.split("/")[0]], bits, reply, False)


@pytest.mark.parametrize("name", AFFINE)
def test_roots_and_searches_become_proved_code_without_loops(name):
    found = drafted(name, RIGHT[name], bits=32 if AFFINE.index(name) % 3 == 1 else 64)
    assert found.theirs, found.lowering
    assert not any(isinstance(s, Loop) for s in statements_in(found.theirs.program.map))
    assert found.theirs.complexity == "O(1)"
    assert proofs.prove_lowered(found).outcome == "proved"
    if not name.startswith("sliding_window"):  # which divides by w
        assert found.theirs.cost <= 1.35 * found.ours.cost


@pytest.mark.parametrize("name", [name for name in RIGHT if name not in AFFINE])
def test_digit_loops_are_served_as_table_reads(name):
    found = drafted(name, RIGHT[name], bits=32)
    assert found.theirs is None
    assert found.indices > 2**16
    assert "while" not in found.ours.map_function()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (ROW_WALK, r"right, but it is not O\(1\) or O\(log N\): at n=.* walks rows"),
        (
            ROW_WALK.replace("while index > i:", "for row in range(n):\n      if index > i:"),
            "not O",
        ),
        (ROW_WALK.replace("    i = 0", "    assert index < 2**31\n    i = 0"), "walks rows"),
        (WRONG, r"at n=1, index 0 gives \(1, -1\), where \(0, 0\) is right"),
        (ROOT.replace("8 * index", "8 * (index % 2**33)"), "index 8589934592 gives"),
        (ROOT.replace("return i,", "return i + (index == 5000000123),"), "index 5000000123 gives"),
        (ROOT.replace("    i =", "    assert index < 10**9\n    i ="), "1000000000 fails: line 4"),
        (RIGHT["lower_triangle/bisection"].replace("n - 1", "min(n, 70000)"), "index 2450105001"),
        ("I cannot help with that.", "no function named map"),
        (f"<think>{ROOT}", "no function named map"),
        ("def map(k, n):\n    return (k,", "line 2: .* never closed"),
        ("def map(k, n):\n    return k", r"must return \(i, j\)"),
        ("def map(k, n, w):\n    return k, w", "takes 3 arguments, and must take 2"),
        ("def map(k, n):\n    return k // (n - n), 0", "line 2: .* divides by zero"),
        ("def map(k, n):\n    return [1, 2][5], 0", "raises IndexError"),
        ("def map(k, n):\n    while True:\n        k += 1\n    return k, k", "still running"),
        ("def map(k, n):\n    return 9 ** 9 ** 9, 0", "without bound"),
        ("def map(k, n):\n" + "    k = k * k + 2\n" * 40 + "    return k, 0", "without bound"),
        ("def map(k, n):\n    return map(k - 1, n)[0], map(k, 0)[1]", "is recursive; write a loop"),
        ("def map(k, n):\n    return __import__('os').getpid(), 0", "line 2: .* is not supported"),
    ],
    ids=lambda value: value[-25:],
)
def test_other_replies_are_rejected_with_a_reason(code, reason):
    with pytest.raises(NoMap, match=reason):
        drafted("lower_triangle", code)


def test_rounding_is_a_fault_at_small_sizes_and_a_caveat_at_large_ones():
    coarse = ROOT.replace(
        "(isqrt(8 * index + 1) - 1) // 2", "int((sqrt(8 * index + 1) + 2**30 - 1) / 2) - 2**29"
    )
    assert "floats round wrongly" in drafted("lower_triangle", coarse).caveats[0]
    cubes = RIGHT["lower_triangle/isqrt"].replace("return i,", "return int((i**3) ** (1 / 3)),")
    with pytest.raises(NoMap, match=r"index 10 gives \(3, 0\), where \(4, 0\)"):
        drafted("lower_triangle", cubes)


def test_a_fault_that_no_sample_meets_is_found_by_the_proof():
    rare = "return i + (index // 3 - 4 * 10**7 == 1234567),"
    found = drafted("lower_triangle", ROOT.replace("return i,", rare), 32)
    with pytest.raises(NoMap, match="is right"):
        proofs.prove_lowered(found)


def test_a_digit_loop_that_goes_wrong_at_depth_is_refuted():
    code = RIGHT["gasket/branches"].replace("step *= 2", "step = step * 2 if step < 4096 else step")
    with pytest.raises(NoMap, match="index 1594323 gives"):
        drafted("gasket", code)


def test_feedback_reaches_the_model_and_every_try_is_stored(model_server, tmp_path):
    trap = ROOT.replace("from math", f"open({str(tmp_path / 'trap')!r}, 'w')\nfrom math")
    model_server.script(WRONG, ROW_WALK, trap)
    record = derive(TRIANGLE, "llm", 64)
    assert [record[k] for k in ("status", "proposer", "protocol")] == ["proved", "llm", "direct"]
    assert record["account"]["map"].startswith("the model's")
    assert record["account"]["rank"].startswith("the solver's")
    second, third = (request["messages"][-1]["content"] for request in model_server.requests[1:])
    assert "index 0 gives (1, -1)" in second
    assert "walks rows" in third
    assert "index 0 gives (1, -1)" in third
    attempts = service().maps.attempts(9, map_id=record["id"])
    assert [a["verdict"] for a in attempts] == ["rejected", "rejected", "accepted"]
    assert attempts[1]["reply"].strip() == ROW_WALK.strip()
    assert all(a["model"] == "scripted" and a["completion_tokens"] == 7 for a in attempts)
    assert record["energy"]["inference"]["joules"] == sum(a["energy"]["joules"] for a in attempts)
    assert not (tmp_path / "trap").exists()


def opening(record):
    return " ".join(service().maps.source(record["id"]).split("#ifndef")[0].split()).replace(
        "// ", ""
    )


def test_a_costly_function_is_served_by_llm_and_gives_way_to_the_solver_in_auto(model_server):
    model_server.script(RIGHT["sliding_window/two_parts"])
    theirs, ours = (derive(SPECS["sliding_window"], proposer) for proposer in ("llm", "auto"))
    assert [theirs[k] for k in ("status", "proposer", "code_by")] == ["proved", "llm", "llm"]
    assert "`map` is the model's function, lowered" in opening(theirs)
    assert (ours["proposer"], ours["model"]) == ("solver", None)
    assert f"costs {theirs['cost']} against {ours['cost']}" in ours["notes"][0]


def test_the_solvers_code_for_a_proved_function_is_named_as_such(model_server, capsys):
    model_server.script(RIGHT["gasket/branches"])
    record = derive(SPECS["gasket"], "llm")
    assert [record[k] for k in ("status", "proposer", "code_by")] == ["proved", "llm", "solver"]
    assert "All of this code is the solver's" in opening(record)
    report(record, as_json=False)
    assert "by scripted (direct), in the solver's code\n" in capsys.readouterr().err


def test_a_function_that_is_only_run_is_credited_only_where_it_was_run(model_server):
    """It is wrong from level 7 on, at indices that no sample meets."""
    fault = "    if index % 40009 == 40000 and index // 40009 == 5003: return 0, 0, 0\n"
    model_server.script(RIGHT["menger/recursive"].replace("    block,", f"{fault}    block,"))
    record = derive(SPECS["menger"], "llm", protocol="direct", budget=Budget(attempts=1))
    assert (record["status"], record["limits"]) == ("enumerated", {"level": [0, 5]})
    assert "Not proved" in opening(record)
    assert "All of this code is the solver's" in opening(record)


def test_every_index_of_such_a_function_is_run():
    fault = "    if index % 1009 == 1000 and index // 1009 == 2003: return 0, 0, 0\n"
    found = drafted("menger", RIGHT["menger/recursive"].replace("    block,", f"{fault}    block,"))
    with pytest.raises(NoMap, match="at level=5, index 2022027 gives"):
        proofs.run_whole(found)


def test_a_fault_in_lines_that_lowering_replaces_is_found(model_server):
    fault = "    if k // 3 - 4 * 10**7 == 1234567:\n        i += 1\n"
    reply = RIGHT["lower_triangle/corrected"].replace("    return i,", f"{fault}    return i,")
    assert proofs.prove_lowered(drafted("lower_triangle", reply, 32)).outcome == "proved"
    model_server.script(reply)
    with pytest.raises(NoMap, match=r"index 12370370\d gives"):
        derive(TRIANGLE, "llm", protocol="direct", budget=Budget(attempts=1))


@pytest.mark.parametrize(
    ("budget", "asked", "message"),
    [
        (Budget(attempts=1), 1, "the function was rejected: at n=1"),
        (Budget(joules=1e-12), 1, "budget of 1e-12 J is spent; the last function: at n=1"),
    ],
)
def test_a_budget_ends_the_conversation(model_server, budget, asked, message):
    model_server.script(WRONG, busy_seconds=0.1)
    with pytest.raises(NoMap, match=message):
        derive(TRIANGLE, "llm", protocol="direct", budget=budget)
    assert len(model_server.requests) == asked


def test_a_reply_has_room_to_reason_but_no_more_than_the_budget(model_server):
    model_server.script("no")
    for budget in (Budget(attempts=1), Budget(attempts=1, tokens=3000)):
        with pytest.raises(NoMap):
            derive(TRIANGLE, "llm", protocol="direct", budget=budget)
    free, kept = (request["max_tokens"] for request in model_server.requests)
    assert free > 16_000
    assert 1000 < kept < 3000


def test_a_budget_of_time_cuts_a_question_off(model_server, tmp_path):
    model_server.answer = lambda _: time.sleep(20) or ROOT
    options = ["--proposer", "llm", "--protocol", "direct", "--max-seconds", 2]
    done = snugmap("derive", saved(tmp_path, TRIANGLE), *options, timeout=19)
    assert (done.returncode, "budget of 2 s is spent" in done.stderr) == (1, True)
    assert [a["verdict"] for a in service().maps.attempts(9)] == ["rejected"]


def test_a_budget_travels_with_a_request_and_keys_only_a_models_work():
    request = Request(TRIANGLE, budget=Budget(5, joules=9.5))
    assert Request.from_document(json.loads(json.dumps(request.document()))) == request
    assert request.key("m") != Request(TRIANGLE).key("m")
    solver = Request(TRIANGLE, proposer="solver", budget=request.budget)
    assert solver.key("m") == Request(TRIANGLE, proposer="solver").key("m")
    for wrong in ({"attempts": 0}, {"tokens": -1}, {"seconds": float("nan")}):
        with pytest.raises(BadInput):
            Budget(**wrong)


def test_a_broken_server_fails_llm_and_not_auto(model_server):
    message = "did not send a chat completion"
    model_server.script((200, "<html>"))
    with pytest.raises(Unavailable, match=message):
        derive(TRIANGLE, "llm")
    assert service().maps.page(9, None) == ([], None)
    assert [a["verdict"] for a in service().maps.attempts(9)] == ["failed"]
    fallback = derive(TRIANGLE, "auto")
    assert (fallback["proposer"], message in fallback["notes"][0]) == ("solver", True)
    model_server.script(ROOT)
    later = service().maps.attempts(9, map_id=derive(TRIANGLE, "auto")["id"])
    assert (later[0]["proposer"], later[0]["verdict"]) == ("llm", "accepted")


def test_a_server_that_echoes_its_key_does_not_leak_it(model_server, monkeypatch):
    monkeypatch.setenv("SNUGMAP_LLM_KEY", "hunter2")
    model_server.script((401, "hunter2 is wrong"))
    with pytest.raises(Unavailable, match=r"'\*\*\* is wrong'"):
        derive(TRIANGLE, "llm")
    assert "hunter2" not in str(service().maps.attempts(9))

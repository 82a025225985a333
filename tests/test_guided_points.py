"""The guided protocol on lists of points."""

import json
from contextlib import suppress
from random import Random

import pytest

from guided_support import careful, right_answer
from snugmap import stages
from snugmap.domain.laws import read_law
from snugmap.domain.points import shown_points
from snugmap.domain.spec import read_spec
from snugmap.errors import NoMap
from snugmap.evaluate.domains import fresh_domains, paper_domains
from snugmap.propose.asking import Asker
from snugmap.propose.guided import guided_law
from snugmap.propose.interview import Interview
from snugmap.propose.model import Reply
from snugmap.propose.survey import survey
from snugmap.request import Request
from snugmap.run.energy import Energy
from support import derive, service


def listed(domain, count=700):
    return list(map(tuple, domain.shape.points(count).tolist()))


PAPER = {domain.name: listed(domain) for domain in paper_domains()}
UNUSUAL = {
    "band": [(y, x) for y in range(99) for x in range(max(0, y - 3), y + 1)],
    "capped": [(x, y) for y in range(99) for x in range(min(y, 6) + 1)],
    "diagonals": [(x, s - x) for s in range(30) for x in range(s + 1)],
    "shells": [
        (a, b, s - a - b) for s in range(12) for a in range(s, -1, -1) for b in range(s - a + 1)
    ],
    "strided": [(2 * y + 5, 3 * x - 7) for y in range(15) for x in range(y * (y + 1) // 2 + 1)],
    "line": [(9 - 3 * i,) for i in range(300)],
    "cubic": [(i**3 - i, i) for i in range(300)],
    "flat": [(x, 7, y) for y in range(20) for x in range(y, -y - 1, -1)],
    "mirrored": [(1000 - x, -y) for x, y in PAPER["gasket"]],
    "finite": sorted(PAPER["carpet"][:512], key=lambda point: point[::-1]),
}


class Scripted:
    name = "scripted"

    def __init__(self, answer=right_answer):
        self.answer, self.questions = answer, []

    def ask(self, question, _):
        self.questions.append(question)
        text = json.dumps(self.answer(question.messages[-1]["content"]))
        return Reply(text, 1, 1), Energy(0, "estimated", "", 0)


def law_of(points, model=None):
    interview = Interview(model or Scripted(), [], 60, lambda _: None)
    return guided_law(interview, survey(shown_points(points)))["pattern"]


def spec_of(points):
    return read_spec({"name": "given", "points": list(map(list, points))})


@pytest.mark.parametrize("count", [50, 100])
@pytest.mark.parametrize("name", PAPER)
def test_few_questions_give_each_of_the_papers_laws(name, count):
    model = Scripted()
    assert read_law(law_of(PAPER[name][:count], model)).points(700) == PAPER[name]
    assert len(model.questions) <= 10


@pytest.mark.parametrize("name", UNUSUAL)
def test_bends_strides_diagonals_and_ends(name):
    points = UNUSUAL[name]
    assert read_law(law_of(points[:120])).points(len(points)) == points


def test_generated_domains_and_the_examples_are_none_of_their_questions():
    model = Scripted()
    for domain in [*fresh_domains(1, 45), *paper_domains()]:
        points = listed(domain)
        assert read_law(law_of(points[:100], model)).points(len(points)) == points, domain
    law_of(UNUSUAL["finite"][:120], model)
    conversations = [[m["content"] for m in q.messages[1:]] for q in model.questions]
    examples = {text for messages in conversations for text in messages[:-1:2]}
    assert len(examples) >= 9
    assert examples.isdisjoint(messages[-1] for messages in conversations)
    assert not any("(" in text or "[" in text for text in examples)  # none holds a point


def test_points_that_are_held_back_do_not_reach_the_evidence():
    points = PAPER["tetrahedron"][:100]
    changed = points[:80] + [(n, -1, 0) for n in range(20)]
    assert stages.gather(spec_of(points), "guided") == stages.gather(spec_of(changed), "guided")


@pytest.mark.parametrize("name", ["tetrahedron", "gasket", "menger"])
def test_every_number_that_the_model_gives_is_in_its_law(name, monkeypatch):
    """With the checks taken away, a wrong answer makes another law or none: it is not mended."""
    points, model = PAPER[name][:100], Scripted()
    right = law_of(points, model)
    ask = Asker.ask
    monkeypatch.setattr(
        Asker, "ask", lambda self, topic, keys, _, *rest: ask(self, topic, keys, bool, *rest)
    )
    asked = [question.messages[-1]["content"] for question in model.questions]
    sums = [question for question in asked if question.endswith("=")]
    assert sums
    for target in sums:

        def slip(question, target=target):
            answer = right_answer(question)
            return {"result": answer["result"] - 7} if question == target else answer

        with suppress(NoMap):  # a wrong slope leaves no constant to ask for
            assert law_of(points, Scripted(slip)) != right, target


def test_a_wrong_number_is_asked_again_of_other_places_and_with_other_seeds():
    model = Scripted(lambda q: {"result": 5} if q.endswith("=") else right_answer(q))
    with pytest.raises(NoMap, match="none of 8 replies gave the step of y: the last contradicts"):
        law_of(PAPER["triangle"][:100], model)
    last = model.questions[-8:]
    assert len({q.messages[-1]["content"] for q in last}) == len({q.seed for q in last}) == 8


@pytest.mark.parametrize("kind", ["rows", "interleaved", "spiral", 1, None])
def test_a_wrong_family_is_rejected(kind):
    with pytest.raises(NoMap, match="none of 8 replies gave the kind of law"):
        law_of(PAPER["menger"][:100], Scripted(lambda _: {"kind": kind}))


def test_random_points_lead_to_no_question():
    random = Random(3)
    for axes in (1, 2, 3, 4) * 5:
        points = list({tuple(random.choices(range(300), k=axes)) for _ in range(80)})
        for listing in (random.sample(points, len(points)), sorted(points)):
            with pytest.raises(NoMap, match="nothing is asked"):
                survey(listing)


def test_a_law_is_verified_and_held_to_the_points_that_were_held_back(model_server):
    model_server.answer = careful
    points = PAPER["gasket"][:50]
    record = derive(spec_of(points), "llm", protocol="guided")
    assert [record[k] for k in ("status", "proposer", "protocol")] == ["inferred", "llm", "guided"]
    assert {a["proposer"] for a in service().maps.attempts(99)} == {"llm"}
    with pytest.raises(NoMap, match=r"index 49 gives .* held back"):
        derive(spec_of([*points[:49], (77, 77)]), "llm", protocol="guided")
    assert service().maps.attempts(1)[0]["verdict"] == "rejected"


@pytest.mark.model
def test_the_embedded_model_infers_the_menger_sponge_from_50_points():
    pytest.importorskip("mistralrs", reason="the `model` extra is not installed")
    record = service().derive(Request(spec_of(PAPER["menger"][:50]), 32, "llm"))
    assert (record["status"], record["proposer"]) == ("inferred", "llm")

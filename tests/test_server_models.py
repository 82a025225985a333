"""The client of model servers, against replies in the shapes that each server's docs give."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate
from threading import Event
from types import SimpleNamespace

import pytest

from fake_server import completion
from snugmap.errors import BadInput, Unavailable
from snugmap.hosted import configured_model
from snugmap.propose import endpoint
from snugmap.propose.model import Question, Reply
from snugmap.propose.server import ServerModel
from snugmap.settings import Settings

FREE = Question([{"role": "user", "content": "Hello"}], None, 100, 0.5, thinking_tokens=1000)
BOUND = replace(FREE, schema={"type": "object"})
KEY = 'sk-se"cr/et-42'


def error(status, message, **headers):
    body = json.dumps({"error": {"message": message, "code": status}})
    return status, body, {name.replace("_", "-"): value for name, value in headers.items()}


def connected(url, key="", seconds=900):
    model = ServerModel(url, "scripted", key, seconds)
    model.load()
    return model


@pytest.fixture
def model(model_server):
    return connected(model_server.url, KEY)


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses are listed, and move its clock on, but take no time."""
    taken = []
    clock = SimpleNamespace(
        sleep=taken.append, time=time.time, monotonic=lambda: time.monotonic() + sum(taken)
    )
    monkeypatch.setattr(endpoint, "time", clock)
    return taken


@pytest.mark.parametrize(
    ("typed", "called"),
    [
        *((path, "/v1/chat/completions") for path in ("", "/", "/v1", "/v1/", "/v1#top")),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/team/v1", "/team/v1/chat/completions"),
        ("/v1?version=2", "/v1/chat/completions?version=2"),
    ],
)
def test_a_url_as_people_type_it(model_server, typed, called):
    model_server.script("hi")
    assert connected(model_server.url.removesuffix("/v1") + typed).ask(FREE) == Reply("hi", 11, 7)
    assert model_server.requests[0]["path"] == called


@pytest.mark.parametrize(
    "url",
    [
        "localhost:1",
        "http://",
        "http://me:hunter/2@localhost",
        *(f"http://me:12{c}hunter@localhost" for c in "/?#"),
    ],
)
def test_a_malformed_url_is_refused_unquoted(url):
    with pytest.raises(BadInput, match=r"^SNUGMAP_LLM_URL: must look like \S+11434/v1$"):
        ServerModel(url, "scripted")


def test_what_is_sent(model_server, model):
    model_server.script("{}")
    model.ask(FREE)
    model.ask(replace(BOUND, seed=0))
    free, bound = model_server.requests
    assert (free["max_tokens"], free["headers"]["Authorization"]) == (1100, f"Bearer {KEY}")
    assert not {"seed", "response_format"} & set(free)
    assert (bound["max_tokens"], bound["seed"]) == (232, 0)
    assert bound["response_format"]["json_schema"]["schema"] == BOUND.schema


@pytest.mark.parametrize(
    ("answer", "text", "reasoning", "truncated"),
    [
        (completion("4", reasoning="2 + 2"), "4", "2 + 2", False),
        (completion("4", reasoning=None, reasoning_content="2 + 2"), "4", "2 + 2", False),
        (completion("<think>\n2 + 2\n</think>\n\n4"), "4", "2 + 2", False),
        (completion("2 + 2</think>4"), "4", "2 + 2", False),
        (completion("<think>2 +", "length"), "", "2 +", True),
        (completion(None, "length", reasoning="2 +"), "", "2 +", True),
        (completion("def ma", "length"), "def ma", "", True),
        (completion("", None), "", "", False),
        (completion("a\0b\ud800"), "ab?", "", False),
    ],
)
def test_reasoning_is_kept_apart(model_server, model, answer, text, reasoning, truncated):
    model_server.script(answer)
    assert model.ask(FREE) == Reply(text, 11, 7, truncated, reasoning)
    assert len(model_server.requests) == 1


def test_a_model_that_reasons_gets_room_under_a_schema(model_server, model):
    def reasoner(request):
        if request["max_tokens"] < 500:
            return completion("", "length", reasoning="Well")
        return completion('Here:\n```json\n{"a": 1}\n```\nDone.', reasoning="Well, 1")

    model_server.answer = reasoner
    assert model.ask(BOUND) == Reply('{"a": 1}', 22, 14, False, "Well, 1")
    assert model.ask(BOUND).completion_tokens == 7
    assert model.ask(replace(BOUND, thinking_tokens=0)).truncated
    assert [request["max_tokens"] for request in model_server.requests] == [232, 1100, 1100, 100]


def test_a_model_that_rambles_gets_no_more_room(model_server, model):
    model_server.script(completion('{"a": 11111', "length"))
    assert model.ask(BOUND).truncated and model.ask(BOUND).truncated
    assert [request["max_tokens"] for request in model_server.requests] == [232, 232]


@pytest.mark.parametrize(
    "usage", [{}, {"usage": None}, {"usage": {"prompt_tokens": 0, "completion_tokens": "7"}}]
)
def test_missing_usage_is_unknown(model_server, model, usage):
    model_server.script((200, json.dumps({"choices": [{"message": {"content": "4"}}]} | usage)))
    assert model.ask(FREE) == Reply("4", None, None)


@pytest.mark.parametrize(
    ("refusals", "expected"),
    [
        ([error(429, "slow down", Retry_After="7")], [7]),
        ([error(429, "slow down", Retry_After="soon")] * 2, [0.5, 1]),
        ([error(503, "unavailable", Retry_After="20")], [20]),
        ([error(503, "server busy, please try again.")] * 4, [0.5, 1, 2, 4]),
        ([error(503, "Loading model")] * 20, [0.5, 1, 2, 4, *[8] * 16]),
        ([(502, "<h1>Bad Gateway</h1>"), None], [0.5, 1]),
    ],
)
def test_a_passing_fault_is_waited_out(model_server, model, pauses, refusals, expected):
    model_server.script(*refusals, "4")
    assert (model.ask(FREE).text, pauses) == ("4", expected)


def test_retry_after_may_be_a_date(model_server, model, pauses):
    date = formatdate(time.time() + 30, usegmt=True)
    model_server.script(error(429, "slow down", Retry_After=date), "4")
    assert (model.ask(FREE).text, pauses) == ("4", [pytest.approx(29, abs=3)])


@pytest.mark.parametrize(
    ("answer", "message", "waited"),
    [
        (error(429, "quota", Retry_After="3600"), "429: 'quota'; it asks for a wait of 3600 s", 0),
        (error(429, "quota"), "429: 'quota'$", 55.5),
        (error(503, "Loading model"), "503: 'Loading model'", 295.5),
        (error(500, "out of memory"), "500: 'out of memory'", 1.5),
        (None, "did not answer: .*disconnected", 1.5),
        ((401, '{"error": "Unauthorized"}'), "401: 'Unauthorized'; check SNUGMAP_LLM_KEY", 0),
        (error(404, "The model `scripted` does not exist."), "that it serves: one, two$", 0),
        ((404, '{"detail": "Not Found"}'), "SNUGMAP_LLM_URL .* ends in /v1", 0),
        (error(400, "exceeds the available context size"), "start it with a longer context", 0),
        ((400, '{"object": "error", "message": "bad schema"}'), "400: 'bad schema'$", 0),
        (error(200, "upstream failed"), "not send a chat completion: 'upstream failed'", 0),
        ((200, '{"choices": []}'), "not send a chat completion", 0),
        (completion(["4"]), "not send a chat completion", 0),
    ],
)
def test_a_lasting_fault_is_named(model_server, model, pauses, answer, message, waited):
    model_server.models = ["one", "two"]
    model_server.script(answer)
    with pytest.raises(Unavailable, match=message):
        model.ask(FREE)
    assert sum(pauses) == waited


def test_a_limit_beyond_the_context_is_dropped(model_server, model):
    refusal = error(400, "This model's maximum context length is 512 tokens. However, you ...")
    model_server.answer = lambda request: refusal if "max_tokens" in request else "4"
    assert model.ask(FREE).text == "4"


def test_no_pause_outlasts_the_time_for_a_question(model_server, pauses):
    model_server.script(error(503, "Loading model"))
    with pytest.raises(Unavailable, match="Loading model"):
        connected(model_server.url, seconds=10).ask(FREE)
    assert sum(pauses) == 7.5


def test_secrets_reach_no_message_and_no_reply(model_server, model):
    model_server.script(error(401, f"{'.' * 290} {KEY}"), completion(KEY, reasoning=KEY))
    with pytest.raises(Unavailable, match=r"\. \*\*\*'"):
        model.ask(FREE)
    assert model.ask(FREE) == Reply("***", 11, 7, False, "***")

    model_server.script((401, json.dumps({"detail": [f"not {KEY}"]})))
    with pytest.raises(Unavailable, match=r"not \*\*\*"):
        model.ask(FREE)

    def echo(_):
        sent = model_server.requests[-1]
        return 403, f"{sent['headers']['Authorization']} {sent['path']}"

    model_server.answer = echo
    with pytest.raises(Unavailable) as refusal:
        connected(model_server.url.replace("//", "//me:hunter2@") + "?key=opal").ask(FREE)
    told = str(refusal.value)
    assert "Basic ***" in told
    assert not any(s in told for s in ("hunter2", "opal", base64.b64encode(b"me:hunter2").decode()))

    for secret, typed in (("opal-42", "//opal-42@"), ("op%2Fal%2B", "//")):
        url = model_server.url.replace("//", typed) + "?key=op%2Fal%2B&key=other"
        model_server.script((403, f"no access for {secret} or other"))
        with pytest.raises(Unavailable, match=r"for \*\*\* or \*\*\*'"):
            connected(url).ask(FREE)


def test_a_placeholder_key_leaves_code_alone(model_server):
    model_server.script("return x")
    assert connected(model_server.url, "x").ask(FREE).text == "return x"


def test_a_silent_server_times_out_once(model_server, monkeypatch):
    monkeypatch.setenv("SNUGMAP_LLM_SECONDS", "1")
    released = Event()
    model_server.answer = lambda _: released.wait(60) and "late"
    failure, energy = configured_model(Settings.from_environment()).ask(FREE, lambda: None)
    released.set()
    assert "did not answer in time; raise SNUGMAP_LLM_SECONDS" in str(failure)
    assert (len(model_server.requests), 1 <= energy.seconds < 5) == (1, True)
    monkeypatch.setenv("SNUGMAP_LLM_SECONDS", "1 min")
    with pytest.raises(BadInput, match="SNUGMAP_LLM_SECONDS"):
        configured_model(Settings.from_environment())


def test_threads_that_share_a_model_get_their_own_replies(model_server):
    model_server.answer = lambda request: str(request["seed"])
    shared = configured_model(Settings.from_environment())

    def ask(seed):
        return shared.ask(replace(FREE, seed=seed), lambda: None)[0].text

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(40))) == list(map(str, range(40)))

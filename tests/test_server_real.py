"""Real model servers on loopback: `llama-server` and `ollama`, where they are on the PATH.

TEST_GGUF names a small chat model that takes ChatML, such as SmolLM2-135M-Instruct. What it
answers does not matter. A second template leaves a thought open, so that it seems to reason.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from snugmap.errors import Unavailable
from snugmap.propose import words
from snugmap.propose.model import Question
from snugmap.propose.server import ServerModel
from support import TRIANGLE, derive, service

KEY, CONTEXT = "open-sesame", "2048"
STORY = Question([{"role": "user", "content": "Tell a story."}], None, 8, 1.0, 1, thinking_tokens=0)
THINKING_JINJA = """\
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}\
{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think>{% endif %}"""
THINKING_GO = """\
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
<think>"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, folder, **settings):
    """Until it listens, which for llama-server is before its model has loaded."""
    log = folder / f"{port}.log"
    environment = os.environ | {"HOME": str(folder)} | settings
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while True:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield environment
        finally:
            process.terminate()


@contextmanager
def llama_server(weights, folder, thinking):
    port = free_port()
    options = f"--port {port} -c {CONTEXT} -t 1 -np 1 --offline --api-key {KEY}".split()
    if thinking:
        (folder / "thinking.jinja").write_text(THINKING_JINJA)
        options += ["--chat-template-file", folder / "thinking.jinja"]
    with running(["llama-server", "-m", weights, *options], port, folder):
        yield port


@contextmanager
def ollama(weights, folder, thinking):
    port = free_port()
    settings = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_CONTEXT_LENGTH": CONTEXT,
        "OLLAMA_NO_CLOUD": "1",
    }
    template = f'TEMPLATE """{THINKING_GO}"""\n' if thinking else ""
    (folder / "Modelfile").write_text(f"FROM {weights}\nPARAMETER num_thread 1\n{template}")
    with running(["ollama", "serve"], port, folder, **settings) as environment:
        create = ["ollama", "create", "small"]
        subprocess.run(create, cwd=folder, env=environment, check=True, capture_output=True)
        yield port
    shutil.rmtree(folder / "models")


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def start(request, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not on the PATH")
    if not os.environ.get("TEST_GGUF"):
        pytest.skip("TEST_GGUF does not name a small chat model")
    weights = Path(os.environ["TEST_GGUF"]).resolve(strict=True)
    launch = ollama if request.param == "ollama" else llama_server

    @contextmanager
    def started(thinking=False):
        with launch(weights, tmp_path_factory.mktemp("server"), thinking) as port:
            yield SimpleNamespace(program=request.param, url=f"http://127.0.0.1:{port}")

    return started


@pytest.fixture(scope="module")
def server(start):
    with start() as started:
        yield started


def connected(url, name="small", key=KEY):
    model = ServerModel(url, name, key)
    model.load()
    return model


def test_seeds_truncation_and_usage(server):
    model = connected(server.url)
    first = model.ask(STORY)
    assert (first.truncated, first.completion_tokens, first.reasoning) == (True, 8, "")
    assert first.prompt_tokens > 5
    texts = [model.ask(replace(STORY, seed=seed)).text for seed in (2, 2, 3, 4)]
    assert texts[0] == texts[1] and len({first.text, *texts}) > 1


def test_schemas_are_enforced(server):
    model = connected(f"{server.url}/v1/")
    digit = {"type": "integer", "minimum": 3, "maximum": 7}
    schema = {"type": "object", "properties": {"q": digit}, "required": ["q"]}
    reply = model.ask(
        replace(STORY, schema=schema | {"additionalProperties": False}, max_tokens=30)
    )
    assert not reply.truncated and json.loads(reply.text) in [{"q": n} for n in range(3, 8)]
    begun = model.ask(replace(STORY, schema=words.question("pairs", [], 0).schema, max_tokens=20))
    assert "".join(begun.text.split()).startswith(('{"spec":{"vars":[', '{"spec":{"scale":'))


def test_refusals_name_their_remedy(server):
    with pytest.raises(Unavailable, match="ends in /v1"):
        connected(f"{server.url}/api").ask(STORY)
    if server.program == "ollama":  # it takes any key, and shortens a prompt without a word
        with pytest.raises(Unavailable, match="a model that it serves: small:latest"):
            connected(server.url, "large").ask(STORY)
        return
    with pytest.raises(Unavailable, match=r"401: .*check SNUGMAP_LLM_KEY"):
        connected(server.url, key="wrong").ask(STORY)
    with pytest.raises(Unavailable, match="start it with a longer context"):
        connected(server.url).ask(
            replace(STORY, messages=[{"role": "user", "content": "1 " * 3000}])
        )


def test_reasoning_comes_apart(start):
    with start(thinking=True) as server:
        reply = connected(server.url).ask(STORY)
    assert reply.reasoning and (reply.text, reply.truncated) == ("", True)


def test_a_derivation_records_the_servers_answers(server, monkeypatch):
    for name, value in {"URL": server.url, "MODEL": "small", "KEY": KEY}.items():
        monkeypatch.setenv(f"SNUGMAP_LLM_{name}", value)
    assert derive(TRIANGLE, "auto", protocol="guided")["status"] == "proved"
    asked = [attempt for attempt in service().maps.attempts(200) if attempt["model"] == "small"]
    assert asked and KEY not in str(asked)
    for attempt in asked:
        assert attempt["verdict"] != "failed" and attempt["completion_tokens"] > 0
        assert isinstance(json.loads(attempt["reply"]), dict)

"""The commands of docker-compose.yml, run directly with its environment; and what is metered."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
import yaml

from processes import started, until
from snugmap.errors import BadInput
from snugmap.hosted import configured_model
from snugmap.settings import Settings
from support import ROOT, TRIANGLE

SECRET = "p@ss/word"


def services():
    def value(found):
        return "$" if found[0] == "$$" else found[2] if found[1] == "-" else SECRET

    text = (ROOT / "docker-compose.yml").read_text()
    return yaml.safe_load(re.sub(r"\$\$|\$\{\w+:([-?])(.*?)\}", value, text))["services"]


def test_the_services_work_together(on_postgres, model_server, tmp_path):
    def start(name, *more):
        service = services()[name]
        settings = {key: str(value) for key, value in service["environment"].items()}
        settings = {key: real.get(key, value) for key, value in settings.items()}
        environment = plain | settings | {"SNUGMAP_HOME": str(tmp_path / name)}
        return stack.enter_context(started(*service["command"], *more, env=environment))

    real = {key: os.environ[key] for key in ("SNUGMAP_DATABASE_URL", "SNUGMAP_LLM_URL")}
    plain = {key: value for key, value in os.environ.items() if not key.startswith("SNUGMAP_")}
    with ExitStack() as stack:
        port = start("api", "--port", 0).greeting.rpartition(":")[2]
        start("worker"), start("model-worker")
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        assert stack.enter_context(client).get("/v1/maps").status_code == 401
        client.headers["Authorization"] = f"Bearer {SECRET}"
        until(lambda: len(client.get("/v1/workers").json()) == 3)
        for proposer in ("solver", "llm"):
            query = {"proposer": proposer, "protocol": "guided", "bits": 32, "wait": 100}
            record = client.post("/v1/maps", params=query, json=TRIANGLE.document()).json()
            assert (record["status"], record["proposer"]) == ("proved", proposer)
        assert record["model"] == services()["model"]["environment"]["MODEL"]
        assert record["energy"]["inference"]["joules"] is not None

        check = re.search(r"HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text())[1]
        probe = [sys.executable, *json.loads(check.replace("8765", port))[1:]]
        assert subprocess.run(probe, check=False).returncode == 0


@pytest.mark.parametrize(
    ("host", "machine", "metered"),
    [
        ("model", "", False),
        ("model", "same", True),
        ("localhost", "", True),
        ("localhost", "Other", False),
    ],
)
def test_a_declared_machine_overrules_the_url(monkeypatch, host, machine, metered):
    monkeypatch.setenv("SNUGMAP_LLM_URL", f"http://{host}:11434/v1")  # which is never called
    monkeypatch.setenv("SNUGMAP_LLM_MODEL", "any")
    monkeypatch.setenv("SNUGMAP_LLM_MACHINE", machine)
    meter = configured_model(Settings.from_environment())._backend.meter()
    assert (meter.stop().joules is not None) == metered
    monkeypatch.setenv("SNUGMAP_LLM_MACHINE", "yes")
    with pytest.raises(BadInput, match="`same` or `other`"):
        configured_model(Settings.from_environment())

"""Real servers and workers."""

import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

SOLVER = {"proposer": "solver", "bits": 32}


@contextmanager
def started(*arguments, prefix=(), **options):
    """The process, once it has printed its first line, which becomes its `greeting`."""
    command = [*prefix, sys.executable, "-m", "snugmap", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.greeting = process.stdout.readline().strip()
            assert process.greeting
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


@contextmanager
def serving(*arguments, port=0, **options):
    with (
        started("serve", "--port", port, *arguments, **options) as process,
        httpx.Client(base_url=process.greeting, timeout=120, trust_env=False) as client,
    ):
        assert client.get("/healthz").json()["status"] == "ok"
        client.process = process
        yield client


def until(look, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def wait_for(client, location, *states):
    return until(lambda: (job := client.get(location).json())["state"] in states and job)


def tiny(number, name=None):
    """Distinct specs that take little time to verify."""
    where = f"0 <= j <= i < {number + 3}"
    return {"name": name or f"tiny{number}", "vars": ["i", "j"], "params": [], "where": where}

"""Measures the service: `load`, `batch`, `workers`, `faults` or `contract`. `load` needs wrk.

Each takes an optional count. Run it with PYTHONPATH=tests, as `make service` does.
"""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from sqlalchemy import insert, select

import chaos
from fake_server import FakeServer
from postgres import Postgres
from processes import SOLVER, serving, started, tiny, until
from snugmap.store.tables import MapRow, RunRow
from support import TRIANGLE, derive, service, snugmap
from test_contract import fuzz

SCATTER = """
request = function()
    return wrk.format("GET", ("/v1/maps/%%020d/source"):format(math.random(%d)))
end
done = function(run, latency)
    local errors = run.errors.status + run.errors.timeout + run.errors.read
    io.write(("| %%.0f | %%.1f | %%d |\\n"):format(
        run.requests / run.duration * 1e6, latency:percentile(99) / 1000, errors))
end
"""


@contextmanager
def fresh(postgres=None):
    with TemporaryDirectory() as folder:
        os.environ["SNUGMAP_HOME"] = folder
        os.environ["SNUGMAP_DATABASE_URL"] = postgres.new_database() if postgres else ""
        yield Path(folder)


def distinct(count):
    """Trapezoids and bands, with sizes given at run time."""
    rng, specs = random.Random(0), []
    for n in range(count):
        cut = rng.choice([f"j <= i + {n}", f"j <= 2 * i + {n}", f"i - {n + 1} <= j <= i + w"])
        where = f"0 <= i < n and 0 <= j < n and {cut}"
        parameters = ["n", "w"] if "w" in cut else ["n"]
        specs.append({"name": f"g{n}", "vars": ["i", "j"], "params": parameters, "where": where})
    return specs


def fill(count):
    """Copies of one real map, under other ids."""
    derive(TRIANGLE)
    with service().engine.begin() as connection:
        one, run = (
            {name: value for name, value in row.items() if name != "serial"}
            for row in (
                connection.execute(select(t.__table__)).mappings().one() for t in (MapRow, RunRow)
            )
        )
    for first in range(1, count + 1, 1000):
        ids = [f"{n:020}" for n in range(first, min(count + 1, first + 1000))]
        with service().engine.begin() as connection:
            copies = [one | {"id": n, "request_key": n, "certificate": None} for n in ids]
            connection.execute(insert(MapRow), copies)
            connection.execute(insert(RunRow), [run | {"map_id": n} for n in ids])


def load(count=100_000):
    print("| Database | Maps | Meanwhile | Requests a second | p99, ms | Errors |")
    with Postgres() as postgres:
        for name, database in (("SQLite", None), ("PostgreSQL", postgres)):
            with fresh(database) as folder:
                fill(count)
                os.sync()
                (folder / "wrk.lua").write_text(SCATTER % count)
                with serving() as client:
                    command = ["wrk", "-t1", "-c16", "-d6s", "-s", "wrk.lua", str(client.base_url)]
                    for meanwhile in ("nothing", "a batch"):
                        told = subprocess.check_output(command, cwd=folder, text=True)
                        figures = told.splitlines()[-1]
                        print(
                            f"| {name} | {count:,} | {meanwhile} {figures}",
                            flush=True,
                        )
                        client.post("/v1/batches", params=SOLVER, json={"specs": distinct(40)})


def batch(count=200):
    """`derive` is timed on every tenth spec, since its calls are independent."""
    specs = distinct(count)
    with fresh() as folder:
        start = time.monotonic()
        for spec in specs[::10]:
            (folder / "one.json").write_text(json.dumps(spec))
            assert not snugmap("derive", folder / "one.json", "--proposer=solver").returncode
        each = (time.monotonic() - start) / len(specs[::10])
        print(f"derive, one after another: {each:.2f} s a map")
    with fresh(), serving() as client:
        start, memory = time.monotonic(), {}
        accepted = client.post("/v1/batches?proposer=solver", json={"specs": specs})
        while not (state := client.get(accepted.headers["Location"] + "?wait=2").json())["done"]:
            resident = psutil.Process(client.process.pid).memory_info().rss
            memory[state["counts"]["succeeded"] * 4 // count] = round(resident / 1e6)
        assert state["counts"]["succeeded"] == count
        print(f"a batch of {count}: {(time.monotonic() - start) / count:.2f} s a map")
        print(f"the server's MB, at the end of each quarter: {list(memory.values())}")


def workers(count=24):
    """Each worker is confined to one core, and has done one job before the clock starts."""
    seconds = {}
    with Postgres() as postgres:
        for number in (1, 2):
            with fresh(postgres), serving("--roles", "none") as client, ExitStack() as crew:
                for core in sorted(os.sched_getaffinity(0))[:number]:
                    crew.enter_context(started("worker", prefix=["taskset", "-c", str(core)]))
                for specs in ([tiny(n) for n in range(4)], distinct(count)):
                    start = time.monotonic()
                    accepted = client.post("/v1/batches?proposer=solver", json={"specs": specs})
                    location = accepted.headers["Location"] + "?wait=60"
                    until(lambda: client.get(location).json()["done"], 3600)  # noqa: B023
                    seconds[number] = time.monotonic() - start
                assert client.get(location).json()["counts"]["succeeded"] == count
    print(
        f"{count} maps: {seconds[1]:.1f} s and {seconds[2]:.1f} s, {seconds[1] / seconds[2]:.2f}x"
    )


def faults(rounds=20):
    specs = [tiny(n) for n in range(8 * rounds)]
    with Postgres() as postgres, FakeServer() as model:
        scenarios = [
            (postgres, chaos.kills, specs, rounds, 2),
            (None, chaos.kills, specs[: 2 * rounds], rounds, 0),
            (postgres, chaos.frozen_worker, specs[:12]),
            (postgres, chaos.database_restarts, specs[:30], postgres, 3, 8),
            (postgres, chaos.model_outage, [TRIANGLE.document()], model, 20),
        ]
        os.environ |= {"SNUGMAP_LLM_URL": model.url, "SNUGMAP_LLM_MODEL": "scripted"}
        for database, scenario, *arguments in scenarios:
            with fresh(database):
                scenario(*arguments)
            place = "PostgreSQL" if database else "SQLite"
            print(f"{scenario.__name__}, {place}: all {len(arguments[0])} kept", flush=True)


def contract(examples=100):
    with Postgres() as postgres, FakeServer() as model:
        model.script("no spec")
        os.environ |= {"SNUGMAP_LLM_URL": model.url, "SNUGMAP_LLM_MODEL": "scripted"}
        for seed, database in enumerate((None, postgres), 1):
            with fresh(database) as folder:
                fuzz(folder, examples, seed, "examples,coverage,fuzzing,stateful")
    print("no 5xx, and no answer outside the description")


if __name__ == "__main__":
    os.environ["SNUGMAP_LOG_LEVEL"] = "error"
    chosen = {each.__name__: each for each in (load, batch, workers, faults, contract)}
    for name in sys.argv[1:2] or chosen:
        chosen[name](*map(int, sys.argv[2:]))

"""Workers, their roles, and short forms of the faults that benchmarks/service.py runs at length."""

import gc
import json
import os
import weakref
from threading import Event

import pytest

import chaos
from processes import SOLVER, serving, started, tiny, wait_for
from snugmap.domain.spec import read_spec
from snugmap.errors import Crashed, NoMap
from snugmap.jobs.runner import Runner
from snugmap.request import Request
from snugmap.store.jobs import JobStore, Work
from support import TRIANGLE, restore, service, snugmap


def specs(count):
    return [tiny(n) for n in range(count)]


def test_killed_servers_and_workers_lose_nothing(on_postgres):
    chaos.kills(specs(12), rounds=2, workers=1)


def test_a_killed_server_on_sqlite_loses_nothing():
    chaos.kills(specs(4), rounds=1, workers=0)


def test_a_frozen_worker_loses_nothing(on_postgres):
    chaos.frozen_worker(specs(6))


def test_a_restart_of_the_database_loses_nothing(on_postgres):
    chaos.database_restarts(specs(6), on_postgres, rounds=1, seconds=1)


def test_an_outage_of_the_model_loses_nothing(model_server):
    chaos.model_outage([TRIANGLE.document()], model_server, seconds=0)


def test_a_job_goes_to_a_worker_of_its_role(model_server, on_postgres, tmp_path):
    plain = {name: value for name, value in os.environ.items() if "LLM" not in name}
    asking = {"proposer": "llm", "protocol": "guided", "bits": 32}
    with (
        (tmp_path / "log").open("w") as log,
        started("worker", "--roles", "model", stderr=log) as worker,
        serving("--roles", "proof", env=plain) as client,
    ):
        assert client.post("/v1/maps", params=SOLVER, json=tiny(0)).status_code == 200
        first, again = (
            client.post("/v1/maps", params=asking, json=TRIANGLE.document()).json() for _ in "12"
        )
        assert (first["model"], first["cached"], again["cached"]) == ("scripted", False, True)
        assert 'snugmap_workers{role="model"} 1.0' in client.get("/metrics").text
    events = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [e["event"] for e in events] == ["started", "job started", "job ended", "stopped"]
    assert (events[0]["worker"], events[2]["map_id"]) == (worker.greeting, first["id"])


def test_roles_that_cannot_run_are_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no GPU" in snugmap("worker", "--roles", "gpu").stderr
    assert snugmap("worker", "--roles", "prove").returncode == 2


class Bench:
    """A runner with no engine."""

    def __init__(self, **options):
        self.tickets, self.service = [], service()
        self.jobs = JobStore(self.service.engine, lambda _, ticket: self.tickets.append(ticket))
        request = Request(read_spec(tiny(0)), 32, "solver", **options)
        self.id = self.jobs.add(Work("key", "proof", request.document()))

    def run(self, turn, gpu_is_elsewhere=False):
        Runner(self.service, self.jobs, "me", Event(), lambda: gpu_is_elsewhere).run(self.id, turn)
        return self.jobs.get(self.id)


def test_a_proved_map_is_passed_on_to_a_gpu_worker(database, monkeypatch):
    bench = Bench(require_gpu=True)
    monkeypatch.setattr("snugmap.verifier._backend", lambda require_gpu: "cpu")
    job = bench.run(0, gpu_is_elsewhere=True)
    assert (job.state, bench.tickets[-1]) == ("queued", (job.id, 1, "gpu", True))
    assert bench.run(0).state == "queued"  # the first ticket is void
    verified = []
    record = {"id": job.map_id, "enumeration": {"backend": "gpu"}}
    bench.service.verify = lambda *arguments: verified.append(arguments) or record
    assert bench.run(1).state == "succeeded"
    assert [(each[0], *each[2:]) for each in verified] == [(job.map_id, True, True)]


@pytest.mark.parametrize(("crashes", "state"), [(1, "succeeded"), (2, "failed")])
def test_a_crashed_child_gets_one_more_try(crashes, state):
    bench, left = Bench(), [Crashed("killed")] * crashes
    derive = bench.service.derive

    def crashing(*arguments):
        if left:
            raise left.pop()
        return derive(*arguments)

    bench.service.derive = crashing
    assert bench.run(0).state == state


def test_a_job_leaves_no_garbage():
    bench, left = Bench(), []

    def littering(*_):
        litter = Event()
        litter.itself = litter
        left.append(weakref.ref(litter))
        gc.collect()  # which it outlives, so that only a full collection frees it
        raise NoMap("none")

    bench.service.derive = littering
    assert (bench.run(0).state, left[0]()) == ("failed", None)


def test_a_job_that_an_earlier_release_left_running_is_resumed(home):
    left = {job["state"]: job["id"] for job in restore("interrupted_0003", home)["jobs"]}
    with serving() as client:
        for state in ("running", "queued"):
            assert not wait_for(client, f"/v1/jobs/{left[state]}", "succeeded", "failed")["error"]

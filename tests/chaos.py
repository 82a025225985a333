"""Faults in the middle of a batch. Each scenario ends by checking that nothing was lost."""

import random
import signal
import time
from contextlib import ExitStack, suppress
from threading import Event

import httpx
from sqlalchemy import text

from fake_server import diligent
from postgres import free_port
from processes import SOLVER, serving, started, until
from support import service


class Crowd(ExitStack):
    """A server that runs no jobs, unless there are no workers."""

    def __init__(self, specs, workers, options=SOLVER):
        super().__init__()
        self.specs, self._count, self._options, self._port = specs, workers, options, free_port()

    def __enter__(self):
        super().__enter__()
        self.start_server()
        self.workers = [self.new_worker() for _ in range(self._count)]
        accepted = self.client.post("/v1/batches", params=self._options, json={"specs": self.specs})
        self.location = accepted.headers["Location"]
        return self

    def start_server(self):
        roles = ["--roles", "none"] if self._count else []
        self.client = self.enter_context(serving(*roles, port=self._port))

    def new_worker(self):
        return self.enter_context(started("worker"))

    def counts(self):
        with suppress(httpx.TransportError):
            return self.client.get(self.location).json().get("counts")

    def holder(self):
        """A worker that is in the middle of a job."""

        def look():
            with service().engine.connect() as connection:
                query = text("SELECT worker FROM jobs WHERE state = 'running'")
                busy = set(connection.scalars(query))
            return next((worker for worker in self.workers if worker.greeting in busy), None)

        return until(look)

    def settle(self):
        """Every item has one verified map, and there is no other."""
        until(
            lambda: (c := self.counts()) and not c["queued"] + c["running"],
            60 + 5 * len(self.specs),
        )
        items = self.client.get(self.location).json()["items"]
        assert [(item["name"], item["state"]) for item in items] == [
            (spec["name"], "succeeded") for spec in self.specs
        ], [item["error"] for item in items]
        maps = service().maps
        assert maps.count() == len({item["map_id"] for item in items}) == len(self.specs)
        for record in (maps.get(item["map_id"]) for item in items):
            assert record["status"] == "proved" and len(record["enumerations"]) == 1
            assert record["enumeration"]["indices"] > 0


def kills(specs, rounds, workers, seed=0):
    """In turn the server and a busy worker, or with no workers the server every time."""
    rng = random.Random(seed)
    with Crowd(specs, workers) as crowd:
        for number in range(rounds):
            until(lambda: crowd.counts()["running"])
            time.sleep(rng.random() / 2)
            assert crowd.counts()["succeeded"] < len(specs)
            if number % 2 or not workers:
                crowd.client.process.kill()
                crowd.client.process.wait()
                crowd.start_server()
            else:
                crowd.workers.remove(victim := crowd.holder())
                victim.kill()
                crowd.workers.append(crowd.new_worker())
        crowd.settle()


def frozen_worker(specs):
    """The others finish its job. When it thaws after all, it changes nothing."""
    with Crowd(specs, 2) as crowd:
        frozen = crowd.holder()
        frozen.send_signal(signal.SIGSTOP)
        try:
            crowd.settle()
            until(lambda: len(crowd.client.get("/v1/workers").json()) == 2)
        finally:
            frozen.send_signal(signal.SIGCONT)
        until(lambda: len(crowd.client.get("/v1/workers").json()) == 3)
        time.sleep(1)
        crowd.settle()


def database_restarts(specs, postgres, rounds, seconds):
    with Crowd(specs, 1) as crowd:
        for _ in range(rounds):
            done = until(crowd.counts)["succeeded"]
            until(
                lambda done=done: (c := crowd.counts()) and c["succeeded"] > done and c["running"]
            )
            postgres.crash()
            try:
                assert crowd.client.get("/healthz").status_code == 503
                assert crowd.client.get(crowd.location).json()["kind"] == "unavailable"
                time.sleep(seconds)
            finally:
                postgres.start()
        crowd.settle()


def model_outage(specs, model_server, seconds):
    """It hangs up on every question, from the second on."""
    recovered = Event()
    model_server.answer = lambda request: (
        diligent(request) if recovered.is_set() or len(model_server.requests) < 2 else None
    )
    with Crowd(specs, 0, {"proposer": "llm", "protocol": "guided", "bits": 32}) as crowd:
        until(lambda: "waiting for the model" in crowd.client.get(crowd.location).text)
        time.sleep(seconds)
        recovered.set()
        crowd.settle()

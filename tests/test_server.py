"""The REST API, on a real server process."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from fake_server import diligent
from processes import SOLVER, serving, wait_for
from snugmap.domain.catalogue import catalogue_files
from support import SPECS, TRIANGLE, run_c, snugmap


def test_maps(tmp_path, database):
    with serving() as client:
        assert client.base_url.host == "127.0.0.1"
        record = client.post("/v1/maps", params=SOLVER, json=TRIANGLE.document()).json()
        assert (record["status"], record["cached"]) == ("proved", False)
        cached = record | {"cached": True}
        assert client.post("/v1/maps", params=SOLVER, json=TRIANGLE.document()).json() == cached
        assert client.get(f"/v1/maps/{record['id']}").json() == cached
        arguments = [
            "derive",
            "lower_triangle",
            "--proposer=solver",
            "--bits=32",
        ]
        assert json.loads(snugmap(*arguments, "--json").stdout) == cached

        source = client.get(f"/v1/maps/{record['id']}/source", params={"lang": "c"})
        assert source.text == snugmap(*arguments, "--server", client.base_url).stdout
        proof = tmp_path / "proof.smt2"
        snugmap(*arguments, "--server", client.base_url, "--certificate", proof)
        assert "(check-sat" in proof.read_text()
        again = client.get(source.url, headers={"If-None-Match": source.headers["ETag"]})
        assert (again.status_code, again.content) == (304, b"")
        main = """#include <stdio.h>
            int main(void) { long long n = 3; unsigned long long room = 9; unsigned out[9];
            lower_triangle_domain d;
            lower_triangle_setup(&n, &d, 0, 1); lower_triangle_write(&d, &room, out, 0, 1);
            for (int k = 0; k < 6; k++) printf("%u", out[k]); }"""
        assert (
            run_c(tmp_path, client.get(f"/v1/maps/{record['id']}/kernel").text + main) == "012234"
        )

        toml = catalogue_files()["sliding_window"].read_bytes()
        accepted = client.post("/v1/maps", params=SOLVER | {"wait": 0}, content=toml)
        assert accepted.status_code == 202
        job = wait_for(client, accepted.headers["Location"], "succeeded")
        assert client.delete(accepted.headers["Location"]).json() == job
        assert client.get(f"/v1/maps/{job['map_id']}/attempts").json()[0]["verdict"] == "accepted"
        first = client.get("/v1/maps", params={"limit": 1}).json()
        second = client.get("/v1/maps", params={"limit": 1, "before": first["next"]}).json()
        assert [p["items"][0]["id"] for p in (first, second)] == [job["map_id"], record["id"]]
        assert second["next"] is None


def test_refusals(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    spec = TRIANGLE.document()
    with serving() as client:
        map_id = client.post("/v1/maps", params=SOLVER, json=spec).json()["id"]
        for answer, status, message in [
            (
                client.post("/v1/maps?wait=0", json=spec | {"where": "0 <= j <= i"}),
                422,
                "unbounded",
            ),
            (client.post("/v1/maps", content=b"{"), 422, "not valid JSON"),
            (client.post("/v1/maps", content=b" " * 100_000), 413, "at most"),
            (client.post("/v1/maps?bits=16", json=spec), 422, "bits"),
            (client.post("/v1/maps?bit=32", json=spec), 422, "bit: Extra"),
            (client.get("/v1/maps/none"), 404, "no map"),
            (client.get("/v1/jobs/none"), 404, "no job"),
            (client.get("/v1/v1/maps"), 404, "no call at"),
            (client.get(f"/v1/maps/{map_id}?require=gpu"), 503, "no GPU"),
            (client.get(f"/v1/maps/{map_id}/source?require=gpu"), 503, "no GPU"),
            (client.post("/v1/maps", params=SOLVER | {"require": "gpu"}, json=spec), 503, "no GPU"),
            (client.get("/v1/maps", headers={"Host": "example.com"}), 403, "SNUGMAP_TOKEN"),
            (
                client.post("/v1/maps", json=spec, headers={"Origin": "http://example.com"}),
                403,
                "own",
            ),
        ]:
            assert answer.status_code == status, answer.text
            assert message in answer.json()["detail"]
        assert len(client.get("/v1/maps").json()["items"]) == 1
        assert "/v1/maps" in client.get("/openapi.json").json()["paths"]


def test_budgets_reach_the_model(model_server):
    model_server.script("no function", busy_seconds=0.1)
    asking = {"proposer": "llm", "protocol": "direct", "wait": 100}
    with serving() as client:

        def refusal(**budget):
            model_server.requests.clear()
            answer = client.post("/v1/maps", params=asking | budget, json=TRIANGLE.document())
            assert answer.status_code == 422
            return answer.json()["detail"], len(model_server.requests)

        for budget, cause, asked in (
            ({"attempts": 2}, "2 functions were rejected", 2),
            ({"max_tokens": 100}, "budget of 100 tokens", 0),
            ({"max_seconds": 1e-9}, "budget of 1e-09 s", 0),
            ({"max_joules": 1e-12}, "budget of 1e-12 J", 1),
            ({"attempts": 101}, "attempts: must be from 1 to 100", 0),
            ({"max_seconds": "nan"}, "seconds must be a number above 0", 0),
        ):
            detail, questions = refusal(**budget)
            assert (cause in detail, questions) == (True, asked), detail
        options = ["--proposer=llm", "--protocol=direct", "--attempts=1", "--max-tokens=3000"]
        done = snugmap("derive", "lower_triangle", *options, "--server", client.base_url)
        assert (done.returncode, len(model_server.requests)) == (1, 1)
        assert model_server.requests[0]["max_tokens"] < 3000


def test_a_token_guards_the_api(monkeypatch):
    monkeypatch.setenv("SNUGMAP_TOKEN", "sesame")
    with serving() as client:
        for token, status in (("", 401), ("Bearer wrong", 401), ("Bearer sesame", 200)):
            assert client.get("/v1/maps", headers={"Authorization": token}).status_code == status
        spec = "lower_triangle"
        done = snugmap("derive", spec, "--proposer=solver", "--json", "--server", client.base_url)
        assert json.loads(done.stdout)["cached"] is False


def test_cancelling_stops_the_work_and_frees_the_queue(database):
    with serving() as client:
        slow = SOLVER | {"wait": 0, "exhaustive": True}
        spec = SPECS["gasket"].document()
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda _: client.post("/v1/maps", params=slow, json=spec), range(8))
        (location,) = {answer.headers["Location"] for answer in answers}
        wait_for(client, location, "running")
        assert client.delete(location).json()["state"] == "cancelled"
        assert client.post("/v1/maps", params=SOLVER, json=TRIANGLE.document()).status_code == 200
        assert client.get(location).json()["state"] == "cancelled"
        assert [m["name"] for m in client.get("/v1/maps").json()["items"]] == ["lower_triangle"]


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_job_outlives_its_server(stop, model_server):
    asked = Event()

    def slowly(request):
        asked.set()
        time.sleep(0.5)
        return diligent(request)

    model_server.answer = slowly
    options = {"proposer": "llm", "protocol": "guided", "wait": 0}
    with serving() as client:
        location = client.post("/v1/maps", params=options, json=TRIANGLE.document()).headers[
            "Location"
        ]
        assert asked.wait(60)
        getattr(client.process, stop)()
    model_server.answer = diligent
    with serving() as client:
        assert wait_for(client, location, "succeeded", "failed")["error"] is None
        assert len(client.get("/v1/maps").json()["items"]) == 1


def test_stopping_cuts_a_model_off_and_keeps_its_attempts(model_server):
    stuck, release = Event(), Event()

    def stalling(request):
        if len(model_server.requests) > 2:
            stuck.set()
            release.wait(120)
        return diligent(request)

    model_server.answer = stalling
    options = {"proposer": "llm", "protocol": "guided", "wait": 100}
    with serving() as client, ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(client.post, "/v1/maps", params=options, json=TRIANGLE.document())
        assert stuck.wait(60)
        assert len(snugmap("attempts").stdout.splitlines()) == 2
        client.process.send_signal(signal.SIGINT)
        assert waiter.result().status_code == 202
        client.process.wait(60)
    release.set()

"""Batches, over REST and on the command line."""

import io
import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from zipfile import ZipFile

import pytest
from sqlalchemy import text

from postgres import free_port
from processes import SOLVER, serving, started, tiny, until, wait_for
from snugmap.domain.spec import Spec, read_spec
from snugmap.domain.spec_lists import entries_of_file
from snugmap.errors import Busy
from snugmap.request import Request
from snugmap.store import jobs
from snugmap.store.batches import BatchStore, NewItem
from support import derive, service, snugmap

UNBOUNDED = tiny(0, "unbounded") | {"where": "0 <= j <= i"}


def states(batch):
    return [item["state"] for item in batch["items"]]


def post(client, specs, **options):
    return client.post("/v1/batches", params=SOLVER | options, json={"specs": specs})


def tickets_run():
    engine = service().engine
    table = "workflow_status" if engine.name == "sqlite" else "dbos.workflow_status"
    with engine.connect() as connection:
        return connection.scalar(text(f"SELECT count(*) FROM {table} WHERE status = 'SUCCESS'"))


def test_each_item_has_its_result_in_order(database):
    cached = derive(read_spec(tiny(5)))
    specs = [tiny(0), {"name": "x"}, tiny(5), UNBOUNDED, tiny(0), tiny(1, "TINY0"), "nowhere", None]
    with serving() as client, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: post(client, specs), range(4)))
        assert answers[0].status_code == 202
        batches = [client.get(a.headers["Location"], params={"wait": 60}).json() for a in answers]
        good, bad = "succeeded", "failed"
        for batch in batches:
            assert (batch["done"], states(batch)) == (
                True,
                [good, bad, good, bad, good, good, bad, bad],
            )
        items = batches[0]["items"]
        assert (items[2]["map_id"], items[2]["cached"]) == (cached["id"], True)
        assert "unbounded" in items[3]["error"]["detail"]
        assert items[0] == items[4] and items[0]["status"] == "proved"
        assert len(service().maps.attempts(99)) == service().maps.count() == 3

        archives = [client.get(f"{a.headers['Location']}/archive").content for a in answers]
        assert len(set(archives)) == 1
        with ZipFile(io.BytesIO(archives[0])) as archive:
            index = json.loads(archive.read("index.json"))
            assert index[2]["file"] == "tiny5.h"
            assert len({name.lower() for name in archive.namelist()}) == 4
            for item in (each for each in index if each["file"]):
                source = client.get(f"/v1/maps/{item['map_id']}/source").content
                assert archive.read(item["file"]) == source
        assert post(client, [tiny(0)]).status_code == 200


def test_cancelling_spares_what_others_want_and_single_calls_go_first(database):
    with serving("--roles", "none") as client:
        client.delete(post(client, [tiny(n) for n in range(9, 1009)]).headers["Location"])
        first = post(client, [tiny(n) for n in range(4)]).headers["Location"]
        second = post(client, [tiny(1), tiny(4), tiny(5)]).headers["Location"]
        options = SOLVER | {"wait": 0}
        singles = [client.post("/v1/maps", params=options, json=tiny(n)) for n in (5, 2)]
        assert "waiting for a worker" in singles[0].json()["stage"]
        assert client.get(f"{first}/archive").status_code == 409
        cancelled = client.delete(first).json()
        assert (cancelled["done"], states(cancelled)) == (True, ["cancelled"] * 4)
        with started("worker"):
            assert states(client.get(second, params={"wait": 60}).json()) == ["succeeded"] * 3
            assert tickets_run() < 9  # the cancelled thousand were not waited for
            wait_for(client, singles[1].headers["Location"], "succeeded")
        derived = [record["name"] for record in client.get("/v1/maps").json()["items"]][::-1]
        assert (sorted(derived[:2]), sorted(derived[2:])) == (
            ["tiny2", "tiny5"],
            ["tiny1", "tiny4"],
        )
        assert client.get(first).json() == cancelled


def test_limits():
    with serving("--roles", "none") as client:
        twice = b'{"specs": [{"name": "a", "name": "b"}, "disc"]}'
        assert states(client.post("/v1/batches", content=twice).json()) == ["failed", "queued"]
        for answer, status in [
            (post(client, []), 422),
            (post(client, ["disc"] * 1001), 413),
            (post(client, ["disc"], tile="x"), 422),
            (client.post("/v1/batches", json={"spec": []}), 422),
            (client.post("/v1/batches", content=b"[" * 100_000), 422),
            (client.post("/v1/batches", content=b" " * (9 << 20)), 413),
            (client.get("/v1/batches/none"), 404),
            (client.delete("/v1/batches/%00"), 404),
        ]:
            assert answer.status_code == status, answer.text
        (item,) = post(client, [{"name": "p", "points": __file__}]).json()["items"]
        assert item["state"] == "failed" and "points" in item["error"]["detail"]
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as leaving:
            leaving.sendall(
                b"POST /v1/maps HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
        counted = until(
            lambda: re.findall(r'derive_map",status="(\d+)', client.get("/metrics").text)
        )
        assert set(counted) == {"409"}  # a client that left is no fault of the server's


def test_a_mangled_token_is_not_shown(monkeypatch):
    monkeypatch.setenv("SNUGMAP_TOKEN", "very\nsecret")
    told = snugmap("batch", "disc", "--server", f"http://127.0.0.1:{free_port()}").stderr
    assert "one line" in told and "secret" not in told


def test_a_full_queue_takes_none_of_a_batch(database, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_ACTIVE", 3)
    tickets, engine = [], service().engine
    store = jobs.JobStore(engine, lambda _, ticket: tickets.append(ticket))

    def add(*keys):
        document = Request(read_spec(tiny(0))).document()
        BatchStore(engine, store).add([NewItem(k, jobs.Work(k, "proof", document)) for k in keys])

    add("a", "b")
    with pytest.raises(Busy):
        add("b", "c", "d")
    add("b", "c", "c")
    assert (len(tickets), store.counts()) == (3, {("proof", "queued"): 3})


def test_the_command_here_and_on_a_server(tmp_path):
    folder = tmp_path / "specs"
    folder.mkdir()
    (folder / "b.json").write_text(json.dumps(tiny(1)))
    (folder / "a.jsonl").write_text("\n".join([json.dumps(tiny(0)), "{", json.dumps(UNBOUNDED)]))
    (folder / "notes.md").write_text("not a spec")
    command = ["batch", folder, "-", "missing.toml", "--proposer=solver", "--json", "-o"]
    here = snugmap(*command, tmp_path / "here.zip", input=json.dumps(tiny(0)))
    assert here.returncode == 1
    batch = json.loads(here.stdout)
    assert [(item["input"].rpartition("/")[2], item["state"][0]) for item in batch["items"]] == [
        *[("a.jsonl:1", "s"), ("a.jsonl:2", "f"), ("a.jsonl:3", "f"), ("b.json", "s")],
        *[("stdin.jsonl:1", "s"), ("missing.toml", "f")],
    ]
    assert len(service().maps.attempts(99)) == 2
    with serving() as client:
        remote = ["--server", client.base_url]
        there = snugmap(*command, tmp_path / "there.zip", *remote, input=json.dumps(tiny(0)))
        assert states(json.loads(there.stdout)) == states(batch)
        assert (tmp_path / "here.zip").read_bytes() == (tmp_path / "there.zip").read_bytes()
        done = snugmap(
            "batch", folder / "b.json", "--proposer=solver", "-o", tmp_path / "out", *remote
        )
    assert (done.returncode, done.stdout.split()[0]) == (0, "succeeded")
    assert "tiny1_map(" in (tmp_path / "out/tiny1.h").read_text()


def test_an_interrupt_cancels_the_rest_on_the_server():
    lines = "\n".join(json.dumps(tiny(n)) for n in range(50))
    with serving() as client:
        command = [sys.executable, "-m", "snugmap", "batch", "-", "--proposer=solver", "--json"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([*command, "--server", str(client.base_url)], **pipes) as process:
            process.stdin.write(lines.encode())
            process.stdin.close()
            assert process.stderr.readline().startswith(b"1/50")
            process.send_signal(signal.SIGINT)
            shown = json.load(process.stdout)
        assert process.returncode == 130
        stored = client.get(f"/v1/batches/{shown['id']}").json()
        assert stored["done"] and stored["counts"]["cancelled"] > 30 < shown["counts"]["cancelled"]


LINES = "\n".join(json.dumps(tiny(n)) for n in range(2))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n") + "\r\n"),
        ("A.JSONL", "# two triangles\n" + LINES.replace("\n", ",\n  ")),
        ("a.json", LINES),
        ("a.json", json.dumps([tiny(0), tiny(1)], indent=2)),
        ("a.jsonl", json.dumps({"specs": [tiny(0), tiny(1)]})),
    ],
)
def test_lists_as_people_save_them(name, text):
    specs = [entry.spec for entry in entries_of_file(PurePath(name), text.encode())]
    assert specs == [read_spec(tiny(0)), read_spec(tiny(1))]


def test_a_list_of_points_is_one_spec():
    points = [[i, j] for i in range(6) for j in range(i + 1)]
    (entry,) = entries_of_file(PurePath("mine.json"), json.dumps(points).encode())
    assert isinstance(entry.spec, Spec) and len(entry.spec.points) == 21

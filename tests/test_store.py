import gzip
import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from postgres import free_port
from processes import SOLVER, serving, tiny
from snugmap.errors import NoMap, Unavailable
from snugmap.request import Request
from snugmap.store.jobs import JobStore
from snugmap.store.record import REVISION, peek
from snugmap.store.tables import Base, JobRow
from snugmap.store.trials import Trials
from support import ROOT, SPECS, TRIANGLE, derive, service, snugmap


def execute(statement):
    with service().engine.begin() as connection:
        connection.execute(text(statement))


def test_migrations_give_the_declared_schema(database):
    with service().engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, Base.metadata) == []


def test_a_newer_database_is_left_alone(database):
    execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match="newer snugmap"):
        service()


def test_a_map_that_fails_a_later_run_is_withdrawn(database):
    record = derive(TRIANGLE)
    execute("UPDATE maps SET source = replace(source, '(i_past >> 31)', '0')")
    with pytest.raises(NoMap, match="withdrawn, because it failed on the CPU at n="):
        service().verify(record["id"], lambda _: None, False, False, cpu_only=True)
    with pytest.raises(NoMap, match="withdrawn"):
        derive(TRIANGLE)
    assert peek(service().settings.database_url, Request(TRIANGLE, 32, "solver").key(None)) is None
    assert service().maps.page(9, None)[0] == []


def test_a_database_that_breaks_later_is_named(database):
    running = service()
    execute("DROP TABLE runs")
    with pytest.raises(Unavailable, match=r"cannot be used: .*runs"):
        running.maps.page(9, None)


@pytest.fixture
def first_cache(home):
    """The rows, by table, of a cache that version 0.1.0 wrote with a model named `scripted`."""
    home.mkdir()
    script = gzip.decompress((ROOT / "tests/data/cache_0001.sql.gz").read_bytes()).decode()
    with closing(sqlite3.connect(home / "snugmap.db")) as database:
        database.executescript(script)
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
        database.row_factory = sqlite3.Row
        return {
            table: [dict(row) for row in database.execute(f"SELECT * FROM {table}")]
            for table in ("maps", "runs", "attempts", "jobs")
        }


def test_a_cache_of_the_first_schema_opens_whole(first_cache, model_server):
    running = service()
    with running.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        for table, rows in first_cache.items():
            kept = connection.execute(text(f"SELECT {', '.join(rows[0])} FROM {table}"))
            assert [dict(row) for row in kept.mappings()] == rows
    for row in first_cache["maps"]:
        facts = json.loads(row["facts"])
        options = {"protocol": facts["protocol"]} if facts["protocol"] else {}
        record = derive(SPECS[facts["name"]], facts["proposer"], **options)
        assert (record["id"], record["cached"]) == (row["id"], True)
        assert peek(running.settings.database_url, row["request_key"])[1] == row["source"]
        assert "(check-sat" in running.maps.certificate(row["id"])
    assert len(running.maps.attempts(999)) == len(first_cache["attempts"])
    job = JobStore(running.engine, None).get(first_cache["jobs"][0]["id"])
    assert Request.from_document(job.request) == Request(TRIANGLE, 32, "solver")
    assert Trials(running.engine).all() == []
    assert model_server.requests == []


def test_the_laws_in_a_cache_of_the_first_schema_still_serve(first_cache, model_server):
    for facts in [json.loads(row["facts"]) for row in first_cache["maps"] if row["inquiry"]]:
        renamed = replace(SPECS[facts["name"]], name="renamed")
        record = derive(renamed, "llm", protocol=facts["protocol"])
        assert (record["derived_from"], record["status"]) == (facts["id"], "proved")
    assert model_server.requests == []


def test_text_that_a_database_cannot_hold_is_replaced(database):
    with Session(service().engine) as session:
        session.add(JobRow(id="a", work_key="k", state="failed", stage="nul \0, half \ud800"))
        session.commit()
        assert session.get(JobRow, "a").stage == "nul \ufffd, half ?"


def everything():
    with service().engine.connect() as connection:
        return {
            table.name: [
                {**row, "created_at": row["created_at"].replace(tzinfo=None)}
                for row in connection.execute(select(table).order_by(*table.primary_key)).mappings()
            ]
            for table in Base.metadata.sorted_tables
        }


def test_a_cache_moves_to_postgresql_whole(first_cache, postgres, monkeypatch, tmp_path):
    monkeypatch.setenv("PGTZ", "UTC")
    record = derive(SPECS["constant"])
    service().maps.add_benchmark(record["id"], {"device": "any"})
    with serving("--roles", "none") as client:
        accepted = client.post("/v1/batches", params=SOLVER, json={"specs": [tiny(0), 7]})
    before = everything()
    assert "must name the new database" in snugmap("import-cache").stderr

    monkeypatch.setenv("SNUGMAP_DATABASE_URL", postgres.new_database())
    assert "is not a cache" in snugmap("import-cache", tmp_path / "none.db").stderr
    assert snugmap("import-cache").returncode == 0
    after = everything()
    for job in after["jobs"]:
        job["turn"] = max(0, job["turn"])
    assert after == before
    assert {name for name, rows in before.items() if not rows} == {"trials", "workers"}
    assert "must be empty" in snugmap("import-cache").stderr
    with serving() as client:  # the job that was waiting runs, and its map gets a new serial
        batch = client.get(accepted.headers["Location"], params={"wait": 60}).json()
        assert [item["state"] for item in batch["items"]] == ["succeeded", "failed"]
        assert client.get("/v1/maps").json()["items"][0]["name"] == "tiny0"


def test_a_password_stays_out_of_messages(monkeypatch):
    monkeypatch.setenv(
        "SNUGMAP_DATABASE_URL", f"postgres://me:first@127.0.0.1:{free_port()}/x?password=second"
    )
    with pytest.raises(Unavailable, match="cannot be used") as refusal:
        service()
    assert "first" not in str(refusal.value) and "second" not in str(refusal.value)

import json
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from postgres import free_port
from processes import SOLVER, serving, started, tiny, until
from snugmap.domain.spec import read_spec
from snugmap.errors import BadInput, DatabaseDown, NoMap, Unavailable
from snugmap.request import Request
from snugmap.store.gallery import Gallery, listing
from snugmap.store.jobs import JobStore, Work
from snugmap.store.kernels import KernelStore
from snugmap.store.record import REVISION, peek
from snugmap.store.tables import Base, JobRow, MapRow
from snugmap.store.trials import Trials
from support import SPECS, TRIANGLE, derive, restore, service, snugmap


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
    return restore("cache_0001", home)


@pytest.mark.parametrize("revision", ["0001", "0003"])
def test_a_released_cache_keeps_every_row(revision, home):
    before = restore(f"cache_{revision}", home)
    assert before.pop("alembic_version") == [{"version_num": revision}]
    with service().engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        for table in Base.metadata.tables.keys() & {name for name in before if before[name]}:
            kept = connection.execute(text(f"SELECT {', '.join(before[table][0])} FROM {table}"))
            assert [dict(row) for row in kept.mappings()] == before[table]
        for row in connection.execute(select(MapRow.__table__)).mappings():
            assert listing(row["facts"]).items() <= row.items()


def test_a_cache_of_the_second_release_serves_before_and_after_a_move(home, postgres, monkeypatch):
    rows = restore("cache_0003", home)
    monkeypatch.setenv("PGTZ", "UTC")
    shutil.copy(home / "snugmap.db", home / "untouched.db")

    def served():
        running, (benchmark,) = service(), rows["benchmarks"]
        for row in rows["maps"]:
            facts = json.loads(row["facts"])
            tile = tuple(facts["tiles"]["shape"]) if "tiles" in facts else ()
            record = derive(read_spec(facts["spec"]), tile=tile)
            assert (record["id"], record["cached"]) == (row["id"], True)
            assert running.source(row["id"]) == row["source"]
            assert "(check-sat" in running.maps.certificate(row["id"])
        checked = [row for row in rows["targets"] if row["checked"]]
        assert (
            [running.source(t["map_id"], t["lang"]) for t in checked]
            == [t["source"] for t in checked]
            != []
        )
        assert running.maps.benchmarks(benchmark["map_id"]) == [json.loads(benchmark["results"])]
        assert len(Trials(running.engine).all()) == len(rows["trials"]) == 3
        return everything()

    before = served()
    monkeypatch.setenv("SNUGMAP_DATABASE_URL", postgres.new_database())
    assert snugmap("import-cache", home / "untouched.db").returncode == 0
    assert served() == before


def test_a_cache_of_the_first_schema_still_serves(first_cache, model_server):
    running = service()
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
    facts = {"id": "k", "map_id": first_cache["maps"][0]["id"]}
    KernelStore(service().engine).add("key", facts, {"cuda": "text"}, supersede=False)
    with serving("--roles", "none") as client:
        accepted = client.post("/v1/batches", params=SOLVER, json={"specs": [tiny(0), 7]})
    before = everything()
    assert "must name the new database" in snugmap("import-cache").stderr

    monkeypatch.setenv("SNUGMAP_DATABASE_URL", postgres.new_database())
    assert "is not a cache" in snugmap("import-cache", tmp_path / "none.db").stderr
    with serving("--roles", "none") as client:  # as under Compose, it is there first
        assert snugmap("import-cache").returncode == 0
        until(lambda: everything() | {"workers": []} == before, 10)
        empty = {name for name, rows in before.items() if not rows}
        assert empty == {"benchmarks", "targets", "trials", "workers"}
        assert "must be empty" in snugmap("import-cache").stderr
        with started("worker"):  # the job that was waiting runs, and its map gets a new serial
            batch = client.get(accepted.headers["Location"], params={"wait": 60}).json()
        assert [item["state"] for item in batch["items"]] == ["succeeded", "failed"]
        assert client.get("/v1/maps").json()["items"][0]["name"] == "tiny0"


def test_a_job_whose_request_holds_a_nul_is_listed(database):
    engine, request = service().engine, {"kernel": {"spec": {"name": "k", "formula": "#\0"}}}
    JobStore(engine, lambda *_: None).add(Work("key", "proof", request))
    assert [(job["name"], job["is_kernel"]) for job in Gallery(engine).latest_jobs(9)] == [
        ("k", True)
    ]


def test_a_database_with_no_free_connection_counts_as_down(on_postgres):
    running = service()
    running.engine.pool._timeout = 0.01
    with ExitStack() as stack, pytest.raises(DatabaseDown, match="every connection is in use"):
        for _ in range(99):
            stack.enter_context(running.engine.connect())


@pytest.mark.parametrize("password", ["a@secret", "a@secret/b", "a@b:secret"])
def test_a_password_that_was_not_escaped_stays_out_of_messages(password, monkeypatch):
    monkeypatch.setenv("SNUGMAP_DATABASE_URL", f"postgres://me:{password}@127.0.0.1/x")
    with pytest.raises(BadInput, match="%40") as refusal:
        service()
    assert "secret" not in str(refusal.value)


def test_a_password_stays_out_of_messages(monkeypatch):
    monkeypatch.setenv(
        "SNUGMAP_DATABASE_URL", f"postgres://me:first@127.0.0.1:{free_port()}/x?password=second"
    )
    with pytest.raises(Unavailable, match="cannot be used") as refusal:
        service()
    assert "first" not in str(refusal.value) and "second" not in str(refusal.value)

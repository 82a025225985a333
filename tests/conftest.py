import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="rewrite the golden headers")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own data folder, and none of the user's settings."""
    for name in [name for name in os.environ if name.startswith("SNUGMAP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SNUGMAP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def model_server(monkeypatch):
    from fake_server import FakeServer

    with FakeServer() as server:
        monkeypatch.setenv("SNUGMAP_LLM_URL", server.url)
        monkeypatch.setenv("SNUGMAP_LLM_MODEL", "scripted")
        yield server


@pytest.fixture(scope="session")
def postgres():
    from postgres import Postgres, programs

    if not programs():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def on_postgres(postgres, monkeypatch):
    monkeypatch.setenv("SNUGMAP_DATABASE_URL", postgres.new_database())
    return postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """Runs a test on each."""
    if request.param == "postgresql":
        request.getfixturevalue("on_postgres")
    return request.param

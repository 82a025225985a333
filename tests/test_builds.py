"""CMake, Make, curl and `sync --server` each build the example against a running server."""

import os
import re
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

from fake_server import FakeServer
from processes import serving
from support import ROOT

TOKEN = "a-token;that stays secret"
BAND = [f"{i} {j}" for i in range(5) for j in range(i + 1) if i - j < 2]
NO_SERVER = "unknown://nowhere"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("SNUGMAP_")}
    home = str(tmp_path_factory.mktemp("builds"))
    with serving(env=plain | {"SNUGMAP_HOME": home, "SNUGMAP_TOKEN": TOKEN}) as client:
        yield client


@pytest.fixture
def example(server, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "integrations", tmp_path / "a project") / "example"
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SNUGMAP_SERVER", str(server.base_url))
    monkeypatch.setenv("SNUGMAP_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    return folder


def shell(command, succeeds=True):
    if not shutil.which(program := command.split()[0]):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    told = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, told
    assert TOKEN not in told
    return " ".join(told.split())


def printed(program):
    return subprocess.check_output(program, text=True).splitlines()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def reverse_rows(example):
    edit(example / "band.toml", "assume", 'order = ["-i"]\nassume')
    return sorted(BAND, key=lambda point: -int(point[0]))


def recipe():
    """The documented line itself."""
    line = re.search(r"(?m)^curl .*/v1/maps/source.*", (ROOT / "docs/builds.md").read_text())[0]
    return line.replace("curl", 'curl -H "Authorization: Bearer $SNUGMAP_TOKEN"', 1)


def test_cmake(example, monkeypatch):
    configure, build = "cmake -S . -B build", "cmake --build build"
    header, lists = example / "build/maps/band.map.h", example / "CMakeLists.txt"
    with monkeypatch.context() as patch:
        patch.delenv("SNUGMAP_TOKEN")
        assert "token in the environment's SNUGMAP_TOKEN" in shell(configure, False)
    edit(lists, "BITS 32", "BITS 32 TILE 2x2 TIMEOUT 0")
    assert "Its job goes on" in shell(configure, False)
    edit(lists, " TILE 2x2 TIMEOUT 0", "")
    pin = re.search(r"SHA256 (\w{64})", shell(configure))[1]
    shell(build)
    assert printed("build/band") == BAND
    assert sha256(header.read_bytes()).hexdigest() == pin
    files = (path for path in example.rglob("*") if path.is_file())
    assert not [path for path in files if b"stays secret" in path.read_bytes()]

    written = header.stat().st_mtime_ns
    edit(lists, "BITS 32", f"BITS 32 SHA256 {pin}")
    shell(f"{configure} -DSNUGMAP_SERVER={NO_SERVER}")
    expected = reverse_rows(example)
    assert "cannot be used" in shell(build, False)
    assert "not the pinned one" in shell(f"{configure} -USNUGMAP_SERVER", False)
    assert header.stat().st_mtime_ns == written
    edit(lists, f" SHA256 {pin}", "")
    shell(build)
    assert printed("build/band") == expected

    edit(example / "band.toml", "i < n", "i < n * n * n")
    assert "band.toml: where" in shell(build, False)
    edit(example / "band.toml", " * n * n", "")
    edit(header, "return true", "return 1")
    assert "was edited" in shell(configure, False)


def test_cmake_builds_from_a_vendored_header(example, monkeypatch):
    edit(example / "CMakeLists.txt", "OUTPUT maps/", "OUTPUT ${CMAKE_SOURCE_DIR}/vendor/")
    shell("cmake -S . -B first")
    for path in (*example.glob("vendor/*"), example / "band.toml"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("SNUGMAP_SERVER", NO_SERVER)
    shell("cmake -S . -B second && cmake --build second")
    assert printed("second/band") == BAND


def test_make(example):
    header = example / "band.map.h"
    assert "server's token" in shell("env SNUGMAP_TOKEN=wrong make", False)
    assert "not the pinned one" in shell("make SNUGMAP_SHA256=0", False)
    with FakeServer() as other:
        other.answer = lambda _: (200, "<p>Sign in</p>")
        (example / "page.json").write_text("{}")
        assert "not a snugmap" in shell(f"make page.map.h SNUGMAP_SERVER={other.url}", False)
    assert not list(example.glob("*.map.h*"))
    shell("make")
    assert printed("./band") == BAND
    assert "up to date" in shell(f"make SNUGMAP_SERVER={NO_SERVER}")
    expected = reverse_rows(example)
    shell("make")
    assert printed("./band") == expected
    good = header.read_text()
    edit(example / "band.toml", "vars", "bars")
    assert "unknown key 'bars'" in shell("make", False)
    assert header.read_text() == good


def test_curl(example, monkeypatch):
    header, spec = example / "band.map.h", example / "band.toml"
    shell(recipe())
    shell("cc main.c -o band -lm")
    assert printed("./band") == BAND
    good = header.read_text()
    edit(spec, "w >= 1", "w >= 2")
    hasty = recipe().replace("?", "?wait=0&").replace("--retry 5", "")
    assert "not ready" in shell(hasty, False)
    edit(spec, "vars", "bars")
    assert "unknown key 'bars'" in shell(recipe(), False)
    with FakeServer() as other:
        other.answer = lambda _: (302, "moved", {"Location": other.url})
        spec.write_text("{}")
        monkeypatch.setenv("SNUGMAP_SERVER", other.url)
        shell(recipe(), False)
    assert header.read_text() == good


def test_sync_with_a_server(example, home):
    sync = f"{sys.executable} -m snugmap sync --server $SNUGMAP_SERVER"
    with (example / "snugmap.toml").open("a") as manifest:
        manifest.write('[[maps]]\nspec = "band.toml"\nlang = "python"\n')
    shell(sync)
    shell("cc main.c -o band -lm")
    assert printed("./band") == BAND
    script = "import sys; sys.path.append('.'); import band; print(*band.Domain(5, 2).map(3))"
    assert printed([sys.executable, "-c", script]) == [BAND[3]]
    assert not (home / "snugmap.db").exists()

    good = (example / "band.py").read_text()
    (example / "band.py").unlink()
    shutil.rmtree(home)
    assert "server's token" in shell(f"env SNUGMAP_TOKEN=wrong {sync}", False)
    shell(sync)
    assert (example / "band.py").read_text() == good

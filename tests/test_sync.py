"""`snugmap sync`, in this process and on one cache, so that each map is derived once."""

import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from processes import tiny
from snugmap.builds.lock import digest, lock_text, read_lock
from snugmap.builds.manifest import read_manifest
from snugmap.cli import sync_maps, sync_project
from snugmap.cli.main import run
from snugmap.errors import BadInput
from support import run_c, snugmap

MANIFEST = """\
bits = 32
output = "include"

[[maps]]
spec = "one.json"

[[maps]]
name = "free"
vars = ["i", "j"]
where = "0 <= j <= i < 4"
order = "any"
"""
ONE, FREE, LOCK = Path("include/one.h"), Path("include/free.h"), Path("snugmap.lock")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sync")
    (folder / "project").mkdir()
    (folder / "project/snugmap.toml").write_text(MANIFEST)
    (folder / "project/one.json").write_text(json.dumps(tiny(0, "one")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SNUGMAP_HOME", str(folder / "home"))
        patch.delenv("SNUGMAP_DATABASE_URL", raising=False)
        done = snugmap("sync", folder / "project")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def sync(original, tmp_path, monkeypatch, capfd):
    """Runs in a fresh checkout of a synced project, on a machine that has only the cache."""
    monkeypatch.chdir(shutil.copytree(original / "project", tmp_path / "project"))
    monkeypatch.setenv("SNUGMAP_DATABASE_URL", f"sqlite:///{original}/home/snugmap.db")

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["snugmap", "sync", *arguments])
        with pytest.raises(SystemExit) as ended:
            run()
        told = "".join(capfd.readouterr())
        assert ended.value.code == status, told
        return told

    return call


def state(times=True):
    files = sorted(path for path in Path().rglob("*") if path.is_file())
    return {path: (path.read_bytes(), times and path.stat().st_mtime_ns) for path in files}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def relock(path, text, **facts):
    """As if another release had written this output."""
    path.write_text(text)
    maps = read_lock(LOCK)
    maps[str(path)] = replace(maps[str(path)], sha256=digest(text.encode()), id="0" * 20, **facts)
    LOCK.write_text(lock_text(maps.values()))


def listed(name):
    loop = f"""{name}_domain d; {name}_init(&d);
        for (unsigned k = 0; k < d.count; k++)
            printf("%d%d ", {name}_map(&d, k).i, {name}_map(&d, k).j);"""
    program = f'#include <stdio.h>\n#include "include/{name}.h"\nint main(void) {{ {loop} }}'
    return run_c(Path.cwd(), program).split()


def test_the_lock_is_the_same_anywhere(sync, monkeypatch):
    before = state(times=False)
    shutil.rmtree("include")
    LOCK.unlink()
    monkeypatch.delenv("SNUGMAP_DATABASE_URL")
    sync()
    assert state(times=False) == before
    assert [each["output"] for each in tomllib.loads(LOCK.read_text())["maps"]] == [
        "include/free.h",
        "include/one.h",
    ]
    assert listed("one") == ["00", "10", "11", "20", "21", "22"]


@pytest.mark.parametrize("arguments", [["--check"], ["--server", "no server"]])
def test_with_nothing_to_do_nothing_is_needed(sync, home, arguments):
    for path in state():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    before = state()
    command = [sys.executable, "-X", "importtime", "-m", "snugmap", "sync", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "snugmap.builds.lock" in imported
    assert not imported & {"httpx", "sqlalchemy", "islpy", "z3", "numpy"}
    assert state() == before
    assert not home.exists()


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (ONE.unlink, "one.h: is missing"),
        (LOCK.unlink, "one.h: is not in snugmap.lock"),
        (lambda: edit(ONE, "return true", "return 1"), "one.h: was edited"),
        (lambda: edit("one.json", "< 3", "< 4"), "one.h: is stale: the manifest has another spec"),
        (lambda: edit("snugmap.toml", "32", "64"), "another bits"),
        (lambda: edit("snugmap.toml", '[[maps]]\nspec = "one.json"', ""), "no longer in"),
    ],
)
def test_check_fails(sync, change, told):
    change()
    before = state()
    assert told in sync("--check", status=1)
    assert state() == before


def test_an_edit_touches_only_its_map_and_a_new_order_is_called_out(sync):
    before = state()
    edit("one.json", "0 <= j <= i", "0 <= j and j <= i")
    assert "warning" not in sync()
    edit("one.json", '"where"', '"order": ["-i"], "where"')
    assert "warning: include/one.h: its points or their order change" in sync()
    assert listed("one") == ["20", "21", "22", "10", "11", "00"]
    assert state()[FREE] == before[FREE]
    sync("--check")

    for path in (LOCK, Path("one.json")):  # as on switching branches, with the outputs ignored
        path.write_bytes(before[path][0])
    sync("--server", "no server")
    assert ONE.read_bytes() == before[ONE][0]


def test_peoples_files_are_safe(sync):
    good = ONE.read_text()
    ONE.write_text(good + "// mine\n")
    before = state()
    for arguments in ([], ["--update"]):
        assert "one.h was edited" in sync(*arguments, status=1)
    assert state() == before
    edit("snugmap.toml", 'spec = "one.json"', 'spec = "one.json"\noutput = "mine.h"')
    Path("mine.h").write_text("mine")
    assert "mine.h was not written by sync" in sync(status=1)
    assert "one.h was edited, so it stays" in sync("--force")
    assert (ONE.read_text(), Path("mine.h").read_text()) == (good + "// mine\n", good)


def test_outputs_move_with_their_bytes(sync):
    relock(ONE, "// from another release\n")
    edit("snugmap.toml", '"include"', '"gen/maps/"')
    assert "removed  include/one.h" in sync("--server", "no server")
    assert Path("gen/maps/one.h").read_text() == "// from another release\n"
    assert not list(Path("include").iterdir())


def test_locked_bytes_outlive_an_upgrade(sync):
    current = ONE.read_text()
    older = current.replace(f"snugmap {sync_maps.__version__}.", "snugmap 0.0.1.")
    assert older != current
    relock(ONE, older, snugmap="0.0.1")
    ONE.unlink()
    lock = state()[LOCK]
    sync()
    assert (ONE.read_text(), state()[LOCK]) == (older, lock)

    relock(ONE, older + "// other code\n")
    ONE.unlink()
    assert "`sync --update --only one`" in sync(status=1)
    assert not ONE.exists()
    free = state()[FREE]
    assert "warning" not in sync("--update", "--only", "one")
    assert (ONE.read_text(), state()[FREE]) == (current, free)


def test_an_earlier_releases_cache_is_not_locked(sync, monkeypatch):
    asked, derive = [], sync_maps._Here.derive

    def from_old_cache(self, request, lang):
        asked.append(request.refresh)
        record, source = derive(self, replace(request, refresh=False), lang)
        return record | ({} if request.refresh else {"version": "0.0.1"}), source

    monkeypatch.setattr(sync_maps._Here, "derive", from_old_cache)
    before = state()
    sync("--update", "--only", "one")
    assert (asked, state()) == ([False, True], before)


def test_any_order_stays_as_locked(sync):
    chosen = listed("free")
    spec = read_lock(LOCK)[str(FREE)].spec | {"order": ["-j", "i"]}
    relock(FREE, "// a release that chose otherwise\n", spec=spec)
    assert "keeping its locked order" in sync("--update")
    assert listed("free") == ["33", "22", "32", "11", "21", "31", "00", "10", "20", "30"]
    edit("snugmap.toml", "i < 4", "i <= 3")
    assert "warning" not in sync()
    assert listed("free")[:3] == ["33", "22", "32"]
    assert "warning: include/free.h" in sync("--reorder")
    assert listed("free") == chosen


def test_an_inferred_law_stays_as_locked(sync):
    points = [[i, j] for i in range(9) for j in range(i + 1)]
    Path("snugmap.toml").write_text(f'bits = 32\n[[maps]]\nname = "rows"\npoints = {points}')
    assert "(inferred)" in sync()
    locked = read_lock(LOCK)["rows.h"]
    outer, inner = locked.spec["law"]["rows"]
    finite = locked.spec | {"law": {"rows": [outer | {"last": "8"}, inner]}}
    relock(Path("rows.h"), "// a release that inferred otherwise\n", spec=finite)
    sync("--update")
    assert read_lock(LOCK)["rows.h"].spec == finite
    assert "count <= 45" in Path("rows.h").read_text()


def test_a_failure_changes_nothing(sync):
    edit("snugmap.toml", "i < 4", "i")
    edit("one.json", "0 <= j <= i", "0 <= j and j <= i")
    before = state()
    assert "include/free.h: where" in sync(status=2)
    assert state() == before


@pytest.mark.parametrize("last", [ONE, FREE, LOCK])
def test_a_sync_that_is_cut_off_is_repaired(sync, monkeypatch, last):
    for path in (ONE, FREE):
        relock(path, f"// {path} from another release\n")
    before, write = state(times=False), sync_project.write

    def dying(path, content):
        if path == last:
            raise SystemExit(137)
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(sync_project, "write", dying)
        sync("--update", status=137)
    sync("--check", status=int(state(times=False) != before))
    sync()
    assert state(times=False) == before


def test_parallel_syncs_take_turns(sync):
    before = state(times=False)
    shutil.rmtree("include")
    LOCK.unlink()
    command = [sys.executable, "-m", "snugmap", "sync"]
    syncs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted(each.communicate()[0].count("wrote") for each in syncs) == [0, 0, 2]
    assert [each.returncode for each in syncs] == [0, 0, 0]
    assert state(times=False) == before


@pytest.mark.parametrize(
    ("maps", "told"),
    [
        ('{spec = "gasket", output = "../a.h"}', "within the manifest's folder"),
        ('{spec = "gasket", output = "/a.h"}', "within the manifest's folder"),
        ('{spec = "gasket", output = "link/a.h"}', "within the manifest's folder"),
        ('{spec = "gasket", output = ".git/hooks/"}', "git's own"),
        ("{spec = 'gasket', output = 'a\\b.h'}", "with / between"),
        ('{spec = "gasket", output = "Snugmap.lock"}', "collides with snugmap.lock"),
        ('{spec = "one.json", output = "one.json"}', "collides with one.json"),
        ('"gasket", {spec = "carpet", name = "GASKET"}', "GASKET.h collides with gasket.h"),
        ('{spec = "carpet", output = "gasket.h/"}, "gasket"', "collides with gasket.h/carpet.h"),
        ('"gasket", "gaskit"', "map 2: .*not a name from the catalogue"),
        ('"absent.toml"', "absent.toml: No such file"),
        ('{spec = "gasket", order = "any"}', "unknown key 'order'"),
        ('{spec = "gasket", bits = 16}', "bits: must be one of 32, 64"),
        ('{spec = {name = 2026-01-01, where = "1"}}', "name"),
        ("{bits = 32}", "spec: missing"),
        ("7", "must be a table"),
        ("#" * 2**20, "at most 1,048,576 bytes"),
    ],
    ids=range(17),
)
def test_bad_manifests(tmp_path, maps, told):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    (tmp_path / "one.json").write_text(json.dumps(tiny(0)))
    (tmp_path / "snugmap.toml").write_text(f"maps = [{maps}]")
    with pytest.raises(BadInput, match=told):
        read_manifest(tmp_path / "snugmap.toml")


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("format = 1", "format = 2", "upgrade snugmap"),
        ("[[maps]]", "<<<<<<< HEAD\n[[maps]]", "merge conflict"),
        ("include/one.h", "../one.h", "within the manifest's folder"),
        ("include/one.h", "include/free.h", "locked twice"),
        ('id = "', 'id = "../', "id: cannot be"),
        ("bits = 32\n", "", "bits: cannot be missing"),
    ],
)
def test_bad_locks(sync, old, new, told):
    edit(LOCK, old, new)
    assert told in sync(status=2)

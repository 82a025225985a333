"""An installed copy derives from outside the checkout, with its own prompts and catalogue."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installs_and_derives(source, tmp_path, model_server):
    copy = tmp_path / "copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, copy)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in ("init -q", "add .", "commit -q --no-gpg-sign -m copy"):
            run(*git, *step.split(), cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    target = tmp_path / "installed"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        target,
        requirement,
    )
    shutil.rmtree(copy)

    environment = os.environ | {"PYTHONPATH": str(target)}
    place = run(
        sys.executable,
        "-c",
        "import snugmap; print(snugmap.__file__)",
        env=environment,
        cwd=tmp_path,
    )
    assert place.startswith(str(target))
    pages = Path("snugmap/web/dashboard")
    for folder in ("static", "templates"):
        installed, own = (root / pages / folder for root in (target, ROOT / "app"))
        assert {f.name for f in installed.iterdir()} == {f.name for f in own.iterdir()}
    assert (target / "snugmap/examples/nbody.toml").is_file()
    arguments = [
        "derive",
        "lower_triangle",
        "--proposer=llm",
        "--protocol=guided",
        "--json",
    ]
    record = json.loads(run(target / "bin" / "snugmap", *arguments, env=environment, cwd=tmp_path))
    assert (record["status"], record["proposer"]) == ("proved", "llm")

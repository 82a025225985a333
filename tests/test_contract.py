"""The REST API against its own description."""

import subprocess
import sys

from processes import SOLVER, serving, tiny

CHECKS = ",".join(
    [
        "not_a_server_error",
        *(f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")),
    ]
)


def fuzz(folder, examples, seed, phases="examples,fuzzing"):
    """No job runs meanwhile and no model answers, so a call that would wait is not made to."""
    with serving() as client:
        batch = client.post(
            "/v1/batches", params=SOLVER | {"wait": 60}, json={"specs": [tiny(0), 1]}
        )
    item = batch.json()["items"][0]
    known = {"batch_id": batch.json()["id"], "map_id": item["map_id"], "job_id": item["job_id"]}
    with serving("--roles", "none") as client:
        for ids in ({}, known):
            fixed = [f'"path.{name}" = "{value}"' for name, value in ids.items()]
            (folder / "schemathesis.toml").write_text(
                "\n".join(["[parameters]", '"query.wait" = 0', *fixed])
            )
            command = [
                sys.executable,
                "-m",
                "schemathesis.cli",
                "run",
                f"{client.base_url}/openapi.json",
            ]
            command += ["--checks", CHECKS, "--max-examples", str(examples), "--seed", str(seed)]
            command += ["--phases", phases, "--generation-database", "none"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout[-6000:] + done.stderr


def test_schemathesis_finds_no_fault(tmp_path, model_server):
    model_server.script("no spec")
    fuzz(tmp_path, examples=5, seed=0)

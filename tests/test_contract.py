"""The REST API against its own description."""

import subprocess
import sys
from threading import Event

from processes import SOLVER, serving, tiny
from snugmap.jobs.runner import Runner
from snugmap.store.jobs import JobStore
from support import service

CHECKS = ",".join(
    [
        "not_a_server_error",
        *(f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")),
    ]
)


def fuzz(folder, examples, seed, phases="examples,fuzzing"):
    """No job runs meanwhile and no model answers, so a call that would wait is not made to."""
    with serving("--roles", "none") as client:
        batch = client.post("/v1/batches", params=SOLVER, json={"specs": [tiny(0), 1]}).json()
        job_id, running = batch["items"][0]["job_id"], service()
        jobs = JobStore(running.engine, None)
        Runner(running, jobs, "me", Event(), lambda: False).run(job_id, 0)
        known = {"batch_id": batch["id"], "map_id": jobs.get(job_id).map_id, "job_id": job_id}
        assert known["map_id"]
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
            command += ["--include-path-regex", "|".join(ids)] if ids else []
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout[-6000:] + done.stderr


def test_schemathesis_finds_no_fault(tmp_path, model_server):
    model_server.script("no spec")
    fuzz(tmp_path, examples=5, seed=0)

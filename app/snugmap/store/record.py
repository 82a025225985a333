"""Records of maps and batches. `peek` reads SQLite without SQLAlchemy's slow import."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

REVISION = "0006"
ACTIVE = ("queued", "running")  # the states of a job that has not ended
STATES = (*ACTIVE, "succeeded", "failed", "cancelled")

Record = dict[str, Any]


def compose(facts: Record, runs: Sequence[Record]) -> Record:
    """The headline figures are the latest GPU run's if there is one, and else the latest run's."""
    best = max(reversed(runs), key=lambda run: run["enumeration"]["backend"] == "gpu")
    return facts | {
        "cached": True,
        "enumeration": best["enumeration"],
        "enumerations": [run["enumeration"] for run in runs],
        "energy": facts["energy"] | {"execution": best["execution"]},
    }


def batch_item(name: str | None, state: str, **known: Any) -> Record:
    blank = dict.fromkeys(("stage", "job_id", "map_id", "status", "error"))
    return {"name": name, "state": state, "cached": False} | blank | known


def batch_record(batch_id: str | None, items: Sequence[Record]) -> Record:
    counts = dict.fromkeys(STATES, 0) | Counter(item["state"] for item in items)
    done = not any(counts[state] for state in ACTIVE)
    return {"id": batch_id, "done": done, "counts": counts, "items": list(items)}


def peek(database_url: str, request_key: str, lang: str = "c") -> tuple[Record, str] | None:
    """The record and the source. None means only that the full store has to be asked."""
    path = Path(database_url.removeprefix("sqlite:///"))
    if not database_url.startswith("sqlite:///") or not path.is_file():
        return None
    try:
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute(
                "SELECT facts, CASE :lang WHEN 'c' THEN source ELSE (SELECT source FROM targets "
                "WHERE map_id = id AND lang = :lang AND checked) END, findings "
                "FROM maps JOIN runs ON map_id = id "
                "WHERE request_key = :key AND withdrawn IS NULL "
                "AND (SELECT version_num FROM alembic_version) = :revision ORDER BY runs.serial",
                {"key": request_key, "revision": REVISION, "lang": lang},
            ).fetchall()
    except sqlite3.Error:
        return None
    if not rows or rows[0][1] is None:
        return None
    return compose(json.loads(rows[0][0]), [json.loads(row[2]) for row in rows]), rows[0][1]

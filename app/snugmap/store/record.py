"""A map's record, and a way to read it from SQLite that skips SQLAlchemy's slow import."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

REVISION = "0002"
ACTIVE = ("queued", "running")  # the states of a job that has not ended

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


def peek(database_url: str, request_key: str) -> tuple[Record, str] | None:
    """The record and the source. None means only that the full store has to be asked."""
    path = Path(database_url.removeprefix("sqlite:///"))
    if not database_url.startswith("sqlite:///") or not path.is_file():
        return None
    try:
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute(
                "SELECT facts, source, findings FROM maps JOIN runs ON map_id = id "
                "WHERE request_key = ? AND withdrawn IS NULL "
                "AND (SELECT version_num FROM alembic_version) = ? ORDER BY runs.serial",
                (request_key, REVISION),
            ).fetchall()
    except sqlite3.Error:
        return None
    if not rows:
        return None
    return compose(json.loads(rows[0][0]), [json.loads(row[2]) for row in rows]), rows[0][1]

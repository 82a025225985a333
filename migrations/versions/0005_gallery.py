"""What the dashboard searches maps by, and an index of the latest jobs."""

import tomllib
from typing import Any

import sqlalchemy as sa
from alembic import op

from snugmap.resources import resource_folder

revision = "0005"
down_revision = "0004"

_COLUMNS = ("kind", "axes", "status", "proposer", "words")
_ROWS_AT_ONCE = 1000


def _kind_and_axes(facts: dict[str, Any]) -> tuple[str, int]:
    spec = facts["spec"]
    if "lengths" in spec:
        return "segments", len(spec["vars"]) + 1
    if "where" in spec:
        return "curved" if "a table of" in facts["range"] else "affine", len(spec["vars"])
    if "fractal" in spec:
        return "fractal", len(spec["fractal"]["cells"][0])
    law = spec.get("law", {})
    swept = {row["over"] for row in law.get("rows", ())} & {"x", "y", "z"}
    return "points", len(swept or (spec.get("points") or law["cells"])[0])


def _listing(facts: dict[str, Any], catalogue: dict[str, Any]) -> dict[str, Any]:
    """`gallery.listing` as of this schema, which later code must not change."""
    spec, (kind, axes) = facts["spec"], _kind_and_axes(facts)
    entry = catalogue.get(spec["name"], {})
    is_entry = all(entry.get(key) == spec.get(key) for key in ("where", "fractal"))
    tiles = "tiles " + "x".join(map(str, facts["tiles"]["shape"])) if "tiles" in facts else ""
    words = [spec["name"], facts["id"], f"{facts['bits']}-bit", tiles, facts["model"]]
    words += [is_entry and entry.get("description"), spec.get("where")]
    text = " ".join(filter(None, words)).lower().encode(errors="replace")[:1500]
    found = (kind, axes, facts["status"], facts["proposer"], text.decode(errors="ignore"))
    return dict(zip(_COLUMNS, found, strict=True))


def upgrade() -> None:
    for name in _COLUMNS:
        kind, default = (sa.Integer(), "0") if name == "axes" else (sa.Text(), "")
        op.add_column("maps", sa.Column(name, kind, nullable=False, server_default=default))
    maps = sa.table(
        "maps", sa.column("serial"), sa.column("facts", sa.JSON), *map(sa.column, _COLUMNS)
    )
    some = sa.select(maps.c.serial, maps.c.facts).order_by(maps.c.serial).limit(_ROWS_AT_ONCE)
    fill = sa.update(maps).where(maps.c.serial == sa.bindparam("row"))
    files = resource_folder("catalogue").glob("*.toml")
    catalogue = {path.stem: tomllib.loads(path.read_text()) for path in files}
    connection, last = op.get_bind(), 0
    while rows := connection.execute(some.where(maps.c.serial > last)).all():
        connection.execute(
            fill, [_listing(row.facts, catalogue) | {"row": row.serial} for row in rows]
        )
        last = rows[-1].serial
    op.create_index("gallery", "maps", ["serial", "withdrawn", *_COLUMNS])
    op.create_index("latest_jobs", "jobs", ["solo", "created_at"])

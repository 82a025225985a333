"""Copies one database into another that is empty, whole or not at all."""

import sqlite3
from contextlib import closing, suppress
from datetime import UTC
from pathlib import Path

from sqlalchemy import Connection, Engine, Table, func, insert, select, text, update

from snugmap.errors import BadInput
from snugmap.store.database import exclusively
from snugmap.store.jobs import IS_ACTIVE
from snugmap.store.tables import Base, JobRow

_ROWS_AT_ONCE = 200


def is_cache(file: Path) -> bool:
    """Asked first, since opening any other database would give it snugmap's tables."""
    with suppress(sqlite3.Error):
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("SELECT request_key FROM maps, alembic_version LIMIT 1")
        return True
    return False


def transfer(source: Engine, target: Engine) -> dict[str, int]:
    """From SQLite to PostgreSQL. Gives the rows of each table. Ids, serials and bytes are kept."""
    tables = [table for table in Base.metadata.sorted_tables if table.name != "workers"]
    with source.connect() as reading, exclusively(target) as writing:
        reading.execute(text("BEGIN"))  # one snapshot for all tables
        writing.execute(text(f"LOCK TABLE {', '.join(t.name for t in tables)} IN EXCLUSIVE MODE"))
        for table in tables:
            if writing.execute(select(table.c.created_at).limit(1)).first():
                raise BadInput(f"the new database must be empty, and it already has {table.name}")
        counts = {table.name: _copy(table, reading, writing) for table in tables}
        writing.execute(update(JobRow).where(IS_ACTIVE).values(turn=-1))
        return counts


def _copy(table: Table, reading: Connection, writing: Connection) -> int:
    count = 0
    for rows in reading.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
        # SQLite forgets the zone.
        dated = [{**row, "created_at": row["created_at"].replace(tzinfo=UTC)} for row in rows]
        writing.execute(insert(table), dated)
        count += len(rows)
    if count and "serial" in table.c:
        sequence = func.pg_get_serial_sequence(table.name, "serial")
        writing.execute(select(func.setval(sequence, func.max(table.c.serial))))
    return count

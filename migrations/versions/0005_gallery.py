"""What the dashboard searches maps by, and an index of the latest jobs."""

import sqlalchemy as sa
from alembic import op

from snugmap.store.gallery import listing

revision = "0005"
down_revision = "0004"

_COLUMNS = ("kind", "axes", "status", "proposer", "words")
_ROWS_AT_ONCE = 1000


def upgrade() -> None:
    for name in _COLUMNS:
        kind, default = (sa.Integer(), "0") if name == "axes" else (sa.Text(), "")
        op.add_column("maps", sa.Column(name, kind, nullable=False, server_default=default))
    maps = sa.table(
        "maps", sa.column("serial"), sa.column("facts", sa.JSON), *map(sa.column, _COLUMNS)
    )
    some = sa.select(maps.c.serial, maps.c.facts).order_by(maps.c.serial).limit(_ROWS_AT_ONCE)
    fill = sa.update(maps).where(maps.c.serial == sa.bindparam("row"))
    connection, last = op.get_bind(), 0
    while rows := connection.execute(some.where(maps.c.serial > last)).all():
        connection.execute(fill, [listing(row.facts) | {"row": row.serial} for row in rows])
        last = rows[-1].serial
    op.create_index("gallery", "maps", ["serial", "withdrawn", *_COLUMNS])
    op.create_index("latest_jobs", "jobs", ["solo", "created_at"])

"""A map's source in other languages, and the results of `snugmap bench`."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "targets",
        sa.Column("map_id", sa.Text, sa.ForeignKey("maps.id"), primary_key=True),
        sa.Column("lang", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("checked", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "benchmarks",
        sa.Column("serial", sa.Integer, primary_key=True),
        sa.Column("map_id", sa.Text, sa.ForeignKey("maps.id"), nullable=False, index=True),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("results", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )

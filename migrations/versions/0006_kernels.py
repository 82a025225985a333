"""Verified kernels, and the jobs that make them."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("kernel_id", sa.Text))
    op.create_table(
        "kernels",
        sa.Column("serial", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("request_key", sa.Text, unique=True),
        sa.Column("map_id", sa.Text, sa.ForeignKey("maps.id"), nullable=False),
        sa.Column("facts", sa.JSON, nullable=False),
        sa.Column("sources", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )

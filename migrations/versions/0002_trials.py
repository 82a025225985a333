"""The trials of `snugmap evaluate`."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "trials",
        sa.Column("serial", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        sa.Column("proposer", sa.Text, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("protocol", sa.Text),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("domain", sa.Text, nullable=False),
        sa.Column("points", sa.Integer, nullable=False),
        sa.Column("seed", sa.Integer, nullable=False),
        sa.Column("accepted", sa.Boolean, nullable=False),
        sa.Column("ordered", sa.Double, nullable=False),
        sa.Column("any_order", sa.Double, nullable=False),
        sa.Column("prompt_tokens", sa.Integer),
        sa.Column("completion_tokens", sa.Integer),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("joules", sa.Double),
        sa.Column("energy_method", sa.Text),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )

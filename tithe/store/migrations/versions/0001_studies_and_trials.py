"""Studies and trials."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("state", sa.String, nullable=False, index=True),
        sa.Column("status", sa.String),
        sa.Column("error", sa.String),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("job", sa.String, index=True),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("wall_seconds", sa.Double, nullable=False),
        sa.Column("clocked_at", sa.Double, nullable=False),
    )
    op.create_table(
        "trials",
        sa.Column("study_id", sa.String, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("asked", sa.Integer, nullable=False),
        sa.Column("told", sa.Integer),
        sa.Column("record", sa.JSON, nullable=False),
    )

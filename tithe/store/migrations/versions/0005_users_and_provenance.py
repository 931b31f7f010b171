"""Users, who own studies; what a study was made from; and what lists are searched and served by."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

studies = sa.table("studies", sa.column("id"), sa.column("spec", sa.JSON), sa.column("keywords"))


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("token_hash", sa.String, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    op.alter_column("studies", "owner", new_column_name="controller")
    op.add_column("studies", sa.Column("owner", sa.String, nullable=False, server_default="admin"))
    op.add_column("studies", sa.Column("launched_at", sa.Double))
    op.add_column("studies", sa.Column("keywords", sa.String, nullable=False, server_default=""))
    op.add_column("studies", sa.Column("commit", sa.String))
    op.add_column("studies", sa.Column("dirty", sa.Boolean))
    op.add_column("studies", sa.Column("software", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("revision", sa.Integer, nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("form", sa.String))
    op.drop_index("ix_studies_request_key", "studies")
    op.create_index("ix_studies_request_key_owner", "studies", ["request_key", "owner"], unique=True)
    op.create_index("ix_studies_owner_launched_at", "studies", ["owner", "launched_at"])

    connection = op.get_bind()
    for study_id, spec in connection.execute(sa.select(studies.c.id, studies.c.spec)).all():
        data, search = spec["data"] or {}, spec["search"]
        words = [spec["name"], spec["model"], spec.get("train"), spec["objective"], search["algorithm"]]
        words += [search["space"], data.get("source"), data.get("validation"), data.get("test")]
        keywords = " ".join(each for each in words if isinstance(each, str)).casefold()
        connection.execute(studies.update().where(studies.c.id == study_id).values(keywords=keywords))

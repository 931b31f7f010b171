"""Earlier specs get the defaults of the new keys for tables."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

studies = sa.table("studies", sa.column("id"), sa.column("spec", sa.JSON))


def upgrade() -> None:
    connection = op.get_bind()
    for study_id, spec in connection.execute(sa.select(studies)).all():
        spec["data"] |= {"numeric": [], "columns": []} | dict.fromkeys(
            ["group", "time", "decimal", "day_first"]
        )
        connection.execute(studies.update().where(studies.c.id == study_id).values(spec=spec))

"""Earlier studies keep selecting at every refresh."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

studies = sa.table("studies", sa.column("id"), sa.column("spec", sa.JSON))


def upgrade() -> None:
    connection = op.get_bind()
    for study_id, spec in connection.execute(sa.select(studies)).all():
        if spec["subset"]["selector"] == "glister":
            spec["subset"]["check"] = False
            connection.execute(studies.update().where(studies.c.id == study_id).values(spec=spec))

"""Earlier specs get the defaults of the new keys for tables, and failed trials their kind of failure."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

studies = sa.table("studies", sa.column("id"), sa.column("spec", sa.JSON))
trials = sa.table("trials", sa.column("study_id"), sa.column("number"), sa.column("record", sa.JSON))

FAILURES = {"diverged": "diverged", "killed after limits": "timeout", "the worker process died": "died"}


def upgrade() -> None:
    connection = op.get_bind()
    for study_id, spec in connection.execute(sa.select(studies)).all():
        spec["data"] |= {"numeric": [], "columns": []} | dict.fromkeys(
            ["group", "time", "decimal", "day_first"]
        )
        connection.execute(studies.update().where(studies.c.id == study_id).values(spec=spec))
    for study_id, number, record in connection.execute(sa.select(trials)).all():
        if error := record.get("error"):
            record["failure"] = next(
                (kind for start, kind in FAILURES.items() if error.startswith(start)), "exception"
            )
            this = (trials.c.study_id == study_id) & (trials.c.number == number)
            connection.execute(trials.update().where(this).values(record=record))

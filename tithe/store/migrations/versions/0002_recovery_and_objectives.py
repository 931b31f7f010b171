"""What recovery, extension and idempotent submission need; and scores under any objective."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

studies = sa.table("studies", sa.column("id"), sa.column("spec", sa.JSON), sa.column("summary", sa.JSON))
trials = sa.table("trials", sa.column("study_id"), sa.column("number"), sa.column("record", sa.JSON))


def upgrade() -> None:
    op.add_column("studies", sa.Column("gpus", sa.Double))
    op.add_column("studies", sa.Column("crashes", sa.Integer, nullable=False, server_default="0"))
    op.add_column("studies", sa.Column("unmet_since", sa.Double))
    op.add_column("studies", sa.Column("extensions", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("request_key", sa.String))
    op.add_column("studies", sa.Column("request_digest", sa.String))
    op.create_index("ix_studies_request_key", "studies", ["request_key"], unique=True)

    connection = op.get_bind()
    for study_id, spec, summary in connection.execute(sa.select(studies)).all():
        objective = spec["objective"]
        for best in filter(None, (summary.get("best"), summary.get("final"))):
            best["validation_score"] = best[f"validation_{objective}"]
        if summary.get("final") and objective == "accuracy":
            summary["final"]["test_score"] = summary["final"]["test_accuracy"]
        values = {"spec": _spec_with_new_keys(spec), "summary": summary}
        connection.execute(studies.update().where(studies.c.id == study_id).values(values))
        own = trials.c.study_id == study_id
        for _, number, record in connection.execute(sa.select(trials).where(own)).all():
            record["validation_score"] = record[f"validation_{objective}"]
            connection.execute(trials.update().where(own, trials.c.number == number).values(record=record))


def _spec_with_new_keys(spec: dict[str, Any]) -> dict[str, Any]:
    """At the values under which the study behaves as it did."""
    spec |= {"packages": [], "last_layer": None, "direction": None}
    spec["hooks"] = dict.fromkeys(["optimizer", "schedule", "loss"])
    spec["data"] |= {"task": "classification", "test": None, "version": None, "normalise": "train"}
    spec["data"] |= {"categorical": [], "ignore": []}
    spec["final"] |= {"race": False, "pretrain": None}
    spec["limits"]["wait"] = 900.0
    if spec["model"]:
        spec["search"]["start"] = []
    return spec

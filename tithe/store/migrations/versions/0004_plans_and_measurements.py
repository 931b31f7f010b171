"""Studies get a plan, and trials measurements and a kind of failure in place of their order of events."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

studies = sa.table(
    "studies", sa.column("id"), *(sa.column(name, sa.JSON) for name in ("spec", "plan", "summary"))
)
trials = sa.table(
    "trials", *map(sa.column, ("study_id", "number", "asked", "state")), sa.column("record", sa.JSON)
)

FAILURES = {"diverged": "diverged", "killed after limits": "timeout", "the worker process died": "died"}
TABLE_KEYS: dict[str, Any] = {"numeric": [], "columns": []} | dict.fromkeys(
    ["group", "time", "decimal", "day_first"]
)


def upgrade() -> None:
    # Renamed, because SQLite may drop a column only with its table, which would delete the trials.
    op.alter_column("studies", "extensions", new_column_name="plan")
    op.add_column("trials", sa.Column("state", sa.String))
    connection = op.get_bind()
    for study_id, spec, extensions, summary in connection.execute(sa.select(studies)).all():
        own = trials.c.study_id == study_id
        rows = connection.execute(sa.select(trials).where(own)).all()
        for row in rows:
            values = {"state": row.record["state"], "record": _trial(row.record, spec)}
            connection.execute(trials.update().where(own, trials.c.number == row.number).values(values))
        for best in filter(None, [summary.get("best"), summary.get("final"), *summary.get("starts", [])]):
            best["metrics"] = _metrics(best, "validation", spec)
        if final := summary.get("final"):
            final["test_metrics"] = _metrics(final, "test", spec)
        spec["data"] |= TABLE_KEYS
        added = [each | {"at": sum(row.asked < each["at"] for row in rows)} for each in extensions]
        values = {"spec": spec, "plan": spec | {"extensions": added}, "summary": summary}
        connection.execute(studies.update().where(studies.c.id == study_id).values(values))
    with op.batch_alter_table("trials") as table:
        table.drop_column("asked")
        table.drop_column("told")
        table.alter_column("state", nullable=False)


def _metrics(scored: dict[str, Any], split: str, spec: dict[str, Any]) -> dict[str, float]:
    names = {"loss": "loss", "accuracy": "accuracy", "score": spec["objective"]}
    return {name: value for key, name in names.items() if (value := scored.get(f"{split}_{key}")) is not None}


def _trial(record: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    record["max_epochs"] = record["epochs"]
    if record["phase"] == "search":
        record["max_epochs"] = spec["search"].get("max_epochs", record["epochs"])
    elif record["phase"] == "final":
        epochs, pretrain = spec["final"]["epochs"], spec["final"]["pretrain"]
        record["max_epochs"] = epochs + ((pretrain["epochs"] or 10 * epochs) if pretrain else 0)
    if record["state"] == "succeeded":
        metrics = _metrics(record, "validation", spec)
        record["measurements"] = [
            {"metrics": metrics, "epochs": record["epochs"], "seconds": record["seconds"]}
        ]
    if error := record.get("error"):
        record["failure"] = next(
            (kind for start, kind in FAILURES.items() if error.startswith(start)), "exception"
        )
    return record

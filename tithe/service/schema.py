"""The store's tables. A change here needs a revision in migrations/versions."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from tithe.settings import Home

metadata = sa.MetaData()

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.String, nullable=False, unique=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("state", sa.String, nullable=False, index=True),
    sa.Column("status", sa.String),
    sa.Column("error", sa.String),
    sa.Column("summary", sa.JSON, nullable=False),  # a results.Summary, derived from the trials
    sa.Column("owner", sa.String, nullable=False),  # the controller that launches it
    sa.Column("attempt", sa.Integer, nullable=False),  # only this launch's driver may write
    sa.Column("job", sa.String, index=True),  # set while a Ray job may be alive
    sa.Column("slots", sa.Integer, nullable=False),  # trials that it may run at once
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("wall_seconds", sa.Double, nullable=False),  # running time up to clocked_at
    sa.Column("clocked_at", sa.Double, nullable=False),
)

trials = sa.Table(
    "trials",
    metadata,
    sa.Column("study_id", sa.String, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("asked", sa.Integer, nullable=False),  # its two places in the study's journal
    sa.Column("told", sa.Integer),
    sa.Column("record", sa.JSON, nullable=False),  # a results.Trial
)


def connect(home: Home) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(home.database)), connect_args={"timeout": 30}
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")  # readers never wait for a driver
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def migrate(engine: sa.Engine) -> None:
    from alembic import command  # drivers never migrate, and start faster without it
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with engine.begin() as connection:
        # The driver leaves DDL outside transactions. This makes an upgrade atomic, and one at a time.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")

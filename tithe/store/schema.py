"""The store's tables. A change here needs a revision in migrations/versions."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from tithe.errors import TitheError
from tithe.records.users import ADMIN
from tithe.settings import Settings
from tithe.store.text import load_json

MIGRATION_LOCK = 0x7417E
MIGRATIONS = Path(__file__).with_name("migrations")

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
    sa.Column("summary", sa.JSON, nullable=False),  # a Summary, derived from the trials
    sa.Column("controller", sa.String, nullable=False),  # that launches it
    sa.Column("attempt", sa.Integer, nullable=False),  # only this launch's driver may write
    sa.Column("job", sa.String, index=True),  # set while a Ray job may be alive
    sa.Column("slots", sa.Integer, nullable=False),  # trials that it may run at once
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("wall_seconds", sa.Double, nullable=False),  # running time up to clocked_at
    sa.Column("clocked_at", sa.Double, nullable=False),
    sa.Column("gpus", sa.Double),  # of each trial, in this launch
    sa.Column("crashes", sa.Integer, nullable=False, server_default="0"),  # since a trial last finished
    sa.Column("unmet_since", sa.Double),  # since when no node can take its trials
    sa.Column("plan", sa.JSON, nullable=False),
    sa.Column("request_key", sa.String),
    sa.Column("request_digest", sa.String),
    sa.Column("owner", sa.String, nullable=False, server_default=ADMIN),  # a user's name, which outlasts them
    sa.Column("launched_at", sa.Double),  # most recently
    sa.Column("keywords", sa.String, nullable=False, server_default=""),  # that a search looks in
    sa.Column("commit", sa.String),
    sa.Column("dirty", sa.Boolean),
    sa.Column("software", sa.JSON, nullable=False, server_default="[]"),  # a Software for each change
    sa.Column("revision", sa.Integer, nullable=False, server_default="0", onupdate=sa.text("revision + 1")),
    sa.Index("ix_studies_request_key_owner", "request_key", "owner", unique=True),
    sa.Index("ix_studies_owner_launched_at", "owner", "launched_at"),
)

trials = sa.Table(
    "trials",
    metadata,
    sa.Column("study_id", sa.String, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("state", sa.String, nullable=False),
    sa.Column("record", sa.JSON, nullable=False),  # a Trial
    sa.Column("form", sa.String),  # if it can be served as it is: the fields that a Trial then had
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("token_hash", sa.String, nullable=False, unique=True),
    sa.Column("created_at", sa.Double, nullable=False),
)


class StoreError(TitheError):
    """The database cannot be reached or used."""


def database_url(settings: Settings) -> sa.URL:
    """The store's URL: PostgreSQL's if one is set, and otherwise the home's SQLite file."""
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.paths.database))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.get_backend_name() not in ("postgres", "postgresql") or "password" in url.query:
        raise TitheError("TITHE_DATABASE_URL must be of the form postgresql://USER:PASSWORD@HOST/DATABASE")
    return url.set(drivername="postgresql+psycopg")


def connect(settings: Settings) -> sa.Engine:
    """Make the store's engine."""
    url, options = database_url(settings), {"max_overflow": 40, "json_deserializer": load_json}
    if settings.database_url:
        if url.password:
            os.environ["PGPASSWORD"] = url.password  # for a private Ray's jobs, whose URL comes without it
        return sa.create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10}, **options)
    with suppress(OSError):  # it exists, or SQLite will say what is wrong
        settings.paths.database.touch(mode=0o600, exist_ok=False)
    engine = sa.create_engine(url, connect_args={"timeout": 30}, **options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")  # readers never wait for a driver
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def migrate(engine: sa.Engine) -> None:
    """Create the store's tables, or bring them up to this release."""
    if _is_current(engine):
        return
    from alembic import command  # most starts do without it
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            # Either makes an upgrade atomic, and one at a time.
            sqlite = engine.dialect.name == "sqlite"
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
            )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except sa.exc.DBAPIError as error:
        raise StoreError(f"the store at {engine.url} cannot be used: {error.orig}") from None
    except CommandError as error:
        raise TitheError(f"the store at {engine.url} is from a later release of Tithe: {error}") from None


def _is_current(engine: sa.Engine) -> bool:
    """Each revision's file is named for it."""
    latest = max(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    with suppress(sa.exc.DBAPIError), engine.connect() as connection:
        return bool(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == latest)
    return False

"""Imports only what a bare GPU machine has; the service's fixtures load the rest on use."""

import sys

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _as_in_a_worker(monkeypatch):
    monkeypatch.chdir(".")  # a worker enters the study's code folder
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    yield
    sys.modules.pop("tuned", None)  # several examples have one
    torch.set_flush_denormal(False)  # a worker turns it on, and Hypothesis refuses to run with it


@pytest.fixture
def _without_nas(monkeypatch):
    """Other tests import tithe.nas, after which this process would build every model to look for choices."""
    monkeypatch.setattr("tithe.workers.choice_checks._may_have_choices", lambda spec: False)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `tithe serve` with its own Ray, shared by the tests that only submit studies."""
    from tests.processes import serving

    with serving(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def home(tmp_path):
    from tithe.settings import Home

    made = Home(tmp_path / "home")
    made.create()
    return made


@pytest.fixture
def engine(home):
    from tithe.settings import Settings
    from tithe.store.schema import connect, migrate

    connected = connect(Settings(home=home.root))
    migrate(connected)
    yield connected
    connected.dispose()


@pytest.fixture(scope="session")
def postgres_url():
    from tests.postgres import postgres, postgres_folder

    if not postgres_folder():
        pytest.skip("needs PostgreSQL")
    with postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_store(request, home, monkeypatch):
    """The variables then name it."""
    import psycopg

    monkeypatch.setenv("TITHE_HOME", str(home.root))
    monkeypatch.setenv("PGPASSWORD", "")
    if request.param == "postgresql":
        monkeypatch.setenv("TITHE_DATABASE_URL", url := request.getfixturevalue("postgres_url"))
        with psycopg.connect(url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")


@pytest.fixture
def either_engine(empty_store):
    from tithe.settings import Settings
    from tithe.store.schema import connect, migrate

    migrate(connected := connect(Settings()))
    yield connected
    connected.dispose()

"""Imports only what a bare GPU machine has; the service's fixtures load the rest on use."""

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _as_in_a_worker():
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    yield
    torch.set_flush_denormal(False)  # a worker turns it on, and Hypothesis refuses to run with it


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
    from tithe.service.schema import connect, migrate

    connected = connect(home)
    migrate(connected)
    yield connected
    connected.dispose()

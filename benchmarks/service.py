"""Running a benchmark's studies through a real controller and Ray, one at a time."""

import secrets
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import RUNS
from tithe.cli.progress import follow
from tithe.cli.views import study_report
from tithe.client import Client
from tithe.service.controller import running_controller
from tithe.settings import Settings
from tithe.spec import parse_spec


def add_home_argument(parser):
    default = RUNS / "home"
    parser.add_argument("--home", type=Path, default=default, help="delete it to measure afresh")


@contextmanager
def benchmark_service(folder):
    """Gives a function from a spec document to its finished study and trials."""
    token = secrets.token_hex(32)
    with running_controller(Settings(home=folder), token) as controller:
        client = Client(controller.url, token)
        for study in client.studies():
            if study.active:  # a study's times count only if it ran unbroken
                client.cancel(study.id)

        def run(document):
            spec = parse_spec(document, Path.cwd())
            same = (study for study in client.studies() if study.spec == spec.model_dump(mode="json"))
            study = next((study for study in same if study.state == "succeeded"), None)
            study = study or follow(client, client.submit(spec).id)
            print(study_report(study), file=sys.stderr, flush=True)
            if study.state != "succeeded":
                sys.exit(1)
            return study, list(client.trials(study.id))

        yield run

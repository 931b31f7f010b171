"""The commands. Exit status: 0 done, 1 the study failed or was cancelled, 2 bad input, 130 interrupted."""

import io
import re
import sys
import zipfile
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from tithe.cli import views
from tithe.cli.output import emit, say
from tithe.cli.progress import follow
from tithe.client import Client
from tithe.errors import TitheError
from tithe.results import Study
from tithe.settings import DEFAULT_PORT, Settings
from tithe.spec import SpecError, load_spec

app = typer.Typer(
    help="Hyperparameter and architecture search on a tenth of the data, proved on all of it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A study spec, in YAML or JSON.")]
StudyId = Annotated[str, typer.Argument(metavar="ID", help="A study's id, as `tithe ls` shows it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Put one JSON document on stdout.")]
Watch = Annotated[bool, typer.Option("--watch", "--wait", help="Show progress until the study ends.")]


def _client() -> Client:
    return Client.from_settings(Settings())


def _report(study: Study, as_json: bool) -> None:
    emit(study, views.study_report(study), as_json)


@app.command()
def run(spec_file: SpecFile, as_json: AsJson = False) -> None:
    """Run one study on a private local Ray, print the result and stop everything."""
    spec, settings = load_spec(spec_file), Settings()
    from tithe.cli.local import run_privately  # the server's imports would slow every other command

    study = run_privately(spec, settings)
    _report(study, as_json)
    if study.final:
        say(f"The model is in {settings.paths.model(study.id)}")
    elif study.state == "failed":
        say(f"The log is in {settings.paths.log(study.id)}")
    elif study.state == "cancelled":
        say(f"To carry on, start `tithe serve` and run `tithe resume {study.id}`")
    raise typer.Exit({"succeeded": 0, "cancelled": 130}.get(study.state, 1))


@app.command()
def check(spec_file: SpecFile, as_json: AsJson = False) -> None:
    """Validate a spec and show what its budget buys. Starts nothing."""
    from tithe.cli.budget import budget_document, budget_view

    spec = load_spec(spec_file)
    emit(budget_document(spec), budget_view(spec), as_json)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    ray_address: Annotated[
        str | None, typer.Option(help="The dashboard of a running Ray, such as http://127.0.0.1:8265.")
    ] = None,
) -> None:
    """Run the controller, with a local Ray unless one is named."""
    from tithe.cli.local import serve_until_stopped

    serve_until_stopped(Settings(), host, port, ray_address)


@app.command()
def submit(spec_file: SpecFile, watch_it: Watch = False, as_json: AsJson = False) -> None:
    """Queue a study and print its id."""
    spec = load_spec(spec_file)
    study = _client().submit(spec)
    if watch_it:
        say(f"Submitted {study.id}")
        watch(study.id, as_json)
    else:
        emit(study, study.id, as_json)


@app.command()
def ls(as_json: AsJson = False) -> None:
    """List studies, newest first."""
    studies = list(_client().studies())
    emit({"items": studies}, views.studies_table(studies) if studies else "No studies yet.", as_json)


@app.command()
def show(
    study_id: StudyId,
    with_trials: Annotated[bool, typer.Option("--trials", help="List its trials too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a study's state and result."""
    client = _client()
    study = client.study(study_id)
    if with_trials:
        trials = list(client.trials(study_id))
        emit(
            {**dict(study), "trials": trials},
            Group(views.study_report(study), "", views.trials_table(trials)),
            as_json,
        )
    else:
        _report(study, as_json)


@app.command()
def watch(study_id: StudyId, as_json: AsJson = False) -> None:
    """Show progress until a study ends. Ctrl-C leaves it running."""
    study = follow(_client(), study_id)
    _report(study, as_json)
    raise typer.Exit(0 if study.state == "succeeded" else 1)


@app.command()
def logs(study_id: StudyId, as_json: AsJson = False) -> None:
    """Print the output of a study's driver and workers."""
    text = re.sub(r"\x1b\[[\d;]*m", "", _client().logs(study_id))  # Ray colours its prefixes
    emit({"logs": text}, views.plain(text), as_json)


@app.command()
def cancel(study_id: StudyId, as_json: AsJson = False) -> None:
    """Stop a study. Its finished trials are kept."""
    _report(_client().cancel(study_id), as_json)


@app.command()
def resume(study_id: StudyId, watch_it: Watch = False, as_json: AsJson = False) -> None:
    """Carry on with a cancelled or failed study."""
    study = _client().resume(study_id)
    if watch_it:
        watch(study.id, as_json)
    else:
        _report(study, as_json)


@app.command()
def export(
    study_id: StudyId,
    folder: Annotated[
        Path | None, typer.Argument(help="A new or empty folder; the study's id by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save a study's result, with the winning model's configuration and weights."""
    archive = zipfile.ZipFile(io.BytesIO(_client().export(study_id)))
    folder = folder or Path(study_id)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise TitheError(f"{folder} is not empty")
        archive.extractall(folder)
    except OSError as error:
        raise TitheError(f"cannot write to {folder}: {error.strerror}") from None
    files = [str(folder / name) for name in archive.namelist()]
    emit({"files": files}, "\n".join(files), as_json)


@app.command()
def rm(study_id: StudyId, as_json: AsJson = False) -> None:
    """Delete a study that has ended, with its trials, log and model."""
    _client().delete(study_id)
    emit({"deleted": study_id}, f"Deleted {study_id}", as_json)


def main() -> None:
    try:
        app(prog_name="tithe")
    except TitheError as error:
        say(views.plain(str(error)))
        if "--json" in sys.argv:
            problems = error.problems if isinstance(error, SpecError) else []
            emit({"error": str(error), "problems": problems}, "", as_json=True)
        sys.exit(2)

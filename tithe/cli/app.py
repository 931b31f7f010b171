"""The commands. Exit status: 0 done, 1 a study or extension did not finish, 2 bad input, 130 interrupted."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from tithe.cli import views
from tithe.cli.arguments import AsJson
from tithe.cli.history import add_history_commands
from tithe.cli.history_views import provenance_report
from tithe.cli.output import emit, say
from tithe.cli.progress import follow
from tithe.cli.users import add_user_commands
from tithe.client import Client
from tithe.errors import TitheError
from tithe.logs import as_text
from tithe.records.studies import Study
from tithe.settings import DEFAULT_PORT, Settings
from tithe.spec import SpecError
from tithe.store.files import study_files

app = typer.Typer(
    help="Hyperparameter and architecture search on a tenth of the data, proved on all of it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A study spec, in YAML or JSON.")]
StudyId = Annotated[str, typer.Argument(metavar="ID", help="A study's id, as `tithe ls` shows it.")]
Watch = Annotated[bool, typer.Option("--watch", help="Show progress until the study ends.")]
Inline = Annotated[bool, typer.Option("--inline", help="Run in this process with no Ray, as debuggers need.")]


def _alone(settings: Settings) -> bool:
    """Whether this machine has studies, and no controller to ask about them."""
    return not settings.url and settings.paths.database.exists() and not Client().answers()


@contextmanager
def _reader() -> Iterator[Client]:
    """For commands that launch nothing, and so need no `tithe serve`."""
    if _alone(settings := Settings()):
        from tithe.cli.local import private_client  # the server's imports would slow every other command

        with private_client(settings, launching=False) as (client, _):
            yield client
    else:
        yield Client()


def _run_here(begin: Callable[[Client], Study], as_json: bool, inline: bool) -> None:
    from tithe.cli.local import run_privately

    settings = Settings()

    def conclude(client: Client, study: Study) -> None:
        _report(client, study.model_copy(update={"dashboard": None}), as_json)
        folder = f"{settings.storage_root}/{study.id}"
        if study.best:
            with suppress(OSError):  # a full disk has been reported already
                study_files(settings.storage_root, study.id).write(
                    "report.html", client.report(study.id).encode()
                )
                say(f"The report is {folder}/report.html")
        if study.final:
            say(f"The model is in {folder}/model; `tithe export {study.id}` copies it")
        elif study.state == "failed":
            say(f"For the log, run `tithe logs {study.id}`")
        elif study.state == "cancelled":
            say(f"To carry on, run `tithe resume {study.id}`")
        raise typer.Exit(0 if study.fulfilled else 1 if study.error else 130)

    run_privately(begin, settings, conclude, inline)


def _report(client: Client, study: Study, as_json: bool) -> None:
    insights = client.insights(study.id, importance=False)
    emit({**dict(study), "insights": insights}, views.study_report(study, insights), as_json)


@app.command()
def run(spec_file: SpecFile, inline: Inline = False, as_json: AsJson = False) -> None:
    """Run one study on a private local Ray, print the result and stop everything."""
    from tithe.spec import load_spec

    spec = load_spec(spec_file)
    _run_here(lambda client: client.submit(spec, upload=False), as_json, inline)


@app.command()
def check(spec_file: SpecFile, as_json: AsJson = False) -> None:
    """Validate a spec and show what its budget buys. Starts nothing."""
    from tithe.cli.budget import budget_document, budget_view
    from tithe.spec import load_spec
    from tithe.spec.installed import require_extras

    spec = load_spec(spec_file)
    if not Settings().url:  # a service has extras of its own, and checks them at submission
        require_extras(spec)
    emit(budget_document(spec), budget_view(spec), as_json)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    ray_address: Annotated[
        str | None, typer.Option(help="The dashboard of a running Ray, such as http://127.0.0.1:8265.")
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for Ray and the database to come up.")
    ] = 0,
) -> None:
    """Run the controller, with a local Ray unless one is named."""
    from tithe.cli.local import serve_until_stopped

    serve_until_stopped(Settings(), host, port, ray_address, wait)


@app.command()
def submit(
    spec_file: SpecFile,
    watch_it: Watch = False,
    upload: Annotated[
        bool, typer.Option(help="Send the code folder, or leave workers to read it in place.")
    ] = True,
    key: Annotated[
        str | None, typer.Option(help="Submitting again with this key gives the same study.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Queue a study and print its id."""
    _submitted(Client().submit(spec_file, upload=upload, key=key), watch_it, as_json)


def _submitted(study: Study, watch_it: bool, as_json: bool) -> None:
    if watch_it:
        say(f"Submitted {study.id}")
        watch(study.id, as_json)
    else:
        emit(study, study.id, as_json)


add_history_commands(app, _reader)
add_user_commands(app, _reader)


@app.command()
def show(
    study_id: StudyId,
    with_trials: Annotated[bool, typer.Option("--trials", help="List its trials too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a study's state and result, and what it was made from."""
    with _reader() as client:
        study, provenance = client.study(study_id), client.provenance(study_id)
        trials = list(client.trials(study_id)) if with_trials else []
        insights = None if with_trials else client.insights(study_id, importance=False)
    text = f"{views.study_report(study, insights)}\n{provenance_report(study, provenance)}"
    document = {**dict(study), "provenance": provenance}
    if with_trials:
        emit(document | {"trials": trials}, Group(text, "", views.trials_table(study, trials)), as_json)
    else:
        emit(document | {"insights": insights}, text, as_json)


@app.command()
def watch(study_id: StudyId, as_json: AsJson = False) -> None:
    """Show progress until a study ends. Ctrl-C leaves it running."""
    study = follow(client := Client(), study_id)
    _report(client, study, as_json)
    raise typer.Exit(0 if study.fulfilled else 1)


@app.command()
def logs(
    study_id: StudyId,
    trial: Annotated[int | None, typer.Option(help="Only this trial's lines.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the output of a study's driver and workers."""
    with _reader() as client:
        entries = client.logs(study_id, trial)
    emit({"items": entries}, views.plain("\n".join(map(as_text, entries))), as_json)


@app.command()
def cancel(study_id: StudyId, as_json: AsJson = False) -> None:
    """Stop a study. Its finished trials are kept."""
    with _reader() as client:
        _report(client, client.cancel(study_id), as_json)


@app.command()
def resume(
    study_id: StudyId,
    trials: Annotated[int | None, typer.Option(help="Try so many more configurations.")] = None,
    time: Annotated[str | None, typer.Option(help="Add to limits.time, such as 30m.")] = None,
    watch_it: Watch = False,
    inline: Inline = False,
    as_json: AsJson = False,
) -> None:
    """Carry on with a study that was stopped, or extend one. With no controller, it runs here."""
    if inline or _alone(Settings()):
        with _reader() as client:
            if client.study(study_id).active:
                raise TitheError(
                    f"study {study_id} has not ended; `tithe serve` carries on with its own studies"
                )
        _run_here(lambda client: client.resume(study_id, trials=trials, time=time), as_json, inline)
    study = Client().resume(study_id, trials=trials, time=time)
    if watch_it:
        watch(study.id, as_json)
    else:
        _report(Client(), study, as_json)


@app.command()
def train(
    study_id: StudyId,
    trial: Annotated[int, typer.Argument(min=0, help="Its number, as the front or `--trials` shows it.")],
    watch_it: Watch = False,
    inline: Inline = False,
    as_json: AsJson = False,
) -> None:
    """Train one trial's configuration in full, as a new study. With no controller, it runs here."""
    if inline or _alone(Settings()):
        _run_here(lambda client: client.train(study_id, trial), as_json, inline)
    _submitted(Client().train(study_id, trial), watch_it, as_json)


@app.command()
def export(
    study_id: StudyId,
    folder: Annotated[
        Path | None, typer.Argument(help="A new or empty folder; the study's id by default.")
    ] = None,
    model: Annotated[bool, typer.Option(help="Without it, a study that has none can be saved too.")] = True,
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Add model.onnx, with the preprocessing inside.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save a study's result, its trials and the winning model."""
    with _reader() as client:
        folder = client.download(study_id, folder or study_id, model=model, onnx=onnx)
    files = sorted(map(str, folder.iterdir()))
    emit({"files": files}, "\n".join(files), as_json)


@app.command()
def rm(study_id: StudyId, as_json: AsJson = False) -> None:
    """Delete a study that has ended, with its trials, code, log and model."""
    with _reader() as client:
        client.delete(study_id)
    emit({"deleted": study_id}, f"Deleted {study_id}", as_json)


def main() -> None:
    """Run the command line, and turn errors into messages and exit statuses."""
    try:
        app(prog_name="tithe")
    except TitheError as error:
        say(views.plain(str(error)))
        if "--json" in sys.argv:
            problems = error.problems if isinstance(error, SpecError) else []
            emit({"error": str(error), "problems": problems}, "", as_json=True)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python's exit would visit all that the imports made, several times

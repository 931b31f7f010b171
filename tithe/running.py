"""`tithe.run`: a study from a script or a notebook."""

import atexit
import html
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tithe.cli.output import say
from tithe.cli.progress import follow
from tithe.cli.views import progress_line, study_report
from tithe.client import Client, Submission
from tithe.errors import TitheError
from tithe.records.comparisons import Comparison
from tithe.records.labels import LabelReview
from tithe.records.studies import Best, Study
from tithe.records.trials import Trial
from tithe.settings import Settings

if TYPE_CHECKING:
    import pandas

    from tithe.tracking.mirror import Mirror


class Result(Study):
    """A study that has ended, with the means to look into it, export it and carry it on."""

    _client: Client

    def trials(self) -> list[Trial]:
        """Return every trial, in order."""
        return list(self._client.trials(self.id))

    def trials_frame(self) -> "pandas.DataFrame":
        """Return the trials as a DataFrame, with a column for each parameter and metric."""
        return self._client.trials_frame(self.id)

    def labels(self) -> LabelReview | None:
        """Return the likeliest wrong labels: see `Client.labels`."""
        return self._client.labels(self.id)

    def export(self, folder: str | Path, *, model: bool = True, onnx: bool = False) -> Path:
        """Save the result, its report and the winner into a new or empty folder: see `Client.download`."""
        return self._client.download(self.id, folder, model=model, onnx=onnx)

    def compare(self, *others: Study | str) -> Comparison:
        """Set this study beside others, given as results or by their ids."""
        return self._client.compare(self.id, *(each if isinstance(each, str) else each.id for each in others))

    def resume(self, *, trials: int | None = None, time: float | str | None = None) -> "Result":
        """Carry on with the study, perhaps with more `trials` or `time`, and return its new result."""
        return _until_ended(self._client, lambda: self._client.resume(self.id, trials=trials, time=time))

    def train(self, trial: int | Best) -> "Result":
        """Train a trial's configuration in full, such as a point of `pareto`, and return that new study."""
        number = trial.trial if isinstance(trial, Best) else trial
        return _until_ended(self._client, lambda: self._client.train(self.id, number))

    def __repr__(self) -> str:
        return study_report(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """The result in words, and its whole report in a frame that cannot reach the notebook."""
        shown = f"<pre>{html.escape(study_report(self))}</pre>"
        with suppress(TitheError):  # the service may have gone
            page = html.escape(self._client.report(self.id))
            frame = f'<iframe sandbox="allow-scripts" width="100%" height="700" srcdoc="{page}"></iframe>'
            shown += f"<details><summary>Charts and trials</summary>{frame}</details>"
        return shown


class StudyError(TitheError):
    """A study, or its extension, failed. `study` has what it did."""

    def __init__(self, study: Result) -> None:
        super().__init__(f"study {study.id} failed: {study.error}")
        self.study = study


def run(spec: Mapping[str, Any] | str | Path) -> Result:
    """Run a study to its end, and show its progress.

    It runs on the service at `TITHE_URL` if that is set. Otherwise it runs on a Ray of this process's own,
    which later calls use again. Ctrl-C cancels the study, and returns what it has done.

    Args:
        spec: A spec's path, or a dict. That may hold functions in place of `module:function`, and DataFrames
            or Datasets as sources.

    Raises:
        TitheError: If the spec has mistakes, or the study fails.
    """
    settings = Settings()
    submission = Submission.of(spec, upload=bool(settings.url), remote=bool(settings.url))
    client = Client() if settings.url else _LOCAL.client(settings)
    return _until_ended(client, lambda: client.send(submission))


def _until_ended(client: Client, begin: Callable[[], Study]) -> Result:
    study = begin()
    try:
        study = _follow_in_notebook(client, study) if _in_notebook() else follow(client, study.id)
    except KeyboardInterrupt:
        with suppress(TitheError):  # it ended in the same moment
            client.cancel(study.id)
        study = client.study(study.id)
        say(f"Stopped. `.resume()` on the result, or `tithe resume {study.id}`, carries on")
    if "tracking" in study.spec:
        _LOCAL.catch_up()
    result = Result(**dict(study))
    result._client = client
    if result.error:
        raise StudyError(result)
    return result


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _follow_in_notebook(client: Client, study: Study) -> Study:
    """One line that is updated in place, which needs no widgets."""
    output = sys.modules["IPython.display"].display({"text/plain": "starting"}, raw=True, display_id=True)
    for latest in client.follow(study.id):
        line, progress = progress_line(latest) if latest.active else latest.state, latest.progress
        bar = f'<progress max="{progress.trials_planned or 1}" value="{progress.trials_done}"></progress>'
        output.update({"text/plain": line, "text/html": f"{bar} {html.escape(line)}"}, raw=True)
    return latest


class _LocalService:
    """A controller and a Ray that last until the process ends, or its settings change."""

    def __init__(self) -> None:
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._running: tuple[Settings, Client] | None = None
        self._mirror: Mirror | None = None

    def client(self, settings: Settings) -> Client:
        from tithe.cli.local import private_client  # the server's imports, which a remote study does without

        settings = settings.model_copy(update={"home": settings.paths.root})
        with self._lock:
            if not self._running or self._running[0] != settings:
                self.stop()
                client, controller = self._stack.enter_context(private_client(settings, launching=True))
                self._running, self._mirror = (settings, client), controller.mirror
            return self._running[1]

    def catch_up(self) -> None:
        """Wait until MLflow has the studies that name it, unless it fails."""
        if self._mirror:
            self._mirror.catch_up()

    def stop(self) -> None:
        self._running = self._mirror = None
        self._stack.close()


_LOCAL = _LocalService()
atexit.register(_LOCAL.stop)

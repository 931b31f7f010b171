"""Brings one study's runs on a server up to date. The runs' own tags say how far they have got."""

import io
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tithe.records.studies import Study
from tithe.records.trials import Trial
from tithe.tracking.runs import PARENT, STATUSES, Run, runs_of
from tithe.tracking.server import Server, serves_artifacts

STUDY, KEY, DIGEST, LOGGED, EXPORTED = (
    f"tithe.{name}" for name in ("study", "key", "digest", "logged", "exported")
)
PARAMS = "params"  # their label, beside those of the metrics' groups
BATCH_SIZES = {"params": 100, "metrics": 800}  # a request may hold 1,000 entries, with its tags
EXPORT_FOLDER = "export"


@dataclass
class _Stored:
    id: str
    status: str
    tags: dict[str, str]
    artifacts: str

    @staticmethod
    def of(run: Any) -> "_Stored":
        info, tags = run["info"], {tag["key"]: tag.get("value", "") for tag in run["data"]["tags"]}
        return _Stored(info["run_id"], info["status"], tags, info["artifact_uri"])


class StudyRuns:
    """A study's runs, as they are on the server. After an error, that is unknown: make another."""

    def __init__(self, server: Server, experiment: str, study_id: str) -> None:
        self._server, self._experiment = server, server.experiment_id(experiment)
        self._runs: dict[str, _Stored] = {}
        found = map(_Stored.of, server.runs(self._experiment, f"tags.`{STUDY}` = '{study_id}'"))
        for run in sorted(
            (each for each in found if KEY in each.tags), key=lambda each: DIGEST not in each.tags
        ):
            if (
                self._runs.setdefault(run.tags[KEY], run) is not run
            ):  # a request that timed out got through late
                server.post("runs/delete", run_id=run.id)

    @property
    def page(self) -> str:
        """The parent run's place in MLflow's pages."""
        return f"#/experiments/{self._experiment}/runs/{self._runs[PARENT].id}"

    def update(self, study: Study, trials: Sequence[Trial], export: Callable[[], bytes] | None) -> None:
        """Write what has changed. The parent comes last, so that once it has ended, all is there."""
        wanted, shared = runs_of(study, trials), {STUDY: study.id, "mlflow.user": study.owner}
        parent = self._find(PARENT, wanted[PARENT], shared)
        shared["mlflow.parentRunId"] = parent.id
        for key in self._runs.keys() - wanted.keys():
            self._server.post("runs/delete", run_id=self._runs.pop(key).id)
        for key, run in wanted.items():
            if key != PARENT:
                self._write(self._find(key, run, shared), run)
        try:
            ending = str(wanted[PARENT].end)
            if export and serves_artifacts(parent.artifacts) and parent.tags.get(EXPORTED) != ending:
                self._server.replace_artifacts(f"{parent.artifacts}/{EXPORT_FOLDER}", _unzipped(export()))
                self._log(parent, tags={EXPORTED: ending})
        finally:  # a server that takes no files must not be left with a running parent
            self._write(parent, wanted[PARENT])

    def stop(self) -> None:
        """End the runs of a study that has been deleted."""
        for run in self._runs.values():
            if run.status in (STATUSES["queued"], STATUSES["running"]):
                self._server.post("runs/update", run_id=run.id, status=STATUSES["cancelled"], end_time=_now())

    def _find(self, key: str, run: Run, tags: dict[str, str]) -> _Stored:
        if key not in self._runs:
            created = self._server.post(
                "runs/create",
                experiment_id=self._experiment,
                run_name=run.name,
                user_id=tags["mlflow.user"],
                start_time=run.start or _now(),
                tags=_pairs(tags | {KEY: key}),
            )
            self._runs[key] = _Stored.of(created["run"])
        return self._runs[key]

    def _write(self, stored: _Stored, run: Run) -> None:
        if (stored.tags.get(DIGEST), stored.status) == (run.digest, run.status):
            return
        logged = stored.tags.get(LOGGED, "").split()
        points = [each for label, group in run.metrics.items() if label not in logged for each in group]
        tags = {key: text for key, text in run.tags.items() if text != stored.tags.get(key, "")}
        self._log(
            stored,
            params=[] if PARAMS in logged else _pairs(run.params),
            metrics=[each._asdict() for each in points],
            tags=tags | {LOGGED: " ".join([PARAMS, *run.metrics]), DIGEST: run.digest},
        )
        if run.end or run.status != stored.status:
            self._server.post("runs/update", run_id=stored.id, status=run.status, end_time=run.end)
            stored.status = run.status

    def _log(self, stored: _Stored, tags: dict[str, str], **entries: list[Any]) -> None:
        """The tags go with the last request, since they say what has been sent."""
        while any(len(each) > BATCH_SIZES[kind] for kind, each in entries.items()):
            batch = {kind: each[: BATCH_SIZES[kind]] for kind, each in entries.items()}
            entries = {kind: each[BATCH_SIZES[kind] :] for kind, each in entries.items()}
            self._server.post("runs/log-batch", run_id=stored.id, **batch)
        self._server.post("runs/log-batch", run_id=stored.id, tags=_pairs(tags), **entries)
        stored.tags |= tags


def _unzipped(archive: bytes) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        yield from ((name, files.read(name)) for name in files.namelist())


def _pairs(values: dict[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in values.items()]


def _now() -> int:
    return round(time.time() * 1000)

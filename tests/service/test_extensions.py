"""However an extension ends, the study keeps a result and a model that belong together."""

import io
import json
import time
import zipfile
from contextlib import suppress
from dataclasses import replace

import pytest
import torch

from tests.bench import Bench, results
from tests.processes import eventually, tithe
from tests.service.test_launcher import Scripted
from tithe.cli.views import study_report
from tithe.executors.cluster import JobState, Node
from tithe.executors.inline import run_jobs
from tithe.files import filling
from tithe.records.trials import Failure, Outcome
from tithe.reports.export import export_archive
from tithe.reports.labels import review_tables
from tithe.service.launcher import Launcher
from tithe.settings import Settings
from tithe.store.files import STORAGE_MARKER, Files
from tithe.store.names import LABEL_REVIEW
from tithe.store.studies import ConflictError
from tithe.store.writer import StudyWriter
from tithe.study.driver import Launch, run_study

SEARCH = {"algorithm": "hyperband", "trials": 2, "max_epochs": 1}
SECTIONS = {
    "model": "mlp",
    "search": SEARCH | {"space": {"lr": {"low": 0.01, "high": 0.1}, "layers": 0}},
    "final": {"top": 1, "epochs": 1},
    "limits": {"time": 1000},
}


def as_exported(model):
    files = dict(model)
    return files | review_tables(model[LABEL_REVIEW]) if files.pop(LABEL_REVIEW, None) else files


class Killed(BaseException):
    pass


class Rigged(Bench):
    """Its trials are real, but for their validation scores."""

    score = 0.5
    broken = ()

    def work(self, job):
        if job.phase in self.broken:
            return Outcome.failed(Failure.EXCEPTION, "NameError: name 'nn' is not defined")
        outcome = super().work(job)
        scored = [
            replace(each, metrics=each.metrics | {"accuracy": self.score}) for each in outcome.measurements
        ]
        return outcome.updated(measurements=scored)

    def steps(self, count):
        loop = self.launch()
        for _ in range(count):
            loop.record(job := loop.next_job(), self.work(job))
        return loop

    def study(self):
        return self.store.get(self.id)

    def exported(self, with_model=True):
        archive = zipfile.ZipFile(io.BytesIO(export_archive(self.store, self.files, self.id, with_model)))
        return {name: archive.read(name) for name in archive.namelist()}

    def model(self):
        return {path.name: path.read_bytes() for path in (self.folder / "model").iterdir()}

    def result(self):
        """It checks that the export, the model's folder and the store agree."""
        study, model, exported = self.study(), self.model(), self.exported()
        assert as_exported(model).items() <= exported.items()
        assert json.loads(model["model.json"])["config"]["lr"] == study.final.config["lr"]
        assert json.loads(exported["config.json"]) == study.final.config
        return study.state, study.best, study.final, model


@pytest.fixture(autouse=True)
def _untraced(monkeypatch):
    """Tracing takes most of a small study's time."""
    monkeypatch.setattr(torch.export, "export", None)


@pytest.fixture
def bench(engine, home):
    """It has succeeded, and what an extension finds will be better."""
    made = Rigged(engine, home, **SECTIONS)
    made.finish()
    made.score = 0.9
    return made


def launcher_round(bench, home, nodes, jobs=None):
    cluster = Scripted()
    cluster.alive, cluster.private, cluster.jobs = nodes, True, jobs or {}
    Launcher(bench.store, cluster, Settings(home=home.root), "test")._round()
    return cluster


@pytest.mark.parametrize("steps", [None, 0, 1, 3], ids=["queued", "starting", "searching", "before the test"])
def test_a_cancelled_extension_leaves_the_result_and_can_be_finished(bench, steps):
    before = bench.result()
    bench.resume(trials=2)
    assert bench.study().progress.phase == "starting"
    if steps is not None:
        bench.work(bench.steps(steps).next_job())
        assert bench.result()[1:] == before[1:]
    study = bench.store.cancel(bench.id)
    assert (bench.result(), study.fulfilled) == (before, False)
    assert "succeeded, but its extension was cancelled" in study_report(study)
    bench.resume(trials=2)
    study, _ = bench.finish()
    assert (study.fulfilled, study.status, study.progress.configurations) == (True, None, 4)
    assert bench.result()[2].validation_score == study.best.validation_score == 0.9
    assert {path.name for path in bench.folder.iterdir()} == {"model"}


@pytest.mark.parametrize("broken", [("search", "final"), ("final",)])
def test_an_extension_whose_code_is_broken_fails_and_is_begun_again(bench, engine, home, broken):
    before, bench.broken = bench.result(), broken
    bench.resume(trials=2)
    study, _ = bench.finish()
    assert (bench.result(), study.fulfilled, "NameError" in study.error) == (before, False, True)
    bench.broken = ()
    bench.resume()
    study, trials = bench.finish()
    twin = Rigged(engine, home, **SECTIONS)
    twin.finish()
    twin.score = 0.9
    twin.resume(trials=2)
    assert (study.fulfilled, study.error, results(trials)) == (True, None, results(twin.finish()[1]))


def test_an_extension_that_runs_out_of_time_leaves_the_result(bench):
    before = bench.result()
    bench.resume(trials=2, time=60)
    bench.steps(1)
    bench.store.requeue(bench.id, 2)
    study, _ = bench.finish(bench.launch(deadline=time.time()))
    assert (bench.result(), "limits.time ran out" in study.error) == (before, True)
    bench.resume(trials=2, time=60)
    study, _ = bench.finish()
    assert (study.fulfilled, study.plan["search"]["trials"], study.plan["limits"]["time"]) == (True, 4, 1060)


def test_trials_that_time_had_interrupted_are_not_lost_to_broken_code(engine, home):
    bench = Rigged(engine, home, **SECTIONS)
    bench.steps(1).next_job()
    bench.store.requeue(bench.id, 1)
    bench.finish(bench.launch(deadline=time.time()))
    before, bench.broken = bench.result(), ("search", "final")
    bench.resume(time=60)
    assert (bench.finish()[0].fulfilled, bench.result()) == (False, before)
    bench.broken = ()
    bench.resume()
    assert [trial.state for trial in bench.finish()[1]] == ["succeeded"] * 3


@pytest.mark.parametrize("cause", ["has changed", "rows.csv"])
def test_an_extension_that_finds_other_data_or_none_leaves_the_result(engine, home, tmp_path, cause):
    def write(shift):
        rows.write_text("x,label\n" + "".join(f"{n / 7 + shift:.3f},{'ab'[n % 2]}\n" for n in range(200)))

    rows = tmp_path / "rows.csv"
    write(0)
    bench = Rigged(engine, home, **SECTIONS, data=str(rows))
    bench.finish()
    before = bench.result()
    write(1000) if cause == "has changed" else rows.unlink()
    bench.resume(trials=2)
    bench.launch()
    bench.files.write(STORAGE_MARKER, b"")
    run_study(Launch(Settings(home=home.root), bench.study(), StudyWriter(engine, bench.id, 2), 0), run_jobs)
    assert (bench.result(), cause in bench.study().error) == (before, True)


@pytest.mark.parametrize("cause", ["needs 1 CPUs", "could not be installed", "was killed"])
def test_an_extension_that_cannot_run_leaves_the_result(either_engine, home, cause):
    bench = Rigged(either_engine, home, **SECTIONS)
    bench.finish()
    bench.store.forget_job("job")
    before = bench.result()
    bench.resume(trials=2)
    if cause == "was killed":
        bench.steps(1)
        Launcher(bench.store, Scripted(), Settings(home=home.root), "another")._round()
    elif cause == "needs 1 CPUs":
        launcher_round(bench, home, [Node(0, 0)])
    else:
        bench.launch()
        launcher_round(bench, home, [], {"job": JobState(True, "pip failed", True)})
    study = bench.study()
    assert (bench.result(), cause in study.error, study.fulfilled) == (before, True, False)


def test_a_cancelled_extensions_job_is_stopped_at_once(bench, home):
    bench.resume(trials=2)
    bench.launch()
    bench.store.cancel(bench.id)
    assert launcher_round(bench, home, [], {"job": JobState(False, "", False)}).jobs["job"].ended


@pytest.mark.parametrize("lives", range(12))
def test_a_kill_while_the_model_is_replaced_leaves_one_whole_model(bench, home, monkeypatch, lives):
    def mortal(action):
        def act(*arguments):
            if next(left, None) is None:
                raise Killed
            return action(*arguments)

        return act

    old, left = bench.result(), iter(range(lives))
    bench.resume(trials=2)
    loop = bench.steps(3)
    job = loop.next_job()
    with monkeypatch.context() as patch, suppress(Killed):
        for name in ("write", "delete", "delete_folder", "replace_folder"):
            patch.setattr(Files, name, mortal(getattr(Files, name)))
        patch.setattr(StudyWriter, "heartbeat", mortal(StudyWriter.heartbeat))
        loop.record(job, bench.work(job))
    study, exported = bench.store.cancel(bench.id), bench.exported()
    assert json.loads(exported["model.json"])["config"]["lr"] == study.final.config["lr"]
    assert (exported["weights.safetensors"] == old[3]["weights.safetensors"]) == (study.final == old[2])
    launcher_round(bench, home, [])
    assert as_exported(bench.model()).items() <= exported.items()
    assert (bench.result() == old) == (lives < 7)


def test_an_export_during_the_replacement_holds_one_model(bench, monkeypatch):
    bench.resume(trials=2)
    loop = bench.steps(3)
    pending, read = [(job := loop.next_job(), bench.work(job))], Files.read

    def read_and_replace(files, name):
        content = read(files, name)
        if name == "model/model.json" and pending:
            loop.record(*pending.pop())
        return content

    monkeypatch.setattr(Files, "read", read_and_replace)
    assert bench.exported().items() >= as_exported(bench.model()).items()


def test_a_model_that_is_worse_on_validation_replaces_none(engine, home):
    bench = Rigged(engine, home, **SECTIONS)
    bench.steps(1)
    bench.store.requeue(bench.id, 1)
    bench.finish(bench.launch(deadline=time.time()))
    before, bench.score = bench.result(), 0.1
    bench.resume(time=60)
    assert (bench.finish()[0].fulfilled, bench.result()[2:]) == (True, before[2:])


@pytest.mark.parametrize(("steps", "again", "added"), [(0, 1, 1), (0, 5, 5), (1, 5, 5), (1, 1, 3)])
def test_another_number_of_trials_takes_the_place_of_an_unfinished_one(bench, steps, again, added):
    bench.resume(trials=3)
    bench.work(bench.steps(steps).next_job())
    bench.store.cancel(bench.id)
    bench.resume(trials=again)
    study, _ = bench.finish()
    assert study.progress.configurations == study.plan["search"]["trials"] == 2 + added


@pytest.mark.parametrize("cause", ["final.top is 0", "cancelled", "files are missing"])
def test_an_export_without_a_model_is_refused_unless_none_is_asked_for(engine, home, cause):
    bench = Rigged(engine, home, **SECTIONS | {"final": {"top": int(cause != "final.top is 0"), "epochs": 1}})
    if cause == "cancelled":
        bench.steps(1)
        bench.store.cancel(bench.id)
    else:
        bench.finish()
        bench.files.delete("model/weights.safetensors")
    with pytest.raises(ConflictError, match=f"{cause}.*--no-model"):
        bench.exported()
    assert bench.exported(False).keys() == {"study.json", "config.json", "trials.csv", "report.html"}


@pytest.mark.parametrize("existed", [False, True])
def test_a_download_appears_whole_or_not_at_all(tmp_path, existed):
    folder = tmp_path / "winner"
    if existed:
        folder.mkdir()
    with suppress(OSError), filling(folder) as scratch:
        (scratch / "a").touch()
        (scratch / "no/b").touch()
    assert list(tmp_path.rglob("*")) == [folder] * existed
    with filling(folder) as scratch:
        (scratch / "a").touch()
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "a"]


LEAKY = """
import os, pathlib, torch

def build(config, data):
    if pathlib.Path({broken!r}).exists():
        os.environ["WORKERS_API_KEY"] = key = "q7Zr4x" + "9Kp2Lm"
        print("my key is", key)
        raise ConnectionError(f"{{key}} was refused by https://ann:{{key[::-1]}}@example.invalid")
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10))
"""


def test_a_failed_extension_on_ray_exits_with_1_keeps_the_model_and_leaks_nothing(service, tmp_path):
    (tmp_path / "leaky.py").write_text(LEAKY.format(broken=str(tmp_path / "broken")))
    spec = {"data": "digits", "model": "leaky:build", "code": str(tmp_path), "final": SECTIONS["final"]}
    spec["search"] = SEARCH | {"space": {"lr": {"low": 0.01, "high": 0.1}}}
    before, _ = service.run(spec | {"resources": {"parallel": 1, "gpus": 0}})
    (tmp_path / "broken").touch()
    finished = tithe(service.home, "resume", before.id, "--trials", 3, "--watch")
    assert (finished.returncode, "but its extension failed" in finished.stdout) == (1, True)
    assert service.client.study(before.id).final == before.final
    eventually(lambda: "my key is [secret]" in service.log(before.id), seconds=30)
    files = [*service.client.download(before.id, tmp_path / "out").iterdir()]
    assert tmp_path / "out/model.pt2" in files
    files += [*service.folder(before.id).glob("log/[0-9]*"), *service.home.root.glob("tithe.db*")]
    written = finished.stdout.encode() + b"".join(path.read_bytes() for path in files)
    assert (b"q7Zr4x9Kp2Lm" in written, b"mL2pK9x4rZ7q" in written) == (False, False)

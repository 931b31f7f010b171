"""`tithe.run` as users call it: from a notebook's kernel on its own Ray, and on a service."""

import os
import signal
import threading
import time
from pathlib import Path

import nbformat
import numpy as np
import pytest
import torch
from nbclient import NotebookClient
from torch.utils.data import TensorDataset

import tithe
from tests.processes import environment, eventually
from tests.specs import ROOT
from tithe.running import StudyError

AFTERWARDS = """
class Net(nn.Module):  # the same name, and another model
    def __init__(self, config, data):
        super().__init__()
        self.only = nn.Linear(data.shape[0], data.outputs)

    def forward(self, rows):
        return self.only(rows if rows.isfinite().all() else 0 * rows)  # which cannot be traced

search = {"space": {"lr": 0.1}, "max_epochs": 1}
again = tithe.run({"data": {"source": payments, "label": "fraud"}, "model": Net, "search": search})
again.export("untraced")
print(study.final.test_score > 3 * study.final.test_baseline, again.final.parameters)
print(len({each.dashboard.partition("#")[0] for each in (study, again)}))
"""


@pytest.mark.slow
def test_the_notebook_runs_and_a_redefined_class_is_taken_by_the_same_ray(home, tmp_path):
    notebook = nbformat.read(ROOT / "examples/notebook/rare_class.ipynb", as_version=4)
    notebook.cells[1].source += "\nROWS, TRIALS = 3000, 2"
    notebook.cells.append(nbformat.v4.new_code_cell(AFTERWARDS))
    NotebookClient(notebook, timeout=300).execute(cwd=str(tmp_path), env=environment(home))
    progress, result = notebook.cells[4].outputs
    assert "<progress" in progress.data["text/html"]
    assert "average precision" in result.data["text/plain"]
    assert "<iframe" in result.data["text/html"]
    assert notebook.cells[-1].outputs[-1].text.split()[-1] == "1"
    assert "True 42" in "".join(each.get("text", "") for each in notebook.cells[-1].outputs)
    for folder, file in [("winner", "model.pt2"), ("untraced", "builder.pickle")]:
        assert (tmp_path / folder / file).exists()
        assert tithe.load(tmp_path / folder).predict({f"x{column}": 0 for column in range(20)}).shape == (1,)


@pytest.fixture
def on_the_service(service, monkeypatch, tmp_path):
    monkeypatch.setenv("TITHE_URL", service.url)
    monkeypatch.setenv("TITHE_TOKEN", service.token)
    (code := tmp_path / "code").mkdir()
    monkeypatch.chdir(code)


@pytest.mark.usefixtures("on_the_service")
def test_a_closure_travels_once_and_ctrl_c_keeps_what_was_done(service, tmp_path):
    large, gate = np.arange(2**23), tmp_path / "gate"
    (tmp_path / "code/vocab.txt").write_text("7")

    class Best(dict):
        """A checkpoint holds one, though no module defines it."""

    def train(config, trial):
        trial.checkpoint(notes={"best": Best()})
        while config["x"] == 2 and not gate.exists():
            time.sleep(0.05)
        (trial.folder / "best.txt").write_text(Path("vocab.txt").read_text())
        return config["x"] + large[-1]

    def interrupt():
        eventually(lambda: any(each.name == "closure" and each.best for each in service.client.studies()))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    search = {"space": {"x": {"choices": range(1, 4)}}, "start": {"x": np.int64(0)}}
    spec = {
        "name": "closure",
        "train": train,
        "direction": "max",
        "search": search,
        "resources": {"parallel": 1},
    }
    stopped = tithe.run(spec)
    assert (stopped.state, stopped.trials()[0].succeeded) == ("cancelled", True)
    assert large.nbytes < (service.folder(stopped.id) / "objects.zip").stat().st_size < 1.1 * large.nbytes
    gate.touch()
    study = stopped.resume()
    assert (study.best.config, study.final.metrics) == ({"x": 3}, {"value": 2**23 + 2})
    assert (study.export(tmp_path / "winner") / "best.txt").read_text() == "7"


@pytest.mark.usefixtures("on_the_service")
def test_datasets_are_sources_and_a_failed_study_raises():
    sets = tuple(TensorDataset(torch.randn(200, 3), torch.arange(200) % 2) for _ in range(2))
    spec = {"data": sets, "train": lambda config, trial: {"rows": len(trial.dataset("train"))}}
    with pytest.raises(StudyError, match=r"val_acc.* it reported rows") as failure:
        tithe.run(spec | {"objective": "val_acc", "search": {"space": {"x": 1}}})
    assert failure.value.study.data.rows["test"] == 200


def test_a_function_that_cannot_travel_is_refused_with_the_cause():
    lock = threading.Lock()
    with pytest.raises(tithe.TitheError, match=r"train cannot be sent .* it uses lock, a lock"):
        tithe.run({"train": lambda config: lock.locked(), "direction": "min"})
    with pytest.raises(tithe.TitheError, match="a function that builds the model"):
        tithe.run({"data": "digits", "model": torch.nn.Linear(1, 1)})


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
@pytest.mark.usefixtures("on_the_service")
def test_trials_that_are_quicker_than_a_workers_start_still_get_both_workers():
    search = {"algorithm": "hyperband", "trials": 60, "space": {"x": {"low": 0.0, "high": 1.0}}}
    study = tithe.run({"train": lambda config: config["x"], "direction": "min", "search": search})
    assert len({trial.worker.pid for trial in study.trials()}) == 2

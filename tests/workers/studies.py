"""Small studies of the models in nets.py."""

import json

import numpy as np
import safetensors.torch
import torch

from tests.bench import Bench
from tithe.models.exported import data_info, load_pipeline

NETS = "tests.workers.nets"


def table(folder, task):
    """Two classes, or a number, that follow from four columns."""
    inputs = np.random.default_rng(0).normal(size=(400, 4))
    targets = inputs @ [1, -1, 2, 0]
    labels = (
        np.where(targets > 0, "yes", "no") if task == "classification" else (50 + 9 * targets).astype(str)
    )
    rows = np.column_stack([inputs.round(4).astype(str), labels])
    np.savetxt(folder / "rows.csv", rows, "%s", ",", header="a,b,c,d,label", comments="")
    return {"source": str(folder / "rows.csv"), "task": task}


def study_of(engine, home, net, space=None, **sections):
    """It has two rungs, so that a trial is promoted from its checkpoint."""
    space = {"lr": {"low": 0.03, "high": 0.05}, "batch_size": 16} | (space or {})
    search = {
        "algorithm": "hyperband",
        "trials": 2,
        "min_epochs": 2,
        "max_epochs": 4,
        "eta": 2,
        "space": space,
    }
    usual = {"search": search, "subset": {"fraction": 0.3}, "final": {"top": 1, "epochs": 3}}
    return Bench(engine, home, model=f"{NETS}:{net}" if net != "mlp" else net, **usual | sections)


def succeeded(bench, loop=None):
    study, trials = bench.finish(loop)
    assert (study.state, [trial.error for trial in trials if trial.error]) == ("succeeded", []), study.error
    return study


def refusal(bench):
    """The error of a study that was refused at its first job, with no trial failed."""
    study, trials = bench.finish()
    assert (study.state, len(bench.jobs)) == ("failed", 1)
    assert not any(trial.error or trial.training_seconds for trial in trials)
    return study.error


def exported_outputs(bench):
    """The export's outputs for the test rows, which must be the same for a row alone, and their labels."""
    folder, test = bench.folder / "model", bench.splits.test
    kept = json.loads((folder / "model.json").read_text())
    pipeline = load_pipeline(folder, kept, data_info(kept), safetensors.torch.load_file)
    raw = torch.from_numpy(test.examples.inputs[test.rows])
    with torch.no_grad():
        outputs = pipeline(raw)
        torch.testing.assert_close(pipeline(raw[:1]), outputs[:1], rtol=1e-3, atol=1e-3)
    return outputs, torch.from_numpy(test.labels)

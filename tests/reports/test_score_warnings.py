"""The baseline, and results that must not pass for good ones."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr

import tithe
from tests.bench import Bench
from tests.specs import spec_of
from tithe.cli.views import study_report
from tithe.data.dataset import DataInfo
from tithe.records.studies import Best, DataSummary, Summary
from tithe.reports.score_warnings import warning
from tithe.tasks.registry import task_of

SEARCH = {
    "space": {"lr": {"low": 0.02, "high": 0.1}, "hidden": 16},
    "trials": 3,
    "min_epochs": 3,
    "max_epochs": 3,
}


def correlation(outputs, labels):
    return spearmanr(outputs, labels).statistic


def study_of(engine, home, tmp_path, label, rows=1500, **sections):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 2)).round(3), columns=["a", "b"])
    table.assign(label=label(table.a, rng.normal(size=rows))).to_csv(tmp_path / "rows.csv", index=False)
    bench = Bench(engine, home, data=str(tmp_path / "rows.csv"), model="mlp", search=SEARCH, **sections)
    study, _ = bench.finish()
    assert study.state == "succeeded", study.error
    return study, bench


@pytest.mark.parametrize("objective", ["accuracy", "balanced-accuracy", "loss", "rmse", "mae"])
@pytest.mark.parametrize("learnable", [True, False])
def test_the_first_line_says_when_a_constant_guess_does_as_well(engine, home, tmp_path, objective, learnable):
    def label(a, noise):
        values = a if learnable else noise
        return values + 0.5 if objective in ("rmse", "mae") else values > 0.3

    study, bench = study_of(engine, home, tmp_path, label, objective=objective)
    labels = bench.splits.validation.labels
    share = labels.mean()
    expected = {
        "accuracy": lambda: 1 - share,
        "balanced-accuracy": lambda: 0.5,
        "loss": lambda: -share * np.log(share) - (1 - share) * np.log(1 - share),
        "rmse": labels.std,
        "mae": lambda: np.abs(labels - np.median(labels)).mean(),
    }
    assert study.baseline == pytest.approx(expected[objective](), rel=1e-4)
    first, *rest = study_report(study).splitlines()
    assert ("does not beat a constant guess" in first) != learnable
    assert any("baseline" in line for line in rest)


def test_an_objective_that_no_constant_has_leaves_the_baseline_out(engine, home, tmp_path):
    own = {"objective": f"{__name__}:correlation", "direction": "max"}
    study, _ = study_of(engine, home, tmp_path, lambda a, _: a * 1.5, **own)
    assert (study.baseline, study.warning) == (None, None)


def test_the_first_line_says_when_all_trials_tie(engine, home, tmp_path):
    own = {"objective": f"{__name__}:constant", "direction": "max"}
    study, _ = study_of(engine, home, tmp_path, lambda a, _: a > 0, **own)
    assert "all trials tie" in study_report(study).splitlines()[0]


def constant(outputs, labels):
    return 1.0


@pytest.mark.parametrize("selector", ["glister", "full"])
def test_by_default_the_winner_predicts_a_rare_class(engine, home, tmp_path, selector):
    def label(a, noise):
        return np.where(a + 2 * noise > 4.3, "fraud", "fine")

    study, bench = study_of(engine, home, tmp_path, label, rows=3000, subset={"selector": selector})
    test = bench.splits.test
    predicted = tithe.load(bench.folder / "model").predict(test.examples.inputs[test.rows]) == "fraud"
    assert study.plan["objective"] == "balanced-accuracy"
    assert predicted[test.labels == 1].mean() > 0.5 > predicted[test.labels == 0].mean()


@pytest.mark.parametrize("objective", ["roc-auc", "average-precision", "f1", "macro-f1"])
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.97, 0.03)])
def test_luck_seldom_passes_for_a_result_and_a_real_signal_does(objective, shares):
    rng, task = np.random.default_rng(0), task_of(DataInfo((1,), 2), objective)
    labels = torch.from_numpy(np.repeat([0, 1], (600 * np.array(shares)).astype(int)))
    counts = np.bincount(labels).tolist()
    data = DataSummary(rows={"validation": 600}, classes=["0", "1"], class_rows=counts, fingerprint="")

    def score(margins):
        logits = torch.tensor(np.column_stack([np.zeros(600), margins]))
        return task.tuned(logits, labels).metrics(logits, labels)[objective]

    def passes(signal):
        found = score(signal * labels.numpy() + rng.normal(size=600))
        best = Best.model_construct(validation_score=found)
        return not warning(Summary(best=best, baseline=baseline, data=data), [], spec)

    spec, baseline = spec_of(objective=objective), score(np.zeros(600))
    assert (np.mean([passes(0) for _ in range(30)]) <= 0.15, passes(2)) == (True, True)

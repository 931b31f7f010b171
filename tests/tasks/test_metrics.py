import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as reference

import tithe
from tests.workers.studies import refusal, study_of, succeeded, table
from tithe.data.dataset import DataInfo
from tithe.data.labels import positive_class
from tithe.tasks.registry import task_of
from tithe.tasks.threshold import best_threshold


def noisy(classes, rows=300):
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) ** 3 * classes).astype(np.int64)
    return torch.from_numpy(np.eye(classes)[labels] + rng.normal(size=(rows, classes))), torch.tensor(labels)


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_have_scikit_learns_metrics_for_the_positive_one(positive):
    logits, labels = noisy(2)
    found = task_of(DataInfo((1,), 2, positive=positive), threshold=0.3).metrics(logits, labels)
    truth, chances = labels == positive, logits.softmax(1)[:, positive]
    assert found == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, chances > 0.3),
            "balanced-accuracy": reference.balanced_accuracy_score(truth, chances > 0.3),
            "f1": reference.f1_score(truth, chances > 0.3),
            "macro-f1": reference.f1_score(truth, chances > 0.3, average="macro"),
            "roc-auc": reference.roc_auc_score(truth, chances),
            "average-precision": reference.average_precision_score(truth, chances),
        }
    )


def test_more_classes_and_regressions_have_scikit_learns_metrics():
    logits, labels = noisy(4)
    found = task_of(DataInfo((1,), 4), "roc-auc").metrics(logits, labels)
    assert found["macro-f1"] == pytest.approx(reference.f1_score(labels, logits.argmax(1), average="macro"))
    assert found["roc-auc"] == pytest.approx(
        reference.roc_auc_score(labels, logits.softmax(1), multi_class="ovr")
    )
    found = task_of(DataInfo((1,), 1, task="regression")).metrics(logits[:, 0], logits[:, 1])
    assert found["r2"] == pytest.approx(reference.r2_score(logits[:, 1], logits[:, 0]))


@pytest.mark.parametrize(
    ("objective", "metric"),
    [
        ("average-precision", reference.f1_score),
        ("macro-f1", lambda *pair: reference.f1_score(*pair, average="macro")),
        ("accuracy", reference.accuracy_score),
        ("balanced-accuracy", reference.balanced_accuracy_score),
    ],
)
def test_no_threshold_beats_the_chosen_one(objective, metric):
    logits, labels = noisy(2)
    chances, truth = (logits[:, 1] - logits[:, 0] + 4).sigmoid().numpy().round(2), labels.numpy() == 1
    best = max(metric(truth, chances > each) for each in np.unique(chances))
    assert metric(truth, chances > best_threshold(chances, truth, objective)) == pytest.approx(best)


def test_luck_does_not_move_an_accuracys_threshold():
    rng = np.random.default_rng(0)
    chances = rng.random(200)
    assert best_threshold(chances, rng.random(200) < chances, "accuracy") == 0.5


@pytest.mark.parametrize(
    ("names", "positive"), [(("No", "Yes"), 1), ((0, 1), 1), (("pos", "neg"), 0), (("fraud", "ok"), 0)]
)
def test_the_positive_class_is_the_one_named_so_or_the_rarer(names, positive):
    assert positive_class(names, np.array([0, 1, 1, 1])) == positive


def test_the_winners_threshold_comes_from_validation_and_serves_its_test_scores_and_export(
    engine, home, tmp_path
):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 3)).round(4), columns=list("abc"))
    frame["label"] = np.where(frame.a + frame.b + rng.normal(size=1500) > 2.5, "fraud", "ok")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    bench = study_of(engine, home, "mlp", data=str(tmp_path / "rows.csv"), objective="average precision")
    study, model = succeeded(bench), tithe.load(bench.folder / "model")
    validation, test = (frame.iloc[each.rows] for each in (bench.splits.validation, bench.splits.test))
    assert model.positive == "fraud"
    chosen = best_threshold(model.probabilities(validation)[:, 0], validation.label.values == "fraud", "f1")
    assert model.threshold == study.final.test_metrics["threshold"] == pytest.approx(chosen, abs=1e-4)
    assert abs(chosen - 0.5) > 0.05
    f1 = reference.f1_score(test.label, model.predict(test), pos_label="fraud")
    assert study.final.test_metrics["f1"] == pytest.approx(f1)
    assert study.final.test_baseline == pytest.approx((test.label == "fraud").mean())
    assert (study.warning, study.best.metrics.keys() >= {"roc-auc", "f1", "macro-f1"}) == (None, True)


def test_r2_is_maximised_from_a_baseline_of_zero(engine, home, tmp_path):
    data = table(tmp_path, "regression")
    study = succeeded(study_of(engine, home, "mlp", {"lr": 0.01}, data=data, objective="r2"))
    assert (study.baseline, study.final.test_score > 0.9) == (pytest.approx(0, abs=1e-6), True)


def test_f1_of_many_classes_is_refused(engine, home):
    assert "macro-f1" in refusal(study_of(engine, home, "mlp", objective="f1"))


def test_the_metrics_do_without_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.metrics", None)
    assert "f1" in task_of(DataInfo((1,), 2)).metrics(*noisy(2))

"""Whole studies on dicts, tuples and tensor targets, with GLISTER, down to what their exports predict."""

import pytest
import torch
from sklearn import metrics

import tithe
from tests.bench import Bench
from tests.synthetic import same_weights, through_a_file
from tests.workers import structured
from tests.workers.studies import refusal, succeeded
from tithe.data.device import DeviceData
from tithe.errors import TitheError
from tithe.selectors.baselines import Full
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

HERE = structured.__name__


def study_of(engine, home, source, model, space=None, **sections):
    space = {"optimizer": "adam", "lr": {"low": 0.049, "high": 0.05}, "batch_size": 16} | (space or {})
    search = {"space": space, "trials": 1, "min_epochs": 2, "max_epochs": 2}
    usual = {
        "search": search,
        "subset": {"selector": "glister", "fraction": 0.3},
        "final": {"top": 1, "epochs": 6},
    }
    model = model if model == "mlp" else f"{HERE}:{model}"
    return Bench(engine, home, data=f"{HERE}:{source}", model=model, **usual | sections)


def finished(engine, home, source, model, task):
    """The result, the export, and the test rows."""
    study = succeeded(bench := study_of(engine, home, source, model))
    assert (study.plan["data"]["task"], study.plan["subset"]["selector"], study.warning) == (
        task,
        "glister",
        None,
    )
    assert bench.store.all_trials(bench.id)[0].phase == "search"
    dataset = getattr(structured, source)()
    return (
        study,
        tithe.load(bench.folder / "model"),
        [dataset[row] for row in bench.splits.test.rows.tolist()],
    )


@pytest.mark.parametrize(("source", "model"), [("encodings", "Nested"), ("triples", "Pooled")])
def test_rows_of_several_inputs_and_any_length_are_learnt(engine, home, source, model):
    study, export, rows = finished(engine, home, source, model, "classification")
    inputs, labels = zip(
        *((row[:2], row[2]) if source == "triples" else (row, row["label"]) for row in rows), strict=True
    )
    assert study.final.test_score == pytest.approx((export.predict(inputs) == labels).mean())
    assert study.final.test_score > 0.85
    assert isinstance(export.pipeline, torch.fx.GraphModule) == (
        source == "triples"
    )  # strings cannot be traced
    with pytest.raises(TitheError, match="input 0 must be a"):
        export.predict([{"ids": [3]}])


def test_several_labels_are_learnt(engine, home):
    study, export, rows = finished(engine, home, "tags", "mlp", "multi-label")
    inputs, truth = map(torch.stack, zip(*rows, strict=True))
    found, given = study.final.test_metrics, export.predict(inputs)
    assert found["f1"] == pytest.approx(metrics.f1_score(truth, given, average="micro"))
    assert found["macro-f1"] == pytest.approx(metrics.f1_score(truth, given, average="macro"))
    assert study.final.test_score == pytest.approx(
        metrics.average_precision_score(truth, export.probabilities(inputs)), abs=0.02
    )
    assert study.final.test_score > 0.9


def test_several_values_are_learnt_whatever_their_units(engine, home):
    study, export, rows = finished(engine, home, "amounts", "mlp", "multi-output")
    inputs, truth = map(torch.stack, zip(*rows, strict=True))
    assert study.final.test_metrics["r2"] == pytest.approx(
        metrics.r2_score(truth, export.predict(inputs)), abs=1e-4
    )
    assert study.final.test_metrics["r2"] > 0.9


def test_a_mask_is_learnt_through_one_sigmoid(engine, home):
    study, export, rows = finished(engine, home, "masks", "segmenter", "per-pixel")
    inputs, truth = map(torch.stack, zip(*rows, strict=True))
    iou = metrics.jaccard_score(truth.flatten(), export.predict(inputs).flatten(), average="macro")
    assert study.final.test_score == pytest.approx(iou)
    assert iou > 0.85
    assert study.final.test_baseline == pytest.approx((1 - truth.mean()) / 2)


@pytest.mark.parametrize("source", ["tagged", "tagged_pairs"])
def test_tokens_are_tagged_but_for_the_ignored(engine, home, source):
    study, export, _ = finished(engine, home, source, "Tagger", "per-token")
    assert study.final.test_metrics["accuracy"] == 1
    rows = [[3, 4, 5], [7]]
    given = export.predict([{"ids": row} for row in rows] if source == "tagged" else rows)
    assert [each.tolist() for each in given] == [[0, 1, 2], [1]]


def test_labels_that_repeat_the_input_stand_for_the_next_tokens(engine, home):
    study, export, _ = finished(engine, home, "counting", "Tagger", "per-token")
    assert study.final.test_metrics["accuracy"] == 1
    assert export.predict({"ids": [3, 4], "noise": [0.0] * 4}).tolist() == [[4, 5]]


def test_a_models_own_loss_is_the_one_that_is_minimised(engine, home):
    study = succeeded(study_of(engine, home, "dicts", "Contrary", objective="loss"))
    assert (study.final.test_metrics["accuracy"] < 0.2, study.final.test_score < 0.4) == (True, True)


def test_a_loss_hook_may_read_a_searched_key(engine, home):
    hooks, space = {"loss": f"{HERE}:scaled_loss"}, {"scale": {"low": 1e-5, "high": 2e-5}}
    bench = study_of(engine, home, "dicts", "Pooled", space, hooks=hooks, final={"top": 0})
    assert succeeded(bench).best.validation_loss < 1e-4


def test_a_model_that_sees_the_padding_is_refused(engine, home):
    assert "depends on how far the row is padded" in refusal(study_of(engine, home, "dicts", "Unmasked"))


def test_without_a_last_layer_subsets_are_random_unless_one_was_named(engine, home):
    study = succeeded(study_of(engine, home, "dicts", "Headless", final={"top": 0}))
    assert (study.plan["subset"]["selector"], study.plan["subset"]["fraction"]) == ("random", 0.3)
    study, _ = study_of(engine, home, "dicts", "Headless", last_layer="head").finish()
    assert "last_layer: head did not run" in study.error


@pytest.mark.parametrize(
    ("loop", "selector"), [("own_loop", "glister"), ("loop_with_a_further_input", "random")]
)
def test_a_loop_of_the_users_takes_dicts_and_subsets_of_them(engine, home, loop, selector):
    search = {"space": {"lr": {"low": 0.04, "high": 0.05}}, "trials": 1, "min_epochs": 6, "max_epochs": 6}
    own = {"train": f"{HERE}:{loop}", "objective": "train_loss", "search": search, "final": {"top": 0}}
    study = succeeded(study_of(engine, home, "tagged", "Tagger", **own))
    assert (study.plan["subset"]["selector"], study.best.validation_score < 0.3) == (selector, True)


def test_random_transforms_run_afresh_and_a_continued_run_equals_an_unbroken_one(engine, home):
    data = DeviceData(study_of(engine, home, "Noisy", "mlp").splits, torch.device("cpu"))
    whole, first, rest = (
        Training.of(Recipe("mlp", {"batch_size": 16}, Full(), 3, 0), data) for _ in range(3)
    )
    first.train_until(1.5)
    structured.Noisy.given.clear()
    whole.train_until(3)
    assert len(set(structured.Noisy.given)) == len(structured.Noisy.given) >= 3 * len(data.train)
    rest.trial.load_state_dict(through_a_file(first.trial.state_dict()))
    rest.train_until(3)
    assert same_weights(whole.model, rest.model)


def test_a_function_that_gives_other_rows_to_a_worker_is_refused(engine, home, monkeypatch):
    bench, rows = study_of(engine, home, "dicts", "Pooled"), structured.dicts()
    monkeypatch.setattr(structured, "dicts", lambda: rows[::-1])
    assert "gave other rows when it was called again" in bench.finish()[1][0].error

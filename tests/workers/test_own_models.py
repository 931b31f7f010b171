"""Users' models, hooks and objectives, and the model that they take away."""

import csv
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

import tithe
from tests.bench import Bench
from tests.data_files import write_folder
from tests.specs import problems_of
from tests.synthetic import pattern_data, patterns
from tithe.errors import TitheError
from tithe.reports.export import export_archive
from tithe.selectors.glister import Glister
from tithe.workers.hooks import Hooks
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training

BUDGET = {"trials": 3, "min_epochs": 2, "max_epochs": 6}
RATES = {"lr": {"low": 0.01, "high": 0.05}, "batch_size": 16}
FINAL = {"top": 1, "epochs": 6}


def exported(bench, folder):
    study, trials = bench.finish()
    assert study.state == "succeeded", study.error
    zipfile.ZipFile(io.BytesIO(export_archive(bench.store, bench.files, study.id))).extractall(folder)
    return study, trials


def houses(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"area": rng.uniform(30, 200, rows), "town": rng.choice(["Ayr", "Ely", "Rye"], rows)}
    )
    table["price"] = 1000 * table.area + 90_000 * (table.town == "Ely") + rng.normal(0, 3000, rows)
    table.loc[::50, "area"] = None
    return table


def test_a_regression_on_a_table_is_reproduced_by_the_export_with_and_without_tithe(engine, home, tmp_path):
    houses(600, 0).to_csv(tmp_path / "houses.csv", index=False)
    (test := houses(99, 1)).to_csv(tmp_path / "later.csv", index=False, sep=";", decimal=",")
    data = {"source": str(tmp_path / "houses.csv"), "test": str(tmp_path / "later.csv"), "label": "price"}
    bench = Bench(
        engine, home, data=data, model="mlp", search=BUDGET | {"space": RATES | {"hidden": 32}}, final=FINAL
    )
    study, trials = exported(bench, tmp_path / "out")
    assert (study.plan["objective"], study.final.test_accuracy) == ("rmse", None)
    assert study.final.test_score < test.price.std() / 4
    assert study.best.validation_score == min(
        trial.validation_score for trial in trials[:-1] if trial.epochs == 6
    )

    model = tithe.load(tmp_path / "out")
    for raw in (test, tmp_path / "later.csv", test.to_dict("records")):
        assert np.sqrt(np.mean((model.predict(raw) - test.price) ** 2)) == pytest.approx(
            study.final.test_score, 1e-4
        )
    with pytest.raises(TitheError, match="no column 'town'"):
        model.predict({"area": 50})

    np.save(tmp_path / "raw.npy", np.concatenate(list(model.encode(test))))
    script = "import sys; sys.modules['tithe'] = None; import numpy, torch; "
    script += (
        "print(torch.export.load('out/model.pt2').module()(torch.tensor(numpy.load('raw.npy'))).tolist())"
    )
    alone = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    np.testing.assert_allclose(alone, model.predict(test), rtol=1e-5)


def test_an_image_classifier_predicts_class_names_from_files(engine, home, tmp_path):
    for seed, part in enumerate(["train", "test"]):
        write_folder(tmp_path / "photos" / part, patterns(100, channels=1, seed=seed))
    data = {"source": str(tmp_path / "photos"), "normalise": "imagenet"}
    bench = Bench(
        engine, home, data=data, model="user_models:Wrapped", search=BUDGET | {"space": RATES}, final=FINAL
    )
    study, _ = exported(bench, tmp_path / "out")
    model, files = tithe.load(tmp_path / "out"), sorted(tmp_path.glob("photos/test/*/*"))
    assert (
        np.mean(model.predict(files) == [path.parent.name for path in files])
        == study.final.test_accuracy
        > 0.5
    )
    assert model.probabilities(files[0]).shape == (1, 4)


def test_a_model_that_cannot_be_traced_is_still_kept(engine, home, tmp_path):
    bench = Bench(engine, home, model="user_models:Branching", search={"space": {"lr": 0.05}}, final=FINAL)
    study, _ = exported(bench, tmp_path / "out")
    assert json.loads((tmp_path / "out/model.json").read_text())["no_program"]
    test = bench.splits.test
    predicted = tithe.load(tmp_path / "out").predict(test.examples.inputs[test.rows])
    assert np.mean(predicted == test.labels) == study.final.test_accuracy


def test_hooks_and_an_own_objective_are_used_and_text_stays_text_in_the_csv(engine, home, tmp_path):
    hooks = {name: f"user_models:{name}" for name in ("optimizer", "schedule", "loss")}
    space = {"optimizer": "rmsprop", "lr": {"choices": [1e-9, 0.01]}, "note": "=1+1"}
    sections = {"hooks": hooks, "objective": "user_models:mistakes", "direction": "min", "final": FINAL}
    bench = Bench(
        engine, home, model="user_models:Viewing", search={"max_epochs": 3, "space": space}, **sections
    )
    study, trials = exported(bench, tmp_path / "out")
    assert study.final.config["lr"] == 0.01
    assert study.final.test_score == pytest.approx(359 * (1 - study.final.test_accuracy))
    assert all(trial.validation_loss > 100 for trial in trials)
    with (tmp_path / "out/trials.csv").open(encoding="utf-8-sig") as file:
        assert [row["config.note"] for row in csv.DictReader(file)] == ["'=1+1"] * len(trials)


def test_a_schedule_hook_scales_the_rate():
    def moved(factor):
        training = Training.of(
            Recipe("mlp", {}, Glister(), 1, 0, hooks=Hooks(schedule=lambda *_: factor)), pattern_data()
        )
        before = torch.nn.utils.parameters_to_vector(training.model.parameters())
        training.train_until(1)
        return (torch.nn.utils.parameters_to_vector(training.model.parameters()) - before).norm().item()

    assert moved(2) == pytest.approx(2 * moved(1), rel=1e-3)


def test_balanced_accuracy_is_the_mean_recall():
    scoring = Training.of(Recipe("mlp", {}, Glister(), 1, 0), pattern_data()).device_model.scoring
    scores = scoring.scores(torch.eye(4)[[0, 0, 0, 0]], torch.tensor([0, 0, 0, 2]))
    assert (scores.accuracy, scores.of("balanced-accuracy")) == (0.75, 0.5)


@pytest.mark.parametrize(("model", "layer", "classes"), [("without_linear", "0", 4), ("one_logit", None, 2)])
def test_glister_reads_a_named_last_layer_or_a_single_logit(model, layer, classes):
    data, config = pattern_data(classes=classes), {"batch_size": 16, "lr": 0.2}
    training = Training.of(
        Recipe(f"tests.user_models:{model}", config, Glister(0.3), 8, 0, hooks=Hooks(last_layer=layer)), data
    )
    training.train_until(8)
    assert training.device_model.evaluate(data.validation).accuracy > 1.3 / classes


def test_a_wrong_last_layer_is_named_with_the_right_ones():
    recipe = Recipe("mlp", {}, Glister(), 2, 0, hooks=Hooks(last_layer="head"))
    with pytest.raises(TitheError, match="has no head; its last layers are 1, 4, 7"):
        Training.of(recipe, pattern_data()).train_until(2)


def test_starting_configurations_go_first_and_appear_beside_the_winner(engine, home):
    search = BUDGET | {"space": RATES, "start": [{"lr": 1e-5}]}
    study, trials = Bench(engine, home, model="mlp", search=search, final=FINAL | {"top": 2}).finish()
    assert (trials[0].origin, trials[0].config["lr"], trials[0].config["batch_size"]) == ("start", 1e-5, 16)
    (start,) = study.starts
    assert (start.phase, start.epochs) == ("final", study.final.epochs)
    assert start.validation_score < study.final.validation_score
    assert study.progress.trials_done == study.progress.trials_planned


@pytest.mark.parametrize(
    ("text", "path", "cause"),
    [
        ("objective: f2", "objective", "neither built in"),
        ("objective: m:f1", "direction", "must be max or min"),
        ("packages: [--index-url x]", "packages.0", "pip requirement"),
        ("packages: ['a @ https://me:pw@example.org/a.zip']", "packages.0", "credentials"),
        ("hooks: {loss: focal}", "hooks.loss", "module:function"),
        ("search: {start: [{lr: -1}]}", "search.start.0.lr", "above 0"),
    ],
)
def test_mistakes_in_these_keys_are_named(text, path, cause):
    assert cause in problems_of(f"data: digits\nmodel: cnn\n{text}")[path]

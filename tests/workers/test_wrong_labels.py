import base64
import csv
import io
import json
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn.functional import cross_entropy, one_hot
from torch.utils.data import DataLoader, Subset, TensorDataset

from tests.bench import Bench
from tests.synthetic import make_splits, patterns, same_weights, through_a_file
from tithe.data.device import DeviceData
from tithe.records.trials import Outcome
from tithe.reports.export import export_archive
from tithe.reports.labels import shown_review
from tithe.selectors.baselines import Full, Random
from tithe.selectors.glister import Glister
from tithe.workers.dataset_review import review_dataset
from tithe.workers.job_setup import recipe_for
from tithe.workers.label_noise import LabelNoise
from tithe.workers.recipe import Recipe
from tithe.workers.row_predictions import RowPredictions
from tithe.workers.trainables.training import Training

NAMES = np.array(["=a", "b", "c", "d"])
SEARCH = {"trials": 3, "max_epochs": 16, "space": {"lr": {"low": 2e-3, "high": 4e-3}, "optimizer": "adam"}}


def blobs(rows, seed, wrong=0.0):
    """Four classes that a network can tell apart, in enough columns for it to learn each row by heart."""
    rng = np.random.default_rng(seed)
    true = rng.integers(4, size=rows)
    inputs = rng.normal(size=(rows, 40)).astype(np.float32)
    inputs[:, :4] += 3.5 * np.eye(4)[true]
    return inputs, np.where(rng.random(rows) < wrong, (true + rng.integers(1, 4, rows)) % 4, true), true


def table(path, rows, seed, wrong=0.0):
    inputs, labels, true = blobs(rows, seed, wrong)
    header = ",".join([*(f"x{each}" for each in range(40)), "label"])
    cells = np.column_stack([inputs.round(3).astype(str), NAMES[labels]])
    np.savetxt(path, cells, "%s", ",", header=header, comments="")
    return str(path), labels, true


def exported(bench, name):
    with zipfile.ZipFile(io.BytesIO(export_archive(bench.store, bench.files, bench.id))) as archive:
        assert "label-review.json" not in archive.namelist()
        return list(csv.DictReader(io.StringIO(archive.read(name).decode("utf-8-sig"))))


@pytest.mark.parametrize("trusted", [True, False])
def test_wrong_labels_are_found_corrected_for_and_listed(engine, home, tmp_path, trusted):
    source, labels, true = table(tmp_path / "rows.csv", 3000, 0, wrong=0.4)
    data = {"source": source, "test": table(tmp_path / "test.csv", 1000, 1)[0]}
    data |= {"validation": table(tmp_path / "clean.csv", 800, 2)[0]} if trusted else {}
    bench = Bench(engine, home, data=data, model="mlp", search=SEARCH, subset={}, final={})
    study, trials = bench.finish()
    plain, corrected = (trial for trial in trials if trial.phase == "final")
    assert (plain.corrected_for, plain.config) == (None, corrected.config)
    assert 0.25 < corrected.corrected_for == study.wrong_labels < 0.55
    assert corrected.validation_score > plain.validation_score + 0.05
    assert study.final.validation_score == max(trial.validation_score for trial in trials)
    assert study.final.test_accuracy > 0.88
    assert study.selector.name == study.plan["subset"]["selector"] == ("glister" if trusted else "random")

    suspects = exported(bench, "suspects.csv")
    rows, scores = ([kind(each[key]) for each in suspects] for kind, key in ((int, "row"), (float, "score")))
    assert list(suspects[0]) == ["row", "file", "label", "suggested", "score"]
    assert scores == sorted(scores, reverse=True)
    assert [each["label"] for each in suspects] == [NAMES[each].replace("=", "'=") for each in labels[rows]]
    assert np.mean(labels[rows[:500]] != true[rows[:500]]) > 0.98
    assert (
        np.mean([each["suggested"].lstrip("'") for each in suspects[:500]] == NAMES[true[rows[:500]]]) > 0.9
    )
    assert np.isin(np.flatnonzero(labels != true), rows).mean() > 0.9


@pytest.mark.parametrize(
    "sections",
    [
        {"search": SEARCH, "subset": {"selector": "full"}},
        {"search": {"max_epochs": 16, "space": {"lr": 3e-3, "optimizer": "adam"}}},
    ],
    ids=["no subsets", "no search"],
)
def test_wrong_labels_are_corrected_for_in_any_kind_of_study(engine, home, tmp_path, sections):
    source = table(tmp_path / "rows.csv", 3000, 0, wrong=0.4)[0]
    data = {"source": source, "test": table(tmp_path / "test.csv", 1000, 1)[0]}
    study, trials = Bench(engine, home, data=data, model="mlp", **sections).finish()
    assert [trial.corrected_for for trial in trials if trial.phase == "final"] == [None, study.wrong_labels]
    assert 0.25 < study.wrong_labels < 0.6
    assert study.final.test_accuracy > 0.88


@pytest.mark.parametrize("trusted", [True, False])
def test_clean_labels_cost_no_second_finalist_and_no_glister(engine, home, tmp_path, trusted):
    data = {"source": table(tmp_path / "rows.csv", 1500, 0)[0]}
    data |= {"validation": table(tmp_path / "clean.csv", 800, 2)[0]} if trusted else {}
    bench = Bench(
        engine, home, data=data, model="mlp", search=SEARCH | {"max_epochs": 6}, subset={}, final={}
    )
    study, trials = bench.finish()
    assert [trial.corrected_for for trial in trials if trial.phase == "final"] == [None]
    assert (study.wrong_labels, study.selector.name) == (0, "random")
    assert ("first trials" in study.selector.reason) == trusted
    assert len(exported(bench, "suspects.csv")) < 100


def test_once_glister_has_found_nothing_only_the_longest_runs_check(engine, home, tmp_path):
    data = {
        "source": table(tmp_path / "rows.csv", 800, 0)[0],
        "validation": table(tmp_path / "v.csv", 400, 2)[0],
    }
    search = SEARCH | {"algorithm": "hyperband", "trials": 9, "min_epochs": 2, "max_epochs": 6}
    bench = Bench(engine, home, data=data, model="mlp", search=search, final={"top": 0})
    bench.finish()
    selectors = [(job.epochs, type(recipe_for(bench.spec, job, None).selector)) for job in bench.jobs]
    assert (set(selectors[:3]), set(selectors[3:])) == ({(2, Glister)}, {(2, Random), (6, Glister)})


def test_images_are_shown_and_rare_and_confused_classes_named(engine, home, tmp_path):
    images = patterns(1200)
    kept = (images.labels != 3) | (np.arange(1200) < 150)
    labels = np.where((images.labels == 0) & (np.arange(1200) % 3 == 0), 1, images.labels)
    np.savez(tmp_path / "images.npz", x=images.inputs[kept], y=labels[kept])
    search = {"max_epochs": 2, "space": {"lr": 0.01}}
    bench = Bench(engine, home, data=str(tmp_path / "images.npz"), model="mlp", search=search, final={})
    review = shown_review(bench.files, bench.finish()[0])
    first = review.suspects[0]
    picture = Image.open(io.BytesIO(base64.b64decode(first.picture.partition(",")[2])))
    assert np.array_equal(picture, images.inputs[kept][first.row])
    assert [each.name for each in review.classes if each.rare] == [3]
    assert (review.classes[1].confused_with, review.classes[2].confused_with) == (0, None)
    assert exported(bench, "classes.csv")[3]["rare"] == "True"


class TwoViews(torch.nn.Linear):
    def __init__(self, config, data):
        super().__init__(64, data.classes)
        self.joined = {
            "dict": lambda *views: dict(enumerate(views)),
            "stack": lambda *views: torch.stack(views),
        }[config["as"]]

    def forward(self, images):
        logits = super().forward(images.flatten(1))
        return self.joined(logits, logits / 2) if self.training else logits


def loss_of_views(returned, labels):
    views = [returned] if getattr(returned, "ndim", 0) == 2 else [returned[0], returned[1]]
    return sum(cross_entropy(each, labels) for each in views)


@pytest.mark.parametrize("form", ["dict", "stack"])
def test_a_model_may_return_whatever_its_own_loss_takes_in_training(engine, home, form):
    sections = {"model": f"{__name__}:TwoViews", "hooks": {"loss": f"{__name__}:loss_of_views"}}
    bench = Bench(engine, home, search={"max_epochs": 2, "space": {"as": form}}, **sections)
    assert bench.finish()[0].final.test_accuracy > 0.8
    assert len(exported(bench, "suspects.csv")) >= 20


def own_loop(config, trial):
    rows = Subset(TensorDataset(*map(torch.from_numpy, blobs(1500, 0, wrong=0.2)[:2])), range(500, 1500))
    model = torch.nn.Linear(40, 4)
    optimizer = torch.optim.SGD(model.parameters(), config["lr"])
    loader = DataLoader(rows, 50, sampler=trial.sampler(rows, model))
    for _ in trial.epochs():
        for inputs, labels in loader:
            optimizer.zero_grad()
            (loss := cross_entropy(model(inputs), labels)).backward()
            optimizer.step()
        trial.report(loss=loss)


def test_an_own_loop_that_gives_its_sampler_a_model_gets_suspects(engine, home):
    sections = {"data": None, "model": None, "objective": "loss", "final": {}}
    search = {"max_epochs": 4, "space": {"lr": 0.1}}
    bench = Bench(engine, home, train=f"{__name__}:own_loop", search=search, **sections)
    bench.finish()
    _, labels, true = blobs(1500, 0, wrong=0.2)
    rows = [int(each["row"]) for each in exported(bench, "suspects.csv")[:100]]
    assert min(rows) >= 500
    assert np.mean(labels[rows] != true[rows]) > 0.95


@pytest.mark.parametrize(
    ("imgs", "file"),
    [
        ([("a.png", 0)] * 30, "a.png"),
        (["a.png"] * 30, "a.png"),
        (np.ones((30, 2)), ""),
        ([np.ones(2)] * 30, ""),
    ],
)
def test_a_suspect_has_a_file_only_where_its_dataset_lists_one(imgs, file):
    rows = TensorDataset(*map(torch.from_numpy, blobs(30, 0)[:2]))
    rows.imgs = imgs
    (review,) = review_dataset(torch.nn.Linear(40, 4), rows, None, 8, None).values()
    assert {each["file"] for each in json.loads(review)["suspects"]} == {file}


@pytest.mark.parametrize("sections", [{}, {"final": {"top": 1, "epochs": 2, "config": {"hidden": 9}}}])
def test_a_search_model_that_beats_every_finalist_is_kept_unless_they_were_to_differ(engine, home, sections):
    search = {"trials": 3, "max_epochs": 2, "space": {"lr": {"low": 1e-3, "high": 3e-3}}}
    bench = Bench(engine, home, model="mlp", search=search, **sections)
    loop = bench.launch()
    while job := loop.next_job():
        outcome: Outcome = bench.work(job)
        if job.trial == 1 and job.action == "train":
            outcome.measurements[-1].metrics["accuracy"] = 1.0
        loop.record(job, outcome)
    loop.finish()
    final = bench.store.get(bench.id).final
    assert (final.trial == 1, final.phase) == ((False, "final") if sections else (True, "search"))
    assert json.loads(bench.files.read("model/model.json"))["config"]["lr"] == final.config["lr"]
    assert len(exported(bench, "suspects.csv")) >= 20


def overfitting_loop(config, trial):
    for epoch in range(6):
        trial.report(loss=config["x"] + epoch)
    (trial.folder / "model.csv").write_text(f"epoch\n{epoch}")


def test_a_search_run_that_was_stopped_before_it_saved_is_never_kept(engine, home):
    search = {
        "algorithm": "hyperband",
        "trials": 3,
        "min_epochs": 2,
        "max_epochs": 6,
        "space": {"x": {"low": 0.0, "high": 1.0}},
    }
    sections = {"data": None, "model": None, "objective": "loss", "search": search}
    bench = Bench(engine, home, train=f"{__name__}:overfitting_loop", **sections)
    study, trials = bench.finish()
    assert min(trial.validation_score for trial in trials) < study.final.validation_score
    assert exported(bench, "model.csv") == [{"epoch": "5"}]


def test_a_better_search_model_is_kept_when_time_runs_out_between_finalists(engine, home):
    search = {"trials": 3, "max_epochs": 2, "space": {"lr": {"low": 1e-3, "high": 3e-3}}}
    bench = Bench(engine, home, model="mlp", search=search, final={"top": 2, "race": False})
    loop = bench.launch()
    while job := loop.next_job():
        outcome = bench.work(job)
        if job.trial == 1 and job.action == "train":
            outcome.measurements[-1].metrics["accuracy"] = 1.0
        loop.record(job, outcome)
        if job.phase == "final":
            loop._deadline = 0
    loop.finish()
    study = bench.store.get(bench.id)
    assert (study.status, study.final.trial) == ("stopped early by limits.time", 1)


@pytest.mark.parametrize("stop", [1, 1.4, 3.5])
def test_a_corrected_training_that_is_continued_equals_an_unbroken_one(stop):
    images = patterns(400)
    images.labels[::3] = (images.labels[::3] + 1) % 4
    data = DeviceData(make_splits(images, patterns(50), 0.2, 0), torch.device("cpu"))
    recipe = Recipe("mlp", {"hidden": 16, "batch_size": 24}, Full(), 4, 0, corrected_for=0.3, averaged=True)
    stopped, continued, whole = (Training.of(recipe, data) for _ in range(3))
    stopped.train_until(stop)
    continued.trial.load_state_dict(through_a_file(stopped.trial.state_dict()))
    for each in (continued, whole):
        each.train_until(4)
    with continued.evaluating(), whole.evaluating():
        assert same_weights(continued.model, whole.model)
    torch.testing.assert_close(continued._noise.state_dict(), whole._noise.state_dict(), rtol=0, atol=0)
    assert whole._noise.predictions.sums[:, 0].tolist() == [4] * len(data.train)


def estimated(true, labels, classes, sharpness=5.0):
    predictions = RowPredictions(labels, classes, torch.device("cpu"))
    noise = torch.randn(len(true), classes, generator=torch.Generator().manual_seed(0))
    predictions.complete(lambda rows: (sharpness * one_hot(torch.from_numpy(true), classes) + noise)[rows])
    (found := LabelNoise(predictions)).estimate()
    return found


def test_the_matrix_tells_look_alike_classes_from_random_errors():
    rng = np.random.default_rng(0)
    true = rng.integers(5, size=20_000)
    labels = np.where(rng.random(len(true)) < 0.2, rng.integers(5, size=len(true)), true)
    labels[(true == 1) & (rng.random(len(true)) < 0.3)] = 2
    counted = np.array([np.bincount(labels[true == each]) / np.sum(true == each) for each in range(5)])
    np.testing.assert_allclose(estimated(true, labels, 5).transitions, counted, atol=0.05)


@given(st.integers(2, 9), st.integers(1, 300), st.floats(0, 1), st.floats(0, 200), st.booleans())
def test_any_labels_give_probabilities(classes, rows, wrong, sharpness, alike):
    rng = np.random.default_rng(rows)
    true = rng.integers(classes, size=rows)
    labels = np.where(rng.random(rows) < wrong, 0 if alike else rng.integers(classes, size=rows), true)
    found = estimated(true, labels, classes, sharpness)
    torch.testing.assert_close(found.transitions.sum(dim=1), torch.ones(classes))
    doubts = found.doubts(found.predictions)
    assert found.transitions.min() > 0
    assert 0 <= doubts.min() <= doubts.max() <= 1


@pytest.mark.parametrize("wrong_share", [0, 0.3])
def test_labels_that_were_learnt_by_heart_are_still_doubted(wrong_share):
    rng = np.random.default_rng(0)
    true, wrong = rng.integers(5, size=5000), rng.random(5000) < wrong_share
    labels = np.where(wrong, (true + rng.integers(1, 5, len(true))) % 5, true)
    found = estimated(true, labels, 5)
    for _ in range(9):
        found.predictions.record(np.arange(len(true)), 4.0 * one_hot(torch.from_numpy(labels)))
        found.predictions.flush()
    listed = found.doubts(found.predictions).numpy() >= 0.15
    assert listed[wrong].all()
    assert listed[~wrong].mean() <= wrong_share / 2

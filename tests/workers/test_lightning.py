"""Studies of a LightningModule that `model` builds."""

import difflib
import io
import shutil
import sys
import zipfile

import pytest
import torch

import tithe
from tests.bench import Bench
from tests.specs import ROOT, problems_of
from tests.workers import loops, trainers
from tests.workers.studies import refusal, succeeded
from tithe.errors import TitheError
from tithe.reports.export import export_archive
from tithe.spec import read_document

MODULE = "tests.workers.trainers"
EXAMPLE = ROOT / "examples/lightning"


@pytest.fixture
def bench(engine, home, monkeypatch):
    monkeypatch.chdir(ROOT)
    loops.EPOCHS.clear()
    trainers.SEEN.clear()

    def make(model="build", space=None, **sections):
        space = {"lr": {"low": 0.03, "high": 0.05}} | (space or {})
        search = {"trials": 2, "min_epochs": 1, "max_epochs": 2, "eta": 2, "space": space}
        usual = {
            "search": search,
            "code": str(ROOT),
            "subset": {"selector": "glister", "fraction": 0.25},
            "final": {"top": 1, "epochs": 2},
        }
        return Bench(engine, home, model=f"{MODULE}:{model}", **usual | sections)

    return make


def exported(bench):
    archive = zipfile.ZipFile(io.BytesIO(export_archive(bench.store, bench.files, bench.id)))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("objective", ["auto", "val_loss"])
def test_on_a_source_it_is_searched_on_subsets_tested_and_exported_to_predict(
    bench, objective, capfd, caplog
):
    study = succeeded(made := bench(objective=objective))
    trials, test = made.store.all_trials(made.id), made.splits.test
    assert (study.plan["lightning"], study.plan["subset"]["selector"]) == ("splits", "glister")
    assert study.final.config.keys() == study.plan["search"]["space"].keys() == {"lr", "batch_size"}
    assert [epoch for _, epoch in loops.EPOCHS][-5:] == [0, 0, 1, 0, 1]
    rows = len(made.splits.train.rows)
    assert trials[0].metrics["seen"] == pytest.approx(rows / 4, abs=1)
    assert study.final.metrics["seen"] == rows + len(made.splits.guide.rows)
    predicted = tithe.load(made.folder / "model").predict(test.examples.inputs[test.rows])
    assert (predicted == test.labels).mean() == pytest.approx(study.final.test_accuracy)
    assert study.final.test_accuracy > 0.5
    assert study.final.test_score == pytest.approx(
        study.final.test_metrics["loss" if objective != "auto" else "accuracy"]
    )
    assert (capfd.readouterr().out, "GPU available" in caplog.text) == ("", False)
    assert not (ROOT / "lightning_logs").exists()


@pytest.mark.parametrize(("weighted", "selector", "rows"), [(False, "glister", 40), (True, "full", 160)])
def test_a_datamodule_gets_the_subset_if_its_loader_is_plain(bench, weighted, selector, rows):
    space = {"batch_size": {"choices": [20, 40]}, "weighted": weighted}
    study = succeeded(made := bench(space=space, data=f"{MODULE}:Rows"))
    assert (study.plan["objective"], study.plan["subset"]["selector"]) == ("val_loss", selector)
    assert (made.store.all_trials(made.id)[0].metrics["seen"], study.final.metrics["seen"]) == (rows, 160)
    assert all(each == ({"lr", *space}, trainers.SEEN[0][1]) for each in trainers.SEEN)
    model = trainers.Lit.load_from_checkpoint(io.BytesIO(exported(made)["model.ckpt"]), lr=0).eval()
    inputs, labels = loops.sets()[2].tensors
    assert study.final.test_score == pytest.approx(
        torch.nn.functional.cross_entropy(model(inputs), labels).item()
    )


def test_a_module_whose_forward_gives_no_logits_needs_a_logged_objective(bench):
    study = succeeded(made := bench("Encoder", objective="val_loss"))
    assert (study.plan["subset"]["selector"], "model.ckpt" in exported(made)) == ("random", True)
    assert "must return logits" in refusal(bench("Encoder"))


def test_a_winner_whose_checkpoint_is_lost_is_trained_again_to_the_same_score(bench):
    study = succeeded(made := bench())
    assert made.work(made.jobs[-1]).metrics == study.final.test_metrics


@pytest.mark.usefixtures("_without_nas")
def test_a_builder_that_cannot_reach_lightning_runs_only_in_trials(engine, home, tmp_path):
    search = {"space": {"mark": str(mark := tmp_path / "built")}}
    made = Bench(engine, home, model="tests.user_models:troubled", search=search)
    assert (mark.exists(), made.spec.search.space["optimizer"].value) == (False, "sgd")


def test_a_builder_may_import_its_module_when_it_is_called(engine, home):
    made = Bench(engine, home, model="tests.workers.nets:late_lightning", search={"space": {"lr": 0.1}})
    assert made.spec.lightning == "splits"


def test_searched_keys_that_change_nothing_are_refused(bench):
    space = {name: {"choices": [2, 3]} for name in ("decay", "width", "gamma", "batch_size")}
    error = bench("forgetful", space, objective="val_loss").finish()[0].error
    assert [line.partition(":")[0] for line in error.splitlines()] == [
        "search.space.lr",
        "search.space.decay",
    ]
    assert 'read config["momentum"]' in refusal(bench(space={"momentum": {"low": 0.1, "high": 0.9}}))


def test_an_objective_that_nothing_logs_is_named(bench, engine, home):
    assert (
        "did not report val_acc in 1 epochs: it reported val_loss"
        in bench(objective="val_acc").finish()[0].error
    )
    with pytest.raises(TitheError, match="builds no LightningModule"):
        Bench(engine, home, model="tests.workers.nets:lazy", objective="val_loss", search={"space": {"a": 1}})
    spec = "{data: digits, model: 'a:b', search: {space: {optimizer: %s}}, objective: %s}"
    assert "did you mean accuracy?" in problems_of(spec % ("adam", "acuracy"))["objective"]
    assert [*problems_of(spec % ("lion", "val_loss, hooks: {loss: 'a:c'}"))] == ["objective"]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"data": {"source": f"{MODULE}:Rows", "validation": 0.1}}, "data.validation: does not apply"),
        ({"data": f"{MODULE}:Rows", "hooks": {"loss": "a:b"}}, "with no hooks"),
        ({"data": f"{MODULE}:datasets"}, "returned a TensorDataset"),
        ({"subset": {"selector": "gradmatch"}}, "subset.selector"),
        ({"final": {"pretrain": True}}, "final.pretrain"),
    ],
)
def test_what_lightning_would_ignore_is_refused(bench, sections, words):
    with pytest.raises(TitheError, match=words):
        bench(space={"batch_size": 8}, **sections)


def test_the_example_differs_from_its_script_by_the_six_lines_that_the_docs_show():
    scripts = ((EXAMPLE / name).read_text().splitlines() for name in ("untuned.py", "tuned.py"))
    changed = [line for line in [*difflib.unified_diff(*scripts, n=0)][2:] if line[0] in "+-"]
    assert 0 < len(changed) <= 6
    assert "\n".join(changed) in (ROOT / "docs/trainers.md").read_text()


def test_the_example_runs(engine, home, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(EXAMPLE, tmp_path / "example"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "tuned", None)  # another example has a module of this name
    del sys.modules["tuned"]
    monkeypatch.delenv("MNIST", raising=False)
    spec = read_document((folder / "study.yaml").read_bytes())
    spec["search"] |= {"trials": 3, "min_epochs": 3}
    study = succeeded(Bench(engine, home, code=str(folder), **spec))
    assert study.final.test_score == study.final.test_metrics["test_acc"] > 0.8

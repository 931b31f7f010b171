"""A study's course from search to test."""

import json

import numpy as np
import pytest
import safetensors.torch

import tithe
from tests.bench import Bench, results
from tithe.data.dataset import DataInfo
from tithe.models.build import build_model
from tithe.store.writer import SupersededError
from tithe.workers import trial as trial_module
from tithe.workers.trainables.darts_pt import DartsPt

TUNING = {"search": {"trials": 7, "min_epochs": 1, "max_epochs": 3}, "final": {"top": 2, "epochs": 1}}
CELLS = {
    "model": None,
    "search": {"algorithm": "darts-pt", "repeats": 3, "epochs": 2, "playoff_epochs": 2, "channels": 2},
    "final": {"epochs": 1, "config": {"channels": 4}},
}


@pytest.mark.parametrize("sections", [TUNING, CELLS], ids=["tuning", "darts-pt"])
def test_the_best_finalist_on_validation_is_tested_once_and_kept(engine, home, sections):
    bench = Bench(engine, home, **sections)
    study, trials = bench.finish()
    assert study.state == "succeeded", study.error
    finalists = [trial for trial in trials if trial.phase == "final"]
    assert len(finalists) == bench.spec.final.top
    assert finalists[0].config == study.best.config | bench.spec.final.config
    assert study.final.validation_accuracy == max(trial.validation_accuracy for trial in finalists)
    assert [job.action == "test" for job in bench.jobs] == [False] * len(trials) + [True]
    assert study.progress.trials_done == study.progress.trials_planned == len(trials)
    assert not bench.files.names("checkpoints")

    kept, test = json.loads(bench.files.read("model/model.json")), bench.splits.test
    model = build_model(kept["model"], kept["config"], DataInfo(**kept["data"]))
    model.load_state_dict(safetensors.torch.load(bench.files.read("model/weights.safetensors")))
    predicted = tithe.load(bench.folder / "model").predict(test.examples.inputs[test.rows])
    assert np.mean(predicted == test.labels) == study.final.test_accuracy
    assert "no_program" not in kept


@pytest.mark.parametrize("repeats", [1, 3])
def test_without_finalists_the_best_architecture_is_still_given(engine, home, repeats):
    sections = CELLS | {"search": CELLS["search"] | {"repeats": repeats}, "final": {"top": 0}}
    study, trials = Bench(engine, home, **sections).finish()
    playoff = [trial for trial in trials if trial.phase == "playoff"]
    assert len(playoff) == (0 if repeats == 1 else len({trial.architecture for trial in trials[:repeats]}))
    winner = max(playoff or trials, key=lambda trial: (trial.validation_accuracy, -trial.validation_loss))
    assert (study.final, study.best.architecture) == (None, winner.architecture)
    assert study.best.config["architecture"] == winner.architecture
    assert len(trials[0].decisions) == 6


@pytest.mark.parametrize(
    "sections",
    [
        *(
            TUNING | {"search": TUNING["search"] | {"algorithm": name}}
            for name in ("bohb", "dehb", "evolution")
        ),
        pytest.param(CELLS, marks=pytest.mark.slow),
    ],
    ids=["bohb", "dehb", "evolution", "darts-pt"],
)
def test_a_study_interrupted_in_every_trial_equals_an_unbroken_one(engine, home, sections):
    unbroken, expected = Bench(engine, home, **sections).finish()
    bench = Bench(engine, home, **sections)
    loop = bench.launch()
    while (lost := loop.next_job()).action == "train":
        loop = bench.relaunch()
        assert loop.next_job() == lost
        loop.record(lost, bench.work(lost))
    study, trials = bench.finish(bench.relaunch())
    assert results(trials) == results(expected)
    assert study.final == unbroken.final


@pytest.mark.parametrize("advances", [1, 5], ids=["training the supernet", "projecting"])
def test_an_interrupted_search_carries_on_from_its_checkpoint(engine, home, monkeypatch, advances):
    sections = CELLS | {"search": CELLS["search"] | {"repeats": 1}, "final": {"top": 0}}
    calls, advance = [], DartsPt.advance

    def counted(run):
        if len(calls) == stop_at:
            run.trial.poll()
            raise KeyboardInterrupt
        calls.append(advance(run))

    monkeypatch.setattr(trial_module, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(DartsPt, "advance", counted)
    stop_at, bench = advances, Bench(engine, home, **sections)
    with pytest.raises(KeyboardInterrupt):
        bench.finish()
    stop_at = None
    _, trials = bench.finish(bench.relaunch())
    assert len(calls) == 2 + 5 + 6  # epochs, fine-tuning and decisions, each once
    assert results(trials) == results(Bench(engine, home, **sections).finish()[1])


def test_a_result_that_arrives_after_a_cancel_is_ignored(engine, home):
    bench = Bench(engine, home, **TUNING)
    loop = bench.launch()
    job = loop.next_job()
    bench.relaunch()
    with pytest.raises(SupersededError):
        loop.record(job, bench.work(job))
    assert bench.store.all_trials(bench.id)[0].validation_accuracy is None


@pytest.mark.parametrize(("rates", "state"), [([1e30, 0.05], "succeeded"), ([1e30, 1e31], "failed")])
def test_a_diverged_trial_never_wins_and_with_none_finite_the_study_says_why(engine, home, rates, state):
    search = TUNING["search"] | {"space": {"lr": {"choices": rates}, "batch_size": 8}}
    study, trials = Bench(engine, home, model="mlp", search=search, final=TUNING["final"]).finish()
    assert study.state == state
    assert all(("diverged" in (trial.error or "")) == (trial.config["lr"] > 1) for trial in trials)
    assert study.final.config["lr"] == 0.05 if study.final else "diverged" in study.error
    json.dumps([each.model_dump(mode="json") for each in (study, *trials)], allow_nan=False)


@pytest.mark.parametrize("budget", [{"min_epochs": 3}, {"trials": 2}, {"trials": 1}])
def test_the_best_trial_reaches_max_epochs_on_an_odd_budget(engine, home, budget):
    study, _ = Bench(engine, home, search=TUNING["search"] | budget, final={"top": 0}).finish()
    assert (study.state, study.best.epochs) == ("succeeded", 3)


def test_a_search_may_be_shorter_than_an_epoch(engine, home):
    search = {"algorithm": "hyperband", "trials": 3, "min_epochs": 0.2, "max_epochs": 0.6}
    sections = {"search": search, "subset": {"selector": "full"}, "final": {"top": 1, "epochs": 1}}
    study, trials = Bench(engine, home, **sections).finish()
    assert (study.state, study.best.epochs) == ("succeeded", 0.6)
    rows = {trial.phase: trial.measurements[-1].rows for trial in trials}
    assert 0 < rows["search"] < rows["final"] / 2

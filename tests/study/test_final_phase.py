"""Subset pretraining, the second-order optimisers and the finalists' race."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.bench import Bench
from tests.synthetic import pattern_data, same_weights, through_a_file
from tithe.data.augment import contrast, rotate
from tithe.data.dataset import DataInfo
from tithe.models.build import build_model
from tithe.records.trials import Failure, Outcome
from tithe.search.schedulers.race import open_stages, stops
from tithe.selectors.baselines import Full, Random
from tithe.workers import device_model
from tithe.workers.pretraining import Pretraining, count_parameters, overdetermination
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training


@pytest.mark.parametrize(
    ("shape", "classes", "rows", "parameters", "q"),
    [
        ((1, 28, 28), 10, 60_000, 93_322, 6.43),
        ((3, 32, 32), 10, 50_000, 122_570, 4.08),
        ((3, 32, 32), 100, 50_000, 128_420, 38.9),
    ],
)
def test_the_papers_network_has_its_published_size(shape, classes, rows, parameters, q):
    counted = count_parameters(build_model("plain-cnn", {}, DataInfo(shape, classes)))
    assert (counted, float(f"{overdetermination(rows, classes, counted):.3g}")) == (parameters, q)


@pytest.mark.parametrize(
    ("q", "expected"), [(40, Random(0.05, "never")), (2.5, Random(0.5, "never")), (0.3, Random(0.1, 1))]
)
def test_an_automatic_fraction_follows_q(q, expected):
    assert Pretraining(10).subset(q) == (expected, expected.fraction)


def pretrained(selector="fixed", optimizer="same", model="cnn", **options):
    pretraining = Pretraining(6, selector, 0.25, optimizer)
    return Training.of(
        Recipe(model, {"batch_size": 16}, Full(), 7, 0, pretraining=pretraining, **options), pattern_data()
    )


@pytest.mark.parametrize(("selector", "subsets"), [("fixed", 1), ("glister", 6)])
def test_pretraining_is_on_subsets_and_the_rest_on_everything(selector, subsets):
    training, seen = pretrained(selector), []
    for epoch in range(7):
        training.train_until(epoch + 1)
        seen.append(frozenset(training.subset.selection.rows))
    assert (list(map(len, seen)), len(set(seen[:6]))) == ([100] * 6 + [400], subsets)


@pytest.mark.parametrize(
    ("selector", "optimizer"), [("fixed", "same"), ("gradmatch", "cg"), ("fixed", "lbfgs")]
)
def test_pretraining_continued_from_a_checkpoint_equals_an_unbroken_run(selector, optimizer):
    unbroken, continued = (
        pretrained(selector, optimizer, augment=("rotate", "crop", "contrast")) for _ in range(2)
    )
    unbroken.train_until(3)
    continued.trial.load_state_dict(through_a_file(unbroken.trial.state_dict()))
    for training in (unbroken, continued):
        training.train_until(7)
    assert same_weights(unbroken.model, continued.model)


@pytest.mark.parametrize("optimizer", ["cg", "lbfgs"])
def test_a_second_order_method_descends_alike_in_chunks_of_any_size(optimizer, monkeypatch):
    def descent(values):
        monkeypatch.setitem(device_model.SCORING_VALUES, "cpu", values)
        training, sizes = pretrained(optimizer=optimizer, model="plain-cnn"), []
        before = training.device_model.evaluate(training.device_model.data.train).loss
        training.model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
        training.train_until(6)
        passes, largest = sum(sizes) / 100, max(sizes)
        return passes, largest, training.device_model.evaluate(training.device_model.data.train).loss / before

    whole, chunked = descent(2**20), descent(1)
    assert (whole[:2], chunked[:2]) == ((6, 100), (6, 15))
    assert chunked[2] == pytest.approx(whole[2], rel=1e-2)
    assert whole[2] < 0.98


def test_rotation_and_contrast_are_slight_and_differ_by_image():
    ramp = (torch.arange(16) * 10 + 50).to(torch.uint8).view(1, 1, 16, 1).expand(200, 16, 16, 1)
    turned, changed = (each(ramp, np.random.default_rng(0)).float() for each in (rotate, contrast))
    degrees = torch.asin((turned[:, 12, 8, 0] - turned[:, 4, 8, 0]) / 80).rad2deg()
    assert -11 < degrees.min() < -8 < 8 < degrees.max() < 11
    spread = changed.flatten(1).std(dim=1) / ramp[0].float().std()
    assert 0.79 < spread.min() < 0.85 < 1.15 < spread.max() < 1.21


@given(
    quality=st.lists(st.integers(0, 99), min_size=1, max_size=9, unique=True),
    epochs=st.integers(1, 50),
    breaks_at=st.integers(0, 60),
)
def test_the_best_finalist_that_does_not_fail_always_finishes_the_race(quality, epochs, breaks_at):
    losses, ranked = {}, np.argsort(quality).tolist()
    while stages := open_stages(range(len(quality)), (), stops(epochs, True), losses):
        for stage in stages:
            broken = stage.config_id == ranked[0] and stage.epochs >= breaks_at
            losses[stage.config_id, stage.epochs] = math.inf if broken else quality[stage.config_id]
    finished = [each for each in ranked if losses.get((each, epochs), math.inf) < math.inf]
    assert finished[:1] == (ranked[1:2] if epochs >= breaks_at else ranked[:1])
    assert epochs < 8 or len(finished) <= math.ceil(len(quality) / 4) + 1


def test_losers_stop_early_and_the_winner_equals_one_that_never_raced(engine, home):
    search = {"max_epochs": 1, "space": {"lr": {"choices": [1e-4, 1e-3, 0.05]}, "hidden": 16}}
    final = {"top": 3, "epochs": 2, "pretrain": {"epochs": 14, "fraction": 0.2}}
    (raced, trials), (plain, _) = (
        Bench(engine, home, model="mlp", search=search, final=final | {"race": race}).finish()
        for race in (True, False)
    )
    assert [(trial.start_epoch, trial.epochs) for trial in trials[3:]] == [(0, 2)] * 3 + [(2, 4)] * 2 + [
        (4, 16)
    ]
    assert (raced.final.config, raced.final.validation_loss) == (
        plain.final.config,
        plain.final.validation_loss,
    )
    assert raced.final.q == pytest.approx(raced.data.rows["train"] * 10 / raced.final.parameters)
    assert raced.final.pretraining.q == pytest.approx(0.2 * raced.final.q)


def test_a_space_of_constants_is_just_trained(engine, home):
    study, trials = Bench(engine, home, model="mlp", search={"max_epochs": 3, "space": {"lr": 0.05}}).finish()
    assert [(trial.phase, trial.epochs) for trial in trials] == [("final", 3)]
    assert study.best.config == study.final.config
    assert study.progress.trials_planned == 1


@pytest.mark.parametrize(("failures", "state"), [(1, "succeeded"), (3, "failed")])
def test_the_next_best_stands_in_for_a_finalist_that_fails(engine, home, failures, state):
    bench = Bench(engine, home, model="mlp", search={"trials": 5, "max_epochs": 1})
    leader, tried = bench.launch(), []
    while job := leader.next_job():
        tried += [job.config_id] if job.phase == "final" and job.action != "test" else []
        leader.record(
            job,
            Outcome.failed(Failure.DIVERGED, "diverged") if 0 < len(tried) <= failures else bench.work(job),
        )
    study, trials = bench.finish(leader)
    ranked = sorted(trials[:5], key=lambda trial: (-trial.validation_score, trial.validation_loss))
    assert (study.state, tried) == (state, [trial.config_id for trial in ranked[: min(failures + 1, 3)]])


@pytest.mark.parametrize(("top", "slots", "each"), [(1, 1, 1), (1, 4, 4), (2, 5, 2), (3, 2, 1)])
def test_finalists_share_the_slots_that_the_search_has_left(engine, home, top, slots, each):
    search = {"algorithm": "hyperband", "trials": 4, "max_epochs": 1}
    bench = Bench(engine, home, model="mlp", search=search, final={"top": top})
    loop = bench.launch()
    loop.slots = slots
    bench.finish(loop)
    assert {job.slots for job in bench.jobs if job.phase == "search"} == {1}
    assert next(job.slots for job in bench.jobs if job.phase == "final") == each


@pytest.mark.parametrize("own_validation", [False, True])
def test_a_finalist_trains_on_the_guide_rows_too_unless_the_user_held_them_out(
    engine, home, tmp_path, own_validation
):
    rng = np.random.default_rng(0)
    names = {"train": 200, "test": 40} | ({"val": 40} if own_validation else {})
    arrays = {f"x_{name}": rng.normal(size=(rows, 3)).astype(np.float32) for name, rows in names.items()}
    np.savez(
        tmp_path / "rows.npz",
        **arrays,
        **{f"y{key[1:]}": (each[:, 0] > 0) * 1 for key, each in arrays.items()},
    )
    search = {
        "space": {"lr": {"low": 0.01, "high": 0.1}, "batch_size": 1, "hidden": 4},
        "trials": 2,
        "max_epochs": 1,
    }
    study, trials = Bench(engine, home, data=str(tmp_path / "rows.npz"), model="mlp", search=search).finish()
    rows = study.data.rows
    assert trials[-1].measurements[-1].rows == rows["train"] + (0 if own_validation else rows["guide"])
    assert trials[0].measurements[-1].rows == rows["train"]

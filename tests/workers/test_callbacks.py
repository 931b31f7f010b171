"""Trainers that the user builds, joined to a trial by one callback."""

import io
import subprocess
import sys

import pytest
import torch

from tests.synthetic import through_a_file
from tests.workers import hugging_face, loops, trainers
from tithe.errors import TitheError
from tithe.selectors.glister import Glister
from tithe.workers import trial as trial_module
from tithe.workers.errors import NoObjectiveError
from tithe.workers.hooks import Hooks
from tithe.workers.recipe import Recipe
from tithe.workers.trainables import own_loop
from tithe.workers.trial import Controls, TrialContext

pytestmark = pytest.mark.filterwarnings("ignore")
LIGHTNING, TRANSFORMERS = (trainers.fit, "val_loss"), (hugging_face.train, "eval_loss")
BY_STEPS = {"eval_strategy": "steps", "eval_steps": 3, "eval_on_start": True}
BEST = {"ModelCheckpoint": {"monitor": "val_loss", "mode": "max"}}


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loops.EPOCHS.clear()


def job(library, config, checkpoint=None, **controls):
    """Run a job of a trial of four epochs."""
    function, objective = library
    recipe = Recipe(
        "", {"lr": 0.05} | config, Glister(0.5), 4, 1, hooks=Hooks(train=function), objective=objective
    )
    trial = TrialContext(recipe, torch.device("cpu"), controls=Controls(**controls))
    if checkpoint:
        trial.load_state_dict(through_a_file(checkpoint, False))
    own_loop.run(recipe.config, trial)
    return trial


def curve(trial):
    return [(each.epochs, each.metrics) for each in trial.measurements]


def exported(library, trial):
    files = {}
    job(library, {}, trial.state_dict(), action="test", export_files=files.update)
    return files


def epochs_trained():
    return [epoch for _, epoch in loops.EPOCHS]


@pytest.mark.parametrize(
    ("library", "config", "continues"),
    [
        (LIGHTNING, {"subset": True, "trainer": {"min_epochs": 4}}, True),
        (LIGHTNING, {"package": "pytorch_lightning", "trainer": {"accumulate_grad_batches": 3}}, True),
        (LIGHTNING, {"trainer": {"val_check_interval": 0.25, "max_steps": 15}}, True),
        (LIGHTNING, {"model": {"schedule": "plateau"}, "trainer": {"check_val_every_n_epoch": 2}}, True),
        (LIGHTNING, {"model": {"counts": True}}, False),
        (LIGHTNING, {"generator": True}, False),
        (TRANSFORMERS, {"arguments": BY_STEPS | {"warmup_steps": 2, "gradient_accumulation_steps": 2}}, True),
        (TRANSFORMERS, {"arguments": {"load_best_model_at_end": True, "save_strategy": "epoch"}}, False),
    ],
)
def test_a_promoted_or_killed_trial_equals_an_unbroken_one(library, config, continues, monkeypatch, tmp_path):
    monkeypatch.setattr(trial_module, "PROGRESS_SECONDS", 0)
    saved = []
    whole = job(library, config, save_progress=lambda state: saved.append(through_a_file(state, False)))
    loops.EPOCHS.clear()
    paused = job(library, config, epochs=2)
    promoted, killed = job(library, config, paused.state_dict()), job(library, config, saved[2])
    assert curve(promoted) == curve(killed) == curve(whole)
    assert epochs_trained() == ([0, 1, 2, 3, 3] if continues else [0, 1] + [0, 1, 2, 3] * 2)
    assert (paused.measurements[-1].epochs, paused.facts["stopped_itself"]) == (2, False)
    assert not whole.facts["stopped_itself"]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() or "version" in path.name]


@pytest.mark.parametrize(
    ("trainer", "steps"),
    [({"val_check_interval": 0.25}, [4, 8, 12]), ({"check_val_every_n_epoch": 2}, [None, 8, 8])],
)
def test_rungs_count_trained_epochs_and_take_the_last_score(trainer, steps):
    points = curve(job(LIGHTNING, {"trainer": trainer}, epochs=3))
    assert [(epochs, metrics.get("step")) for epochs, metrics in points] == list(enumerate(steps, 1))


def test_the_sanity_check_is_no_score():
    with pytest.raises(NoObjectiveError, match=r"raise search\.min_epochs"):
        job(LIGHTNING, {"trainer": {"check_val_every_n_epoch": 2}}, epochs=1)


@pytest.mark.parametrize(
    ("library", "config"),
    [
        (LIGHTNING, {"callbacks": {"EarlyStopping": {"monitor": "val_loss", "patience": 2, "min_delta": 9}}}),
        (LIGHTNING, {"trainer": {"max_epochs": 3}}),
        (TRANSFORMERS, {"arguments": {"num_train_epochs": 3}}),
    ],
)
def test_a_trainer_that_ends_at_a_rung_is_not_trained_further(library, config):
    trial = job(library, config, job(library, config, epochs=2).state_dict(), epochs=3)
    assert trial.facts["stopped_itself"]
    assert (job(library, config, trial.state_dict()).measurements[-1].epochs, epochs_trained()) == (
        3,
        [0, 1, 2],
    )


def test_lightnings_best_checkpoint_outlasts_a_pause_and_the_last_is_exported():
    trial = job(LIGHTNING, {"callbacks": BEST}, job(LIGHTNING, {"callbacks": BEST}, epochs=2).state_dict())
    assert trainers.SEEN[-1] == 0
    model = trainers.Lit.load_from_checkpoint(io.BytesIO(exported(LIGHTNING, trial)["model.ckpt"]), lr=0)
    inputs, labels = loops.sets()[2].tensors
    loss = torch.nn.functional.cross_entropy(model.eval()(inputs), labels)
    assert loss.item() == pytest.approx(trial.measurements[-1].metrics["val_loss"])


def test_transformers_logs_as_if_unbroken_and_saves_into_the_export():
    job(TRANSFORMERS, {})
    trial = job(TRANSFORMERS, {}, job(TRANSFORMERS, {}, epochs=2).state_dict())
    torch.testing.assert_close(hugging_face.HISTORIES[-1], hugging_face.HISTORIES[-3])
    files = exported(TRANSFORMERS, trial)
    assert "model.safetensors" in files
    assert not any(name.startswith("checkpoint-") for name in files)


def test_the_score_is_that_of_the_best_model_where_transformers_loads_it():
    arguments = {"load_best_model_at_end": True, "save_strategy": "epoch"}
    *earlier, last = (
        m["eval_loss"] for _, m in curve(job(TRANSFORMERS, {"arguments": arguments, "flipped": True}))
    )
    assert last == min(earlier) < earlier[-1]


def test_ctrl_c_is_no_failure_and_a_second_fit_is_refused():
    loops.INTERRUPTIONS.add(1)
    with pytest.raises(KeyboardInterrupt):
        job(LIGHTNING, {})
    with pytest.raises(TitheError, match="was given a second"):
        job(LIGHTNING, {"fits": 2}, epochs=1)


def test_the_extras_are_imported_only_on_use_and_a_missing_one_is_named():
    program = """
import sys
sys.modules.update(dict.fromkeys(["lightning", "pytorch_lightning", "transformers"]))
import tithe, tithe.workers.trainables.registry
for name in ("lightning", "transformers"):
    try:
        getattr(tithe, name)
    except ImportError as error:
        print(error)
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "pip install 'tithe[lightning]'" in said
    assert "pip install 'tithe[transformers]'" in said

import io

import pytest
import torch

from tests.synthetic import pattern_data, same_weights
from tests.workers import nets
from tests.workers.studies import NETS, exported_outputs, study_of, succeeded
from tithe.hyperparameters import with_defaults
from tithe.selectors.baselines import Random
from tithe.workers.hooks import Hooks
from tithe.workers.optimizers import ScheduledOptimizer
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training


def trained(net, config, epochs, hook=nets.optimizer):
    config = {"batch_size": 16, "lr": 0.02} | config
    recipe = Recipe(f"{NETS}:{net}", config, Random(0.2), 4, seed=1, hooks=Hooks(optimizer=hook))
    training = Training.of(recipe, pattern_data())
    training.train_until(epochs)
    return training


@pytest.mark.parametrize("optimizer", ["stateful", "sharpness", "averaging", "lbfgs", "NAdam", "RMSprop"])
def test_a_continued_trial_equals_an_unbroken_one(optimizer):
    stopped, continued, unbroken = (trained("lazy", {"optimizer": optimizer}, epochs) for epochs in (2, 0, 4))
    with stopped.evaluating():
        stopped.device_model.evaluate(stopped.device_model.data.validation)
    torch.save(stopped.trial.state_dict(), file := io.BytesIO())
    continued.trial.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=False))
    continued.train_until(4)
    assert same_weights(continued.model, unbroken.model)
    assert not same_weights(continued.model, stopped.model)


def test_a_checkpoint_with_only_the_optimisers_state_dict_is_restored():
    stopped, continued, unbroken = (trained("Headed", {"optimizer": "Adam"}, epochs) for epochs in (2, 0, 4))
    continued.trial.load_state_dict(
        stopped.trial.state_dict() | {"optimizer": stopped._optimizer.optimizer.state_dict()}
    )
    continued.train_until(4)
    assert same_weights(continued.model, unbroken.model)


@pytest.mark.parametrize(
    "space",
    [{"optimizer": "stateful"}, {"optimizer": "lbfgs", "batch_size": 2000, "lr": {"low": 0.5, "high": 1}}],
)
def test_a_study_promotes_trials_with_these_optimisers(engine, home, space):
    bench = study_of(engine, home, "Headed", space, hooks={"optimizer": f"{NETS}:optimizer"})
    assert succeeded(bench).final.test_accuracy > 0.8


def test_an_optimisers_evaluation_weights_are_scored_and_exported(engine, home):
    hooks = {"optimizer": f"{NETS}:optimizer"}
    bench = study_of(engine, home, "Headed", {"optimizer": "averaging"}, hooks=hooks)
    final = succeeded(bench).final
    logits, labels = exported_outputs(bench)
    # This optimiser's are the trained ones negated.
    assert (logits.argmin(dim=1) == labels).double().mean() > 0.8
    assert max(final.test_accuracy, final.validation_score) < 0.05


@pytest.mark.parametrize(
    ("optimizer", "hook"),
    [
        *((name, None) for name in ("sgd", "adam", "adamw", "adadelta", "muon")),
        *((name, nets.optimizer) for name in ("SGD", "Adam")),
    ],
)
def test_sparse_embeddings_train_as_dense_ones_do(optimizer, hook):
    config = {"optimizer": optimizer, "clip_norm": 0.1, "weight_decay": 0.01}
    sparse, dense = (trained("Sparse", config | {"sparse": each}, 1, hook).model for each in (True, False))
    torch.testing.assert_close(sparse.table.weight, dense.table.weight, rtol=1e-3, atol=1e-4)


def test_sparse_adam_gets_sparse_gradients_clipped():
    model = trained("Sparse", {"optimizer": "SparseAdam", "clip_norm": 0.01}, 1).model
    assert model.table.weight.grad.is_sparse
    assert model.table.weight.grad.to_dense().norm() == pytest.approx(0.01, 1e-3)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("cosine", [0, 0.5, 1, 0.5, 0.0245]),
        ("constant", [0, 0.5, 1, 1, 1]),
        ("linear", [0, 0.5, 1, 0.5, 0.1]),
        ("wsd", [0, 0.5, 1, 1, 1 / 3]),
    ],
)
def test_a_schedule_follows_its_warm_up(schedule, factors):
    config = with_defaults({"optimizer": "muon", "lr": 2, "schedule": schedule, "warmup_share": 0.2}, {})
    scheduled = ScheduledOptimizer(torch.nn.Linear(2, 2), config, Hooks(), torch.device("cpu"))
    for progress, factor in zip([0, 0.1, 0.2, 0.6, 0.92], factors, strict=True):
        scheduled.set_progress(progress)
        for group in scheduled.optimizer.param_groups:
            assert float(group["lr"]) == pytest.approx(2 * factor, abs=1e-3)

"""A user's model trains and predicts correctly, or is refused before any training."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch

from tests.synthetic import pattern_data
from tests.workers import nets
from tests.workers.studies import NETS, exported_outputs, refusal, study_of, succeeded, table
from tithe.sampler import SubsetSampler
from tithe.selectors.baselines import Full
from tithe.selectors.glister import Glister
from tithe.workers.hooks import Hooks
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training


def trained(net, config, classes=4, loss=None, precision="auto"):
    config = {"batch_size": 16, "lr": 0.001} | config
    recipe = Recipe(f"{NETS}:{net}", config, Glister(0.3), 3, 0, precision=precision, hooks=Hooks(loss=loss))
    training = Training.of(recipe, pattern_data(classes=classes))
    training.train_until(3)
    return training


@pytest.mark.parametrize(
    ("net", "head", "outputs", "loss"),
    [
        ("Headed", "sigmoid", 1, None),
        ("Headed", "written-out-sigmoid", 1, None),
        ("Headed", "log-sigmoid", 1, None),
        ("Headed", "sigmoid", 1, nets.bce),
        ("Headed", "sigmoid", 1, nets.bce_with_logits),
        ("Headed", "sigmoid", 4, None),
        ("Headed", "softmax", 4, None),
        ("Headed", "softmax", 4, nets.nll_of_log),
        ("Headed", "softmax", 4, torch.nn.CrossEntropyLoss()),
        ("Headed", "log-softmax", 4, None),
        ("Headed", "log-softmax", 4, torch.nn.NLLLoss()),
        ("SoftmaxInEvaluation", "none", 4, None),
        ("SoftmaxInEvaluation", "none", 4, torch.nn.CrossEntropyLoss()),
    ],
)
def test_a_final_activation_changes_neither_the_weights_nor_the_scores(net, head, outputs, loss):
    with_head = trained(net, {"head": head, "outputs": outputs}, max(outputs, 2), loss)
    plain = trained("Headed", {"outputs": outputs}, max(outputs, 2))
    torch.testing.assert_close(with_head.model.state_dict(), plain.model.state_dict(), rtol=1e-3, atol=1e-4)
    found, expected = (
        each.device_model.evaluate(each.device_model.data.validation) for each in (with_head, plain)
    )
    assert (found.accuracy, found.loss) == (expected.accuracy, pytest.approx(expected.loss, 1e-3))


@pytest.mark.parametrize(
    ("net", "head", "scale"), [("Headed", "small", "logits"), ("scripted", None, "sigmoid")]
)
def test_the_scale_is_told_by_what_the_outputs_can_be(net, head, scale):
    recipe = Recipe(f"{NETS}:{net}", {"head": head, "outputs": 1}, Full(), 1, 0)
    assert Training.of(recipe, pattern_data(classes=2)).device_model.behaviour.form.scale == scale


def test_a_model_that_gives_probabilities_runs_in_float32_and_says_so():
    assert trained("Headed", {"head": "softmax"}, precision="bfloat16").device_model.precision == "float32"


@pytest.mark.parametrize(
    ("net", "head", "outputs", "loss"),
    [
        ("Headed", "squeezed-sigmoid", 1, None),
        ("Untraceable", "squeezed-sigmoid", 1, f"{NETS}:bce"),
        ("Headed", "squeezed-softmax", 2, None),
        ("Untraceable", "sigmoid", 2, f"{NETS}:bce"),
    ],
)
def test_the_export_gives_the_models_own_probabilities(engine, home, tmp_path, net, head, outputs, loss):
    data = table(tmp_path, "classification")
    bench = study_of(engine, home, net, {"head": head, "outputs": outputs}, data=data, hooks={"loss": loss})
    study = succeeded(bench)
    logits, labels = exported_outputs(bench)
    assert (logits.argmax(dim=1) == labels).double().mean() == study.final.test_accuracy > 0.85
    assert (bench.folder / "model/model.pt2").exists() == (net == "Headed")

    model = nets.Headed({"head": head, "outputs": outputs}, bench.splits.info)
    model.load_state_dict(safetensors.torch.load_file(bench.folder / "model/weights.safetensors"))
    test = bench._worker._data.test
    own = model(next(test.batches(slice(None), len(test)))[0])
    own = own if outputs == 1 else own[:, 1] / own.sum(dim=1)
    torch.testing.assert_close(logits.softmax(dim=1)[:, 1], own, rtol=1e-4, atol=1e-4)


def test_a_bare_squeeze_trains_on_batches_of_one_row():
    squeezed, plain = (
        trained("Headed", {"head": head, "batch_size": 1}) for head in ("squeezed-softmax", "none")
    )
    torch.testing.assert_close(squeezed.model.state_dict(), plain.model.state_dict(), rtol=1e-3, atol=1e-4)
    assert squeezed.device_model.evaluate(squeezed.device_model.data.validation, np.arange(1)).loss > 0


def test_the_sampler_never_scores_a_batch_of_one_row():
    data = pattern_data()
    rows = torch.utils.data.TensorDataset(*next(data.train.batches(slice(17), 17)))
    model = nets.Headed({"head": "squeezed-softmax"}, data.info)
    sampler = SubsetSampler(model, rows, rows, fraction=0.5, batch_size=16)
    assert [len(list(sampler)) for _ in range(2)] == [8, 8]


@pytest.mark.parametrize("net", ["lazy", "Late", "Counting", "tied_and_frozen", "Sparse", "Merging", "Lit"])
def test_these_models_are_promoted_and_exported(engine, home, net):
    bench = study_of(engine, home, net, {"clip_norm": 5, "weight_decay": 1e-4}, subset={"selector": "random"})
    study = succeeded(bench)
    logits, labels = exported_outputs(bench)
    assert (logits.argmax(dim=1) == labels).double().mean() == study.final.test_accuracy > 0.8


def test_a_model_that_is_random_in_evaluation_is_accepted(engine, home):
    succeeded(study_of(engine, home, "Headed", {"head": "random"}))


@pytest.mark.parametrize(
    ("net", "space", "cause"),
    [
        ("Headed", {"head": "softmax-over-rows"}, "depends on the other rows"),
        ("WithoutBatchFirst", {}, "batch_first=True"),
        ("Headed", {"head": "sixteen-rows"}, "takes a batch of 16 but not of 2 rows"),
        ("Headed", {"head": "up-to-sixteen-rows"}, "x.shape[0], in nets.py, line"),
        ("Headed", {"outputs": {"choices": [3, 4]}}, "must return logits of shape (2, 10)"),
        ("idle_lazy", {}, "idle.weight belongs to a lazy layer"),
    ],
)
def test_these_models_are_refused(engine, home, net, space, cause):
    assert cause in refusal(study_of(engine, home, net, space))


def test_a_softmax_over_one_output_is_refused(engine, home, tmp_path):
    space, data = {"head": "softmax", "outputs": 1}, table(tmp_path, "classification")
    assert "returns 1 for every row" in refusal(study_of(engine, home, "Headed", space, data=data))


def test_lightnings_steps_are_not_silently_left_out_of_the_built_in_loop(engine, home):
    bench = study_of(
        engine,
        home,
        "LitWithSteps",
        hooks={"optimizer": f"{NETS}:fixed_optimizer"},
        search={"space": {"lr": 0.1}},
    )
    assert "would not run its training_step" in refusal(bench)


def test_hooks_take_the_place_of_lightnings_steps_with_a_warning(caplog):
    hooks = Hooks(loss=torch.nn.CrossEntropyLoss(), optimizer=nets.fixed_optimizer)
    Training.of(Recipe(f"{NETS}:LitWithSteps", {}, Full(), 1, 0, hooks=hooks), pattern_data())
    assert "LitWithSteps.training_step is not run" in caplog.text


@pytest.mark.parametrize("head", ["sigmoid", "relu", "softplus", "tanh", "exp"])
def test_a_regression_that_cannot_reach_its_targets_is_refused(engine, home, tmp_path, head):
    bench = study_of(engine, home, "Headed", {"head": head}, data=table(tmp_path, "regression"))
    assert "Remove the activation after its last layer" in refusal(bench)


@pytest.mark.parametrize(
    ("net", "head"), [("Headed", "wide-tanh"), ("Headed", "small"), ("LearntRange", "none")]
)
def test_a_regression_that_can_reach_its_targets_is_accepted(engine, home, tmp_path, net, head):
    succeeded(study_of(engine, home, net, {"head": head}, data=table(tmp_path, "regression")))


def test_one_unusable_choice_fails_only_its_own_trials(engine, home, tmp_path):
    search = {"space": {"head": {"choices": ["relu", "none"]}}, "start": {"head": "relu"}, "max_epochs": 3}
    study, trials = study_of(
        engine, home, "Headed", search=search, data=table(tmp_path, "regression")
    ).finish()
    assert (trials[0].state, study.state, study.final.config["head"]) == ("failed", "succeeded", "none")


def test_an_export_that_predicts_otherwise_fails_the_study_and_keeps_the_weights(engine, home):
    bench = study_of(engine, home, "Forgetful")
    study, _ = bench.finish()
    assert (study.state, study.final, bench.files.names("model")) == ("failed", None, [])
    assert "register_buffer" in study.error
    assert "linear.weight" in safetensors.torch.load_file(bench.folder / "unverified/weights.safetensors")


def test_a_program_that_predicts_otherwise_is_left_out(engine, home, monkeypatch):
    monkeypatch.setitem(nets.HEADS, "none", lambda z: -z if torch.compiler.is_exporting() else z)
    bench = study_of(engine, home, "Headed")
    study = succeeded(bench)
    assert "other outputs" in json.loads(bench.files.read("model/model.json"))["no_program"]
    logits, labels = exported_outputs(bench)
    assert (logits.argmax(dim=1) == labels).double().mean() == study.final.test_accuracy

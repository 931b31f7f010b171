"""What every task must satisfy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tithe.data.dataset import DataInfo, Examples, Split
from tithe.data.device import DeviceSplit
from tithe.errors import TitheError
from tithe.spec.objectives import OBJECTIVES
from tithe.tasks.registry import TASKS, task_of


@pytest.fixture(params=TASKS)
def case(request):
    """A task, and labels that are skewed, so that a mean, a median and a majority all differ."""
    shape = {"classification": (), "regression": (), "per-pixel": (2, 2)}.get(request.param, (3,))
    values = torch.rand(101, *shape, generator=torch.Generator().manual_seed(0)) ** 3 * 3
    labels = values.long() if TASKS[request.param].output_kind == "logits" else values
    if request.param == "multi-label":
        labels = (values > torch.tensor([0.1, 1, 2.5])).float()
    outputs = 1 if request.param == "regression" else 3
    return task_of(DataInfo((1,), outputs, task=request.param, target_mean=5, target_std=2)), labels


def scores(task, row, labels):
    outputs = task.repeated(row, labels)
    found = task.metrics(*task.compared(outputs, labels))
    return found | {"loss": task.loss(outputs, labels, "mean").item()}


def some_outputs(task, labels):
    shape = torch.Size(task.output_shape(labels))
    assert task.accepts(tuple(shape), labels)
    return torch.arange(shape.numel()).sin().reshape(shape)


def test_its_metrics_are_the_objectives_that_the_spec_allows_for_it(case):
    task, labels = case
    assert set(task.metric_names) == {
        name for name, each in OBJECTIVES.items() if task.info.task in each.tasks
    }
    for objective in task.objectives:
        assert objective in scores(replace(task, objective=objective), torch.zeros(task.info.outputs), labels)


def test_the_loss_is_the_mean_of_each_rows(case):
    task, labels = case
    outputs = some_outputs(task, labels)
    each = task.loss(outputs, labels, "none")
    assert each.shape == labels.shape[:1]
    torch.testing.assert_close(each.mean(), task.loss(outputs, labels, "mean"))


def test_no_other_constant_beats_its_baseline(case):
    task, labels = case
    steps = torch.randn(30, task.info.outputs, generator=torch.Generator().manual_seed(0))
    for objective in scores(task, steps[0], labels):
        best, sign = task.constant(labels, objective), -1 if OBJECTIVES[objective].direction == "max" else 1
        others = [sign * scores(task, best + step, labels)[objective] for step in (*steps, *steps / 10)]
        assert sign * scores(task, best, labels)[objective] <= min(others) + 1e-6


def test_the_labels_that_training_sees_come_back_as_the_sources(case):
    task, labels = case
    inputs, info = torch.zeros(len(labels), 1), replace(task.info, kind="tensor")
    stored = labels.bool() if info.task == "multi-label" else labels
    split = Split(Examples(inputs.numpy(), stored.numpy()), np.arange(len(labels)))
    learnt = DeviceSplit(split, inputs, info, torch.device("cpu")).labels
    np.testing.assert_allclose(task.targets(torch.from_numpy(learnt)), labels, atol=1e-5)


@pytest.mark.parametrize("rows", [0, 5])
def test_it_answers_for_each_row_and_has_probabilities_if_it_has_classes(case, rows):
    task, labels = case
    outputs = some_outputs(task, labels[:rows])
    answers = task.answers(predictions := task.predictions(outputs))
    assert (answers.shape, bool(task.classes)) == (labels[:rows].shape, task.output_kind == "logits")
    if task.info.task == "multi-label":
        assert ((task.probabilities(predictions) > 0.5).numpy() == answers).all()
    elif task.classes:
        chances = task.probabilities(predictions)
        torch.testing.assert_close(chances.sum(task.class_axis), torch.ones(answers.shape))
        assert (np.array(task.classes)[chances.argmax(task.class_axis).numpy()] == answers).all()
    else:
        with pytest.raises(TitheError, match="no probabilities"):
            task.probabilities(predictions)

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
    values = torch.rand(101, generator=torch.Generator().manual_seed(0)) ** 3 * 3
    labels = values.long() if TASKS[request.param].has_classes else values
    outputs = 1 if labels.is_floating_point() else 3
    return task_of(DataInfo((1,), outputs, task=request.param, target_mean=5, target_std=2)), labels


def scores(task, row, labels):
    outputs = row.repeat(len(labels), 1)
    found = task.metrics(task.predictions(outputs), task.targets(labels))
    return found | {"loss": task.loss(outputs, labels, "mean").item()}


def test_its_metrics_are_the_objectives_that_the_spec_allows_for_it(case):
    task, labels = case
    assert set(task.metric_names) == {
        name for name, each in OBJECTIVES.items() if task.info.task in each.tasks
    }
    for objective in task.objectives:
        assert objective in scores(replace(task, objective=objective), torch.zeros(task.info.outputs), labels)


def test_the_loss_is_the_mean_of_each_rows(case):
    task, labels = case
    outputs = torch.arange(len(labels) * task.info.outputs).sin().reshape(len(labels), -1)
    each = task.loss(outputs, labels, "none")
    assert each.shape == labels.shape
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
    split = Split(Examples(inputs.numpy(), labels.numpy()), np.arange(len(labels)))
    learnt = DeviceSplit(split, inputs, info, torch.device("cpu")).labels
    np.testing.assert_allclose(task.targets(torch.from_numpy(learnt)), labels, atol=1e-5)


@pytest.mark.parametrize("rows", [0, 5])
def test_it_answers_for_each_row_and_has_probabilities_if_it_has_classes(case, rows):
    task, _ = case
    outputs = torch.arange(rows * task.info.outputs).sin().reshape(rows, task.info.outputs)
    answers = task.answers(predictions := task.predictions(outputs))
    assert (len(answers), bool(task.classes)) == (rows, task.has_classes)
    if task.has_classes:
        chances = task.probabilities(predictions)
        torch.testing.assert_close(chances.sum(dim=1), torch.ones(rows))
        assert [task.classes[each] for each in chances.argmax(dim=1)] == list(answers)
    else:
        with pytest.raises(TitheError, match="no probabilities"):
            task.probabilities(predictions)

"""The built-in loop on several ranks, each of which trains on a part of every batch."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn.parallel import DistributedDataParallel

from tithe.data.dataset import IGNORED
from tithe.data.device import DeviceData
from tithe.data.items import Inputs
from tithe.hyperparameters import Config
from tithe.models.outputs import main_output
from tithe.workers.collectives import global_batch_norm, global_mean
from tithe.workers.pretraining import count_parameters
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training
from tithe.workers.trial import TrialContext
from tithe.workers.tuning import FLOPS_A_THREAD

# A rank pays only with this much of a forward pass to do, in floating-point operations: for the step itself,
# for each parameter's gradient that it exchanges, and for each batch normalisation's statistics.
FLOPS_A_RANK = {"cuda": (1e11, 5e3, 2e9)}
NETWORK_FACTOR = 10  # on the cost of those exchanges, between nodes
LEAST_ROWS_A_RANK = 8
ONE_STEP = 1e-5  # epochs


def run(config: Config, trial: TrialContext) -> None:
    """Train with the other ranks. The first then reports."""
    with trial.ranks.joined(trial.device):
        training = ParallelTraining(config, trial)
        training.train_until(trial.stop_epoch)
    if trial.ranks.is_first:
        with training.evaluating():
            training.report()


class ParallelTraining(Training):
    """Takes the steps that one process would take on the whole batch."""

    def __init__(self, config: Config, trial: TrialContext) -> None:
        super().__init__(config, trial)
        self._graph = None
        self._replica = DistributedDataParallel(_Calling(self.model), find_unused_parameters=True)

    def _step(self, inputs: Inputs, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """A rank that runs out of memory cannot try again: the others are further on in their collectives."""
        trial, outputs = self.trial, list[Tensor]()
        # For every step, since a checkpoint holds only the first rank's generators.
        trial.ranks.seed_apart(trial.device, trial.seed, trial.epoch, trial.step)
        with global_batch_norm():
            self._loss_sum += self._optimizer.step(partial(self._backward, inputs, labels, weights, outputs))
        if not self._noise:
            return outputs[0]
        whole: Tensor = outputs[0].new_zeros(
            (self.subset.batch_size, *outputs[0].shape[1:]), dtype=torch.float32
        )
        whole[trial.ranks.rank :: trial.ranks.size] = outputs[0]
        torch.distributed.all_reduce(whole)  # every rank keeps every row's predictions
        return whole

    def _backward(
        self, inputs: Inputs, labels: Tensor, weights: Tensor | None, outputs: list[Tensor]
    ) -> Tensor:
        """All ranks get the whole batch's loss, so that they diverge, or search along a line, together."""

        def own_loss() -> Tensor:
            with self.device_model.autocast():
                returned = self.device_model.forward(inputs, labels)
                outputs[:] = [main_output(returned).detach()]
                return self._loss(returned, labels, weights).float().reshape(1)

        task = self.device_model.scoring.task
        count = (task.targets(labels) != IGNORED).sum() if task.is_dense else len(labels)
        loss = global_mean(self._replica(own_loss), count if weights is None else weights.sum())[0][0]
        loss.backward()
        return loss.detach()


class _Calling(nn.Module):
    """Lets DistributedDataParallel see a forward pass that calls the model in a way of its own."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


def useful_ranks(recipe: Recipe, data: DeviceData, one_node: bool = True) -> int:
    """Return how many ranks would shorten this training, and leave its steps as they are."""
    costs = FLOPS_A_RANK.get(data.device.type)
    second_order = recipe.pretraining and recipe.pretraining.optimizer != "same"
    if not costs or recipe.hooks.loss or second_order:  # a user's loss may compare a batch's rows
        return 1
    model = (probe := Training.of(replace(recipe, pretraining=None), data)).device_model
    layers = list(model.module.modules())
    # NCCL has no sparse gradients, and a script's batch normalisation is out of reach.
    if any(getattr(each, "sparse", False) or isinstance(each, ScriptModule) for each in layers):
        return 1
    norms = sum(isinstance(each, nn.modules.batchnorm._BatchNorm) for each in layers)
    exchanges = costs[1] * count_parameters(model.module) + costs[2] * norms
    needed = costs[0] + exchanges * (1 if one_node else NETWORK_FACTOR)
    rows = min(model.batch_size, len(data.train))
    if (ranks := min(int(model.useful_threads * FLOPS_A_THREAD / needed), rows // LEAST_ROWS_A_RANK)) < 2:
        return 1
    probe.train_until(ONE_STEP)
    return ranks if probe._rows_at_once.rows >= rows else 1  # only one process can accumulate gradients

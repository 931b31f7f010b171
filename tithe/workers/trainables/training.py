"""The one training loop, for search trials and finalists alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.augment import Augmentation
from tithe.data.device import DeviceData
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.models.cell_networks import DartsNetwork
from tithe.seeding import derive_seed, stream
from tithe.selectors.base import Floats, LocalSolver, Selector, Solver
from tithe.selectors.baselines import Full
from tithe.workers.class_shares import ClassShares, LogitOffsets
from tithe.workers.graphs import GraphedStep
from tithe.workers.harness import DivergedError, Harness, seed_globals
from tithe.workers.hooks import Hooks
from tithe.workers.optimizers import Descent
from tithe.workers.pretraining import Pretraining, count_parameters, overdetermination
from tithe.workers.refusals import UnusableModelError
from tithe.workers.second_order import descend
from tithe.workers.stopwatch import Stopwatch
from tithe.workers.subsets import SubsetFeed
from tithe.workers.tuning import Precision

RESTART_EPOCHS = 50  # a second-order method's memory cannot be saved, so it starts afresh this often


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run's outcome, besides the data."""

    model: str
    config: Config
    selector: Selector
    total_epochs: int  # the length of the learning-rate schedule, pretraining included
    seed: int  # for weights, order, dropout and augmentation
    selection_seed: int = 0
    augment: Sequence[str] = ()
    precision: Precision = "auto"
    hooks: Hooks = field(default_factory=Hooks)
    pretraining: Pretraining | None = None
    class_shares: ClassShares | None = None  # to train for; a loss hook is left alone
    cuda_graph: bool = False  # off until tests/test_gpu.py has passed on a GPU; for built-in models alone
    first_rung: int | None = None  # the epochs after which it may first be ranked, if before the end


class Training:
    def __init__(self, recipe: Recipe, data: DeviceData, solver: Solver | None = None) -> None:
        self.epoch = 0
        self.clock = Stopwatch()  # runs while it trains
        self._recipe = recipe
        self._config = with_defaults(recipe.config, settings_of(recipe.model))
        seed_globals(derive_seed(recipe.seed, "weights"))
        self.model = build_model(recipe.model, self._config, data.info)
        built_in = recipe.model in BUILTIN_MODELS
        self.harness = Harness(
            self.model, data, self._config["batch_size"], recipe.precision, recipe.hooks, built_in
        )
        self.subset = subset_feed(self.harness, recipe, solver)
        self.parameters = count_parameters(self.model)
        if not self.parameters:
            raise UnusableModelError("the model has no parameters to train: none has requires_grad set")
        self.q = overdetermination(len(data.train), data.info.outputs, self.parameters)
        self._pretraining = recipe.pretraining or Pretraining(epochs=0)
        self._pretraining_selector, self._fraction = self._pretraining.subset(self.q)
        self._descent = Descent(self.model, self._config, recipe.hooks, data.device)
        if self._descent.needs_closure:  # LBFGS flattens the gradients with `view`
            self.harness.use_default_layout()
        self._offsets = LogitOffsets(data, None if recipe.hooks.loss else recipe.class_shares)
        self._loss_sum = torch.zeros((), device=data.device)
        graphed = recipe.cuda_graph and data.device.type == "cuda" and built_in
        self._graph = GraphedStep() if graphed and recipe.hooks == Hooks() else None

    @property
    def architecture(self) -> str | None:
        return self._config["architecture"] if "architecture" in settings_of(self._recipe.model) else None

    @property
    def pretraining_facts(self) -> dict[str, float] | None:
        facts = {"epochs": self._pretraining.epochs, "fraction": self._fraction, "q": self.q * self._fraction}
        return facts if self._pretraining.epochs else None

    def evaluating(self) -> AbstractContextManager[None]:
        """The context in which to score or export the model."""
        return self._descent.evaluating()

    def train_until(self, epochs: int) -> None:
        while self.epoch < epochs:
            self.advance(epochs)

    def advance(self, until: int) -> None:
        """One epoch, or one run of a second-order method. A checkpoint can be taken between any two calls."""
        pretraining = self.epoch < self._pretraining.epochs
        self.subset.refresh(self._pretraining_selector if pretraining else self._recipe.selector, self.epoch)
        self._offsets.follow(self.subset.selection.rows)
        if pretraining and self._pretraining.optimizer != "same":
            epochs = min(RESTART_EPOCHS, min(until, self._pretraining.epochs) - self.epoch)
            method, decay = self._pretraining.optimizer, self._config["weight_decay"]
            with self.clock:
                self._check(descend(method, self.model, self._chunk_losses, decay, epochs))
            self.epoch += epochs
            return
        if self.subset.steps:
            with self.clock:
                self._train_epoch()
        self.epoch += 1

    def _progress(self, epochs: float) -> float:
        """The share of the schedule's steps that so many epochs take."""
        weight = self._fraction if self._pretraining.optimizer == "same" else 0

        def work(done: float) -> float:
            on_subsets = min(done, self._pretraining.epochs)
            return weight * on_subsets + done - on_subsets

        return work(epochs) / work(self._recipe.total_epochs)

    def _begin_pass(self) -> Augmentation:
        recipe = self._recipe
        seed_globals(derive_seed(recipe.seed, "dropout", self.epoch))
        if isinstance(self.model, DartsNetwork):
            self.model.begin_epoch(self._progress(self.epoch))
        return Augmentation(
            stream(recipe.seed, "batches", self.epoch), recipe.augment, self._config["cutout"]
        )

    def _train_epoch(self) -> None:
        step = partial(self._graph.run, self._step) if self._graph else self._step
        self._loss_sum.zero_()
        for index, batch in enumerate(self.subset.batches(self._begin_pass())):
            self._descent.set_progress(self._progress(self.epoch + index / self.subset.steps))
            step(*batch)
        self._check(self._loss_sum.item())  # the epoch's only wait for the device

    def _step(self, inputs: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        def batch_loss() -> Tensor:
            with self.harness.autocast():
                return self._loss(inputs, labels, weights)

        self._loss_sum += self._descent.step(batch_loss)

    def _loss(self, inputs: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        return self.harness.scoring.loss(self.harness.forward(inputs), labels, weights, self._offsets.values)

    def _chunk_losses(self) -> Iterator[Tensor]:
        """In float32: a line search cannot work with a rounded loss."""
        weighted = self.subset.selection.weights is not None
        for inputs, labels, shares in self.subset.chunks(self._begin_pass()):
            weights = shares if weighted else None
            yield self._loss(inputs, labels, weights) * shares.sum()

    def _check(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(f"diverged: the training loss was not finite in epoch {self.epoch + 1}")

    def state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "subset": self.subset.state(),
            "model": self.model.state_dict(),
            "optimizer": self._descent.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.epoch = state["epoch"]
        self.subset.restore(state["subset"])
        self.model.load_state_dict(state["model"])
        self._descent.restore(state["optimizer"])


def subset_feed(harness: Harness, recipe: Recipe, solver: Solver | None) -> SubsetFeed:
    def proxy_logits(epochs: int) -> Floats:
        seed = derive_seed(recipe.selection_seed, "proxy")
        info = harness.data.info
        model = "cnn" if len(info.shape) == 3 else "mlp"
        precision: Precision = "float32" if recipe.precision == "float32" else "auto"
        proxy = Training(
            Recipe(model, {"optimizer": "adam"}, Full(), epochs, seed, precision=precision), harness.data
        )
        proxy.train_until(epochs)
        logits = proxy.harness.score("train", np.arange(len(harness.data.train))).logits
        harness.apply_precision()
        return logits

    return SubsetFeed(
        harness,
        recipe.total_epochs,
        recipe.selection_seed,
        solver or LocalSolver(),
        proxy_logits,
        recipe.first_rung,
    )

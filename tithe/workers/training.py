"""The one training loop, for search trials and finalists alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tithe.data.augment import Augmentation
from tithe.data.device import DeviceData
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.models.cell_networks import DartsNetwork
from tithe.seeding import derive_seed, stream
from tithe.selectors.base import Floats, LocalSolver, Selector, Solver
from tithe.selectors.baselines import Full
from tithe.workers.graphs import GraphedStep
from tithe.workers.harness import DivergedError, Harness, seed_globals
from tithe.workers.optimizers import batch_loss, build_optimizer, learning_rate, restore_optimizer
from tithe.workers.subsets import SubsetFeed
from tithe.workers.tuning import Precision


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run's outcome, besides the data."""

    model: str
    config: Config
    selector: Selector
    total_epochs: int  # the length of the learning-rate schedule
    seed: int  # for weights, order, dropout and augmentation
    selection_seed: int = 0
    augment: Sequence[str] = ()
    precision: Precision = "auto"
    cuda_graph: bool = False  # off until tests/test_gpu.py has passed on a GPU; for built-in models alone


class Training:
    def __init__(self, recipe: Recipe, data: DeviceData, solver: Solver | None = None) -> None:
        self.epoch = 0
        self._recipe = recipe
        self._config = with_defaults(recipe.config, settings_of(recipe.model))
        seed_globals(derive_seed(recipe.seed, "weights"))
        self.model = build_model(recipe.model, self._config, data.info)
        self.harness = Harness(self.model, data, self._config["batch_size"], recipe.precision)
        self.subset = subset_feed(self.harness, recipe, solver)
        self._lr = torch.tensor(float(self._config["lr"]), device=data.device)
        self._optimizer = build_optimizer(self.model.parameters(), self._config, self._lr)
        self._loss_sum = torch.zeros((), device=data.device)
        graphed = recipe.cuda_graph and data.device.type == "cuda" and recipe.model in BUILTIN_MODELS
        self._graph = GraphedStep() if graphed else None

    @property
    def architecture(self) -> str | None:
        return self._config["architecture"] if "architecture" in settings_of(self._recipe.model) else None

    def train_until(self, epochs: int) -> None:
        while self.epoch < epochs:
            self.advance()

    def advance(self) -> None:
        self.subset.refresh(self._recipe.selector, self.epoch)
        if self.subset.steps:
            self._train_epoch()
        self.epoch += 1

    def _train_epoch(self) -> None:
        recipe, steps = self._recipe, self.subset.steps
        seed_globals(derive_seed(recipe.seed, "dropout", self.epoch))
        augmentation = Augmentation(
            stream(recipe.seed, "batches", self.epoch), recipe.augment, self._config["cutout"]
        )
        if isinstance(self.model, DartsNetwork):
            self.model.begin_epoch(self.epoch / recipe.total_epochs)
        step = partial(self._graph.run, self._step) if self._graph else self._step
        self._loss_sum.zero_()
        for index, batch in enumerate(self.subset.batches(augmentation)):
            self._lr.fill_(learning_rate(self._config, (self.epoch + index / steps) / recipe.total_epochs))
            step(*batch)
        if not math.isfinite(self._loss_sum.item()):  # the epoch's only wait for the device
            raise DivergedError(f"diverged: the training loss was not finite in epoch {self.epoch + 1}")

    def _step(self, inputs: Tensor, *targets: Tensor) -> None:
        self._optimizer.zero_grad()
        with self.harness.autocast():
            loss = batch_loss(self.model(inputs), *targets)
        loss.backward()
        if self._config["clip_norm"]:
            nn.utils.clip_grad_norm_(self.model.parameters(), self._config["clip_norm"], foreach=True)
        self._optimizer.step()
        self._loss_sum += loss.detach()

    def state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "subset": self.subset.state(),
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.epoch = state["epoch"]
        self.subset.restore(state["subset"])
        self.model.load_state_dict(state["model"])
        restore_optimizer(self._optimizer, state["optimizer"])


def subset_feed(harness: Harness, recipe: Recipe, solver: Solver | None) -> SubsetFeed:
    def proxy_logits(epochs: int) -> Floats:
        seed = derive_seed(recipe.selection_seed, "proxy")
        proxy = Training(Recipe("cnn", {"optimizer": "adam"}, Full(), epochs, seed), harness.data)
        proxy.train_until(epochs)
        return proxy.harness.score("train", np.arange(len(harness.data.train))).logits

    return SubsetFeed(
        harness, recipe.total_epochs, recipe.selection_seed, solver or LocalSolver(), proxy_logits
    )

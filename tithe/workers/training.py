"""The one training loop, for search trials and finalists alike."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tithe.data.dataset import Indices
from tithe.data.device import DeviceData, DeviceSplit
from tithe.errors import TitheError
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.seeding import derive_seed, stream
from tithe.selectors.base import LastLayer, Learner, Selector, Solver, solve_here
from tithe.selectors.probe import inference, read_last_layer
from tithe.workers.graphs import GraphedStep, Step
from tithe.workers.optimizers import build_optimizer, learning_rate
from tithe.workers.tuning import Precision, choose_layout, wants_bfloat16

# Input values per scoring batch: a CPU wants the activations in cache, a GPU wants few launches.
SCORING_VALUES = {"cpu": 2**16, "cuda": 2**21}


class DivergedError(TitheError):
    pass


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
    cuda_graph: bool = True  # applies to built-in models; a user's forward may not be safe to record


@dataclass(frozen=True)
class Scores:
    accuracy: float
    loss: float


class Training:
    def __init__(self, recipe: Recipe, data: DeviceData, solve: Solver = solve_here) -> None:
        self.epoch = 0
        self.subset: Indices = np.arange(0)
        self.selection_seconds = 0.0
        self._recipe = recipe
        self._data = data
        self._config = with_defaults(recipe.config, settings_of(recipe.model))

        _seed_globals(derive_seed(recipe.seed, "weights"))
        self.model = build_model(recipe.model, self._config, data.info).to(data.device).train()
        sample, _ = next(data.train.batches(np.arange(2), 2))
        self._layout = choose_layout(self.model, sample, data.info.classes)
        self.bfloat16 = wants_bfloat16(
            recipe.precision, self.model, sample.clone(memory_format=self._layout), self._config["batch_size"]
        )
        self._lr = torch.tensor(float(self._config["lr"]), device=data.device)
        self._optimizer = build_optimizer(self.model.parameters(), self._config, self._lr)
        self._loss_sum = torch.zeros((), device=data.device)
        self._graphs: dict[int, GraphedStep] = {}
        self._learner = Learner(
            train_labels=data.train.labels,
            guide_labels=data.guide.labels,
            batch_size=self._config["batch_size"],
            total_epochs=recipe.total_epochs,
            seed=recipe.selection_seed,
            score=self._score,
            solve=solve,
        )

    def train_until(self, epochs: int) -> None:
        while self.epoch < epochs:
            started = time.perf_counter()
            refreshed = self._recipe.selector.select(self._learner, self.epoch)
            self.selection_seconds += time.perf_counter() - started
            if refreshed is not None:
                self.subset = refreshed
            if len(self.subset):
                self._train_epoch()
            self.epoch += 1

    def _train_epoch(self) -> None:
        _seed_globals(derive_seed(self._recipe.seed, "dropout", self.epoch))
        rng = stream(self._recipe.seed, "batches", self.epoch)
        batch_size = min(self._config["batch_size"], len(self.subset))
        steps = math.ceil(len(self.subset) / batch_size)
        # The last batch is topped up from the first, so no step is noisier than the others.
        order = np.resize(rng.permutation(self.subset), steps * batch_size)
        step = self._step_for(batch_size)
        self._loss_sum.zero_()
        for index, batch in enumerate(self._batches(self._data.train, order, batch_size, rng)):
            self._lr.fill_(
                learning_rate(self._config, (self.epoch + index / steps) / self._recipe.total_epochs)
            )
            step(*batch)
        if not math.isfinite(self._loss_sum.item()):  # the epoch's only wait for the device
            raise DivergedError(f"diverged: the training loss was not finite in epoch {self.epoch + 1}")

    def _step(self, inputs: Tensor, labels: Tensor) -> None:
        self._optimizer.zero_grad()
        with self._autocast():
            loss = functional.cross_entropy(self.model(inputs), labels)
        loss.backward()
        self._optimizer.step()
        self._loss_sum += loss.detach()

    def _step_for(self, batch_size: int) -> Step:
        recipe = self._recipe
        if not (recipe.cuda_graph and self._data.device.type == "cuda" and recipe.model in BUILTIN_MODELS):
            return self._step
        if batch_size not in self._graphs:
            self._graphs[batch_size] = GraphedStep(self._step)
        return self._graphs[batch_size]

    def evaluate(self, split: DeviceSplit) -> Scores:
        with inference(self.model), self._autocast():
            batches = self._scoring_batches(split, np.arange(len(split)))
            logits = torch.cat([self.model(inputs) for inputs, _ in batches]).float().cpu()
        labels = torch.from_numpy(split.labels)
        loss = functional.cross_entropy(logits, labels).item()
        if not math.isfinite(loss):
            raise DivergedError(f"diverged: the held-out loss was not finite after epoch {self.epoch}")
        return Scores(accuracy=int((logits.argmax(dim=1) == labels).sum()) / len(labels), loss=loss)

    def _score(self, name: Literal["train", "guide"], positions: Indices) -> LastLayer:
        split = self._data.train if name == "train" else self._data.guide
        with self._autocast():
            scores = read_last_layer(
                self.model, self._scoring_batches(split, positions), self._data.info.classes
            )
        if not np.isfinite(scores.logits).all():
            raise DivergedError(f"diverged: the model's outputs were not finite after epoch {self.epoch}")
        return scores

    def _scoring_batches(self, split: DeviceSplit, positions: Indices) -> Iterator[tuple[Tensor, Tensor]]:
        rows = SCORING_VALUES[self._data.device.type] // math.prod(self._data.info.shape)
        return self._batches(split, positions, max(rows, self._config["batch_size"]))

    def _batches(
        self, split: DeviceSplit, positions: Indices, batch_size: int, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Augmented if `rng` is given."""
        for inputs, labels in split.batches(positions, batch_size, self._recipe.augment if rng else (), rng):
            yield inputs.to(memory_format=self._layout), labels

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._data.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def save(self, path: Path) -> None:
        state = {
            "epoch": self.epoch,
            "subset": torch.from_numpy(self.subset),
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }
        torch.save(state, path)

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        self.epoch, self.subset = state["epoch"], state["subset"].numpy()
        self.model.load_state_dict(state["model"])
        # This run's own groups keep the live rate tensor, and the options that suit its device.
        groups = self._optimizer.state_dict()["param_groups"]
        self._optimizer.load_state_dict({"state": state["optimizer"]["state"], "param_groups": groups})
        for group in self._optimizer.param_groups:
            group["lr"] = self._lr


def _seed_globals(seed: int) -> None:
    """A user's model may draw from any of these."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)

"""The built-in training loop, for search trials and finalists alike."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.augment import Augmentation
from tithe.data.items import Inputs
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_model
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.models.cell_networks import DartsNetwork
from tithe.models.outputs import as_rows, main_output
from tithe.records.measurements import Epochs
from tithe.seeding import derive_seed, stream
from tithe.selectors.base import Floats
from tithe.selectors.baselines import Full
from tithe.workers.averaging import AveragedWeights
from tithe.workers.class_shares import LogitOffsets
from tithe.workers.device_model import DeviceModel
from tithe.workers.early_stopping import BestEpoch
from tithe.workers.errors import DivergedError, UnusableModelError
from tithe.workers.graphs import GraphedStep
from tithe.workers.hooks import Hooks
from tithe.workers.label_noise import LabelNoise, has_row_classes, wrong_share
from tithe.workers.model_checks import check_lightning
from tithe.workers.optimizers import ScheduledOptimizer
from tithe.workers.packs import room_for_members
from tithe.workers.pretraining import Pretraining, count_parameters, overdetermination
from tithe.workers.random_state import seed_globals
from tithe.workers.recipe import Recipe
from tithe.workers.replay_check import repeats_itself
from tithe.workers.row_limit import RowLimit
from tithe.workers.row_predictions import RowPredictions
from tithe.workers.scoring import Scores
from tithe.workers.second_order import minimise
from tithe.workers.suspects import review_splits
from tithe.workers.trainables.base import BuiltIn
from tithe.workers.trial import TrialContext
from tithe.workers.tuning import Precision

RESTART_EPOCHS = 50  # a second-order method's memory cannot be saved, so it starts afresh this often
FEWEST_STEPS_TO_JUDGE = 80  # the labels


def run(config: Config, trial: TrialContext) -> None:
    """Train the recipe's model for the job's epochs, and report its metrics."""
    training = Training(config, trial)
    training.train_until(trial.stop_epoch)
    with training.evaluating():
        training.report()


class Training(BuiltIn):
    """One model, its optimiser and its subset."""

    def __init__(self, config: Config, trial: TrialContext) -> None:
        self.trial, recipe, data = trial, trial.recipe, trial.data
        self._config = config = with_defaults(config, settings_of(recipe.model))
        seed_globals(derive_seed(trial.seed, "weights"))
        self.model = build_model(recipe.model, config, data.info)
        check_lightning(self.model, recipe.hooks)
        built_in = recipe.model in BUILTIN_MODELS
        self.device_model = DeviceModel(
            self.model,
            data,
            config["batch_size"],
            recipe.precision,
            recipe.hooks.for_config(config),
            built_in,
            recipe.objective,
        )
        trial.measure(self.model, self.device_model.run_one_row)
        if not (parameters := count_parameters(self.model)):
            raise UnusableModelError("the model has no parameters to train: none has requires_grad set")
        self.q = overdetermination(len(data.train), data.info.outputs, parameters)
        self._pretraining = recipe.pretraining or Pretraining(epochs=0)
        self._pretraining_selector, self._fraction = self._pretraining.subset(self.q)
        self._optimizer = ScheduledOptimizer(self.model, config, recipe.hooks, trial.device)
        if self._optimizer.needs_closure:  # LBFGS flattens the gradients with `view`
            self.device_model.use_default_layout()
        own_loss = recipe.hooks.loss or self.device_model.behaviour.label_parameter
        self._offsets = LogitOffsets(data, None if own_loss else recipe.class_shares)
        self._can_correct = has_row_classes(data.info) and not own_loss
        self._loss_sum = torch.zeros((), device=trial.device)
        self._rows_at_once = RowLimit("training, by gradient accumulation,", config["batch_size"])
        self._built_in, own_code = built_in, replace(recipe.hooks, last_layer=None, metric=None) != Hooks()
        recordable = trial.device.type == "cuda" and not (own_code or own_loss or data.info.is_padded)
        self._graph = GraphedStep() if recipe.cuda_graph and recordable else None
        self.subset = trial.subset_loader(self.device_model, partial(proxy_logits, self.device_model, recipe))
        trial.checkpoint(model=self.model, optimizer=self._optimizer)
        self._averaged = AveragedWeights(self.model) if recipe.averaged else None
        if self._averaged:
            trial.checkpoint(averaged=self._averaged)
        self._noise = self._best = None
        if has_row_classes(data.info) and (recipe.reviews_labels or recipe.corrected_for):
            predictions = RowPredictions(data.train.labels, data.info.classes, trial.device)
            self._noise = LabelNoise(predictions, recipe.corrected_for)
            trial.checkpoint(noise=self._noise)
        if recipe.corrected_for:
            self._best = BestEpoch(self.device_model)
            trial.checkpoint(best=self._best)

        trial.facts |= {"parameters": parameters, "q": self.q, "may_be_kept": True}
        if self.subset.usable(recipe.selector) is not recipe.selector:
            trial.facts["selector"] = "random"
        if epochs := self._pretraining.epochs:
            share = self._fraction
            trial.facts["pretraining"] = {"epochs": epochs, "fraction": share, "q": self.q * share}
        if "architecture" in settings_of(recipe.model):
            trial.facts["architecture"] = config["architecture"]

    def evaluating(self) -> AbstractContextManager[None]:
        """Return the context in which to score or export the model."""
        return self._best.in_model() if self._best else self._latest_weights()

    def report(self) -> Scores:
        """Also estimate the share of wrong labels, if the recipe asks for that."""
        trial, scores = self.trial, super().report()
        checks = trial.recipe.checks_labels and self._can_correct and trial.controls.action == "train"
        if checks and self.subset.steps * trial.max_epochs >= FEWEST_STEPS_TO_JUDGE:
            trial.facts["wrong_labels"] = wrong_share(self.device_model, scores)
        return scores

    def _further_files(self) -> dict[str, bytes]:
        return review_splits(self._noise, self.device_model) if self._noise else {}

    def _latest_weights(self) -> AbstractContextManager[None]:
        return self._averaged.in_model() if self._averaged else self._optimizer.evaluating()

    def train_until(self, epochs: Epochs) -> None:
        """Train on from where the trial is, until it has done so many epochs."""
        for epoch in self.trial.epochs(epochs):
            pretraining = epoch < self._pretraining.epochs
            if not self.trial.step:  # an epoch that is continued keeps its rows
                self.subset.refresh(epoch, self._pretraining_selector if pretraining else None)
            self._offsets.follow(self.subset.selection.rows)
            if pretraining and self._pretraining.optimizer != "same":
                self._train_full_batch(min(math.ceil(epochs), self._pretraining.epochs) - epoch)
            elif self.subset.steps:
                self._train_epoch()
            if not pretraining and self.trial.step == self.subset.steps:
                self._end_epoch(epoch + 1 - self._pretraining.epochs)

    def _end_epoch(self, done: int) -> None:
        """Follow the labels' noise, after so many epochs on all the rows."""
        length = self.trial.max_epochs - self._pretraining.epochs
        # A plain training soon learns wrong labels by heart, and then hides how many there are.
        due = done <= math.ceil(length / 2) if self._best else done == math.ceil(length / 4)
        if self._noise and due:
            self._noise.estimate()
        if self._best:
            with self._latest_weights():
                self._best.observe(is_last=done >= length)

    def _progress(self, epochs: float) -> float:
        """The share of the schedule's steps that so many epochs take."""
        weight = self._fraction if self._pretraining.optimizer == "same" else 0

        def work(done: float) -> float:
            on_subsets = min(done, self._pretraining.epochs)
            return weight * on_subsets + done - on_subsets

        return work(epochs) / work(self.trial.max_epochs)

    def _begin_pass(self) -> Augmentation:
        trial = self.trial
        seed_globals(derive_seed(trial.seed, "dropout", trial.epoch))
        if isinstance(self.model, DartsNetwork):
            self.model.begin_epoch(self._progress(trial.epoch))
        rng = stream(trial.seed, "batches", trial.epoch)
        return Augmentation(rng, trial.recipe.augment, self._config["cutout"])

    def _train_epoch(self) -> None:
        trial, subset, steps = self.trial, self.subset, self.subset.steps
        self._loss_sum.zero_()
        for batch in trial.batches(subset.batches(self._begin_pass()), steps, subset.batch_size):
            self._optimizer.set_progress(self._progress(trial.epoch + trial.step / steps))
            if self._graph:
                outputs = self._graph.run(self._step, *batch, can_record=partial(self._can_record, batch[0]))
            else:
                outputs = self._step(*batch)
            if self._noise and outputs is not None:
                logits, offsets = as_rows(outputs, trial.data.info.classes), self._offsets.values
                self._noise.predictions.record(
                    subset.rows_of(trial.step), logits if offsets is None else logits + offsets
                )
            if self._averaged:
                self._averaged.update()
        if self._noise:
            self._noise.predictions.flush()
        self._check(self._loss_sum.item())  # the epoch's only wait for the device
        if self._graph and self._graph.replays and not trial.is_final:
            trial.facts["pack_room"] = room_for_members()

    def _can_record(self, inputs: Tensor) -> bool:
        fits = self._rows_at_once.rows >= len(inputs)
        with self.device_model.autocast():
            return fits and (self._built_in or repeats_itself(self.model, inputs))

    def _train_full_batch(self, epochs: int) -> None:
        """Run a second-order method once, for up to so many passes over the subset."""
        epochs, decay = min(epochs, RESTART_EPOCHS), self._config["weight_decay"]
        self._check(minimise(self._pretraining.optimizer, self.model, self._chunk_losses, decay, epochs))
        self.trial.epoch += epochs - 1

    def _step(self, inputs: Inputs, labels: Tensor, weights: Tensor | None = None) -> Tensor | None:
        """Train on a batch. Return the model's outputs for it, if they are to be recorded."""
        outputs: list[Tensor] = []
        backward = partial(self._backward, inputs, labels, weights, outputs)
        self._loss_sum += self._optimizer.step(partial(self._rows_at_once.retrying, backward))
        return torch.cat(outputs) if len(outputs) > 1 else next(iter(outputs), None)

    def _backward(
        self, inputs: Inputs, labels: Tensor, weights: Tensor | None, outputs: list[Tensor]
    ) -> Tensor:
        """Find a batch's gradients, in as many parts as memory needs. Return its loss, and fill `outputs`."""
        outputs.clear()
        losses, parts = [], self._rows_at_once.parts(len(labels))
        if len(parts) > 1:
            self.model.zero_grad()  # an attempt that ran out of memory may have left some
        for part in parts:
            own, own_weights = labels[part], None if weights is None else weights[part]
            with self.device_model.autocast():
                loss = self._loss(returned := self.device_model.forward(inputs[part], own), own, own_weights)
            if len(parts) > 1:
                loss = loss * (
                    len(own) / len(labels) if weights is None else weights[part].sum() / weights.sum()
                )
            loss.backward()
            losses.append(loss.detach())
            if self._noise and self._are_logits(output := main_output(returned), len(own)):
                outputs.append(output.detach())
        return sum(losses[1:], losses[0])

    def _are_logits(self, output: Any, rows: int) -> bool:
        """In training, a model may return anything that hooks.loss takes."""
        classes = self.trial.data.info.classes
        return (
            isinstance(output, Tensor)
            and output.ndim > 0
            and as_rows(output, classes).shape == (rows, classes)
        )

    def _loss(self, returned: Any, labels: Tensor, weights: Tensor | None) -> Tensor:
        transitions = self._noise.transitions if self._noise and self._best else None
        return self.device_model.scoring.loss(returned, labels, weights, self._offsets.values, transitions)

    def _chunk_losses(self) -> Iterator[Tensor]:
        """In float32: a line search cannot work with a rounded loss."""
        self.trial.steps += 1
        self.trial.rows += len(self.subset.selection.rows)
        weighted = self.subset.selection.weights is not None
        for inputs, labels, shares in self.subset.chunks(self._begin_pass()):
            weights = shares if weighted else None
            yield self._loss(self.device_model.forward(inputs, labels), labels, weights) * shares.sum()

    def _check(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(f"diverged: the training loss was not finite in epoch {self.trial.epoch + 1}")


def proxy_logits(model: DeviceModel, recipe: Recipe, epochs: int) -> Floats:
    """Train a small network on the model's data, and return its logits for every training row."""
    data, seed = model.data, derive_seed(recipe.selection_seed, "proxy")
    network = "cnn" if len(data.info.shape) == 3 else "mlp"
    precision: Precision = "float32" if recipe.precision == "float32" else "auto"
    proxy = Training.of(
        Recipe(network, {"optimizer": "adam"}, Full(), epochs, seed, precision=precision), data
    )
    proxy.train_until(epochs)
    logits = proxy.device_model.score("train", np.arange(len(data.train))).logits
    model.apply_precision()
    return logits

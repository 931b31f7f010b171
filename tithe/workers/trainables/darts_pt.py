"""Adaptive-DPT: train a supernet on an adaptive subset, then project it onto one architecture."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tithe.data.augment import Augmentation
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_with_choices
from tithe.models.cell_spaces import CELL_SPACES
from tithe.models.choice_supernet import ChoiceSupernet
from tithe.models.darts_method import Method
from tithe.models.supernet import MixedNetwork, Supernet
from tithe.seeding import derive_seed, stream
from tithe.selectors.baselines import Full
from tithe.workers.device_model import DeviceModel
from tithe.workers.errors import DivergedError
from tithe.workers.graphs import GraphedStep
from tithe.workers.hooks import Hooks
from tithe.workers.model_checks import check_lightning
from tithe.workers.optimizers import OptimizerState, ScheduledOptimizer, cosine
from tithe.workers.random_state import seed_globals
from tithe.workers.trainables import alpha
from tithe.workers.trainables.base import BuiltIn
from tithe.workers.trainables.budget import Budget, Options
from tithe.workers.trainables.projection import (
    Projection,
    crowded_nodes,
    largest_alpha,
    project_round,
    projected,
)
from tithe.workers.trainables.training import proxy_logits
from tithe.workers.trial import TrialContext

CELL_TRAINING = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 3e-4, "clip_norm": 5.0}
ALPHA_OPTIMIZER: dict[str, Any] = {"betas": (0.5, 0.999), "weight_decay": 1e-3}
LAST_LR_SHARE, TUNING_LR_SHARE = 0.04, 0.1
FEWEST_SCORING_ROWS = 256


def run(config: Config, trial: TrialContext) -> None:
    """Search the recipe's cell space, or its model's choices. `config` holds a Method's fields."""
    search = DartsPt(config, trial)
    while trial.controls.action != "measure" and not search.finished:
        search.advance()
    search.report()
    decisions = search.projection.decisions
    trial.facts |= {"architecture": search.architecture, "decisions": decisions, "alpha": search.alpha}
    if search.budget:
        trial.facts["footprint"] = search.budget.metrics(search.options)


class DartsPt(BuiltIn):
    """One search. The trial's epochs count on past `max_epochs`, through the fine-tuning."""

    def __init__(self, config: Config, trial: TrialContext) -> None:
        self.trial, recipe = trial, trial.recipe
        self._method = method = Method(**config)
        seed_globals(derive_seed(trial.seed, "weights"))
        self.model: MixedNetwork[Any, Any]
        if method.settings is None:
            settings = with_defaults(CELL_TRAINING | {"lr": method.lr, "batch_size": method.batch_size}, {})
            self.model, hooks = self._build_cells(settings), Hooks()
        else:
            settings = with_defaults(method.settings, {})
            self.model, hooks = self._build_choices(settings), recipe.hooks
        self.projection = Projection(self.model)
        self._weights = [each for each in self.model.network.parameters() if each.requires_grad]
        self._optimizer = ScheduledOptimizer(
            self.model.network, settings, replace(hooks, schedule=self._lr_share), trial.device
        )
        self._alpha_optimizer = torch.optim.Adam(
            [self.model.alpha],
            method.alpha_lr,
            fused=True,
            capturable=trial.device.type == "cuda",
            **ALPHA_OPTIMIZER,
        )
        self._loss_sum = torch.zeros((), device=trial.device)
        self._graph = self._new_graph()
        self.subset = trial.subset_loader(self.device_model, partial(proxy_logits, self.device_model, recipe))
        trial.checkpoint(
            model=self.model,
            projection=self.projection,
            optimizer=self._optimizer,
            alpha_optimizer=OptimizerState(self._alpha_optimizer),
        )
        self.budget = (
            Budget(self.model, limits, method.settings or {}) if (limits := trial.controls.limits) else None
        )
        if self.budget:
            trial.checkpoint(budget=self.budget)
            if not trial.epoch and not crowded_nodes(self.model):
                self.budget.plan()  # to refuse bounds that nothing meets, before any training

    @property
    def finished(self) -> bool:
        """Whether the architecture is known."""
        if self._method.discretise == "largest-alpha":
            return self.trial.epoch >= self.trial.max_epochs
        return self.projection.finished

    def advance(self) -> None:
        """Train for one epoch, or make one round of decisions."""
        trial, rounds = self.trial, self.projection.rounds_done
        if trial.epoch >= trial.max_epochs + rounds * self._method.tune_epochs:
            trial.poll()
            self._decide()
            return
        for epoch in trial.epochs(until=trial.epoch + 1):
            if not trial.step:  # an epoch that is continued keeps its rows
                self.subset.refresh(epoch, Full() if rounds and self._method.projection == "all" else None)
            if self.subset.steps:
                self._train_epoch(epoch)

    @property
    def architecture(self) -> Any:
        """The architecture that was found: a cell in its family's notation, or each choice's option."""
        return self.model.architecture(self.options)

    @property
    def options(self) -> Options:
        """The option that was found for each slot."""
        if self._method.discretise == "projection":
            return dict(projected(self.model))
        strongest, strengths = dict(largest_alpha(self.model)), self.model.strengths()
        if not self.budget:
            return strongest
        regrets = {
            slot: {each: -strengths[slot, each] for each in self.model.options[slot]} for slot in strongest
        }
        return self.budget.best(regrets)

    @property
    def alpha(self) -> list[dict[str, Any]]:
        """Each slot's softmax over its options."""
        strengths = self.model.strengths()
        return [
            {"edge": str(slot), "weights": {str(option): strengths[slot, option] for option in options}}
            for slot, options in self.model.options.items()
        ]

    def _build_cells(self, settings: Config) -> Supernet:
        method, space = self._method, CELL_SPACES[self.trial.recipe.model]
        model = Supernet(space, method.channels, method.cells, self.trial.data.info)
        self.device_model = self._on_device(model, settings, built_in=True)
        return model

    def _build_choices(self, settings: Config) -> ChoiceSupernet:
        network = build_with_choices(self.trial.recipe.model, settings, self.trial.data.info)
        check_lightning(network, self.trial.recipe.hooks)
        model = ChoiceSupernet(network).to(self.trial.device)
        self.device_model = self._on_device(network, settings, built_in=False)
        model.run_network = self.device_model.forward
        model.use_batch_statistics()  # only now, since the model's checks refuse rows that affect each other
        return model

    def _on_device(self, module: nn.Module, settings: Config, built_in: bool) -> DeviceModel:
        recipe, size = self.trial.recipe, settings["batch_size"]
        hooks = recipe.hooks.for_config(settings)
        return DeviceModel(module, self.trial.data, size, recipe.precision, hooks, built_in, recipe.objective)

    def _lr_share(self, progress: float, settings: Config) -> float:
        if self.projection.rounds_done:
            return TUNING_LR_SHARE
        if progress < settings["warmup_share"]:
            return float(progress / settings["warmup_share"])
        return LAST_LR_SHARE + (1 - LAST_LR_SHARE) * cosine(self.trial.epoch / self.trial.max_epochs)

    def _train_epoch(self, epoch: int) -> None:
        trial, subset, guide = self.trial, self.subset, self.trial.data.guide
        seed_globals(derive_seed(trial.seed, "noise", epoch))
        for_train, for_guide = (
            Augmentation(stream(trial.seed, name, epoch), trial.recipe.augment) for name in ("train", "guide")
        )
        order = np.resize(for_guide.rng.permutation(len(guide)), subset.steps * subset.batch_size)
        guide_batches = self.device_model.batches(guide, order, subset.batch_size, for_guide)
        step = partial(self._graph.run, self.step) if self._graph else self.step
        self._loss_sum.zero_()
        pairs = zip(guide_batches, subset.batches(for_train), strict=True)
        for guide_batch, batch in trial.batches(pairs, subset.steps, subset.batch_size):
            self._optimizer.set_progress((epoch + trial.step / subset.steps) / trial.max_epochs)
            step(*guide_batch, *batch)
        if not math.isfinite(self._loss_sum.item()):
            raise DivergedError(f"diverged: the supernet's loss was not finite in epoch {epoch + 1}")

    def step(self, guide_inputs: Tensor, guide_labels: Tensor, *batch: Tensor) -> None:
        """Update alpha from guide rows, then the weights from the subset."""
        model, guide = self.model, (guide_inputs, guide_labels)
        if model.undecided:
            model.alpha.grad = (
                alpha.first_order(model, guide, self.device_model.autocast, self.device_model.scoring)
                if self._method.order == "first"
                else alpha.second_order(
                    model, guide, batch, self._optimizer.optimizer, self.device_model.scoring
                )
            )
            self._alpha_optimizer.step()

        def backward() -> Tensor:
            with self.device_model.autocast():
                loss = self.device_model.scoring.loss(model(*batch[:2]), *batch[1:])
            loss.backward(inputs=self._weights)
            return loss

        self._loss_sum += self._optimizer.step(backward)

    def _decide(self) -> None:
        guide, rng = (
            self.device_model.data.guide,
            stream(self.trial.seed, "round", self.projection.rounds_done),
        )
        rows = rng.permutation(len(guide))
        if self._method.projection == "subset":
            rows = rows[: max(len(self.subset.selection.rows), FEWEST_SCORING_ROWS)]

        def measure() -> float:
            scores = self.device_model.evaluate(guide, rows)
            return scores.of("accuracy") if self._method.criterion == "accuracy" else -scores.loss

        self.projection.decisions += project_round(self.model, measure, rng, self.budget)
        if not self.projection.rounds_done and isinstance(self.model, Supernet):
            self._optimizer.optimizer.state.clear()  # fine-tuning starts without momentum
        self.projection.rounds_done += 1
        self._graph = self._new_graph()

    def _new_graph(self) -> GraphedStep | None:
        """A graph holds one choice of operations, and neither a user's code nor the second-order step."""
        recordable = (
            isinstance(self.model, Supernet) and self.model.alpha.is_cuda and self._method.order == "first"
        )
        return GraphedStep() if recordable and self.trial.recipe.cuda_graph else None

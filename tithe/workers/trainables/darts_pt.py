"""Adaptive-DPT: train a supernet on an adaptive subset, then project it onto one architecture."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tithe.data.augment import Augmentation
from tithe.hyperparameters import Config
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES
from tithe.models.darts_method import Method
from tithe.models.supernet import Supernet
from tithe.seeding import derive_seed, stream
from tithe.selectors.baselines import Full
from tithe.workers.device_model import DeviceModel
from tithe.workers.errors import DivergedError
from tithe.workers.graphs import GraphedStep
from tithe.workers.optimizers import OptimizerState, build_optimizer, cosine
from tithe.workers.random_state import seed_globals
from tithe.workers.trainables import alpha
from tithe.workers.trainables.base import BuiltIn
from tithe.workers.trainables.projection import Projection, largest_alpha, project_round, projected, rounds_of
from tithe.workers.trainables.training import proxy_logits
from tithe.workers.trial import TrialContext

WEIGHT_OPTIMIZER = {"optimizer": "sgd", "momentum": 0.9, "nesterov": False, "weight_decay": 3e-4}
ALPHA_OPTIMIZER: dict[str, Any] = {"betas": (0.5, 0.999), "weight_decay": 1e-3}
CLIP_NORM = 5.0
LAST_LR_SHARE, TUNING_LR_SHARE = 0.04, 0.1
FEWEST_SCORING_ROWS = 256


def run(config: Config, trial: TrialContext) -> None:
    """Search the recipe's cell space for one architecture. `config` holds a Method's fields."""
    search = DartsPt(config, trial)
    while trial.controls.action != "measure" and not search.finished:
        search.advance()
    search.report()
    decisions = search.projection.decisions
    trial.facts |= {"architecture": search.architecture, "decisions": decisions, "alpha": search.alpha}


class DartsPt(BuiltIn):
    """One search. The trial's epochs count on past `max_epochs`, through the fine-tuning."""

    def __init__(self, config: Config, trial: TrialContext) -> None:
        self.trial, recipe, data = trial, trial.recipe, trial.data
        self._method = method = Method(**config)
        seed_globals(derive_seed(trial.seed, "weights"))
        self.model = Supernet(CELL_SPACES[recipe.model], method.channels, method.cells, data.info)
        self.device_model = DeviceModel(
            self.model,
            data,
            method.batch_size,
            recipe.precision,
            recipe.hooks.for_config(config),
            objective=recipe.objective,
        )
        self.projection = Projection(self.model)
        self._weights = list(self.model.network.parameters())
        self._lr = torch.tensor(method.lr, device=trial.device)
        self._optimizer = build_optimizer(self._weights, WEIGHT_OPTIMIZER, self._lr)
        self._alpha_optimizer = torch.optim.Adam(
            [self.model.alpha], method.alpha_lr, fused=True, capturable=self._lr.is_cuda, **ALPHA_OPTIMIZER
        )
        self._loss_sum = torch.zeros((), device=trial.device)
        self._graph = self._new_graph()
        self.subset = trial.subset_loader(self.device_model, partial(proxy_logits, self.device_model, recipe))
        trial.checkpoint(
            model=self.model,
            projection=self.projection,
            optimizer=OptimizerState(self._optimizer),
            alpha_optimizer=OptimizerState(self._alpha_optimizer),
        )

    @property
    def finished(self) -> bool:
        """Whether the architecture is known."""
        if self._method.discretise == "largest-alpha":
            return self.trial.epoch >= self.trial.max_epochs
        return self.projection.rounds_done == rounds_of(self.model.space)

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
    def architecture(self) -> str:
        """The architecture that was found, in its family's notation."""
        choose = largest_alpha if self._method.discretise == "largest-alpha" else projected
        return notation.write(self.model.space.family, choose(self.model))

    @property
    def alpha(self) -> list[dict[str, Any]]:
        """Each edge's softmax over its operations."""
        strengths = self.model.strengths()
        return [
            {"edge": str(edge), "weights": {name: strengths[edge, name] for name in names}}
            for edge, names in self.model.space.operations.items()
        ]

    def _train_epoch(self, epoch: int) -> None:
        trial, subset, guide = self.trial, self.subset, self.trial.data.guide
        seed_globals(derive_seed(trial.seed, "noise", epoch))
        for_train, for_guide = (
            Augmentation(stream(trial.seed, name, epoch), trial.recipe.augment) for name in ("train", "guide")
        )
        order = np.resize(for_guide.rng.permutation(len(guide)), subset.steps * subset.batch_size)
        guide_batches = self.device_model.batches(guide, order, subset.batch_size, for_guide)
        annealed = LAST_LR_SHARE + (1 - LAST_LR_SHARE) * cosine(epoch / trial.max_epochs)
        self._lr.fill_(self._method.lr * (TUNING_LR_SHARE if self.projection.rounds_done else annealed))
        step = partial(self._graph.run, self.step) if self._graph else self.step
        self._loss_sum.zero_()
        pairs = zip(guide_batches, subset.batches(for_train), strict=True)
        for guide_batch, batch in trial.batches(pairs, subset.steps, subset.batch_size):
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
                else alpha.second_order(model, guide, batch, self._optimizer, self.device_model.scoring)
            )
            self._alpha_optimizer.step()
        self._optimizer.zero_grad()
        with self.device_model.autocast():
            loss = self.device_model.scoring.loss(model(batch[0]), *batch[1:])
        loss.backward(inputs=self._weights)
        nn.utils.clip_grad_norm_(self._weights, CLIP_NORM, foreach=True)
        self._optimizer.step()
        self._loss_sum += loss.detach()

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

        self.projection.decisions += project_round(self.model, measure, rng)
        if not self.projection.rounds_done:
            self._optimizer.state.clear()  # fine-tuning starts without momentum
        self.projection.rounds_done += 1
        self._graph = self._new_graph()

    def _new_graph(self) -> GraphedStep | None:
        """A graph holds one choice of operations, and cannot hold the second-order step's fork_rng."""
        recordable = self.trial.recipe.cuda_graph and self._lr.is_cuda and self._method.order == "first"
        return GraphedStep() if recordable else None

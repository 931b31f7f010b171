"""Adaptive-DPT: train a supernet on an adaptive subset, then project it onto one architecture."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tithe.data.augment import Augmentation
from tithe.data.device import DeviceData
from tithe.models import notation
from tithe.models.cell_spaces import CELL_SPACES
from tithe.models.darts_method import Method
from tithe.models.supernet import Supernet
from tithe.seeding import derive_seed, stream
from tithe.selectors.base import Solver
from tithe.selectors.baselines import Full
from tithe.workers.graphs import GraphedStep
from tithe.workers.harness import DivergedError, Harness, seed_globals
from tithe.workers.optimizers import build_optimizer, cosine, restore_optimizer
from tithe.workers.stopwatch import Stopwatch
from tithe.workers.trainables import alpha
from tithe.workers.trainables.projection import Decision, largest_alpha, project_round, projected, rounds_of
from tithe.workers.trainables.training import Recipe, subset_feed

WEIGHT_OPTIMIZER = {"optimizer": "sgd", "momentum": 0.9, "nesterov": False, "weight_decay": 3e-4}
ALPHA_OPTIMIZER: dict[str, Any] = {"betas": (0.5, 0.999), "weight_decay": 1e-3}
CLIP_NORM = 5.0
LAST_LR_SHARE, TUNING_LR_SHARE = 0.04, 0.1
FEWEST_SCORING_ROWS = 256


class DartsPt:
    """One search. The recipe's model is a cell space, and its config holds a Method's fields."""

    def __init__(self, recipe: Recipe, data: DeviceData, solver: Solver | None = None) -> None:
        self.epoch = 0  # counts on through the fine-tuning
        self.decisions: list[Decision] = []
        self.clock = Stopwatch()  # runs while it trains
        self._recipe = recipe
        self._method = method = Method(**recipe.config)
        self._rounds_done = 0
        seed_globals(derive_seed(recipe.seed, "weights"))
        self.model = Supernet(CELL_SPACES[recipe.model], method.channels, method.cells, data.info)
        self.harness = Harness(self.model, data, method.batch_size, recipe.precision, recipe.hooks)
        self.subset = subset_feed(self.harness, recipe, solver)
        self._weights = list(self.model.network.parameters())
        self._lr = torch.tensor(method.lr, device=data.device)
        self._optimizer = build_optimizer(self._weights, WEIGHT_OPTIMIZER, self._lr)
        self._alpha_optimizer = torch.optim.Adam(
            [self.model.alpha], method.alpha_lr, fused=True, capturable=self._lr.is_cuda, **ALPHA_OPTIMIZER
        )
        self._loss_sum = torch.zeros((), device=data.device)
        self._graph = self._new_graph()

    @property
    def finished(self) -> bool:
        if self._method.discretise == "largest-alpha":
            return self.epoch == self._recipe.total_epochs
        return self._rounds_done == rounds_of(self.model.space)

    def advance(self) -> None:
        """One epoch or one round of decisions. A checkpoint can be taken between any two calls."""
        if self.epoch == self._recipe.total_epochs + self._rounds_done * self._method.tune_epochs:
            self._decide()
            return
        everything = self._rounds_done and self._method.projection == "all"
        self.subset.refresh(Full() if everything else self._recipe.selector, self.epoch)
        if self.subset.steps:
            with self.clock:
                self._train_epoch()
        self.epoch += 1

    @property
    def architecture(self) -> str:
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

    def _train_epoch(self) -> None:
        recipe, subset, guide = self._recipe, self.subset, self.harness.data.guide
        seed_globals(derive_seed(recipe.seed, "noise", self.epoch))
        for_train, for_guide = (
            Augmentation(stream(recipe.seed, name, self.epoch), recipe.augment) for name in ("train", "guide")
        )
        order = np.resize(for_guide.rng.permutation(len(guide)), subset.steps * subset.batch_size)
        guide_batches = self.harness.batches(guide, order, subset.batch_size, for_guide)
        annealed = LAST_LR_SHARE + (1 - LAST_LR_SHARE) * cosine(self.epoch / recipe.total_epochs)
        self._lr.fill_(self._method.lr * (TUNING_LR_SHARE if self._rounds_done else annealed))
        step = partial(self._graph.run, self.step) if self._graph else self.step
        self._loss_sum.zero_()
        for guide_batch, batch in zip(guide_batches, subset.batches(for_train), strict=True):
            step(*guide_batch, *batch)
        if not math.isfinite(self._loss_sum.item()):
            raise DivergedError(f"diverged: the supernet's loss was not finite in epoch {self.epoch + 1}")

    def step(self, guide_inputs: Tensor, guide_labels: Tensor, *batch: Tensor) -> None:
        """Alpha learns from guide rows, then the weights from the subset."""
        model, guide = self.model, (guide_inputs, guide_labels)
        if model.undecided:
            model.alpha.grad = (
                alpha.first_order(model, guide, self.harness.autocast, self.harness.scoring)
                if self._method.order == "first"
                else alpha.second_order(model, guide, batch, self._optimizer, self.harness.scoring)
            )
            self._alpha_optimizer.step()
        self._optimizer.zero_grad()
        with self.harness.autocast():
            loss = self.harness.scoring.loss(model(batch[0]), *batch[1:])
        loss.backward(inputs=self._weights)
        nn.utils.clip_grad_norm_(self._weights, CLIP_NORM, foreach=True)
        self._optimizer.step()
        self._loss_sum += loss.detach()

    def _decide(self) -> None:
        guide, rng = self.harness.data.guide, stream(self._recipe.seed, "round", self._rounds_done)
        rows = rng.permutation(len(guide))
        if self._method.projection == "subset":
            rows = rows[: max(len(self.subset.selection.rows), FEWEST_SCORING_ROWS)]

        def measure() -> float:
            scores = self.harness.evaluate(guide, rows)
            return scores.of("accuracy") if self._method.criterion == "accuracy" else -scores.loss

        self.decisions += project_round(self.model, measure, rng)
        if not self._rounds_done:
            self._optimizer.state.clear()  # fine-tuning starts without momentum
        self._rounds_done += 1
        self._graph = self._new_graph()

    def _new_graph(self) -> GraphedStep | None:
        """A graph holds one choice of operations, and cannot hold the second-order step's fork_rng."""
        recordable = self._recipe.cuda_graph and self._lr.is_cuda and self._method.order == "first"
        return GraphedStep() if recordable else None

    def state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "rounds_done": self._rounds_done,
            "decisions": self.decisions,
            "remaining": list(self.model.remaining.values()),
            "subset": self.subset.state(),
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "alpha_optimizer": self._alpha_optimizer.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.epoch, self._rounds_done, self.decisions = (
            state["epoch"],
            state["rounds_done"],
            state["decisions"],
        )
        self.model.remaining = dict(zip(self.model.remaining, state["remaining"], strict=True))
        self.subset.restore(state["subset"])
        self.model.load_state_dict(state["model"])
        restore_optimizer(self._optimizer, state["optimizer"])
        restore_optimizer(self._alpha_optimizer, state["alpha_optimizer"])

"""The loss that training minimises, and the scores that rank trials."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.models.cell_networks import WithAuxiliary
from tithe.models.outputs import WithLoss, as_rows, main_output
from tithe.tasks.registry import task_of
from tithe.tasks.threshold import ACCURACIES
from tithe.workers.errors import RefusedError
from tithe.workers.hooks import Hooks

SUREST_SHARE, FEWEST_SUREST = 0.02, 60
OWN_MISSES = 0.12  # of a weak model's surest predictions, on clean labels
LEAST_CALIBRATION = 0.7


@dataclass(frozen=True)
class Scores:
    """A split's loss, the task's metrics, and the user's own objective if there is one."""

    loss: float
    metrics: dict[str, float]
    own: float | None = None
    threshold: float | None = None  # that the metrics were taken at
    disputed: float = 0  # the share of labels that are wrong, if the surest predictions are right

    @property
    def accuracy(self) -> float | None:
        """The accuracy, if the task has one."""
        return self.metrics.get("accuracy")

    def of(self, objective: str) -> float:
        """Return the objective's value."""
        value = (self.metrics | {"loss": self.loss}).get(objective) if self.own is None else self.own
        if value is None:
            raise RefusedError(
                f"objective: {objective} has no value on the held-out rows, whose labels are all alike. "
                "Hold out more rows, or choose another objective"
            )
        return value


class Scoring:
    """Computes losses and metrics, by the task or by the user's hooks."""

    def __init__(self, info: DataInfo, hooks: Hooks, objective: str = "loss") -> None:
        self.task = task_of(info, objective)
        self._info = info
        self._hooks = hooks

    def loss(
        self,
        returned: Any,
        labels: Tensor,
        weights: Tensor | None = None,
        offsets: Tensor | None = None,
        transitions: Tensor | None = None,
    ) -> Tensor:
        """Return a batch's loss. `weights` are the rows', and `offsets` are added to the logits.

        With `transitions`, the outputs are for true classes, which become labels with those probabilities
        (the forward correction of Patrini et al., 2017).
        """
        if isinstance(returned, WithAuxiliary):
            main, auxiliary = (
                self.loss(each, labels, weights, offsets, transitions)
                for each in (returned.logits, returned.auxiliary)
            )
            return main + returned.weight * auxiliary
        if offsets is not None:
            returned = as_rows(returned, self._info.outputs) + offsets
        if transitions is not None:
            with torch.autocast(labels.device.type, enabled=False):
                returned = (self._rows(returned).float().softmax(dim=1) @ transitions).log()
        losses = self._losses(returned, labels, "mean" if weights is None else "none")
        if weights is None:
            return losses.mean() if losses.ndim else losses
        if losses.shape != weights.shape:
            raise TitheError("gradmatch weights its rows, so your own loss must be one for each row")
        return (losses * weights).sum() / weights.sum()

    def _losses(self, returned: Any, labels: Tensor, reduction: str) -> Tensor:
        if isinstance(returned, WithLoss):
            return returned.loss
        if self._hooks.loss:
            losses: Tensor = self._hooks.loss(self.task.for_loss_hook(main_output(returned)), labels)
            return losses
        return self.task.loss(self._rows(returned), labels, reduction)

    def scores(
        self, returned: Tensor, labels: Tensor, for_loss: Tensor | None = None, tune: bool = False
    ) -> Scores:
        """Score a whole split's outputs. A regression's metrics are in the target's units.

        `for_loss` is what hooks.loss takes, if that is not the logits. Until the task has a threshold,
        the one that suits these rows best is taken; for the accuracies, only if `tune` is set.
        """
        loss = self.loss(returned if for_loss is None else for_loss, labels).item()
        return self._judged(loss, *self.task.compared(self._rows(returned), labels), tune)

    def scores_by_batch(self, batches: Iterable[tuple[Tensor, Tensor, Any]], tune: bool = False) -> Scores:
        """Score a split that comes in batches, each with the first three arguments of `scores`."""
        total, compared = 0.0, []
        for returned, labels, for_loss in batches:
            compared.append(pair := self.task.compared(self._rows(returned), labels))
            total += self.loss(for_loss, labels).item() * len(pair[1]) if len(pair[1]) else 0
        predictions, targets = (torch.cat(each) for each in zip(*compared, strict=True))
        if not len(targets):
            raise RefusedError("every label of the held-out rows is ignored")
        return self._judged(total / len(targets), predictions, targets, tune)

    def _rows(self, returned: Any) -> Tensor:
        return as_rows(returned, self._info.outputs, self.task.class_axis)

    def _judged(self, loss: float, predictions: Tensor, targets: Tensor, tune: bool) -> Scores:
        task, own = self.task, self._hooks.metric
        if task.threshold is None and (tune or task.objective not in ACCURACIES):
            task = task.tuned(predictions, targets)
        metrics = {
            name: each for name, each in task.metrics(predictions, targets).items() if math.isfinite(each)
        }
        own_score = float(own(predictions, targets)) if own else None
        disputed = _disputed(predictions, targets) if task.has_classes else 0
        return Scores(loss, metrics, own_score, task.threshold, disputed)


def _disputed(logits: Tensor, labels: Tensor) -> float:
    """The share of the surest predictions that miss, if a weak model would not explain it."""
    count = min(max(round(SUREST_SHARE * len(labels)), FEWEST_SUREST), len(labels) // 4)
    if count < FEWEST_SUREST // 2:
        return 0
    chances, guesses = logits.softmax(dim=1).max(dim=1)
    confidence, surest = chances.topk(count)
    share = (guesses != labels)[surest].float().mean().item()
    # A model that is far less sure than it could be has not yet learnt enough to judge by.
    has_learnt = confidence.mean() > LEAST_CALIBRATION * (1 - share) and 1 - share > 1.1 / logits.shape[1]
    many = share > OWN_MISSES + 2 * math.sqrt(OWN_MISSES * (1 - OWN_MISSES) / count)
    return share if has_learnt and many else 0

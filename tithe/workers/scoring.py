"""The loss that training minimises, and the scores that rank trials."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.models.cell_networks import WithAuxiliary
from tithe.models.outputs import as_rows, main_output
from tithe.tasks.registry import task_of
from tithe.workers.hooks import Hooks


@dataclass(frozen=True)
class Scores:
    """A split's loss, the task's metrics, and the user's own objective if there is one."""

    loss: float
    metrics: dict[str, float]
    own: float | None = None

    @property
    def accuracy(self) -> float | None:
        """The accuracy, if the task has one."""
        return self.metrics.get("accuracy")

    def of(self, objective: str) -> float:
        """Return the objective's value."""
        return (self.metrics | {"loss": self.loss})[objective] if self.own is None else self.own


class Scoring:
    """Computes losses and metrics, by the task or by the user's hooks."""

    def __init__(self, info: DataInfo, hooks: Hooks) -> None:
        self.task = task_of(info)
        self._info = info
        self._hooks = hooks

    def loss(
        self, returned: Any, labels: Tensor, weights: Tensor | None = None, offsets: Tensor | None = None
    ) -> Tensor:
        """Return a batch's loss. `weights` are the rows', and `offsets` are added to the logits."""
        if isinstance(returned, WithAuxiliary):
            main, auxiliary = (
                self.loss(each, labels, weights, offsets) for each in (returned.logits, returned.auxiliary)
            )
            return main + returned.weight * auxiliary
        if offsets is not None:
            returned = as_rows(returned, self._info.outputs) + offsets
        losses = self._losses(returned, labels, "mean" if weights is None else "none")
        if weights is None:
            return losses.mean() if losses.ndim else losses
        if losses.shape != weights.shape:
            raise TitheError("gradmatch weights its rows, so hooks.loss must return one loss for each row")
        return (losses * weights).sum() / weights.sum()

    def _losses(self, returned: Any, labels: Tensor, reduction: str) -> Tensor:
        if self._hooks.loss:
            losses: Tensor = self._hooks.loss(self.task.for_loss_hook(main_output(returned)), labels)
            return losses
        return self.task.loss(as_rows(returned, self._info.outputs), labels, reduction)

    def scores(self, returned: Tensor, labels: Tensor, for_loss: Tensor | None = None) -> Scores:
        """Score a whole split's outputs. A regression's metrics are in the target's units.

        `for_loss` is what hooks.loss takes, if that is not the logits.
        """
        loss = self.loss(returned if for_loss is None else for_loss, labels).item()
        predictions = self.task.predictions(as_rows(returned, self._info.outputs).cpu())
        targets, own = self.task.targets(labels.cpu()), self._hooks.metric
        return Scores(
            loss, self.task.metrics(predictions, targets), float(own(predictions, targets)) if own else None
        )

"""The loss that training minimises, and the scores that rank trials."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError
from tithe.models.cell_networks import WithAuxiliary
from tithe.models.outputs import as_rows, main_output
from tithe.workers.hooks import Hooks


@dataclass(frozen=True)
class Scores:
    """Named as the objectives are. Those of the other task are None."""

    loss: float
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    rmse: float | None = None
    mae: float | None = None
    own: float | None = None

    def of(self, objective: str) -> float:
        score: float = getattr(self, "own" if ":" in objective else objective.replace("-", "_"))
        return score


class Scoring:
    def __init__(self, info: DataInfo, hooks: Hooks) -> None:
        self._info = info
        self._hooks = hooks

    def loss(
        self, returned: Any, labels: Tensor, weights: Tensor | None = None, offsets: Tensor | None = None
    ) -> Tensor:
        """`weights` are the rows', and `offsets` are added to the classes' logits."""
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
        regression = self._info.task == "regression"
        outputs = as_rows(returned, self._info.outputs)
        if self._hooks.loss:  # a flat regression output cannot broadcast against its targets by accident
            losses: Tensor = self._hooks.loss(outputs[:, 0] if regression else main_output(returned), labels)
            return losses
        if regression:
            return functional.mse_loss(outputs[:, 0], labels, reduction=reduction)
        return functional.cross_entropy(outputs, labels, reduction=reduction)

    def scores(self, returned: Tensor, labels: Tensor, for_loss: Tensor | None = None) -> Scores:
        """Over a whole split. A regression's errors, and what its metric sees, are in the target's units.

        `for_loss` is what hooks.loss takes, if that is not the logits.
        """
        info = self._info
        found = {"loss": self.loss(returned if for_loss is None else for_loss, labels).item()}
        outputs, labels = as_rows(returned, info.outputs).cpu(), labels.cpu()
        if info.task == "regression":
            outputs, labels = (
                each.double() * info.target_std + info.target_mean for each in (outputs[:, 0], labels)
            )
            found |= {"rmse": (outputs - labels).square().mean().sqrt().item()}
            found |= {"mae": (outputs - labels).abs().mean().item()}
        else:
            right, sizes = outputs.argmax(dim=1) == labels, torch.bincount(labels)
            recalls = torch.bincount(labels, right.double())[sizes > 0] / sizes[sizes > 0]
            found |= {"accuracy": int(right.sum()) / len(labels), "balanced_accuracy": recalls.mean().item()}
        if self._hooks.metric:
            found["own"] = float(self._hooks.metric(outputs, labels))
        return Scores(**found)

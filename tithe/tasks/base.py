"""The interface of a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from tithe.data.dataset import DataInfo


@dataclass(frozen=True)
class Task(ABC):
    """What a data set's targets mean. `outputs` have a row for each label and `info.outputs` columns."""

    info: DataInfo

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        """Return the rows' mean loss or, if `reduction` is "none", each row's."""

    @abstractmethod
    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        """Return the task's metrics over a whole split, by their names as objectives."""

    @abstractmethod
    def constant(self, labels: Tensor, objective: str) -> Tensor:
        """Return the one row of outputs that scores best on these labels."""

    def predictions(self, outputs: Tensor) -> Tensor:
        """Return the outputs as users get them."""
        return outputs

    def targets(self, labels: Tensor) -> Tensor:
        """Return the labels in the units of `predictions`."""
        return labels

    def for_loss_hook(self, returned: Tensor) -> Tensor:
        """Return a model's own outputs as hooks.loss takes them."""
        return returned

"""The interface of a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from numpy.typing import NDArray
from torch import Tensor

from tithe.data.dataset import DataInfo
from tithe.errors import TitheError


@dataclass(frozen=True)
class Task(ABC):
    """What a data set's targets mean. `outputs` have a row for each label and `info.outputs` columns."""

    info: DataInfo
    objective: str = "loss"
    threshold: float | None = None  # on the probability of the positive one of two classes

    has_classes: ClassVar[bool]  # whether each label is one class's number
    output_kind: ClassVar[Literal["logits", "predictions"]]  # what a model must return
    metric_names: ClassVar[tuple[str, ...]]

    @property
    def classes(self) -> list[Any]:
        """The classes' names, if there are classes."""
        return []

    @property
    def objectives(self) -> set[str]:
        """The names of the metrics that it can be judged by, beside the loss."""
        return set(self.metric_names)

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        """Return the rows' mean loss or, if `reduction` is "none", each row's."""

    @abstractmethod
    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        """Return the task's metrics over a whole split, by their names as objectives."""

    @abstractmethod
    def constant(self, labels: Tensor, objective: str) -> Tensor:
        """Return the one row of outputs that scores best on these labels."""

    @property
    def takes_threshold(self) -> bool:
        """Whether `tuned` chooses a threshold."""
        return False

    def tuned(self, predictions: Tensor, targets: Tensor) -> Self:
        """Return the task with the threshold that suits its objective best on these rows."""
        return self

    def predictions(self, outputs: Tensor) -> Tensor:
        """Return the outputs as users get them."""
        return outputs

    def answers(self, predictions: Tensor) -> NDArray[Any]:
        """Return what `predict` gives for these predictions."""
        return predictions.numpy()

    def probabilities(self, predictions: Tensor) -> Tensor:
        """Return a probability for each row and class."""
        raise TitheError(f"a {self.info.task} has no probabilities")

    def targets(self, labels: Tensor) -> Tensor:
        """Return the labels in the units of `predictions`."""
        return labels

    def for_loss_hook(self, returned: Tensor) -> Tensor:
        """Return a model's own outputs as hooks.loss takes them."""
        return returned

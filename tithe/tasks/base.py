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
    """What a data set's targets mean. `outputs` have the shape that `output_shape` gives for their labels."""

    info: DataInfo
    objective: str = "loss"
    threshold: float | None = None  # on the probability of the positive one of two classes

    has_classes: ClassVar[bool]  # whether each label is one class's number
    output_kind: ClassVar[Literal["logits", "predictions"]]  # what a model must return
    metric_names: ClassVar[tuple[str, ...]]
    is_dense: ClassVar[bool] = False  # whether there is a class for each pixel or token
    class_axis: ClassVar[int] = 1  # of the outputs

    @property
    def classes(self) -> list[Any]:
        """The classes' names, if there are classes."""
        return []

    @property
    def objectives(self) -> set[str]:
        """The names of the metrics that it can be judged by, beside the loss."""
        return set(self.metric_names)

    def output_shape(self, labels: Tensor) -> tuple[int, ...]:
        """Return the shape of the outputs for a batch with these labels."""
        return len(labels), self.info.outputs

    def accepts(self, shape: tuple[int, ...], labels: Tensor) -> bool:
        """Return whether a model may return this shape. One output will do for one value, or two classes."""
        lone = labels.ndim == 1 and self.info.outputs <= 2 and shape in ((len(labels),), (len(labels), 1))
        return lone or shape == self.output_shape(labels)

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        """Return the rows' mean loss or, if `reduction` is "none", each row's."""

    @abstractmethod
    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        """Return a whole split's metrics, by their names as objectives, from what `compared` gives."""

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

    def compared(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return a batch's predictions and targets as metrics take them, on the CPU."""
        return self.predictions(outputs.cpu()), self.targets(labels.cpu())

    def repeated(self, constant: Tensor, labels: Tensor) -> Tensor:
        """Return the outputs of a model that always gives what `constant` returned."""
        return constant.expand(len(labels), *constant.shape)

    def for_selectors(self, labels: Tensor) -> Tensor:
        """Return the labels as selectors take them: class numbers, values, or booleans for sigmoids."""
        return labels

    def decisions(self, predictions: Tensor) -> Tensor:
        """Return the classes' numbers, the labels or the values that these predictions come to."""
        return predictions

    def answers(self, predictions: Tensor) -> NDArray[Any]:
        """Return what `predict` gives for these predictions."""
        return self.decisions(predictions).numpy()

    def probabilities(self, predictions: Tensor) -> Tensor:
        """Return a probability for each row and class."""
        raise TitheError(f"a {self.info.task} has no probabilities")

    def targets(self, labels: Tensor) -> Tensor:
        """Return the labels in the units of `predictions`."""
        return labels

    def for_loss_hook(self, returned: Tensor) -> Tensor:
        """Return a model's own outputs as hooks.loss takes them."""
        return returned

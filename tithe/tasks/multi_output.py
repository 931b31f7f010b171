"""Several values for each row, in any shape. Models learn them standardised."""

from torch import Tensor
from torch.nn import functional

from tithe.tasks.regression import Regression


class MultiOutput(Regression):
    """Squared error. RMSE and MAE are over all the values, in their own units, and R² is each one's mean."""

    def output_shape(self, labels: Tensor) -> tuple[int, ...]:
        return tuple(labels.shape)

    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        losses = functional.mse_loss(outputs, labels, reduction=reduction)
        return losses.flatten(1).mean(dim=1) if losses.ndim else losses

    def constant(self, labels: Tensor, objective: str) -> Tensor:
        return labels.median(dim=0).values if objective == "mae" else labels.mean(dim=0)

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.targets(outputs)

    def for_loss_hook(self, returned: Tensor) -> Tensor:
        return returned

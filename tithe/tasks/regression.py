"""One value for each row. Models learn it standardised, and users get it in its own units."""

from torch import Tensor
from torch.nn import functional

from tithe.tasks.base import Task


class Regression(Task):
    """Squared error, with RMSE, MAE and R²."""

    has_classes = False
    output_kind = "predictions"
    metric_names = ("rmse", "mae", "r2")

    def loss(self, outputs: Tensor, labels: Tensor, reduction: str) -> Tensor:
        return functional.mse_loss(outputs[:, 0], labels, reduction=reduction)

    def metrics(self, predictions: Tensor, targets: Tensor) -> dict[str, float]:
        errors = predictions - targets
        spreads = (targets - targets.mean(dim=0)).square().sum(dim=0)
        unexplained = errors.square().sum(dim=0) / spreads
        return {
            "rmse": errors.square().mean().sqrt().item(),
            "mae": errors.abs().mean().item(),
            "r2": 1 - unexplained[spreads > 0].mean().item(),
        }

    def constant(self, labels: Tensor, objective: str) -> Tensor:
        return (labels.median() if objective == "mae" else labels.mean())[None]

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.targets(outputs[:, 0])

    def targets(self, labels: Tensor) -> Tensor:
        values = labels.double()
        return values * values.new_tensor(self.info.target_std) + values.new_tensor(self.info.target_mean)

    def for_loss_hook(self, returned: Tensor) -> Tensor:
        return returned.reshape(len(returned))  # so that it cannot broadcast against its targets by accident

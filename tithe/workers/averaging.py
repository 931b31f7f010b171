"""A running average of a model's weights, by which a run is judged part-way along its schedule."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

POWER = 8  # step t counts as t to this power (Karras et al., 2024), so mostly the last tenth of any run does


class AveragedWeights:
    """Takes out the noise of a high learning rate, as the rest of the schedule would."""

    def __init__(self, model: nn.Module) -> None:
        self._weights = list[torch.Tensor](each for each in model.parameters() if each.requires_grad)
        self._averages = [each.detach().clone() for each in self._weights]
        self._steps = 0

    @torch.no_grad()
    def update(self) -> None:
        """Add the weights after a step."""
        self._steps += 1
        torch._foreach_lerp_(self._averages, self._weights, (POWER + 1) / (POWER + self._steps))

    @contextmanager
    def in_model(self) -> Iterator[None]:
        """Give the model the averages for a while."""
        trained = [each.detach().clone() for each in self._weights]
        self._load(self._averages if self._steps else trained)
        yield
        self._load(trained)

    @torch.no_grad()
    def _load(self, values: list[torch.Tensor]) -> None:
        for weights, each in zip(self._weights, values, strict=True):
            weights.copy_(each)

    def state_dict(self) -> dict[str, Any]:
        """Return the averages."""
        return {"averages": self._averages, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore them."""
        for average, saved in zip(self._averages, state["averages"], strict=True):
            average.copy_(saved)
        self._steps = state["steps"]

"""Keeping a model as it was before it began to learn wrong labels."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tithe.workers.device_model import DeviceModel


class BestEpoch:
    """Validates after each epoch, and keeps the most accurate weights."""

    def __init__(self, model: DeviceModel) -> None:
        self._model, self._accuracy = model, 0.0
        self._weights: dict[str, Any] | None = None

    def observe(self, is_last: bool) -> None:
        """Validate the model. The last epoch stands unless another is a standard error ahead."""
        model = self._model
        balanced = model.scoring.task.objective == "balanced-accuracy"
        accuracy = model.evaluate(model.data.validation).metrics[
            "balanced-accuracy" if balanced else "accuracy"
        ]
        error = math.sqrt(accuracy * (1 - accuracy) / len(model.data.validation))
        if accuracy + is_last * error >= self._accuracy:
            self._accuracy, self._weights = accuracy, copy.deepcopy(model.module.state_dict())

    @contextmanager
    def in_model(self) -> Iterator[None]:
        """Give the model those weights for a while."""
        module = self._model.module
        trained = copy.deepcopy(module.state_dict())
        module.load_state_dict(self._weights or trained)
        yield
        module.load_state_dict(trained)

    def state_dict(self) -> dict[str, Any]:
        """Return the best weights, and their accuracy."""
        return {"weights": self._weights, "accuracy": self._accuracy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore them."""
        self._weights, self._accuracy = state["weights"], state["accuracy"]

"""Bounds on a model's metrics."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from tithe.spec.fields import Number, Section
from tithe.spec.objectives import written
from tithe.spec.space import unless_empty

MAX_CONSTRAINTS = 10


class Bounds(Section):
    """The values that a metric may have."""

    min: Number | None = unless_empty(None, "The lowest value allowed.")
    max: Number | None = unless_empty(None, "The highest value allowed.")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min must not be above max")
        return self

    def excess(self, value: float) -> float:
        """How far outside the bounds a value is, as a share of the one that it breaks; 0 inside them."""
        bound = self._broken(value)
        return 0 if bound is None else abs(value - bound) / (abs(bound) or 1)

    def objection(self, name: str, value: float) -> str | None:
        """Say which bound a value breaks, if any."""
        if (bound := self._broken(value)) is None:
            return None
        return (
            f"{name} {written(name, value)} is {'above' if value > bound else 'below'} {written(name, bound)}"
        )

    def _broken(self, value: float) -> float | None:
        if self.min is not None and value < self.min:
            return self.min
        return self.max if self.max is not None and value > self.max else None


def broken(constraints: Mapping[str, Bounds], metrics: Mapping[str, float]) -> str | None:
    """Say which constraints the metrics break, if any. A metric that is missing breaks none."""
    found = (bounds.objection(name, metrics[name]) for name, bounds in constraints.items() if name in metrics)
    return ", and ".join(filter(None, found)) or None

"""What a trial measured. Free of pydantic, so that trainables can make one."""

from dataclasses import dataclass

Epochs = int | float  # whole ones stay ints, in JSON and in checkpoints' names


def as_epochs(epochs: float) -> Epochs:
    """The one spelling of a number of epochs, which may be a fraction."""
    rounded = round(epochs, 6)
    return int(rounded) if rounded == int(rounded) else rounded


@dataclass(frozen=True)
class Measurement:
    """Named metrics after some work.

    `epochs` counts from the model's first step. `rows`, `steps` and `seconds` count from this trial's start,
    and the first two are None where they are unknown.
    """

    metrics: dict[str, float]
    epochs: Epochs
    rows: int | None = None
    steps: int | None = None
    seconds: float = 0

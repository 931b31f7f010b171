"""What the driver asks of a search. The same asks and tells in the same order must rebuild the same state."""

from dataclasses import dataclass
from typing import Literal, Protocol

from tithe.hyperparameters import Config
from tithe.search.schedulers.brackets import Bracket


@dataclass(frozen=True)
class Suggestion:
    """Train one configuration for some epochs."""

    phase: Literal["search", "playoff"]
    config_id: int
    config: Config
    origin: str
    epochs: int
    bracket: int | None = None
    start_epoch: int = 0  # above 0 when it continues from its checkpoint


class AskTell(Protocol):
    @property
    def brackets(self) -> list[Bracket]:
        """All its trials, as far as they can be foreseen."""

    @property
    def finished(self) -> bool: ...

    def ask(self) -> Suggestion | None:
        """None, with no change of state, while it waits for results."""

    def tell(self, suggestion: Suggestion, loss: float | None, architecture: str | None = None) -> None:
        """Less is better. A trial without a finite loss has failed."""

    def promotable(self) -> set[int]:
        """The configurations with a result that may yet be continued from their checkpoint."""

    def extend(self, trials: int) -> None:
        """Try so many more."""

"""The user's starting configurations, tried before anything that an algorithm proposes."""

from collections import deque

from tithe.search.base import AskTell, Suggestion
from tithe.search.schedulers.brackets import Bracket, Rung
from tithe.spec.search import MAX_TRIALS, ConfigSearch

FIRST_START_ID = 10 * MAX_TRIALS  # clear of the algorithm's own


def start_brackets(search: ConfigSearch) -> list[Bracket]:
    return [Bracket((Rung(search.max_epochs, len(search.start)),))] if search.start else []


class StartsFirst:
    """They may lie outside the space, so the algorithm is not told of them."""

    def __init__(self, search: ConfigSearch, algorithm: AskTell) -> None:
        self._algorithm = algorithm
        self._brackets = start_brackets(search)
        self._unasked = deque(
            Suggestion("search", config_id, config, "start", search.max_epochs)
            for config_id, config in enumerate(search.start, FIRST_START_ID)
        )
        self._untold = len(search.start)

    @property
    def brackets(self) -> list[Bracket]:
        return [*self._brackets, *self._algorithm.brackets]

    @property
    def finished(self) -> bool:
        return not self._untold and self._algorithm.finished

    def ask(self) -> Suggestion | None:
        return self._unasked.popleft() if self._unasked else self._algorithm.ask()

    def tell(self, suggestion: Suggestion, loss: float | None, architecture: str | None = None) -> None:
        if suggestion.origin == "start":
            self._untold -= 1
        else:
            self._algorithm.tell(suggestion, loss, architecture)

    def promotable(self) -> set[int]:
        return self._algorithm.promotable()

    def extend(self, trials: int) -> None:
        self._algorithm.extend(trials)

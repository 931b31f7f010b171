"""DARTS-PT as ask and tell: repeated searches, then a short training of each architecture that they found."""

from collections import deque

from tithe.search.base import Suggestion
from tithe.search.brackets import Bracket, Rung
from tithe.spec.search import DartsPtSearch

PLAYOFF_RECIPE = {"lr": 0.1, "nesterov": True, "weight_decay": 5e-4}


class RepeatsAndPlayoff:
    def __init__(self, search: DartsPtSearch) -> None:
        self._search = search
        self._repeats = self._entrants = int(search.repeats)
        self._unasked = deque(
            Suggestion("search", repeat, search.sizes(), "supernet", int(search.epochs))
            for repeat in range(self._repeats)
        )
        self._running = 0
        self._found: dict[int, str] = {}

    @property
    def brackets(self) -> list[Bracket]:
        rungs = [Rung(int(self._search.epochs), self._repeats)]
        if self._entrants > 1:
            rungs.append(Rung(int(self._search.playoff_epochs), self._entrants))
        return [Bracket(tuple(rungs), promotes=False)]

    @property
    def finished(self) -> bool:
        return not self._unasked and not self._running

    def ask(self) -> Suggestion | None:
        if not self._unasked:
            return None
        self._running += 1
        return self._unasked.popleft()

    def tell(self, suggestion: Suggestion, loss: float | None, architecture: str | None = None) -> None:
        self._running -= 1
        if suggestion.phase == "search":
            if architecture:
                self._found[suggestion.config_id] = architecture
            if self.finished:
                self._begin_playoff()

    def _begin_playoff(self) -> None:
        # In the order of the repeats, so that which finished first changes nothing.
        distinct = dict.fromkeys(architecture for _, architecture in sorted(self._found.items()))
        self._entrants = len(distinct)
        if len(distinct) > 1:
            epochs = int(self._search.playoff_epochs)
            for number, architecture in enumerate(distinct, self._repeats):
                config = {"architecture": architecture} | self._search.sizes() | PLAYOFF_RECIPE
                self._unasked.append(Suggestion("playoff", number, config, "supernet", epochs))

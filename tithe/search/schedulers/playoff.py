"""DARTS-PT as ask and tell: repeated searches, then a short training of each architecture that they found."""

import itertools
from collections import deque

from tithe.search.base import Suggestion
from tithe.search.schedulers.brackets import Bracket, Rung
from tithe.spec.search import DartsPtSearch

PLAYOFF_RECIPE = {"lr": 0.1, "nesterov": True, "weight_decay": 5e-4}


class RepeatsAndPlayoff:
    def __init__(self, search: DartsPtSearch) -> None:
        self._search = search
        self._ids = itertools.count()
        self._repeats = self._searching = self._running = 0
        self._unasked: deque[Suggestion] = deque()
        self._found: dict[int, str] = {}
        self._entered: set[str] = set()
        self.extend(int(search.repeats))

    def extend(self, trials: int) -> None:
        self._repeats += trials
        self._searching += trials
        for config_id in itertools.islice(self._ids, trials):
            self._unasked.append(
                Suggestion("search", config_id, self._search.sizes(), "supernet", int(self._search.epochs))
            )

    @property
    def brackets(self) -> list[Bracket]:
        rungs = [Rung(int(self._search.epochs), self._repeats)]
        if (entrants := self._repeats if self._searching else len(self._entered)) > 1:
            rungs.append(Rung(int(self._search.playoff_epochs), entrants))
        return [Bracket(tuple(rungs), promotes=False)]

    @property
    def finished(self) -> bool:
        return not self._unasked and not self._running

    def promotable(self) -> set[int]:
        return set()

    def ask(self) -> Suggestion | None:
        if not self._unasked:
            return None
        self._running += 1
        return self._unasked.popleft()

    def tell(self, suggestion: Suggestion, loss: float | None, architecture: str | None = None) -> None:
        self._running -= 1
        if suggestion.phase == "search":
            self._searching -= 1
            if architecture:
                self._found[suggestion.config_id] = architecture
            if not self._searching:
                self._begin_playoff()

    def _begin_playoff(self) -> None:
        # In the order of the repeats, so that which finished first changes nothing.
        distinct = dict.fromkeys(architecture for _, architecture in sorted(self._found.items()))
        for architecture in distinct if len(distinct) > 1 else ():
            if architecture not in self._entered:
                self._entered.add(architecture)
                config = {"architecture": architecture} | self._search.sizes() | PLAYOFF_RECIPE
                epochs = int(self._search.playoff_epochs)
                self._unasked.append(Suggestion("playoff", next(self._ids), config, "supernet", epochs))

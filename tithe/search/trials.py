"""A study's trials, indexed so that a decision need not read them all."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from tithe.hyperparameters import Config
from tithe.records.trials import Phase, Trial


class Group(list[Trial]):
    """The trials of one bracket, in order, which `Trials` keeps up to date.

    Attributes:
        ended: How many of them have ended.
        changes: How often one was added or replaced.
        config_ids: Their configurations.
    """

    def __init__(self) -> None:
        self.ended = self.changes = 0
        self.config_ids: set[int] = set()

    def put(self, trial: Trial) -> None:
        """Add a trial or replace it. One that was refused gives up its place."""
        place = bisect_left(self, trial.number, key=lambda each: each.number)
        if place < len(self) and self[place].number == trial.number:
            self.ended -= self.pop(place).ended
        if trial.refused:
            self.config_ids.discard(trial.config_id)
        else:
            self.insert(place, trial)
            self.ended += trial.ended
            self.config_ids.add(trial.config_id)
        self.changes += 1


class Trials(Sequence[Trial]):
    """Trials in the order of their numbers.

    Attributes:
        refused: The ids of the configurations that broke a constraint before they were trained.
    """

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.next_config_id = 0
        self._all: list[Trial] = []
        self.refused: set[int] = set()
        self._groups: dict[tuple[Phase, int | None], Group] = defaultdict(Group)
        self._unfinished: dict[int, Trial] = {}
        self._tried: dict[str, int] = {}
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial) -> None:
        """Add the next trial, or replace an earlier one by its new state."""
        if trial.number == len(self._all):
            self._all.append(trial)
            if trial.origin != "start" and trial.phase != "final":
                self._tried.setdefault(_key(trial.config), trial.config_id)
                self.next_config_id = max(self.next_config_id, trial.config_id + 1)
        self._all[trial.number] = trial
        self._groups[trial.phase, trial.bracket].put(trial)
        if trial.refused:
            self.refused.add(trial.config_id)
        self._unfinished[trial.number] = trial
        if trial.ended:
            del self._unfinished[trial.number]

    def group(self, phase: Phase, bracket: int | None = None) -> Group:
        """The trials of one bracket, or those in none."""
        return self._groups[phase, bracket]

    def unfinished(self) -> list[Trial]:
        """The trials that are running, or were interrupted."""
        return list(self._unfinished.values())

    def config_id(self, config: Config) -> int | None:
        """The id of a configuration, if the search has proposed it."""
        return self._tried.get(_key(config))

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> list[Trial]: ...
    def __getitem__(self, index: int | slice) -> Trial | list[Trial]:
        return self._all[index]

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)


def _key(config: Config) -> str:
    return repr(sorted(config.items()))

"""A study's trials, indexed so that a decision need not read them all."""

from collections.abc import Iterable, Iterator, Sequence
from typing import overload

from tithe.hyperparameters import Config
from tithe.records.trials import Phase, Trial


class Trials(Sequence[Trial]):
    """Trials in the order of their numbers."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.next_config_id = 0
        self._all: list[Trial] = []
        self._groups: dict[tuple[Phase, int | None], tuple[Trial, ...]] = {}
        self._places: list[int] = []  # of each trial in its group
        self._unfinished: dict[int, Trial] = {}
        self._tried: dict[str, int] = {}
        for trial in trials:
            self.put(trial)

    def put(self, trial: Trial) -> None:
        """Add the next trial, or replace an earlier one by its new state."""
        group = self.group(trial.phase, trial.bracket)
        if trial.number == len(self._all):
            self._all.append(trial)
            self._places.append(len(group))
            if trial.origin != "start" and trial.phase != "final":
                self._tried.setdefault(_key(trial.config), trial.config_id)
                self.next_config_id = max(self.next_config_id, trial.config_id + 1)
        self._all[trial.number], place = trial, self._places[trial.number]
        self._groups[trial.phase, trial.bracket] = (*group[:place], trial, *group[place + 1 :])
        self._unfinished[trial.number] = trial
        if trial.ended:
            del self._unfinished[trial.number]

    def group(self, phase: Phase, bracket: int | None = None) -> tuple[Trial, ...]:
        """The trials of one bracket, or those in none. It is the same object until one of them changes."""
        return self._groups.get((phase, bracket), ())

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

"""What a budget buys: Hyperband's brackets, planned in whole numbers."""

import itertools
import math
from dataclasses import dataclass

from tithe.spec import StudySpec
from tithe.spec.search import BracketSearch, ConfigSearch
from tithe.spec.space import Space, active_only, values_of

MAX_COMBINATIONS_COUNTED = 20_000


@dataclass(frozen=True)
class Rung:
    epochs: int
    size: int


@dataclass(frozen=True)
class Bracket:
    rungs: tuple[Rung, ...]
    promotes: bool = True  # otherwise every rung trains new configurations, as DEHB's later brackets do

    @property
    def configurations(self) -> int:
        return self.rungs[0].size if self.promotes else self.trials

    @property
    def trials(self) -> int:
        return sum(rung.size for rung in self.rungs)

    @property
    def epochs(self) -> int:
        """Epochs trained in all; a promoted configuration pays only for the further ones."""
        starts = [0, *(rung.epochs if self.promotes else 0 for rung in self.rungs)]
        return sum(rung.size * (rung.epochs - start) for rung, start in zip(self.rungs, starts, strict=False))


def ladder(search: BracketSearch) -> list[int]:
    """The epochs of each rung, rising to max_epochs."""
    levels = 1
    while (search.min_epochs or 1) * search.eta**levels <= search.max_epochs:
        levels += 1
    return [round(search.max_epochs / search.eta**drop) for drop in reversed(range(levels))]


def plan(search: BracketSearch, tried: int = 0) -> list[Bracket]:
    """Brackets that end at max_epochs and try `trials` configurations, or all that a small space has."""
    epochs = ladder(search)
    left = search.trials  # every cell space is larger than the largest budget
    if isinstance(search, ConfigSearch):
        left = min(left, count_configurations(search.space) - tried)
    if len(epochs) == 1 and left:
        return [Bracket((Rung(epochs[0], left),))]
    brackets: list[Bracket] = []
    while left:
        used = epochs[len(brackets) % len(epochs) :]
        size = len(epochs) // len(used) * search.eta ** (len(used) - 1)
        evolves = search.algorithm == "dehb" and len(brackets) >= len(epochs)
        bracket = Bracket(_halving(size, used, search.eta), promotes=not evolves)
        if bracket.configurations > left:
            bracket = Bracket(_halving(left, used, search.eta))
        brackets.append(bracket)
        left -= bracket.configurations
    return brackets


def needs_no_search(spec: StudySpec) -> bool:
    """A space of one configuration goes straight to the final training."""
    return (
        isinstance(spec.search, ConfigSearch)
        and spec.final.places > 0
        and count_configurations(spec.search.space) == 1
    )


def _halving(size: int, epochs: list[int], eta: int) -> tuple[Rung, ...]:
    return tuple(Rung(budget, max(1, size // eta**level)) for level, budget in enumerate(epochs))


def count_configurations(space: Space) -> int:
    """Exact for a small space; otherwise a number above any budget."""
    values = [listed for parameter in space.values() if (listed := values_of(parameter)) is not None]
    if len(values) < len(space) or math.prod(map(len, values)) > MAX_COMBINATIONS_COUNTED:
        return MAX_COMBINATIONS_COUNTED
    return len(
        {repr(active_only(space, dict(zip(space, each, strict=True)))) for each in itertools.product(*values)}
    )

"""What a budget buys: Hyperband's brackets."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tithe.records.measurements import Epochs, as_epochs
from tithe.spec import StudySpec
from tithe.spec.search import BracketSearch, ConfigSearch
from tithe.spec.space import active_only, matches, values_of

MAX_COMBINATIONS_COUNTED = 20_000


@dataclass(frozen=True)
class Rung:
    """So many trials of one length."""

    epochs: Epochs
    size: int
    fraction: float | None = None  # of the rows in each epoch, if the scheduler chooses it

    @property
    def length(self) -> float:
        """As `Trial.length`."""
        return round(self.epochs * (self.fraction or 1), 6)


@dataclass(frozen=True)
class Bracket:
    """Rungs of rising length."""

    rungs: tuple[Rung, ...]
    promotes: bool = True  # otherwise every rung trains new configurations, as DEHB's later brackets do

    @property
    def configurations(self) -> int:
        return self.rungs[0].size if self.promotes else self.trials

    @property
    def trials(self) -> int:
        return sum(rung.size for rung in self.rungs)

    @property
    def epochs(self) -> Epochs:
        """Epochs trained in all; a promoted configuration pays only for the further ones."""
        starts = [0, *(rung.epochs if self.promotes else 0 for rung in self.rungs)]
        spans = zip(self.rungs, starts, strict=False)
        return as_epochs(sum(rung.size * (rung.epochs - start) for rung, start in spans))

    def rows(self, fraction: float) -> float:
        """The rows trained on, in full-data epochs. `fraction` is the study's, which a rung may replace."""
        return self.epochs * (self.rungs[0].fraction or fraction)


def ladder(search: BracketSearch) -> list[Epochs]:
    """The epochs of each rung, rising to max_epochs. They are whole unless the search gives a fraction."""
    least, levels = search.min_epochs or 1, 1
    while as_epochs(least * search.eta**levels) <= search.max_epochs:
        levels += 1
    digits = 4 if least % 1 or search.max_epochs % 1 else 0
    lower = [
        as_epochs(round(search.max_epochs / search.eta**drop, digits)) for drop in range(levels - 1, 0, -1)
    ]
    return [*lower, search.max_epochs]


def plan_brackets(search: BracketSearch, extensions: Sequence[int] = ()) -> list[Bracket]:
    """Brackets that end at max_epochs and try `trials` configurations, or all that a small space has.

    `extensions` are the parts of `trials` that were added later. Each begins a new round of brackets.
    """
    # Every cell space is larger than the largest budget.
    room = count_configurations(search) if isinstance(search, ConfigSearch) else search.trials
    brackets = []
    for trials in (search.trials - sum(extensions), *extensions):
        brackets += _brackets(search, min(trials, room))
        room -= min(trials, room)
    return brackets


def _brackets(search: BracketSearch, left: int) -> list[Bracket]:
    epochs = ladder(search)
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
    """Whether the space has one configuration, which goes straight to the final training."""
    return (
        isinstance(spec.search, ConfigSearch)
        and spec.final.places > 0
        and count_configurations(spec.search) == 1
    )


def _halving(size: int, epochs: list[Epochs], eta: int) -> tuple[Rung, ...]:
    return tuple(Rung(budget, max(1, size // eta**level)) for level, budget in enumerate(epochs))


def count_configurations(search: ConfigSearch) -> int:
    """How many configurations a small space has; for a larger one, a number above any budget."""
    space = search.space
    values = [listed for parameter in space.values() if (listed := values_of(parameter)) is not None]
    if len(values) < len(space) or math.prod(map(len, values)) > MAX_COMBINATIONS_COUNTED:
        return MAX_COMBINATIONS_COUNTED
    actives = (active_only(space, dict(zip(space, each, strict=True))) for each in itertools.product(*values))
    return len({repr(each) for each in actives if not any(matches(each, rule) for rule in search.forbidden)})

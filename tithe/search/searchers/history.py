"""A bounded part of a study's trials, so that a model's cost does not grow with the study."""

from collections import Counter
from collections.abc import Sequence

from tithe.records.trials import Trial
from tithe.search.ranking import best_first, search_loss
from tithe.spec import StudySpec

BEST, LATEST, REFUSED = 64, 64, 32


class History:
    """Follows the proposed trials as they end, and reads each one once.

    Attributes:
        results: The best and the latest that were trained or failed, in order.
        refused: The latest that broke a constraint before their training.
        running: Those that have not ended.
        begun: How many there have been in all.
    """

    def __init__(self, trials: Sequence[Trial], spec: StudySpec) -> None:
        self.trials, self._spec = trials, spec
        self.results: list[Trial] = []
        self.refused: list[Trial] = []
        self.running: list[Trial] = []
        self.begun = self.read = 0

    def advance(self, count: int) -> None:
        """Take in what has become of the first `count` trials."""
        new = [trial for trial in self.trials[self.read : count] if trial.bracket is not None]
        changed = [self.trials[trial.number] for trial in self.running] + new
        self.begun, self.read = self.begun + len(new), count
        self.running = [trial for trial in changed if not trial.ended]
        self.refused = (self.refused + [trial for trial in changed if trial.refused])[-REFUSED:]
        self.results += [trial for trial in changed if trial.ended and not trial.refused]
        self.results.sort(key=lambda trial: trial.number)
        if len(self.results) > BEST + LATEST:
            kept = (
                best_first(comparable(self.results), self._spec, search_loss)[:BEST] + self.results[-LATEST:]
            )
            numbers = {trial.number for trial in kept}
            self.results = [trial for trial in self.results if trial.number in numbers]


def comparable(results: Sequence[Trial]) -> list[Trial]:
    """The failures, and the results of the commonest length. Scores compare only at one."""
    lengths = Counter(trial.length for trial in results if trial.succeeded)
    length = max(lengths, key=lengths.__getitem__, default=None)
    return [trial for trial in results if trial.length == length or not trial.succeeded]

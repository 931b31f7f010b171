"""Random search, which Hyperband draws from."""

from collections.abc import Sequence

from tithe.records.trials import Trial
from tithe.search.searchers.base import Request, Searcher, Suggestion


class Random(Searcher):
    """Learns nothing from the trials."""

    reads_all_metrics = True

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        return self.at_random(request.rng)

"""Lets a searcher of one objective serve several, and constraints."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tithe.records.trials import Trial, TrialState
from tithe.search.feasibility import excess
from tithe.search.ranking import best_first, search_loss
from tithe.search.searchers.base import Request, Searcher, Suggestion
from tithe.spec.plan import Plan

AS_ONE = {"objective": "rank", "direction": "min", "objectives": {}, "constraints": {}}


class ByRank(Searcher):
    """Shows a searcher each trial's place among those of its length, by Pareto rank, as its score.

    Infeasible trials come after those, by how far they are from the constraints, which leads it towards them.
    """

    def __init__(self, plan: Plan, kind: type[Searcher]) -> None:
        super().__init__(plan)
        self._searcher = kind(plan.model_copy(update=AS_ONE))

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        by_length, places = defaultdict[float, list[Trial]](list), dict[int, float]()
        for trial in trials:
            if trial.succeeded:
                by_length[trial.length].append(trial)
        for own in by_length.values():
            ranked = best_first(own, self.plan, search_loss)
            places |= {trial.number: place / len(own) for place, trial in enumerate(ranked)}

        def shown(trial: Trial) -> Trial:
            if not (trial.succeeded or trial.refused):
                return trial
            score = places.get(trial.number, 1 + math.log1p(excess(trial, self.plan)))
            return trial.model_copy(update={"validation_score": score, "state": TrialState.SUCCEEDED})

        return self._searcher.suggest(list(map(shown, trials)), request)

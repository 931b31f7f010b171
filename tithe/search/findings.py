"""What a study passes on to those that learn from it."""

import math
from collections.abc import Sequence

from tithe.records.trials import Trial
from tithe.search.ranking import best_first, contenders, found_config, ranking, search_loss
from tithe.search.searchers.history import comparable
from tithe.spec import StudySpec
from tithe.spec.earlier import EarlierResult, EarlierStudy

LEADERS, BEST, OTHERS = 2, 48, 80


def findings(trials: Sequence[Trial], spec: StudySpec) -> EarlierStudy:
    """A study's leaders, and a sample of its results that has the best and an even spread of the rest."""
    ended = [trial for trial in trials if trial.phase != "final" and trial.ended and not trial.refused]
    compared = comparable(ended)
    kept = (
        best_first(compared, spec, search_loss)[:BEST] + compared[:: math.ceil(len(compared) / OTHERS) or 1]
    )
    leaders = {each.config_id: each for each in ranking(trials, "final", spec) + contenders(trials, spec)}

    def result(trial: Trial) -> EarlierResult:
        loss = search_loss(trial, spec) if trial.succeeded else math.inf
        return EarlierResult(
            config=found_config(trial), metrics=trial.metrics, loss=loss if math.isfinite(loss) else None
        )

    return EarlierStudy(
        objective=spec.objective,
        maximises=spec.maximises,
        leaders=list(map(result, list(leaders.values())[:LEADERS])),
        compared=[result(trial) for _, trial in sorted({each.number: each for each in kept}.items())],
    )

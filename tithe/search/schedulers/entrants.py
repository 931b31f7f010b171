"""Which configurations the final phase trains."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tithe.hyperparameters import Config
from tithe.records.trials import CORRECTED_IDS, Trial, TrialState
from tithe.search.ranking import found_config, ranking
from tithe.spec.plan import Plan

MAX_STAND_INS = 2  # for finalists that fail, as a rate that suits a subset may on all the data


class Entrant(NamedTuple):
    """A finalist, before it is trained."""

    origin: str
    config: Config
    corrected_for: float | None = None


def entrants(found: Sequence[Trial], finals: Sequence[Trial], plan: Plan) -> dict[int, Entrant]:
    """The best few that were `found`, the user's starts and, if labels are wrong, a corrected one; by id."""
    failures = sum(trial.state is TrialState.FAILED for trial in finals)
    best = [trial for trial in found if trial.origin != "start"]
    best = best[: plan.final.places + min(failures, MAX_STAND_INS)]
    best += [trial for trial in found if trial.origin == "start"]
    plain = {trial.config_id: Entrant(trial.origin, found_config(trial)) for trial in best}
    return plain | {
        CORRECTED_IDS + judge.config_id: Entrant("corrected", found_config(judge), judge.wrong_labels)
        for judge in _label_judges(found, finals, plain, plan)
        if judge.wrong_labels
    }


def _label_judges(
    found: Sequence[Trial], finals: Sequence[Trial], due: Collection[int], plan: Plan
) -> Sequence[Trial]:
    """The leader or, if it found no wrong labels, the best finalist: a short run may be too weak to tell."""
    plain = [each for each in finals if each.origin != "corrected"]
    if any(each.wrong_labels for each in found[:1]) or not all(each.ended for each in plain):
        return found[:1]
    whole = (each for each in plain if each.epochs == each.max_epochs)
    return ranking(whole, "final", plan)[:1] if {each.config_id for each in plain} >= set(due) else []

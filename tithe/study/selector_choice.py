"""What `subset.selector: auto` comes to once trials have compared their rows with the guide rows."""

from collections.abc import Sequence

from tithe.records.trials import Trial
from tithe.spec.plan import Plan

TRIALS_TO_TELL = 3


def replanned(plan: Plan, trials: Sequence[Trial], trial: Trial) -> Plan | None:
    """The plan with another selector, if this trial calls for one. `trials` do not have its result yet."""
    name = plan.subset.selector
    if trial.phase != "search" or not trial.succeeded:
        return None
    if trial.selector not in (None, "glister" if name == "auto" else name):
        if any(each.succeeded for each in trials):
            return None
        if trial.selector == "full":
            return plan.with_selector("full", "the loop takes no sampler")
        return plan.with_selector(str(trial.selector), "there is no last layer to read, or no guide set")
    if name != "auto":
        return None
    if trial.guide_difference:
        return plan.with_selector("glister", trial.guide_difference)
    if sum(each.succeeded for each in trials) + 1 >= TRIALS_TO_TELL:
        return plan.with_selector("random", "the first trials found the training rows like the guide rows")
    return None

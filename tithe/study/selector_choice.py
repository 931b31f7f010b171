"""What `subset.selector: auto` comes to once trials have compared their rows with the guide rows."""

from collections.abc import Sequence

from tithe.records.jobs import Job
from tithe.records.trials import Trial
from tithe.spec.plan import Plan

TRIALS_TO_TELL = 3
ALIKE = "the first trials found the training rows like the guide rows"


def replanned(plan: Plan, trials: Sequence[Trial], trial: Trial) -> Plan | None:
    """The plan with another selector, if this trial calls for one. `trials` do not have its result yet."""
    name = "auto" if plan.selector_reason == ALIKE else plan.subset.selector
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
    if not plan.selector_reason and sum(each.succeeded for each in trials) + 1 >= TRIALS_TO_TELL:
        return plan.with_selector("random", ALIKE)
    return None


def draws_at_random(plan: Plan, job: Job) -> bool:
    """Whether a job can do without GLISTER's check. The longest keep it, and may yet find a difference."""
    return plan.selector_reason == ALIKE and job.epochs < getattr(plan.search, "max_epochs", 0)

"""Whether a study has failed, judged by its trials."""

from collections.abc import Sequence

from tithe.records.studies import Resumption
from tithe.records.trials import Failure, Trial, TrialState

HOPELESS_FAILURES = 5  # with no success among them


def early_failure(trials: Sequence[Trial]) -> str | None:
    """Why the study should stop at once. Divergence says something of one configuration, not of the study."""
    if any(trial.succeeded for trial in trials):
        return None
    errors = [
        trial.error for trial in trials if trial.failure not in (None, Failure.DIVERGED, Failure.INFEASIBLE)
    ]
    if len(errors) < HOPELESS_FAILURES:
        return None
    return f"the first {len(errors)} trials failed, so the study stopped. The first: {errors[0]}"


def extension_failure(trials: Sequence[Trial], extension: Resumption, complete: bool) -> str | None:
    """Why an extension with no job left has failed. Divergence is a result, and no failure to run."""
    if extension.earlier == "complete" and not complete:
        return "limits.time ran out before the extension had finished"
    new = [trial for trial in trials if trial.attempt >= extension.attempt or not trial.ended]
    return _failed_phase([trial for trial in new if trial.failure is not Failure.DIVERGED])


def study_failure(trials: Sequence[Trial], lacks_model: bool) -> str | None:
    """Why a study with no job left has failed. It `lacks_model` if its finalists have ended without one."""
    if failure := _failed_phase(trials):
        return failure
    if not any(trial.measurements for trial in trials if trial.state is not TrialState.FAILED):
        return "limits.time ran out before any trial had a result"
    if lacks_model:
        last = next((trial.error for trial in reversed(trials) if trial.error), "")
        return f"no finalist finished. The last: {last}"
    return None


def _failed_phase(trials: Sequence[Trial]) -> str | None:
    for phase in ("search", "playoff", "final"):
        own = [trial for trial in trials if trial.phase == phase]
        if own and all(trial.state is TrialState.FAILED for trial in own):
            return f"all {len(own)} {phase} trials failed. The first: {own[0].error}"
    return None

"""What a study's trials add up to: their ranking, their cost and the time left."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from tithe.results import Best, Cost, Progress, Summary, Trial
from tithe.search.brackets import Bracket
from tithe.spec import StudySpec

TIE_BREAK = 1e-9  # far under one row's worth of accuracy


def objective_loss(trial: Trial, spec: StudySpec) -> float | None:
    """What the search minimises. Equal accuracies are told apart by their loss."""
    if trial.validation_accuracy is None or trial.validation_loss is None:
        return None
    if spec.objective == "loss":
        return trial.validation_loss
    return 1 - trial.validation_accuracy + TIE_BREAK * min(trial.validation_loss, 100)


def ranking(trials: Iterable[Trial], phase: str, spec: StudySpec) -> list[Trial]:
    """Each configuration's longest successful trial, best first. Scores compare only at equal epochs."""
    scored = [trial for trial in trials if trial.phase == phase and trial.state == "succeeded"]
    longest: dict[int, Trial] = {}
    for trial in sorted(scored, key=lambda trial: (-trial.epochs, objective_loss(trial, spec), trial.number)):
        longest.setdefault(trial.config_id, trial)
    return list(longest.values())


def contenders(trials: Sequence[Trial], spec: StudySpec) -> list[Trial]:
    """What the search found, best first."""
    ranked = ranking(trials, "playoff", spec) or ranking(trials, "search", spec)
    distinct: dict[str, Trial] = {}
    for trial in ranked:  # several DARTS-PT searches may have found one architecture
        distinct.setdefault(repr((trial.architecture, trial.config)), trial)
    return list(distinct.values())


def as_best(trial: Trial) -> Best:
    config = ({"architecture": trial.architecture} if trial.architecture else {}) | trial.config
    return Best.model_validate({**dict(trial), "trial": trial.number, "config": config})


def summarise(trials: Sequence[Trial], spec: StudySpec, brackets: Sequence[Bracket], slots: int) -> Summary:
    search = [trial for trial in trials if trial.phase != "final"]
    finals = [trial for trial in trials if trial.phase == "final"]
    ranked = contenders(search, spec)
    finalists = min(
        spec.final.top, len(ranked) if finals else sum(bracket.configurations for bracket in brackets)
    )
    progress = Progress(
        phase=trials[-1].phase if trials else "starting",
        trials_done=len(_ended(trials)),
        trials_failed=sum(trial.state == "failed" for trial in trials),
        trials_planned=finalists + (len(search) if finals else sum(bracket.trials for bracket in brackets)),
        configurations=len({trial.config_id for trial in search if trial.phase == "search"}),
    )
    if ranked:
        epochs_left = 0 if finals else sum(bracket.epochs for bracket in brackets) - _epochs(_ended(search))
        seconds = _seconds_left(search, finals, epochs_left, finalists, spec, slots)
        progress.expected_end = datetime.now(UTC) + timedelta(seconds=seconds)
    cost = Cost(
        search_seconds=_span(search),
        final_seconds=_span(finals),
        worker_seconds=sum(trial.seconds for trial in search),
        selection_seconds=sum(trial.selection_seconds for trial in search),
    )
    return Summary(best=as_best(ranked[0]) if ranked else None, cost=cost, progress=progress)


def _ended(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.state != "running"]


def _epochs(trials: Iterable[Trial]) -> int:
    return sum(trial.epochs - trial.start_epoch for trial in trials)


def _seconds_left(
    search: list[Trial], finals: list[Trial], epochs_left: int, finalists: int, spec: StudySpec, slots: int
) -> float:
    timed = [trial for trial in search if trial.state == "succeeded"]
    timed = [trial for trial in timed if trial.phase == timed[-1].phase]  # their epochs differ in cost
    share = 1 if timed[-1].phase == "playoff" else spec.subset.fraction
    epoch_seconds = sum(trial.seconds for trial in timed) / _epochs(timed)
    training_seconds = sum(trial.seconds - trial.selection_seconds for trial in timed) / _epochs(timed)
    measured = [trial.seconds for trial in finals if trial.state == "succeeded"]
    finalist_seconds = max(measured, default=training_seconds / share * spec.final_epochs)
    waves = -((len(_ended(finals)) - finalists) // slots)
    return epochs_left * epoch_seconds / slots + waves * finalist_seconds


def _span(trials: Iterable[Trial]) -> float:
    """First start to last end, leaving out the time between one launch of the study and the next."""
    times: dict[int, list[float]] = {}
    for trial in trials:
        if trial.started_at:
            start = trial.started_at.timestamp()
            times.setdefault(trial.attempt, []).extend((start, start + trial.seconds))
    return sum(max(moments) - min(moments) for moments in times.values())

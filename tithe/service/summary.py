"""What a study's trials add up to: their ranking, their cost and the time left."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from tithe.results import Best, Cost, Progress, Summary, Trial
from tithe.search.brackets import Bracket
from tithe.search.race import Leg, planned_legs, stops
from tithe.spec import StudySpec

TIE_BREAK = 1e-9  # far under one row's worth of accuracy


def objective_loss(trial: Trial, spec: StudySpec) -> float | None:
    """What the search minimises. Equal accuracies are told apart by their loss."""
    if trial.validation_score is None or trial.validation_loss is None:
        return None
    if "accuracy" in spec.objective and not spec.direction:
        return 1 - trial.validation_score + TIE_BREAK * min(trial.validation_loss, 100)
    return -trial.validation_score if spec.direction == "max" else trial.validation_score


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
        distinct.setdefault(repr((trial.architecture, trial.config, trial.origin == "start")), trial)
    return list(distinct.values())


def as_best(trial: Trial) -> Best:
    config = ({"architecture": trial.architecture} if trial.architecture else {}) | trial.config
    return Best.model_validate({**dict(trial), "trial": trial.number, "config": config})


def summarise(trials: Sequence[Trial], spec: StudySpec, brackets: Sequence[Bracket], slots: int) -> Summary:
    search = [trial for trial in trials if trial.phase != "final"]
    finals = [trial for trial in trials if trial.phase == "final"]
    ranked, finalists = contenders(search, spec), ranking(finals, "final", spec)
    searching = not trials or trials[-1].phase != "final"
    starts = len(getattr(spec.search, "start", ())) if spec.final.top else 0
    found = sum(bracket.configurations for bracket in brackets) if searching else len(ranked)
    racing = min(spec.final.places, max(found - starts, 1))
    legs = planned_legs(racing, starts, stops(spec.final.total_epochs, spec.final.race))
    planned = sum(bracket.trials for bracket in brackets) if searching else len(search)
    progress = Progress(
        phase=trials[-1].phase if trials else "starting",
        trials_done=len(_ended(trials)),
        trials_failed=sum(trial.state == "failed" for trial in trials),
        trials_planned=planned + max(len(legs), len(finals)),
        configurations=len(
            {trial.config_id for trial in trials if trial.phase == ("search" if search else "final")}
        ),
    )
    if ranked:
        epochs_left = (
            sum(bracket.epochs for bracket in brackets) - _epochs(_ended(search)) if searching else 0
        )
        seconds = _seconds_left(search, finals, epochs_left, legs[len(_ended(finals)) :], spec, slots)
        progress.expected_end = datetime.now(UTC) + timedelta(seconds=seconds)
    cost = Cost(
        search_seconds=_span(search),
        final_seconds=_span(finals),
        final_worker_seconds=sum(trial.seconds for trial in finals),
        worker_seconds=sum(trial.seconds for trial in search),
        selection_seconds=sum(trial.selection_seconds for trial in search),
    )
    furthest = {trial.config_id: trial for trial in ranked + finalists if trial.origin == "start"}
    return Summary(
        best=next(map(as_best, ranked or finalists), None),
        starts=[as_best(furthest[config_id]) for config_id in sorted(furthest)],
        baseline=next((trial.baseline for trial in trials if trial.baseline is not None), None),
        cost=cost,
        progress=progress,
    )


def _ended(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.state != "running"]


def _epochs(trials: Iterable[Trial]) -> int:
    return sum(trial.epochs - trial.start_epoch for trial in trials)


def _seconds_left(
    search: list[Trial],
    finals: list[Trial],
    epochs_left: int,
    legs_left: list[Leg],
    spec: StudySpec,
    slots: int,
) -> float:
    timed = [trial for trial in search if trial.state == "succeeded"]
    timed = [trial for trial in timed if trial.phase == timed[-1].phase]  # their epochs differ in cost
    share = 1 if timed[-1].phase == "playoff" else spec.subset.fraction
    epoch_seconds = sum(trial.seconds for trial in timed) / _epochs(timed)
    full_epoch_seconds = sum(trial.training_seconds for trial in timed) / _epochs(timed) / share
    subset = next((trial.pretraining.fraction for trial in finals if trial.pretraining), spec.subset.fraction)

    def full_epochs(leg: Leg | Trial) -> float:
        on_subsets = max(0, min(leg.epochs, spec.final.pretraining_epochs) - leg.start_epoch)
        return leg.epochs - leg.start_epoch - on_subsets * (1 - subset)

    if measured := [trial for trial in finals if trial.state == "succeeded"]:
        full_epoch_seconds = sum(trial.seconds for trial in measured) / sum(map(full_epochs, measured))
    stages = ([leg for leg in legs_left if leg.epochs == end] for end in {leg.epochs for leg in legs_left})
    waves = sum(math.ceil(len(stage) / slots) * max(map(full_epochs, stage)) for stage in stages)
    return epochs_left * epoch_seconds / slots + waves * full_epoch_seconds


def _span(trials: Iterable[Trial]) -> float:
    """First start to last end, leaving out the time between one launch of the study and the next."""
    times: dict[int, list[float]] = {}
    for trial in trials:
        if trial.started_at:
            start = trial.started_at.timestamp()
            times.setdefault(trial.attempt, []).extend((start, start + trial.seconds))
    return sum(max(moments) - min(moments) for moments in times.values())

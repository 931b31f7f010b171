"""What a study's trials add up to: the best of them, their cost and the time left."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from tithe.records.studies import Cost, Progress, SelectorChoice, Summary
from tithe.records.trials import Trial, TrialState
from tithe.search.ranking import as_best, contenders, pareto_front, ranking
from tithe.search.schedulers.brackets import Bracket
from tithe.search.schedulers.race import Stage, planned_stages, stops
from tithe.spec import StudySpec


def summarise(trials: Sequence[Trial], spec: StudySpec, brackets: Sequence[Bracket], slots: int) -> Summary:
    """A study's leaders, cost and progress. `brackets` are the search's, and `slots` its workers."""
    proposed, trials = len(trials), [trial for trial in trials if not trial.refused]
    search = [trial for trial in trials if trial.phase != "final"]
    finals = [trial for trial in trials if trial.phase == "final"]
    ranked, finalists = contenders(search, spec), ranking(finals, "final", spec)
    searching = not trials or trials[-1].phase != "final"
    starts = len(getattr(spec.search, "start", ())) if spec.final.top else 0
    found = sum(bracket.configurations for bracket in brackets) if searching else len(ranked)
    racing = min(spec.final.places, max(found - starts, 1))
    stages = planned_stages(racing, starts, stops(spec.final.total_epochs, spec.final.race))
    if (
        ranked
        and ranked[0].as_final
        and searching
        and ranked[0].max_epochs == spec.final.total_epochs
        and not spec.final.config
    ):
        stages = []
    planned = max(sum(bracket.trials for bracket in brackets) if searching else 0, len(search))
    progress = Progress(
        phase=trials[-1].phase if trials else "starting",
        trials_done=len(_ended(trials)),
        trials_failed=sum(trial.state is TrialState.FAILED for trial in trials),
        trials_refused=proposed - len(trials),
        trials_planned=planned + max(len(stages), len(finals)),
        configurations=len(
            {trial.config_id for trial in trials if trial.phase == ("search" if search else "final")}
        ),
    )
    if ranked:
        epochs_left = (
            max(sum(_weighted(each, spec) for each in brackets) - _epochs(_ended(search), spec), 0)
            if searching
            else 0
        )
        seconds = _seconds_left(search, finals, epochs_left, stages[len(_ended(finals)) :], spec, slots)
        progress.expected_end = datetime.now(UTC) + timedelta(seconds=seconds)
    cost = Cost(
        search_seconds=_span(search),
        final_seconds=_span(finals),
        final_worker_seconds=sum(trial.seconds for trial in finals),
        worker_seconds=sum(trial.own_seconds for trial in search),
        selection_seconds=sum(trial.selection_seconds for trial in search),
        trainings=_trainings(search, finals, (finalists or ranked)[:1], spec),
    )
    estimates = [
        *(each.wrong_labels for each in (ranked or finalists)[:1]),
        *(each.corrected_for for each in finals),
    ]
    reason = getattr(spec, "selector_reason", None)
    furthest = {trial.config_id: trial for trial in ranked + finalists if trial.origin == "start"}
    return Summary(
        best=next(map(as_best, ranked or finalists or [each for each in finals if each.measurements]), None),
        starts=[as_best(furthest[config_id]) for config_id in sorted(furthest)],
        pareto=list(map(as_best, pareto_front(trials, spec))),
        baseline=next((trial.baseline for trial in trials if trial.baseline is not None), None),
        selector=SelectorChoice(name=spec.subset.selector, reason=reason) if reason else None,
        wrong_labels=max((each for each in estimates if each is not None), default=None),
        cost=cost,
        progress=progress,
    )


def _trainings(
    search: list[Trial], finals: list[Trial], winners: list[Trial], spec: StudySpec
) -> float | None:
    """The trials' time, over that of the winner's whole training.

    A finalist may have had more threads, so the search counts at the pace that the winner had there.
    """
    whole = [
        each
        for each in winners
        if each.length == each.max_epochs and (each.phase == "final" or each.as_final)
    ]
    own = [each for each in finals or winners if whole and each.config_id == whole[0].config_id]
    if not (one := sum(each.seconds for each in own)):
        return None
    searched = [each for each in search if each.config_id == own[0].config_id and each.succeeded]
    as_searched, rows = one, _rows(searched)
    if finals and rows and _rows(own) and not (spec.final.config or spec.final.pretrain):
        as_searched = sum(each.training_seconds for each in searched) / rows * _rows(own) or one
    return (sum(each.own_seconds for each in search) / as_searched) + sum(
        each.seconds for each in finals
    ) / one


def _rows(trials: Iterable[Trial]) -> int:
    return sum(trial.measurements[-1].rows or 0 for trial in trials if trial.measurements)


def _ended(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.ended]


def _epochs(trials: Iterable[Trial], spec: StudySpec) -> float:
    """Counted in epochs on the study's subset."""
    subset = spec.subset.fraction
    return sum((trial.epochs - trial.start_epoch) * (trial.fraction or subset) / subset for trial in trials)


def _weighted(bracket: Bracket, spec: StudySpec) -> float:
    return bracket.rows(spec.subset.fraction) / spec.subset.fraction


def _seconds_left(
    search: list[Trial],
    finals: list[Trial],
    epochs_left: float,
    stages_left: list[Stage],
    spec: StudySpec,
    slots: int,
) -> float:
    timed = [trial for trial in search if trial.succeeded]
    timed = [trial for trial in timed if trial.phase == timed[-1].phase]  # their epochs differ in cost
    share = 1 if timed[-1].phase == "playoff" else spec.subset.fraction
    epoch_seconds = sum(trial.own_seconds for trial in timed) / _epochs(timed, spec)
    full_epoch_seconds = sum(trial.training_seconds for trial in timed) / _epochs(timed, spec) / share
    subset = next((trial.pretraining.fraction for trial in finals if trial.pretraining), spec.subset.fraction)

    def full_epochs(stage: Stage | Trial) -> float:
        on_subsets = max(0, min(stage.epochs, spec.final.pretraining_epochs) - stage.start_epoch)
        return stage.epochs - stage.start_epoch - on_subsets * (1 - subset)

    if measured := [trial for trial in finals if trial.succeeded]:
        full_epoch_seconds = sum(trial.seconds for trial in measured) / sum(map(full_epochs, measured))
    rounds = (
        [stage for stage in stages_left if stage.epochs == end]
        for end in {stage.epochs for stage in stages_left}
    )
    waves = sum(math.ceil(len(each) / slots) * max(map(full_epochs, each)) for each in rounds)
    return epochs_left * epoch_seconds / slots + waves * full_epoch_seconds


def _span(trials: Iterable[Trial]) -> float:
    """First start to last end, leaving out the time between one launch of the study and the next."""
    times: dict[int, list[float]] = {}
    for trial in trials:
        if trial.started_at:
            start = trial.started_at.timestamp()
            times.setdefault(trial.attempt, []).extend((start, start + trial.seconds))
    return sum(max(moments) - min(moments) for moments in times.values())

"""Which of a study's checkpoints may still be needed. The rest are deleted."""

from collections.abc import Iterable

from tithe.records.jobs import CHECKPOINTS, Job
from tithe.records.studies import Trial
from tithe.search.ranking import contenders, ranking
from tithe.search.schedulers.study import StudyScheduler
from tithe.spec import StudySpec
from tithe.spec.search import DartsPtSearch
from tithe.store.files import Files


def checkpoint(trial: Trial, epochs: int) -> str:
    return f"{CHECKPOINTS}/{trial.phase}-{trial.config_id}-{epochs}.pt"


def holds_a_model(trial: Trial, spec: StudySpec) -> bool:
    return not (isinstance(spec.search, DartsPtSearch) and trial.phase == "search")


def sweep(files: Files, scheduler: StudyScheduler, spec: StudySpec, unfinished: Iterable[Job]) -> None:
    """The search's leader is kept too, to be the model if time runs out."""
    waiting = scheduler.promotable()
    kept = [trial for trial in ranking(scheduler.trials, "search", spec) if trial.config_id in waiting]
    kept += contenders(scheduler.trials, spec)[: min(spec.final.places, 1)]
    finalists = ranking(scheduler.trials, "final", spec)
    if stages := scheduler.due_stages():
        begun = min(stage.start_epoch for stage in stages)
        reached = {(stage.config_id, stage.start_epoch) for stage in stages}
        kept += [
            each for each in finalists if each.epochs > begun or (each.config_id, each.epochs) in reached
        ]
    needed = {checkpoint(trial, trial.epochs) for trial in kept + finalists[:1]}
    for job in unfinished:
        needed |= {job.progress, job.kill_time, *filter(None, (job.load_from, job.save_to))}
    for name in files.names(CHECKPOINTS):
        being_written = (
            f"{CHECKPOINTS}/{name.partition('-')[2]}" if name.startswith(f"{CHECKPOINTS}/.") else name
        )
        if being_written not in needed:
            files.delete(name)

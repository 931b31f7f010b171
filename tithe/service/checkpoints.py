"""Which of a study's checkpoints may still be needed. The rest are deleted."""

from collections.abc import Iterable

from tithe.results import Trial
from tithe.service.ledger import Ledger
from tithe.service.summary import contenders, ranking
from tithe.spec import StudySpec
from tithe.spec.search import DartsPtSearch
from tithe.storage import CHECKPOINTS, Files
from tithe.workers.jobs import Job


def checkpoint(trial: Trial, epochs: int) -> str:
    return f"{CHECKPOINTS}/{trial.phase}-{trial.config_id}-{epochs}.pt"


def holds_a_model(trial: Trial, spec: StudySpec) -> bool:
    return not (isinstance(spec.search, DartsPtSearch) and trial.phase == "search")


def sweep(files: Files, ledger: Ledger, spec: StudySpec, unfinished: Iterable[Job]) -> None:
    """The search's leader is kept too, to be the model if time runs out."""
    waiting = ledger.promotable()
    kept = [trial for trial in ranking(ledger.trials, "search", spec) if trial.config_id in waiting]
    kept += contenders(ledger.trials, spec)[: min(spec.final.places, 1)]
    finalists = ranking(ledger.trials, "final", spec)
    if legs := ledger.due_legs():
        begun = min(leg.start_epoch for leg in legs)
        reached = {(leg.config_id, leg.start_epoch) for leg in legs}
        kept += [
            each for each in finalists if each.epochs > begun or (each.config_id, each.epochs) in reached
        ]
    needed = {checkpoint(trial, trial.epochs) for trial in kept + finalists[:1]}
    for job in unfinished:
        needed |= {job.progress, job.alarm, *filter(None, (job.load_from, job.save_to))}
    for name in files.names(CHECKPOINTS):
        being_written = (
            f"{CHECKPOINTS}/{name.partition('-')[2]}" if name.startswith(f"{CHECKPOINTS}/.") else name
        )
        if being_written not in needed:
            files.delete(name)

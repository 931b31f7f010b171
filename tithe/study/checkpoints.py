"""Deleting the checkpoints that no job can need."""

from collections.abc import Iterable

from tithe.records.jobs import CHECKPOINTS, Job
from tithe.records.trials import Trial
from tithe.store.files import Files


def delete_unneeded(files: Files, needed: Iterable[Trial], unfinished: Iterable[Trial]) -> None:
    """Keep what the `needed` trials ended with, and all that the `unfinished` ones load or save."""
    kept: set[str | None] = {Job.of(trial).save_to for trial in needed}
    for job in map(Job.of, unfinished):
        kept |= {job.progress, job.load_from, job.save_to}
    for name in files.names(CHECKPOINTS):
        being_written = name.startswith(f"{CHECKPOINTS}/.")
        if (f"{CHECKPOINTS}/{name.partition('-')[2]}" if being_written else name) not in kept:
            files.delete(name)

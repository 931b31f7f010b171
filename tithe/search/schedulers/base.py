"""The interface that decides every job."""

from abc import ABC, abstractmethod

from tithe.records.jobs import Job
from tithe.records.trials import Trial
from tithe.search.schedulers.brackets import Bracket
from tithe.search.trials import Trials
from tithe.spec.plan import Plan


class Scheduler(ABC):
    """Decides what runs next. Each answer depends on the plan and the given trials alone."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abstractmethod
    def next_job(self, trials: Trials) -> Job | None:
        """The job for a free worker, numbered `len(trials)`. None if it must wait, or if nothing is left."""

    @abstractmethod
    def brackets(self, trials: Trials) -> list[Bracket]:
        """The search's trials, as far as they can be foreseen."""

    def needed(self, trials: Trials) -> list[Trial]:
        """The finished trials whose checkpoints a later job may load."""
        return []

    def is_complete(self, trials: Trials) -> bool:
        """Whether every job has been given out, and has ended."""
        return not trials.unfinished() and self.next_job(trials) is None

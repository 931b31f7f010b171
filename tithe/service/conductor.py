"""Leads one study from search to finalists to test. It decides and records; the driver does the running."""

import logging
import shutil
import time
from collections import deque
from pathlib import Path
from typing import Any

from tithe.errors import TitheError
from tithe.results import Final, Summary, Trial
from tithe.search.base import Suggestion
from tithe.search.registry import start_search
from tithe.service.journal import Journal
from tithe.service.summary import as_best, contenders, objective_loss, ranking, summarise
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.workers.jobs import Job, Outcome

logger = logging.getLogger(__name__)


class Conductor:
    def __init__(self, spec: StudySpec, journal: Journal, home: Home, deadline: float | None = None) -> None:
        self.slots = 1
        self._spec = spec
        self._journal = journal
        self._deadline = deadline
        self._checkpoints = home.checkpoints(journal.study_id)
        self._model_folder = home.model(journal.study_id)
        self._search = start_search(spec.search, spec.seed)
        self._suggestions: dict[int, Suggestion] = {}
        self._trials: list[Trial] = []
        self._running: set[int] = set()
        self._test_outcome: Outcome | None = None
        self._cut_short = False
        self._replay()
        self._interrupted = deque(trial for trial in self._trials if trial.state == "running")
        self._checkpoints.mkdir(parents=True, exist_ok=True)

    @property
    def idle(self) -> bool:
        """If so, and there is no next job, the study is over."""
        return not self._running

    def next_job(self) -> Job | None:
        if len(self._running) >= self.slots:
            return None
        trial = self._next_trial()
        job = self._training_job(trial) if trial else self._test_job()
        if job:
            self._running.add(job.trial)
        return job

    def record(self, job: Job, outcome: Outcome | None) -> None:
        """`outcome` is None if the worker's process ended."""
        self._running.remove(job.trial)
        outcome = outcome or self._explain_death(job)
        if job.kind == "test":
            self._test_outcome = outcome
            return
        ending = {"state": "failed" if "error" in outcome else "succeeded", "attempt": self._journal.attempt}
        trial = self._trials[job.trial] = Trial.model_validate(
            dict(self._trials[job.trial]) | ending | outcome
        )
        self._tell_search(trial)
        self._journal.tell(trial, self._summary())
        for spent in filter(None, (job.load_from, job.progress)):
            spent.unlink(missing_ok=True)
        result = (
            trial.error or f"validation accuracy {trial.validation_accuracy:.4f} in {trial.seconds:.1f} s"
        )
        logger.info(
            "trial %d (%s, %d epochs, %s): %s", trial.number, trial.phase, trial.epochs, trial.config, result
        )

    def finish(self) -> None:
        summary, error = self._summary(), self._failure()
        if self._test_outcome and not error:
            winner = as_best(self._ranking("final")[0])
            summary.final = Final(**dict(winner), test_accuracy=self._test_outcome["test_accuracy"])
        summary.progress.phase = "done"
        self._journal.finish(summary, error, "stopped early by limits.time" if self._cut_short else None)
        if not error:
            shutil.rmtree(self._checkpoints, ignore_errors=True)
        logger.info("the study %s", f"failed: {error}" if error else "succeeded")

    def _replay(self) -> None:
        for kind, trial in self._journal.events():
            if kind == "tell":
                self._tell_search(trial)
                continue
            self._trials.append(trial)
            if trial.phase != "final":
                suggestion = self._search.ask()
                if suggestion is None or (suggestion.config, suggestion.epochs) != (
                    trial.config,
                    trial.epochs,
                ):
                    raise TitheError(
                        f"the study cannot be resumed: the search no longer proposes trial {trial.number}. "
                        "Resume it with the library versions that it began with"
                    )
                self._suggestions[trial.number] = suggestion

    def _tell_search(self, trial: Trial) -> None:
        if trial.phase != "final":
            loss = objective_loss(trial, self._spec)
            self._search.tell(self._suggestions.pop(trial.number), loss, trial.architecture)

    def _next_trial(self) -> Trial | None:
        if self._out_of_time():
            self._cut_short |= bool(self._interrupted or not self._search.finished or self._next_finalist())
            return None
        if self._interrupted:
            return self._interrupted.popleft()
        fields: dict[str, Any]
        if suggestion := self._search.ask():
            self._suggestions[len(self._trials)] = suggestion
            fields = vars(suggestion)
        elif self._search.finished and (finalist := self._next_finalist()):
            fields = finalist.model_dump(include={"config_id", "origin"})
            fields["config"] = as_best(finalist).config | self._spec.final.config
            fields |= {"phase": "final", "epochs": self._spec.final_epochs}
        else:
            return None
        trial = Trial.model_validate(fields | {"number": len(self._trials), "attempt": self._journal.attempt})
        self._trials.append(trial)
        self._journal.ask(trial, self._summary())
        return trial

    def _next_finalist(self) -> Trial | None:
        started = sum(trial.phase == "final" for trial in self._trials)
        return next(iter(contenders(self._trials, self._spec)[started : self._spec.final.top]), None)

    def _training_job(self, trial: Trial) -> Job:
        keep = trial.phase == "final" or self._suggestions[trial.number].may_continue
        return Job(
            kind=trial.phase,
            trial=trial.number,
            config_id=trial.config_id,
            config=trial.config,
            epochs=trial.epochs,
            load_from=self._checkpoint(trial, trial.start_epoch) if trial.start_epoch else None,
            save_to=self._checkpoint(trial, trial.epochs) if keep else None,
            progress=self._checkpoints / f"progress-{trial.number}.pt",
            time_limit=self._spec.limits.trial_time,
            deadline=self._deadline,
            hang_report=self._checkpoints / f"hang-{trial.number}.txt",
        )

    def _test_job(self) -> Job | None:
        """The test rows are read once, for the winner, after every choice has been made."""
        if self._running or self._test_outcome or not (finalists := self._ranking("final")):
            return None
        winner = finalists[0]
        return Job(
            kind="test",
            trial=winner.number,
            config_id=winner.config_id,
            config=winner.config,
            epochs=winner.epochs,
            load_from=self._checkpoint(winner, winner.epochs),
            save_to=self._model_folder,
            progress=None,
            time_limit=self._spec.limits.trial_time,
            hang_report=self._checkpoints / "hang-test.txt",
        )

    def _explain_death(self, job: Job) -> Outcome:
        if job.deadline and self._out_of_time():
            self._cut_short = True
            return {"state": "cancelled", "error": "stopped by limits.time"}
        report = job.hang_report
        if job.time_limit and report and report.exists() and (stacks := report.read_text()):
            logger.info("trial %d was killed here: %s", job.trial, stacks)
            return {"error": f"killed after limits.trial_time ({job.time_limit:g} s); the log shows where"}
        return {
            "error": "the worker process died, perhaps for lack of memory; the study's log has Ray's report"
        }

    def _failure(self) -> str | None:
        for phase in ("search", "playoff", "final"):
            trials = [trial for trial in self._trials if trial.phase == phase]
            if trials and all(trial.state == "failed" for trial in trials):
                return f"all {len(trials)} {phase} trials failed. The first: {trials[0].error}"
        if not self._ranking("search"):
            return "limits.time ran out before any trial had a result"
        if self._test_outcome and "error" in self._test_outcome:
            return f"the winner could not be tested: {self._test_outcome['error']}"
        return None

    def _out_of_time(self) -> bool:
        return self._deadline is not None and time.time() >= self._deadline

    def _checkpoint(self, trial: Trial, epochs: int) -> Path:
        return self._checkpoints / f"{trial.phase}-{trial.config_id}-{epochs}.pt"

    def _ranking(self, phase: str) -> list[Trial]:
        return ranking(self._trials, phase, self._spec)

    def _summary(self) -> Summary:
        return summarise(self._trials, self._spec, self._search.brackets, self.slots)

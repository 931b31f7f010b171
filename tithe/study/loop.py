"""Turns a study's trials into jobs, records their outcomes and ends the study. An executor runs the jobs."""

import logging
import time
from collections import Counter, deque
from dataclasses import replace

from tithe.records.jobs import CHECKPOINTS, Job, Outcome
from tithe.records.studies import Final, Summary, Trial
from tithe.reports.score_warnings import warning
from tithe.reports.summary import summarise
from tithe.search.ranking import as_best, contenders, objective_loss, ranking
from tithe.search.schedulers.finalists import count_finalists
from tithe.search.schedulers.study import StudyScheduler
from tithe.spec import StudySpec
from tithe.store.files import Files
from tithe.store.journal import Journal
from tithe.store.model_files import label_staged, publish
from tithe.study.checkpoints import checkpoint, holds_a_model, sweep

logger = logging.getLogger(__name__)

RETRIES = 3  # of a job whose worker died
HOPELESS_FAILURES = 5  # with no success among them
OVERDUE_SECONDS = 20  # past the deadline, a job that has not ended never got a worker
PROMPT_BOOKKEEPING_TRIALS = 200
BOOKKEEPING_SHARE = 0.1  # of the driver's time, in a larger study


class StudyLoop:
    def __init__(
        self,
        spec: StudySpec,
        journal: Journal,
        files: Files,
        before: Summary,
        deadline: float | None = None,
        gpus: float = 0,
    ) -> None:
        self.slots = 1
        self._spec = spec
        self._journal = journal
        self._files = files
        self._deadline = deadline
        self._gpus = gpus
        self._before = before
        self._kept = before.final  # the model that the study's files hold
        events = journal.events()
        self._scheduler = StudyScheduler(spec, events, journal.extensions(), journal.attempt)
        self._interrupted = deque(
            self._job(trial) for trial in self._scheduler.trials if trial.state == "running"
        )
        self._running: dict[int, Job] = {}
        self._deaths: Counter[int] = Counter()
        self._error: str | None = None
        self._bookkeeping_due = 0.0
        past = events[: before.extension.position] if before.extension else []
        self._ended_earlier = {trial.number for kind, trial in past if kind == "tell"}
        journal.heartbeat()  # a driver that was replaced must not touch its successor's files
        publish(files, self._kept)  # the last driver may have been killed while doing so
        self._sweep()  # trials that a resume dropped may have left checkpoints under names that will recur

    @property
    def over(self) -> bool:
        """Ask when there is no next job."""
        return bool(self._error) or not self._running

    def next_job(self) -> Job | None:
        if self._out_of_time(OVERDUE_SECONDS):
            for number in [number for number, each in self._running.items() if not each.test]:
                self._interrupted.append(self._running.pop(number))
        if self._error or len(self._running) >= self.slots:
            return None
        job = self._training_job() or self._test_job()
        if job and job.phase == "final" and not job.test:
            job = replace(job, slots=max(self.slots // max(len(self._scheduler.due_stages()), 1), 1))
        if job:
            self._running[job.trial] = job
        return job

    def record(self, job: Job, outcome: Outcome | None) -> None:
        """`outcome` is None if the worker's process ended, and empty if time ran out before it began."""
        if self._running.get(job.trial) != job:
            return  # it was given up
        del self._running[job.trial]
        outcome = outcome or self._explain_death(job)
        if outcome is None or outcome.get("fatal"):  # nothing is told, so the job is run again
            self._error = self._error or (outcome and outcome["error"]) or None
            if not job.test:
                self._interrupted.appendleft(job)
        elif job.test:
            self._record_test(job, outcome)
        else:
            self._record_trial(job, outcome)

    def fail(self, error: str) -> None:
        """Give out no more jobs, and end the study with this error."""
        self._error = error

    def finish(self) -> None:
        error = self._error or self._extension_failure() or self._failure()
        cut_short = not error and not self._scheduler.complete
        summary = self._summary(finished=not error)
        summary.progress.phase = "done"
        logger.log(
            logging.ERROR if error else logging.INFO,
            "the %s %s",
            "extension" if self._before.extension else "study",
            f"failed: {error}" if error else "succeeded",
        )
        self._journal.heartbeat()  # a driver that was replaced must not delete its successor's files
        if error or cut_short:
            self._sweep()
        else:
            self._files.delete_folder(CHECKPOINTS)
        self._journal.finish(summary, error, "stopped early by limits.time" if cut_short else None)

    def _training_job(self) -> Job | None:
        if self._out_of_time():
            return None
        if self._interrupted:
            self._files.delete(self._interrupted[0].kill_time)  # the last worker's
            return self._interrupted.popleft()
        if self._spec.final.top == "auto" and self._scheduler.searched:
            self._settle_finalists()
        if trial := self._scheduler.ask():
            self._journal.ask(trial, self._bookkeeping())
            return self._job(trial)
        return None

    def _settle_finalists(self) -> None:
        """It is stored, so that a study resumed with other workers has the same finalists."""
        top = count_finalists(self._scheduler.trials, self._spec, self.slots, self._gpus)
        self._spec = self._spec.model_copy(update={"final": self._spec.final.model_copy(update={"top": top})})
        self._journal.heartbeat(spec=self._spec)
        self._scheduler.settle(self._spec)

    def _job(self, trial: Trial) -> Job:
        return Job(
            phase=trial.phase,
            trial=trial.number,
            config_id=trial.config_id,
            config=trial.config,
            epochs=trial.epochs,
            load_from=checkpoint(trial, trial.start_epoch) if trial.start_epoch else None,
            save_to=checkpoint(trial, trial.epochs) if holds_a_model(trial, self._spec) else None,
            time_limit=self._spec.limits.trial_time,
            deadline=self._deadline,
        )

    def _test_job(self) -> Job | None:
        """The test rows are read once, for the winner, after every choice has been made."""
        winner = None if self._running or not self._spec.final.top else self._winner()
        if winner is None or not self._beats_kept(winner) or self._extension_failure():
            return None
        return replace(
            self._job(winner),
            load_from=checkpoint(winner, winner.epochs),
            save_to=None,
            test=True,
            deadline=None,
        )

    def _winner(self) -> Trial | None:
        """The best finalist or, if time ran out before one was finished, the best model that there is."""
        finalists = ranking(self._scheduler.trials, "final", self._spec)[:1]
        if self._scheduler.complete or (finalists and finalists[0].epochs == self._spec.final.total_epochs):
            return next((each for each in finalists if each.epochs == self._spec.final.total_epochs), None)
        leaders = [
            each
            for each in contenders(self._scheduler.trials, self._spec)[:1]
            if holds_a_model(each, self._spec)
        ]
        return min(
            finalists + leaders, key=lambda trial: objective_loss(trial, self._spec) or 0, default=None
        )

    def _beats_kept(self, trial: Trial) -> bool:
        if self._kept is None:
            return True
        new, old = (
            objective_loss(each, self._spec) for each in (trial, self._scheduler.trials[self._kept.trial])
        )
        return (new or 0) < (old or 0)

    def _record_test(self, job: Job, outcome: Outcome) -> None:
        if "error" in outcome:
            self._error = f"the winner could not be tested: {outcome['error']}"
        else:
            scores = {key: outcome[key] for key in ("test_score", "test_accuracy", "test_baseline")}
            self._journal.heartbeat()  # a driver that was replaced must not label its successor's files
            label_staged(self._files, job.trial)
            self._kept = Final(**dict(as_best(self._scheduler.trials[job.trial])), **scores)
            self._journal.heartbeat(self._summary())
            publish(self._files, self._kept)

    def _record_trial(self, job: Job, outcome: Outcome) -> None:
        ending = {"state": "failed" if "error" in outcome else "succeeded", "attempt": self._journal.attempt}
        ending["retries"] = min(self._deaths.pop(job.trial, 0), RETRIES)
        trial = Trial.model_validate(dict(self._scheduler.trials[job.trial]) | ending | outcome)
        self._scheduler.tell(trial)
        self._journal.tell(trial, summary := self._bookkeeping())
        if summary:
            self._sweep()
        result = (
            trial.error
            or f"validation {self._spec.objective} {trial.validation_score:.4f} in {trial.seconds:.1f} s"
        )
        level = logging.WARNING if trial.error else logging.INFO
        logger.log(
            level,
            "%s, %d epochs, %s: %s",
            trial.phase,
            trial.epochs,
            trial.config,
            result,
            extra={"trial": trial.number},
        )
        if trial.error and not any(each.state == "succeeded" for each in self._scheduler.trials):
            # Divergence says something of one configuration, and nothing of the study.
            errors = [
                each.error for each in self._scheduler.trials if each.error and each.failure != "diverged"
            ]
            if len(errors) >= HOPELESS_FAILURES:
                self._error = (
                    f"the first {len(errors)} trials failed, so the study stopped. The first: {errors[0]}"
                )

    def _explain_death(self, job: Job) -> Outcome | None:
        """None if the job is to be run again."""
        if job.deadline and self._out_of_time():
            return None
        kill_time = self._files.read(job.kill_time) if job.time_limit else None
        if kill_time and time.time() >= float(kill_time):
            error = f"killed after limits.trial_time ({job.time_limit:g} s); the log shows where"
            return {"error": error, "failure": "timeout"}
        self._deaths[job.trial] += 1
        if self._deaths[job.trial] > RETRIES:
            return {
                "failure": "died",
                "error": (
                    f"the worker process died {RETRIES + 1} times, perhaps out of memory; "
                    "the log has Ray's report"
                ),
            }
        logger.warning("its worker died, so it will carry on from its checkpoint", extra={"trial": job.trial})
        return None

    def _extension_failure(self) -> str | None:
        """Ask when no job is left. Divergence is a result, and no sign that the extension could not run."""
        if not (extension := self._before.extension):
            return None
        if extension.earlier == "complete" and not self._scheduler.complete:
            return "limits.time ran out before the extension had finished"
        new = [trial for trial in self._scheduler.trials if trial.number not in self._ended_earlier]
        return _failed_phase([trial for trial in new if trial.failure != "diverged"])

    def _failure(self) -> str | None:
        trials = self._scheduler.trials
        if failure := _failed_phase(trials):
            return failure
        if not any(trial.state == "succeeded" for trial in trials):
            return "limits.time ran out before any trial had a result"
        if self._scheduler.complete and self._spec.final.top and not self._kept:
            return (
                "no finalist finished. The last: "
                f"{next((each.error for each in reversed(trials) if each.error), '')}"
            )
        return None

    def _out_of_time(self, grace: float = 0) -> bool:
        return self._deadline is not None and time.time() >= self._deadline + grace

    def _bookkeeping(self) -> Summary | None:
        """A summary reads every trial, so a large study gets one only now and then."""
        started = time.monotonic()
        if len(self._scheduler.trials) > PROMPT_BOOKKEEPING_TRIALS and started < self._bookkeeping_due:
            return None
        summary = self._summary()
        self._bookkeeping_due = started + 2 * (time.monotonic() - started) / BOOKKEEPING_SHARE
        return summary

    def _sweep(self) -> None:
        sweep(self._files, self._scheduler, self._spec, [*self._running.values(), *self._interrupted])

    def _summary(self, finished: bool = False) -> Summary:
        """An extension shows the earlier result until it has finished, or has a new model."""
        before = self._before
        summary = summarise(self._scheduler.trials, self._spec, self._scheduler.brackets, self.slots)
        if before.extension and not finished and self._kept == before.final:
            summary.best, summary.starts = before.best, before.starts
        summary.final, summary.data = self._kept, before.data
        summary.resumption = None if finished else before.resumption
        if finished or self._kept:
            summary.warning = warning(summary, self._scheduler.trials, self._spec)
        return summary


def _failed_phase(trials: list[Trial]) -> str | None:
    for phase in ("search", "playoff", "final"):
        own = [trial for trial in trials if trial.phase == phase]
        if own and all(trial.state == "failed" for trial in own):
            return f"all {len(own)} {phase} trials failed. The first: {own[0].error}"
    return None

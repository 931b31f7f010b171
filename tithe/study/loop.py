"""Joins a study's scheduler and store: gives out jobs, records their outcomes and ends the study."""

import logging
import time
from collections import Counter
from dataclasses import replace

from tithe.records.jobs import CHECKPOINTS, Job
from tithe.records.studies import Final, Summary
from tithe.records.trials import Failure, Outcome, Trial, TrialState
from tithe.reports.score_warnings import warning
from tithe.reports.summary import summarise
from tithe.search.feasibility import nothing_feasible
from tithe.search.ranking import as_best, objective_loss
from tithe.search.schedulers.finalists import count_finalists
from tithe.search.schedulers.packing import PackSizes
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.trials import Trials
from tithe.spec.plan import Plan
from tithe.store.files import Files
from tithe.store.model_files import label_staged, publish
from tithe.store.writer import StudyWriter
from tithe.study.checkpoints import delete_unneeded
from tithe.study.endings import early_failure, extension_failure, study_failure
from tithe.study.selector_choice import draws_at_random, replanned

logger = logging.getLogger(__name__)

RETRIES = 3  # of a job whose worker died
DIED_TOO_OFTEN = f"the worker process died {RETRIES + 1} times, perhaps out of memory; see the log"
OVERDUE_SECONDS = 20  # past the deadline, a job that has not ended never got a worker
LEAST_CLOSING_SECONDS = 120  # to measure or test a model, in a study with limits.time
PROMPT_SUMMARY_TRIALS = 200
SUMMARY_SHARE = 0.1  # of the driver's time, in a larger study


class StudyLoop:
    """What an executor drives: `next_jobs` for each free worker, `record` for each outcome, then `finish`."""

    def __init__(
        self,
        plan: Plan,
        writer: StudyWriter,
        files: Files,
        before: Summary,
        deadline: float | None = None,
        gpus: float = 0,
    ) -> None:
        self.slots = 1
        self._plan = plan
        self._writer = writer
        self._files = files
        self._deadline = deadline
        self._gpus = gpus
        self._before = before
        self._kept = before.final  # the model that the study's files hold
        self._trials = Trials(writer.trials())
        self._scheduler = StudyScheduler(plan)
        self._running: dict[int, Job] = {}
        self._packed: set[int] = set()  # the running trials that take no slot of their own
        self._packs = PackSizes(getattr(plan.search, "trials", 0))
        self._measured: set[int] = set()
        self._deaths: Counter[int] = Counter()
        self._error: str | None = None
        self._summary_due = 0.0
        writer.heartbeat()  # a driver that was replaced must not touch its successor's files
        publish(files, self._kept)  # the last driver may have been killed while doing so
        self._delete_checkpoints()  # those of trials that a resume dropped have names that will recur

    @property
    def over(self) -> bool:
        """Whether the study can be finished, given that there is no next job."""
        return bool(self._error) or not self._running

    def next_jobs(self) -> list[Job]:
        """The jobs for a free worker, if there are any now. They have the same action and limits."""
        if not (first := self.next_job()):
            return []
        jobs = [first]
        # A pack would use up each member's limits.trial_time, and hide which of them kills a worker.
        if first.phase == "search" and first.action == "train" and not (first.time_limit or self._deaths):
            while len(jobs) < self._packs.size(self.slots) and (job := self._training_job()):
                jobs.append(job := replace(job, deadline=first.deadline))
                self._running[job.trial] = job
                self._packed.add(job.trial)
        return jobs

    def next_job(self) -> Job | None:
        """The next job, if there is one now and a slot is free."""
        if self._out_of_time(OVERDUE_SECONDS):
            self._running = {number: job for number, job in self._running.items() if job.action != "train"}
            self._packed.clear()
        if self._error or len(self._running) - len(self._packed) >= self.slots:
            return None
        if not self._out_of_time() and (job := self._training_job()):
            job = replace(job, time_limit=self._plan.limits.trial_time, deadline=self._deadline)
        elif job := self._measuring_job() or self._test_job():
            limits = self._plan.limits
            job = replace(
                job, time_limit=limits.trial_time or (limits.time and max(limits.time, LEAST_CLOSING_SECONDS))
            )
        else:
            return None
        self._running[job.trial] = job
        return job

    def record(self, job: Job, outcome: Outcome) -> None:
        """Take a job's outcome. One that was interrupted, or whose worker died, is given out again."""
        if self._running.get(job.trial) != job:
            return  # it was given up
        del self._running[job.trial]
        self._packed.discard(job.trial)
        if outcome.failure is Failure.DIED:
            outcome = self._after_death(job)
        if outcome.failure is Failure.FATAL:
            self._error = self._error or outcome.error
        elif outcome.state is TrialState.CANCELLED:
            self._measured.discard(job.trial)
        elif job.action == "test":
            self._record_test(job, outcome)
        elif job.action == "train":
            self._record_trial(job, outcome)
        elif outcome.state is TrialState.SUCCEEDED:
            trial = self._trials[job.trial].with_outcome(outcome, self._plan.objective)
            self._update(trial.updated(state=TrialState.CANCELLED))

    def fail(self, error: str) -> None:
        """Give out no more jobs, and end the study with this error."""
        self._error = error

    def finish(self) -> None:
        """Store the study's ending, and delete the checkpoints that a resume would not need."""
        complete = self._scheduler.is_complete(self._trials)
        lacks_model = complete and bool(self._plan.final.top) and not self._kept
        unmet = nothing_feasible(self._trials, self._plan) if complete and not self._kept else None
        error = self._error or self._extension_failure() or unmet or study_failure(self._trials, lacks_model)
        summary = self._summary(finished=not error)
        summary.progress.phase = "done"
        subject = "extension" if self._before.extension else "study"
        if error:
            logger.error("the %s failed: %s", subject, error)
        else:
            logger.info("the %s succeeded", subject)
        self._writer.heartbeat()  # a driver that was replaced must not delete its successor's files
        if error or not complete:
            self._delete_checkpoints()
        else:
            self._files.delete_folder(CHECKPOINTS)
        self._writer.finish(summary, error, None if error or complete else "stopped early by limits.time")

    def _interrupted(self) -> list[Trial]:
        return [trial for trial in self._trials.unfinished() if trial.number not in self._running]

    def _training_job(self) -> Job | None:
        job: Job | None
        if interrupted := self._interrupted():
            job = Job.of(interrupted[0])
            self._update(job.as_trial(self._writer.attempt))
        elif job := self._scheduled_job():
            self._trials.put(trial := job.as_trial(self._writer.attempt))
            self._writer.add(trial, self._summary_if_due())
        if job and job.phase == "final":
            return replace(
                job, slots=max(self.slots // max(len(self._scheduler.open_stages(self._trials)), 1), 1)
            )
        return job and replace(job, at_random=draws_at_random(self._plan, job))

    def _scheduled_job(self) -> Job | None:
        job = self._scheduler.next_job(self._trials)
        if job and job.phase == "final" and self._plan.final.top == "auto":
            # Stored, so that a study that is resumed with other workers has the same finalists.
            top = count_finalists(self._trials, self._plan, self.slots, self._gpus)
            self._replan(self._plan.with_values("final", top=top))
            return self._scheduler.next_job(self._trials)
        return job

    def _replan(self, plan: Plan) -> None:
        self._writer.heartbeat(plan=plan)
        self._plan, self._scheduler = plan, StudyScheduler(plan)

    def _measuring_job(self) -> Job | None:
        """A finalist that time has interrupted may be the best model that there is."""
        for trial in self._interrupted():
            if trial.phase == "final" and not trial.measurements and trial.number not in self._measured:
                self._measured.add(trial.number)
                if (job := Job.of(trial)).progress in self._files.names(CHECKPOINTS):
                    return replace(job, action="measure")
        return None

    def _test_job(self) -> Job | None:
        """The test rows are read once, for the winner, after every choice has been made."""
        winner = None if self._running else self._scheduler.winner(self._trials)
        if winner is None or self._extension_failure():
            return None
        if self._kept and objective_loss(winner, self._plan) >= objective_loss(self._kept, self._plan):
            return None
        trained = winner.epochs if winner.succeeded else winner.measurements[-1].epochs
        return replace(Job.of(winner), action="test", start_epoch=trained, epochs=trained)

    def _record_test(self, job: Job, outcome: Outcome) -> None:
        if outcome.failure:
            self._error = f"the winner could not be tested: {outcome.error}"
            return
        self._kept = Final(
            **dict(as_best(self._trials[job.trial])),
            test_metrics=outcome.metrics,
            test_score=outcome.metrics.get(self._plan.objective),
            test_accuracy=outcome.metrics.get("accuracy"),
            test_baseline=outcome.baseline,
        )
        self._writer.heartbeat()  # a driver that was replaced must not label its successor's files
        label_staged(self._files, self._kept)
        self._writer.heartbeat(self._summary())
        publish(self._files, self._kept)

    def _record_trial(self, job: Job, outcome: Outcome) -> None:
        trial = self._trials[job.trial].with_outcome(outcome, self._plan.objective)
        if trial.phase == "search" and trial.selector == "full":  # the user's loop asked for no subset
            trial = trial.model_copy(update={"fraction": trial.fraction and 1.0})
            if trial.is_unshortened:
                trial = trial.model_copy(update={"max_epochs": getattr(self._plan.search, "max_epochs", 0)})
        self._packs.observe(trial)
        if plan := replanned(self._plan, self._trials, trial):
            self._replan(plan)
        self._update(trial.model_copy(update={"retries": min(self._deaths.pop(job.trial, 0), RETRIES)}))
        result = (
            trial.error
            or f"validation {self._plan.objective} {trial.validation_score:.4f} in {trial.seconds:.1f} s"
        )
        level, subject = logging.WARNING if trial.failure else logging.INFO, {"trial": trial.number}
        logger.log(
            level, "%s, %s epochs, %s: %s", trial.phase, trial.epochs, trial.config, result, extra=subject
        )
        if trial.failure:
            self._error = self._error or early_failure(self._trials)

    def _update(self, trial: Trial) -> None:
        self._trials.put(trial)
        self._writer.update(trial, summary := self._summary_if_due())
        if summary and trial.ended:
            self._delete_checkpoints()

    def _after_death(self, job: Job) -> Outcome:
        """A failure if the job's worker has died too often, and otherwise an interruption."""
        if job.deadline and self._out_of_time():
            return Outcome(state=TrialState.CANCELLED)
        self._deaths[job.trial] += 1
        if self._deaths[job.trial] > RETRIES:
            return Outcome.failed(Failure.DIED, DIED_TOO_OFTEN)
        logger.warning("its worker died, so it will carry on from its checkpoint", extra={"trial": job.trial})
        return Outcome(state=TrialState.CANCELLED)

    def _extension_failure(self) -> str | None:
        if extension := self._before.extension:
            return extension_failure(self._trials, extension, self._scheduler.is_complete(self._trials))
        return None

    def _out_of_time(self, grace: float = 0) -> bool:
        return self._deadline is not None and time.time() >= self._deadline + grace

    def _delete_checkpoints(self) -> None:
        delete_unneeded(self._files, self._scheduler.needed(self._trials), self._trials.unfinished())

    def _summary_if_due(self) -> Summary | None:
        """A summary reads every trial, so a large study gets one only now and then."""
        started = time.monotonic()
        if len(self._trials) > PROMPT_SUMMARY_TRIALS and started < self._summary_due:
            return None
        summary = self._summary()
        self._summary_due = started + 2 * (time.monotonic() - started) / SUMMARY_SHARE
        return summary

    def _summary(self, finished: bool = False) -> Summary:
        """An extension shows the earlier result until it has finished, or has a new model."""
        before = self._before
        summary = summarise(self._trials, self._plan, self._scheduler.brackets(self._trials), self.slots)
        if before.extension and not finished and self._kept == before.final:
            summary.best, summary.starts = before.best, before.starts
        summary.final, summary.data = self._kept, before.data
        summary.resumption = None if finished else before.resumption
        if finished or self._kept:
            summary.warning = warning(summary, self._trials, self._plan)
        return summary

"""Whole studies on a real store, with the jobs run in this process instead of on Ray."""

from tests.specs import spec_of
from tithe.selectors.base import LocalSolver
from tithe.service.resuming import Extension, resume
from tithe.spec.plan import Plan, make_plan
from tithe.store.files import Files
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter
from tithe.study.data import checked_splits, data_facts, describe_data
from tithe.study.loop import StudyLoop
from tithe.workers.runner import JobRunner
from tithe.workers.study_data import enter_code


class Bench:
    """Plays the launcher and the driver."""

    def __init__(self, engine, home, study_id=None, **sections):
        self.store, self.jobs, self._engine = Store(engine), [], engine
        self.id = study_id or self.store.add(spec_of(**sections), "test").id
        self.folder = home.root / "studies" / self.id
        self.files = Files(self.folder)
        self.files.create()
        spec = Plan.model_validate((study := self.store.get(self.id)).plan)
        enter_code(spec, home, self.files)
        self.splits = checked_splits(study, home) if spec.data else None
        self._facts = spec.data and data_facts(spec, self.splits)
        self.spec = make_plan(spec, self._facts, gpu=False)
        self._worker = JobRunner(
            self.spec, home, self.files, self.id, 0, self.splits and self.splits.fingerprint
        )

    def launch(self, deadline=None):
        (waiting,) = (study for study in self.store.open_studies() if study.id == self.id)
        self.store.launch(waiting, job="job", slots=1)
        before = self.store.get(self.id).model_copy(
            update={"data": self.splits and describe_data(self.splits)}
        )
        writer = StudyWriter(self._engine, self.id, waiting.attempt + 1)
        writer.heartbeat(plan=(plan := make_plan(Plan.model_validate(before.plan), self._facts, gpu=False)))
        return StudyLoop(plan, writer, self.files, before, deadline)

    def resume(self, **more):
        resume(self.store, self.id, "test", Extension(**more))

    def relaunch(self):
        self.store.cancel(self.id)
        self.resume()
        return self.launch()

    def work(self, job):
        self.jobs.append(job)
        return self._worker.run(job, LocalSolver())

    def finish(self, loop=None):
        loop = loop or self.launch()
        while job := loop.next_job():
            loop.record(job, self.work(job))
        loop.finish()
        return self.store.get(self.id), self.store.all_trials(self.id)


def results(trials):
    return [
        (trial.phase, trial.config, trial.epochs, trial.architecture, trial.validation_loss)
        for trial in trials
    ]

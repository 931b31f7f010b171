"""Runs one study: an executor has its data prepared, and then runs the loop that follows from it."""

import logging
import time
from collections.abc import Callable

from tithe.errors import TitheError
from tithe.records.jobs import Assignment
from tithe.records.studies import Study, Summary
from tithe.settings import Settings
from tithe.spec.earlier import EARLIER, EARLIER_STUDIES
from tithe.spec.installed import require_extras
from tithe.spec.plan import Plan, make_plan
from tithe.store.files import shared_files
from tithe.store.writer import StudyWriter
from tithe.study.data import PreparedData
from tithe.study.loop import LEAST_CLOSING_SECONDS, OVERDUE_SECONDS, StudyLoop
from tithe.user_code import explain

logger = logging.getLogger("tithe.driver")


class StartError(TitheError):
    """The study cannot begin. Bad data thus fails it once, instead of failing every trial."""


class Launch:
    """A study that waits for its data. An executor calls `prepare_data` in a worker, and then `begin`."""

    def __init__(self, settings: Settings, study: Study, writer: StudyWriter, gpus: float) -> None:
        self.settings, self.study, self.writer, self.gpus = settings, study, writer, gpus
        self.spec = Plan.model_validate(study.plan)
        limit, now = self.spec.limits.time, time.time()
        self._deadline = limit and now + limit - study.cost.wall_seconds
        # A study that is out of time still needs its data, to keep the best model so far.
        grace = LEAST_CLOSING_SECONDS if study.progress.trials_done else OVERDUE_SECONDS
        self.data_deadline = self._deadline and max(self._deadline, now) + grace

    def begin(self, data: PreparedData | str) -> tuple[StudyLoop, Assignment]:
        """Make and store the plan for this data. Text says why there is none."""
        if isinstance(data, str):
            raise StartError(data)
        summary = Summary.model_validate(dict(self.study))
        summary.data, summary.progress.phase = data.summary, "starting"
        for note in data.summary.notes if data.summary else ():
            logger.info("%s", note)
        try:
            require_extras(self.spec)
            files = shared_files(self.settings.storage_root, self.study.id)
            plan = make_plan(self.spec, data.facts, self.gpus > 0)
            plan = plan.model_copy(
                update={"earlier": EARLIER_STUDIES.validate_json(files.read(EARLIER) or "[]")}
            )
            # Workers begin every launch with the spec's selector, whatever it has since come to.
            unsettled = Plan.model_validate(self.study.plan | {"subset": self.study.spec["subset"]})
            for_workers = make_plan(unsettled, data.facts, self.gpus > 0)
            loop = StudyLoop(plan, self.writer, files, summary, self._deadline, self.gpus)
        except (TitheError, OSError, ValueError) as error:
            raise StartError(explain(error)) from None
        self.writer.heartbeat(summary, plan)
        if data.software:
            self.writer.record_software(data.software)
        return loop, Assignment(
            self.study.id, for_workers, self.gpus, data.summary.fingerprint if data.summary else ""
        )


def run_study(launch: Launch, execute: Callable[[Launch], None]) -> None:
    """Run the study until its ending is in the store."""
    study = launch.study
    logger.info("%s, launch %d", study.name, launch.writer.attempt)
    try:
        execute(launch)
    except StartError as error:
        logger.error("the %s failed: %s", "extension" if study.extension else "study", error)
        launch.writer.finish(study, str(error), None)

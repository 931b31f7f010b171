"""The Ray Tune entry point: one trial is one job, on an actor that is reused."""

import faulthandler
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ray import tune

from tithe.errors import TitheError
from tithe.selectors.actor import ActorSolver
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.workers.jobs import Job, Outcome

if TYPE_CHECKING:
    from tithe.workers.runner import JobRunner


class TitheTrial(tune.Trainable):
    def setup(self, config: dict[str, Any], *, spec: str, home: Home, gpus: float) -> None:  # type: ignore[override]
        self._arguments = (StudySpec.model_validate_json(spec), home, gpus)
        self._runner: JobRunner | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        # A tuple, because Tune flattens dictionaries.
        return {"done": True, "outcome": tuple(self._run(self.config["job"]).items())}

    def _run(self, job: Job) -> Outcome:
        from tithe.workers.runner import JobRunner  # torch, which the driver does without

        try:
            self._runner = self._runner or JobRunner(*self._arguments)
        except TitheError as error:
            return {"error": str(error)}
        solver = ActorSolver()
        with _watchdog(job):
            outcome = self._runner.run(job, solver)
        return outcome | {"selections": solver.calls, "selection_actor": solver.answered_by}


@contextmanager
def _watchdog(job: Job) -> Iterator[None]:
    """It is written in C, so it ends the process even if the trial hangs while holding the GIL."""
    limits = [limit for limit in (job.time_limit, job.deadline and job.deadline - time.time()) if limit]
    if not limits or not job.hang_report:
        yield
        return
    with job.hang_report.open("w") as report:
        faulthandler.dump_traceback_later(max(min(limits), 1e-3), file=report, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
    job.hang_report.unlink(missing_ok=True)

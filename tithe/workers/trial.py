"""The Ray Tune entry point: one trial is one job, on an actor that is reused."""

import faulthandler
import time
from typing import TYPE_CHECKING, Any

from ray import tune

from tithe.errors import TitheError
from tithe.selectors.actor import ActorSolver
from tithe.settings import Home
from tithe.spec import StudySpec
from tithe.workers.jobs import Job, Outcome

if TYPE_CHECKING:
    from tithe.workers.runner import JobRunner

STDERR = 2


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
        limits = [limit for limit in (job.time_limit, job.deadline and job.deadline - time.time()) if limit]
        if limits:
            # A watchdog in C: it ends the process even if the trial hangs while holding the GIL.
            faulthandler.dump_traceback_later(max(min(limits), 1e-3), file=STDERR, exit=True)
        solver = ActorSolver()
        outcome = self._runner.run(job, solver)
        faulthandler.cancel_dump_traceback_later()
        return outcome | {"selections": solver.calls, "selection_actor": solver.answered_by}

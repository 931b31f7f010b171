"""The `trial` object, through which a trainable takes its subset, keeps its state and reports."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, Protocol, TypeVar

import torch

from tithe.data.device import DeviceData, DeviceSplit
from tithe.errors import TitheError
from tithe.records.measurements import Epochs, Measurement, as_epochs
from tithe.selectors.base import Floats, LocalSolver, Solver
from tithe.workers.device_model import DeviceModel
from tithe.workers.errors import DeadlineError, InfeasibleError, TrialTimeError
from tithe.workers.footprint import Call, Footprint
from tithe.workers.random_state import get_random_state, set_random_state
from tithe.workers.ranks import ALONE, Ranks
from tithe.workers.recipe import Recipe
from tithe.workers.stopwatch import Stopwatch
from tithe.workers.subsets import SubsetLoader
from tithe.workers.trainables.budget import Limits

PROGRESS_SECONDS = 15.0
UNMEASURED_THREADS = 4  # for a loop whose steps are of unknown size; many more can slow a small one
ROUNDING = 1e-6  # of an epoch: what `as_epochs` rounded up must not cost a further step

Batch = TypeVar("Batch")


class Stateful(Protocol):
    """What a checkpoint can hold: a module, an optimiser, a schedule or anything like them."""

    def state_dict(self) -> Any:
        """Return the state."""

    def load_state_dict(self, state: Any, /) -> Any:
        """Restore the state."""


@dataclass(frozen=True)
class Controls:
    """One job's part of a trial, its limits and where its results go. The defaults run the whole trial."""

    epochs: Epochs | None = None
    start_epoch: Epochs = 0
    action: Literal["train", "measure", "test"] = "train"
    time_limit: float | None = None
    deadline: float | None = None
    threads: Callable[[], int] | None = None  # how many it may use now
    between_steps: Callable[[], None] | None = None  # lets the other members of a pack run
    save_progress: Callable[[dict[str, Any]], None] | None = None
    export: Callable[[DeviceModel, dict[str, bytes]], None] | None = None  # with files to keep beside it
    export_files: Callable[[dict[str, bytes]], None] | None = None  # by relative path
    footprint: Footprint = field(default_factory=Footprint)
    limits: Limits | None = None  # for a supernet's architecture


class TrialContext:
    """A trial while one job of it runs. Trainables get it as `trial`.

    Attributes:
        device: Where to train.
        seed: For everything random in this trial.
        is_final: Whether this is a finalist's training, on all the rows.
        max_epochs: The trial's whole length, for a schedule. This job stops at `stop_epoch`.
        epoch: The epoch under way. A loop that does several in one pass adds the others to it.
        step: How many of that epoch's batches are done.
        rows, steps: The work of this job, which `batches` counts.
        facts: Further fields of the job's outcome.
    """

    def __init__(
        self,
        recipe: Recipe,
        data: DeviceData | torch.device,
        solver: Solver | None = None,
        controls: Controls | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self.recipe, self._data, self.controls = recipe, data, controls or Controls()
        self.device = data.device if isinstance(data, DeviceData) else data
        self.seed, self.is_final = recipe.seed, recipe.is_final
        self.max_epochs = recipe.max_epochs
        self.stop_epoch = self.controls.epochs or recipe.max_epochs
        self.epoch = self.step = self.rows = self.steps = 0
        self.measurements: list[Measurement] = []
        self.facts: dict[str, Any] = {}
        self.subset: SubsetLoader | None = None
        self.solver, self.ranks = solver or LocalSolver(), ranks
        self._objects: dict[str, Stateful] = {}
        self._unclaimed: dict[str, Any] = {}  # the saved states of objects that are not registered yet
        self._done: float = 0  # in epochs
        self._until: float = self.stop_epoch
        self._random: dict[str, Any] | None = None  # while it is stopped in mid-epoch
        self._own_threads = torch.get_num_threads()
        self._in_epochs = Stopwatch()
        self._started = self._saved_at = time.monotonic()

    @property
    def data(self) -> DeviceData:
        """The study's splits."""
        if not isinstance(self._data, DeviceData):
            raise TitheError("the study has no data: name it in the spec's `data`")
        return self._data

    @property
    def elapsed(self) -> float:
        """The seconds since this job began."""
        return time.monotonic() - self._started

    def restart(self) -> None:
        """Go back to the first epoch, and forget the checkpoint."""
        self.load_state_dict({"epoch": 0, "step": 0, "done": 0, "random": None, "objects": {}})

    def checkpoint(self, **objects: Stateful) -> None:
        """Have these objects saved from now on, and restore them at once if the trial continues."""
        self._objects |= objects
        for name, each in objects.items():
            if name in self._unclaimed:
                each.load_state_dict(self._unclaimed.pop(name))

    def measure(self, model: torch.nn.Module, call: Call | None) -> None:
        """Take the footprint that the study asks for, and refuse to train what breaks a constraint."""
        if (footprint := self.controls.footprint).names:
            found = self.facts["footprint"] = footprint.of(model, call, self.device)
            if self.controls.action == "train" and (objection := footprint.objection(found)):
                raise InfeasibleError(f"not trained: {objection}")

    def subset_loader(self, model: DeviceModel, proxy_logits: Callable[[int], Floats]) -> SubsetLoader:
        """Return the study's subset of the training rows, as chosen for this model. Checkpoints keep it."""
        self.subset = SubsetLoader(model, self.recipe, self.solver, proxy_logits, self.ranks)
        self.checkpoint(subset=self.subset)
        return self.subset

    def epochs(self, until: Epochs | None = None) -> Iterator[int]:
        """Yield the number, from 0, of each epoch that is left of this job, or before `until`.

        A fraction of an epoch is rounded up, unless the loop takes its batches through `batches`.
        """
        self._until = until = self.stop_epoch if until is None else until
        while self.controls.action != "measure" and as_epochs(self._done) < until:
            self.poll()
            with self._in_epochs:
                yield self.epoch
            if self._done != until:  # or `batches` stopped part-way
                self._done = self.epoch = self.epoch + 1
                self.step, self._random = 0, None

    def batches(self, batches: Iterable[Batch], count: int, size: int) -> Iterator[Batch]:
        """Yield what is left of an epoch's `count` batches, of `size` rows, and keep the limits between them.

        An epoch that is continued must be given the same batches again. Those that are done are skipped.
        """
        share = self._until - self.epoch
        stop = count if share >= 1 else min(max(math.ceil((share - ROUNDING) * count), 1), count)
        if self.step < stop:
            batches = islice(batches, stop)
            if self.step and self._random:
                next(islice(batches, self.step - 1, None))
                set_random_state(self._random, self.device)
            self._random = None
            for batch in batches:
                yield batch
                self.step, self.steps, self.rows = self.step + 1, self.steps + 1, self.rows + size
                if self.step < stop:
                    self._done = self.epoch + self.step / count
                    self.poll()
        if share < 1:  # validation will draw from the generators before the checkpoint is written
            self._done, self._random = self._until, self._random or get_random_state(self.device)

    def poll(self, together: bool = True) -> None:
        """Save the progress if that is due, and raise at a limit. `epochs` and `batches` call it.

        All ranks call it `together`, and stop by the first one's clock; or else only the first does.
        """
        self.set_threads()
        if self.controls.between_steps:
            self.controls.between_steps()
        controls, now = self.controls, time.monotonic()
        late = controls.deadline is not None and time.time() >= controls.deadline
        over = controls.time_limit is not None and now - self._started >= controls.time_limit
        if together and (controls.deadline or controls.time_limit):
            late, over = self.ranks.agreed(late, over)
        due = self.ranks.is_first and (late or now - self._saved_at >= PROGRESS_SECONDS)
        if due and controls.save_progress and self._done > controls.start_epoch:
            with self._in_epochs.paused():
                controls.save_progress(self.state_dict())
            self._saved_at = time.monotonic()
        if late:
            raise DeadlineError
        if over:
            raise TrialTimeError(f"stopped after limits.trial_time ({controls.time_limit:g} s)")

    def report(self, **metrics: float) -> None:
        """Record these metrics, with the work done so far. The last report is the job's result."""
        values = {name: float(value) for name, value in metrics.items()}
        epochs = as_epochs(min(self._done, self.stop_epoch))
        self.measurements.append(Measurement(values, epochs, self.rows, self.steps, self.training_seconds))

    @property
    def held_out(self) -> DeviceSplit:
        """The rows to report on: the validation rows, or the test rows when the winner is tested."""
        return self.data.test if self.controls.action == "test" else self.data.validation

    @property
    def training_seconds(self) -> float:
        """The time that this job has spent in epochs, without selection and saving."""
        return max(self._in_epochs.seconds - (self.subset.clock.seconds if self.subset else 0), 0)

    def state_dict(self) -> dict[str, Any]:
        """Return a checkpoint: where the trial is, and the registered objects' states."""
        return {
            "epoch": self.epoch,
            "step": self.step,
            "done": self._done,
            "random": (self._random or get_random_state(self.device)) if self.step else None,
            "objects": {name: each.state_dict() for name, each in self._objects.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a checkpoint. Objects that are registered later are restored then."""
        if "objects" not in state:  # release 0.4 kept all in one dict, at whole epochs
            objects = state | {"projection": state}
            state = state | {"step": 0, "done": state["epoch"], "random": None, "objects": objects}
        self.epoch, self.step = state["epoch"], state["step"]
        self._done, self._random, self._unclaimed = state["done"], state["random"], dict(state["objects"])
        self.checkpoint(**self._objects)

    def set_threads(self) -> None:
        """Take as many threads as the job may have now, and can keep busy."""
        if self.controls.threads:
            useful = self.subset.model.useful_threads if self.subset else UNMEASURED_THREADS
            wanted = int(max(self._own_threads, min(self.controls.threads(), useful)))
            if wanted != torch.get_num_threads():
                torch.set_num_threads(wanted)

"""The callback that joins a Lightning Trainer to a trial."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from torch.utils._pytree import tree_leaves

from tithe.data.items import Batch, has_parts
from tithe.errors import TitheError
from tithe.models.calling import run_model
from tithe.workers.joined_trainer import JoinedTrainer, import_extra
from tithe.workers.loop_state import LIGHTNING_CHECKPOINT
from tithe.workers.user_trial import UserTrial

__all__ = ["Callback"]

LOGS = "lightning_logs"
EMPTY_LOG_BYTES = 88  # TensorBoard's header
# Each package's Trainer takes only subclasses of its own Callback.
_PACKAGES = import_extra("lightning", "lightning.pytorch", "pytorch_lightning")
_LIBRARIES = ("lightning.", "pytorch_lightning.", "tithe.")
# They change the Trainer in ways that its checkpoint does not bring back.
_UNRESTORABLE = {"BaseFinetuning", "BatchSizeFinder", "LearningRateFinder", "StochasticWeightAveraging"}


class Callback(*(package.Callback for package in _PACKAGES)):  # type: ignore[misc]
    """Reports a Trainer's logged metrics, stops it at the trial's budget, and continues it from there.

    Args:
        trial: The one that `train(config, trial)` was given.

    Example:
        Trainer(max_epochs=trial.max_epochs, callbacks=[Callback(trial)]).fit(model, datamodule=data)
    """

    def __init__(self, trial: UserTrial) -> None:
        self._trial, self._joined = trial, JoinedTrainer(trial, LIGHTNING_CHECKPOINT)
        self._max_epochs = trial.max_epochs

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Set the length, move the Trainer's files, and hand it the checkpoint to restore."""
        if stage != "fit":
            return
        self._joined.join()
        if 0 <= trainer.max_epochs < self._max_epochs:
            self._max_epochs = trainer.max_epochs
        trainer.fit_loop.max_epochs = self._max_epochs
        if any(kind.__name__ in _UNRESTORABLE for each in trainer.callbacks for kind in type(each).__mro__):
            self._joined.never_continue()
        else:  # to see each epoch's end before another callback has prepared the next
            trainer.callbacks = [self, *(each for each in trainer.callbacks if each is not self)]
        if trainer.reload_dataloaders_every_n_epochs > 1:
            self._joined.never_continue()
        _move_files(trainer, self._trial.folder)
        if saved := self._joined.saved:
            callbacks = _moved(saved["callbacks"], saved["tithe"]["folder"], str(self._trial.folder))
            trainer._checkpoint_connector._loaded_checkpoint = saved | {"callbacks": callbacks, "loops": None}

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        """Restore the counters as if the last epoch had just ended, which Lightning's resumption does not."""
        if saved := self._joined.saved:
            loop = trainer.fit_loop
            loop.load_state_dict(saved["loops"]["fit_loop"])
            for progress in (loop.epoch_progress.current, loop.epoch_progress.total):
                progress.ready = progress.completed
            for each in (loop, loop.epoch_loop, loop.epoch_loop.val_loop):
                each.on_iteration_done()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        """Note what a checkpoint would not hold."""
        if trainer.current_epoch != self._joined.epoch:
            raise TitheError(
                f"the Trainer is at epoch {trainer.current_epoch}, and the trial at {self._joined.epoch}. "
                "Use a new Trainer and no ckpt_path; to start from other weights, load them into the model"
            )
        if saved := self._joined.saved:  # a scheduler may monitor one that is not logged in every epoch
            trainer.callback_metrics.update(saved["tithe"]["metrics"])
        own = [each for each in trainer.callbacks if not type(each).__module__.startswith(_LIBRARIES)]
        stateless = [each for each in own if not each.state_dict()]
        self._joined.watch([*pl_module.modules(), *stateless], tree_leaves(trainer.train_dataloader))

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        """End the epoch before: a scheduler that monitors a metric steps after `on_train_epoch_end`."""
        if self._joined.began:
            self._end_epoch(trainer)
        self._joined.begin_epoch()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        """Measure the module by its `forward`, which `training_step` may not call."""
        self._trial._footprint.shown(pl_module, partial(_forward, pl_module), batch)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Stop at the budget, which `should_stop` would not do before `min_epochs`."""
        if self._joined.in_last_epoch:
            trainer.fit_loop.max_epochs = self._joined.epoch + 1

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        """End the last epoch."""
        trainer.fit_loop.max_epochs = self._max_epochs
        if self._joined.began:
            self._end_epoch(trainer)
            self._joined.end(stopped_itself=trainer.fit_loop.done)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        """Let Ctrl-C through. Lightning would turn it into `sys.exit`, which fails a trial."""
        if isinstance(exception, KeyboardInterrupt):
            trainer._teardown()
            raise exception

    def _end_epoch(self, trainer: Any) -> None:
        metrics = dict(trainer.callback_metrics)
        state = trainer._checkpoint_connector.dump_checkpoint(False)
        state["tithe"] = {"folder": str(self._trial.folder), "metrics": metrics}
        self._joined.end_epoch(metrics, state)


def _forward(module: Any, batch: Any) -> Any:
    """The last part of a tuple is its target. Of a dict, `forward` is given the keys that it takes."""
    if isinstance(batch, tuple | list):
        batch = batch[0] if len(batch) <= 2 else tuple(batch[:-1])
    return run_model(module, Batch(batch) if has_parts(batch) else batch)


def _move_files(trainer: Any, folder: Path) -> None:
    """Send to the trial's folder what would go to the working folder, which all trials share."""
    if Path(trainer.default_root_dir) == Path.cwd():
        trainer._default_root_dir = str(folder)
    for place, logger in enumerate(trainer.loggers):
        usual = type(logger).__name__ in ("CSVLogger", "TensorBoardLogger")
        if usual and Path(logger.save_dir, logger.name).absolute() == Path.cwd() / LOGS:
            _abandon(logger)
            trainer.loggers[place] = type(logger)(folder)
    for each in trainer.checkpoint_callbacks:
        if getattr(each, "dirpath", True) is None:
            each.dirpath = str(folder / "checkpoints")


def _abandon(logger: Any) -> None:
    """Remove the empty log that Lightning opens before it calls any callback."""
    if hasattr(logger.experiment, "close"):
        logger.experiment.close()
    opened = Path(LOGS, Path(logger.log_dir).name)
    with suppress(OSError):  # another trial may be doing the same
        for file in opened.glob("events.out.tfevents.*"):
            if file.stat().st_size <= EMPTY_LOG_BYTES:
                file.unlink()
        opened.rmdir()


def _moved(value: Any, old: str, new: str) -> Any:
    """A callback's state, with its paths leading into this job's folder."""
    if isinstance(value, dict):
        return {_moved(key, old, new): _moved(each, old, new) for key, each in value.items()}
    return new + value.removeprefix(old) if isinstance(value, str) and value.startswith(old) else value

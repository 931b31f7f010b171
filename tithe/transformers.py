"""The callback that joins a Hugging Face Trainer to a trial."""

import tempfile
from typing import Any

from tithe.errors import TitheError
from tithe.workers.joined_trainer import JoinedTrainer, import_extra
from tithe.workers.user_trial import UserTrial

__all__ = ["Callback"]

_TrainerCallback: Any = import_extra("transformers", "transformers")[0].TrainerCallback
_COUNTERS = ("epoch", "global_step", "num_input_tokens_seen", "total_flos", "log_history", "best_metric")
_TIMINGS = ("_runtime", "_per_second", "_preparation_time")


class Callback(_TrainerCallback):  # type: ignore[misc]
    """Reports a Trainer's evaluations, stops it at the trial's budget, and continues it from there.

    Args:
        trial: The one that `train(config, trial)` was given.

    Example:
        arguments = TrainingArguments(num_train_epochs=trial.max_epochs, eval_strategy="epoch")
        Trainer(model, arguments, train_dataset=rows, eval_dataset=others, callbacks=[Callback(trial)])
    """

    def __init__(self, trial: UserTrial) -> None:
        self._trial, self._joined = trial, JoinedTrainer(trial, "trainer.pt")
        self._parts: dict[str, Any] = {}  # the model and the like, while they train
        self._evaluations: dict[int, dict[str, float]] = {}  # by step
        self._stopped_itself = False
        self._first_epoch, self._first_step = self._joined.epoch, 0
        self._unscaled = {"loss", "train_loss"}

    def on_init_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Make the schedule no longer than the trial."""
        args.num_train_epochs = min(args.num_train_epochs, self._trial.max_epochs)

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Restore the checkpoint, and give the Trainer's own checkpoints a folder that no trial shares."""
        self._joined.join()
        if state.global_step:
            raise TitheError("the trial keeps the Trainer's checkpoints: leave out resume_from_checkpoint")
        if args.max_steps <= 0 and args.num_train_epochs > self._trial.max_epochs:
            raise TitheError("the schedule is longer than the trial: set num_train_epochs=trial.max_epochs")
        self._scratch = tempfile.TemporaryDirectory(prefix="tithe-trainer-", ignore_cleanup_errors=True)
        args.output_dir = self._scratch.name
        self._parts = {name: parts[name] for name in ("model", "optimizer", "lr_scheduler")}
        if scaler := getattr(parts["optimizer"], "scaler", None):
            self._parts["scaler"] = scaler
        if saved := self._joined.saved:
            for name, part in self._parts.items():
                part.load_state_dict(saved[name])
            vars(state).update(saved["counters"])
            self._first_step = state.global_step
        # The other callbacks are out of reach, and so are the last weights once the best are loaded.
        if args.load_best_model_at_end or state.stateful_callbacks.keys() - {"TrainerControl"}:
            self._joined.never_continue()
        self._trial._footprint.watch(parts["model"])
        self._joined.watch(parts["model"].modules(), [loader := parts["train_dataloader"]])
        if set_epoch := getattr(loader, "set_epoch", None):  # the Trainer counts each job's epochs from 0
            loader.set_epoch = lambda _: set_epoch(self._joined.epoch)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """End the epoch before, whose evaluation follows `on_epoch_end`."""
        if self._joined.began:
            self._end_epoch(state, max(self._evaluations, default=0))
        self._joined.begin_epoch()

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Count the epochs of earlier jobs too."""
        state.epoch += self._first_epoch

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **parts: Any) -> None:
        """Correct the mean losses that the Trainer has divided by earlier jobs' steps too."""
        if self._parts and state.global_step > self._first_step > 0:
            for name in self._unscaled & logs.keys():
                logs[name] *= state.global_step / (state.global_step - self._first_step)
                state.log_history[-1][name] = logs[name]
                self._unscaled.remove(name)

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: dict[str, float], **parts: Any
    ) -> None:
        """Note an evaluation during training. One before or after it may be of any rows."""
        if self._parts and self._joined.began:
            self._evaluations.setdefault(state.global_step, {}).update(
                {
                    name: each
                    for name, each in metrics.items()
                    if name != "epoch" and not name.endswith(_TIMINGS)
                }
            )

    def on_epoch_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Stop at the budget."""
        self._stopped_itself = control.should_training_stop
        control.should_training_stop |= self._joined.in_last_epoch

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Report the model that the Trainer is left with, and have `save_model` write into the export."""
        best = args.load_best_model_at_end and state.best_model_checkpoint
        self._end_epoch(state, int(best.rpartition("-")[2]) if best else max(self._evaluations, default=0))
        self._joined.end(self._stopped_itself)
        self._scratch.cleanup()
        args.output_dir, self._parts = str(self._trial.folder), {}

    def _end_epoch(self, state: Any, evaluated_at: int) -> None:
        saved = {name: part.state_dict() for name, part in self._parts.items()}
        saved["counters"] = {name: getattr(state, name) for name in _COUNTERS}
        self._joined.end_epoch(self._evaluations.get(evaluated_at, {}), saved)

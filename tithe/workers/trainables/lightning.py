"""A LightningModule, trained by Lightning's Trainer."""

import logging
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from torch.utils._pytree import tree_leaves
from torch.utils.data import DistributedSampler

from tithe.hyperparameters import Config
from tithe.selectors.baselines import Full
from tithe.store.names import LABEL_REVIEW
from tithe.user_code import explain
from tithe.workers.baseline import constant_score
from tithe.workers.device_model import DeviceModel
from tithe.workers.errors import RefusedError
from tithe.workers.lightning_data import overrides, split_sampler, with_subset
from tithe.workers.lightning_parts import LightningParts, quietly
from tithe.workers.loop_state import LIGHTNING_CHECKPOINT, OWN_FILE, LoopState
from tithe.workers.model_checks import examine
from tithe.workers.trainables import own_loop
from tithe.workers.trainables.base import BuiltIn
from tithe.workers.trial import TrialContext
from tithe.workers.user_trial import UserTrial, is_number

logger = logging.getLogger(__name__)


def run(config: Config, trial: TrialContext) -> None:
    """Do a job with the module's own steps. Report what it logs, and a built-in objective by `forward`."""
    with quietly():
        state = own_loop.train(partial(_fit, trial), config, trial)
        if not trial.ranks.is_first:
            return
        if trial.controls.action == "test":
            _test(config, trial, state)
            return
        if not trial.recipe.objective_is_logged:
            last = state.measurements[-1]
            scores = _Forward(config, trial, _checkpoint(state)).scores()
            state.measurements[-1] = replace(last, metrics=last.metrics | scores)
    own_loop.report(state, trial)


def _fit(context: TrialContext, config: Config, trial: UserTrial) -> None:
    from tithe.lightning import Callback  # an extra

    parts, recipe = LightningParts(config, context), context.recipe
    model, data, all_rows = parts.model, parts.data, parts.data.train_dataloader

    def train_dataloader() -> Any:
        """The Trainer calls it once the model is set up, restored and on its device."""
        if not recipe.datamodule:
            if not (recipe.objective_is_logged or context.epoch):  # to refuse it before it trains
                examine(model, context.data, parts.batch_size, recipe.hooks)
            rows = split_sampler(model, parts.batch_size, trial)
            return parts.loader(context.data.train, rows, recipe.augment)
        if isinstance(recipe.selector, Full) and trial.workers == 1:
            return all_rows()
        hooks = ("on_before_batch_transfer", "on_after_batch_transfer")  # a selector would run without them
        changes_batches = any(overrides(each, hook) for each in (model, data) for hook in hooks)
        loader = with_subset(whole := all_rows(), None if changes_batches else model, trial)
        if loader is whole and trial.workers > 1:
            _check_sharded(loader)
        return loader

    data.train_dataloader = train_dataloader
    options = _on_ranks(parts, trial.workers) if context.ranks.rendezvous else {}
    parts.trainer(callbacks=[Callback(trial)], **options).fit(model, datamodule=data)


def _on_ranks(parts: LightningParts, workers: int) -> dict[str, Any]:
    """The Trainer's options. Every rank validates all the rows, so a metric needs no `sync_dist`."""
    environments = import_module(f"{parts.package.__name__}.plugins.environments")
    strategy = parts.package.strategies.DDPStrategy(
        cluster_environment=environments.TorchElasticEnvironment(), find_unused_parameters=True
    )
    return {"strategy": strategy, "num_nodes": workers, "use_distributed_sampler": False}


def _check_sharded(loaders: Any) -> None:
    if not all(
        isinstance(getattr(each, "sampler", None), DistributedSampler) for each in tree_leaves(loaders)
    ):
        raise RefusedError(
            "resources.workers: the train loader's rows cannot be shared out between the ranks. Give it a "
            "DistributedSampler or no sampler, or build the Trainer in `train`"
        )


def _checkpoint(state: LoopState) -> dict[str, Any]:
    return dict(state.objects[OWN_FILE + LIGHTNING_CHECKPOINT])


def _test(config: Config, trial: TrialContext, state: LoopState) -> None:
    """Score the winner on the test rows, and export it: for `tithe.load` if its `forward` allows."""
    checkpoint, recipe = _checkpoint(state), trial.recipe
    metrics = _logged_on_test_rows(LightningParts(config, trial), checkpoint, recipe.objective_is_logged)
    forward = None
    if not recipe.datamodule:
        try:
            forward = _Forward(config, trial, checkpoint)
        except Exception as error:
            if not recipe.objective_is_logged:
                raise
            logger.warning("the model is kept as a Lightning checkpoint alone: %s", explain(error))
    if forward:
        forward.files = {name: file for name, file in state.files.items() if name == LABEL_REVIEW}
        metrics = forward.scores() | metrics if recipe.objective_is_logged else metrics | forward.scores()
    elif trial.controls.export_files:
        trial.controls.export_files(own_loop.exported(state))
    trial.report(**own_loop.finite({name: float(each) for name, each in metrics.items() if is_number(each)}))


def _logged_on_test_rows(parts: LightningParts, checkpoint: dict[str, Any], validate: bool) -> dict[str, Any]:
    """What `test_step` logs, and `validation_step` too, which gives the objective its test score."""
    model, data = parts.model, parts.data
    metrics: dict[str, Any] = {}
    if not overrides(data, "test_dataloader"):
        return {}
    data.setup("test")
    data.val_dataloader = data.test_dataloader
    for stage, step in [("test", "test_step"), ("validate", "validation_step")][: 1 + validate]:
        try:
            if overrides(model, step):
                metrics |= parts.logged(stage, checkpoint, datamodule=data)
        except Exception as error:  # the rows may have no labels, and the model is worth keeping
            logger.warning("%s cannot score the test rows: %s", step, explain(error))
    return metrics


class _Forward(BuiltIn):
    """A trained module, scored and exported as the built-in loop's models are."""

    def __init__(self, config: Config, trial: TrialContext, checkpoint: dict[str, Any]) -> None:
        self.trial, parts = trial, LightningParts(config, trial)
        self.files: dict[str, bytes] = {}
        parts.restore(checkpoint)
        self._objective = "loss" if trial.recipe.objective_is_logged else trial.recipe.objective
        self.device_model = DeviceModel(
            parts.model, trial.data, parts.batch_size, "float32", trial.recipe.hooks, False, self._objective
        )

    def _further_files(self) -> dict[str, bytes]:
        return self.files

    def scores(self) -> dict[str, float]:
        trial, recipe = self.trial, self.trial.recipe
        if not recipe.objective_is_logged:
            trial.facts["baseline"] = constant_score(self.device_model, trial.held_out, self._objective)
        trial.recipe = replace(recipe, objective=self._objective)
        try:
            self.report()
        finally:
            trial.recipe = recipe
        return trial.measurements.pop().metrics

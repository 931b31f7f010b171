"""Builds a configuration's LightningModule, DataModule and Trainer, from the user's own package."""

import copy
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from tithe.data.device import DeviceSplit
from tithe.hyperparameters import TRAINING, Config
from tithe.models.build import build_model
from tithe.user_code import takes_config
from tithe.workers.errors import RefusedError, UnusableModelError
from tithe.workers.lightning_data import SplitLoader, overrides, set_up
from tithe.workers.random_state import seed_globals
from tithe.workers.trial import TrialContext

PACKAGES = ("lightning.pytorch", "pytorch_lightning")
# Not the packages' own loggers, whose levels Lightning sets when a builder first imports it.
CHATTER = [
    f"{package}.{module}" for package in PACKAGES for module in ("utilities.rank_zero", "accelerators")
]


def package_of(value: Any, kind: str) -> Any:
    """Return the imported package of Lightning's whose class of this name the value is of, if any."""
    packages = (sys.modules[name] for name in PACKAGES if sys.modules.get(name))
    value = getattr(value, "_orig_mod", value)  # torch.compile wraps it
    return next((package for package in packages if isinstance(value, getattr(package, kind))), None)


def trains_itself(model: nn.Module) -> bool:
    """Return whether this is a LightningModule with a `training_step`."""
    return bool(package_of(model, "LightningModule")) and overrides(model, "training_step")


def datamodule_of(source: Callable[..., Any], config: Config) -> Any:
    """Call a data function, with the configuration if it takes that, for its LightningDataModule."""
    seed_globals(0)  # every trial must draw the same splits
    returned = source(copy.deepcopy(config)) if takes_config(source) else source()
    if not package_of(returned, "LightningDataModule"):
        raise RefusedError(
            f"data.source returned a {type(returned).__name__}. Only a function that returns a "
            "LightningDataModule may take `config`"
        )
    return returned


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back what Lightning would say in every trial about a Trainer that the user cannot change."""
    levels = {(logger := logging.getLogger(name)): logger.level for name in CHATTER}
    with warnings.catch_warnings():
        for advice in (
            "does not have many workers",
            "persistent_workers",
            "logging interval",
            "LeafSpec",
            "sync_dist=True",
        ):
            warnings.filterwarnings("ignore", f".*{advice}")
        warnings.filterwarnings("ignore", "You passed in a `val_dataloader` but have no `validation_step`")
        for logger in levels:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)


class LightningParts:
    """A new model with its data, on all of the training rows."""

    def __init__(self, config: Config, trial: TrialContext) -> None:
        self._config, self._trial, recipe = config, trial, trial.recipe
        self.batch_size: Any = config.get("batch_size", TRAINING["batch_size"].default)
        if recipe.datamodule:
            returned = datamodule_of(recipe.datamodule, config)
            self.package = package_of(returned, "LightningDataModule")
            self.data = set_up(returned, self.trainer())
        seed_globals(trial.seed)
        self.model: Any = build_model(
            recipe.model, config, self.data if recipe.datamodule else trial.data.info
        )
        if not trains_itself(self.model):
            raise UnusableModelError(
                f"it returned a {type(self.model).__name__}, and this study needs a LightningModule with a "
                "training_step"
            )
        if not recipe.datamodule:
            self.package = package_of(self.model, "LightningModule")
            self.data = self.package.LightningDataModule()
            self.data.train_dataloader = lambda: self.loader(trial.data.train)
            self.data.val_dataloader = lambda: self.loader(trial.data.validation)
            self.data.test_dataloader = lambda: self.loader(trial.data.test)

    def loader(self, split: DeviceSplit, *sampling: Any) -> SplitLoader:
        """Return a split's batches. `sampling` is as for `SplitLoader`."""
        return SplitLoader(split, self.batch_size, *sampling)

    def trainer(self, **options: Any) -> Any:
        """Return a Trainer for the trial's device, which prints and writes nothing."""
        trial = self._trial
        return self.package.Trainer(
            accelerator=trial.device.type,
            devices=1,
            precision="bf16-mixed" if trial.recipe.precision == "bfloat16" else "32-true",
            max_epochs=int(trial.max_epochs),
            gradient_clip_val=self._config.get("clip_norm") or None,
            logger=self.package.loggers.logger.DummyLogger(),  # a module may call `self.logger.experiment`
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            num_sanity_val_steps=0,
            **options,
        )

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Give the model a checkpoint's state, with the layers that it makes only in `setup`."""
        model = getattr(self.model, "_orig_mod", self.model)
        model.trainer = trainer = self.trainer()
        trainer.datamodule = self.data
        model.setup("fit")
        model.configure_model()
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"], strict=model.strict_loading)

    def logged(self, stage: str, checkpoint: dict[str, Any], **data: Any) -> dict[str, Any]:
        """Return what a checkpoint's model logs in the Trainer's `validate` or `test`."""
        trainer = self.trainer()
        trainer._checkpoint_connector._loaded_checkpoint = checkpoint | {"loops": None, "callbacks": None}
        getattr(trainer, stage)(self.model, verbose=False, **data)
        return dict(trainer.callback_metrics)

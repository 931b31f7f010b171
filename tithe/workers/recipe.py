"""What a trial trains and how, in plain values that need no spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tithe.hyperparameters import Config
from tithe.records.measurements import Epochs
from tithe.selectors.base import Selector
from tithe.workers.class_shares import ClassShares
from tithe.workers.hooks import Hooks
from tithe.workers.pretraining import Pretraining
from tithe.workers.tuning import Precision


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a trial's outcome, besides the data."""

    model: str
    config: Config
    selector: Selector
    max_epochs: Epochs  # the length of the learning-rate schedule, pretraining included
    seed: int  # for weights, order, dropout and augmentation
    selection_seed: int = 0
    augment: Sequence[str] = ()
    precision: Precision = "auto"
    hooks: Hooks = field(default_factory=Hooks)
    pretraining: Pretraining | None = None
    class_shares: ClassShares | None = None  # to train for; a loss hook is left alone
    cuda_graph: bool = True  # where a step can be recorded, and would gain
    first_rung: Epochs | None = None  # the epochs after which it may first be ranked, if before the end
    averaged: bool = False  # whether it is scored by a running average of its weights
    checks_labels: bool = False  # whether it ends by estimating how many are wrong
    corrected_for: float = 0  # a share of wrong labels, to correct the loss for and to stop early
    reviews_labels: bool = False  # whether it keeps what it predicts for each row
    objective: str = "loss"
    is_final: bool = False
    datamodule: Callable[..., Any] | None = None  # returns a LightningDataModule, in place of the splits
    objective_is_logged: bool = False  # by a LightningModule

"""The user's own training function, as a trainable."""

import copy
import gc
import inspect
import io
import json
import math
import multiprocessing
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cloudpickle
import torch

from tithe.hyperparameters import Config
from tithe.workers.errors import DivergedError, NoObjectiveError
from tithe.workers.loop_state import OWN_FILE, LoopState
from tithe.workers.trial import TrialContext
from tithe.workers.user_trial import UserTrial


def run(config: Config, trial: TrialContext) -> None:
    """Do a job with the function that the spec's `train` names."""
    assert trial.recipe.hooks.train
    state = train(trial.recipe.hooks.train, config, trial)
    if not trial.ranks.is_first:
        return
    if trial.controls.export_files:  # only the loop knows of any test rows, so there is no test score
        trial.controls.export_files(exported(state))
    else:
        report(state, trial)


def train(function: Callable[..., Any], config: Config, trial: TrialContext) -> LoopState:
    """Call `function(config, trial)`, unless the checkpoint already has the job's result."""
    trial.checkpoint(loop=(state := LoopState()))
    lost = trial.controls.action == "test" and not state.measurements  # its checkpoint is missing
    if (trial.controls.action == "train" or lost) and state.ended_at < trial.stop_epoch:
        if not state.continuable:
            trial.restart()
            trial.checkpoint(loop=(state := LoopState()))
        user_trial, arguments = UserTrial(trial, state), inspect.signature(function).parameters
        try:
            with trial.ranks.joined(trial.device):
                user_trial._call(
                    function, copy.deepcopy(config), *([] if len(arguments) == 1 else [user_trial])
                )
                trial.ranks.check_communicated()
        finally:
            if multiprocessing.active_children():  # a DataLoader ends its workers when it is collected
                gc.collect()
    return state


def report(state: LoopState, trial: TrialContext) -> None:
    """Give the trial this job's measurements, or raise if the objective is missing or not finite."""
    objective, metrics = trial.recipe.objective, state.measurements[-1].metrics if state.measurements else {}
    if objective not in metrics:
        said = f"it reported {', '.join(metrics)}" if metrics else ""
        rarely = (
            ". If it does so less often, raise search.min_epochs"
            if trial.stop_epoch < trial.max_epochs or not trial.is_final
            else ""
        )
        raise NoObjectiveError(
            f"objective: the loop did not report {objective} in {trial.stop_epoch} epochs: "
            f"{said or 'it reported nothing, and returned no number'}{rarely}"
        )
    if not math.isfinite(metrics[objective]):
        raise DivergedError(f"diverged: {objective} was {metrics[objective]}")
    *earlier, last = state.measurements
    for each in [*(each for each in earlier if each.epochs > trial.controls.start_epoch), last]:
        trial.measurements.append(replace(each, metrics=finite(each.metrics)))
    trial.facts |= state.facts


def finite(metrics: dict[str, float]) -> dict[str, float]:
    """Return the metrics that JSON can hold."""
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def exported(state: LoopState) -> dict[str, bytes]:
    """Return Tithe's files, and then the user's, which may take their places."""
    files = {"metrics.json": json.dumps(finite(state.measurements[-1].metrics), indent=2).encode()}
    objects = state.objects
    saved = {"checkpoint.pt": {name: each for name, each in objects.items() if not name.startswith("tithe.")}}
    saved |= {
        name.removeprefix(OWN_FILE): each for name, each in objects.items() if name.startswith(OWN_FILE)
    }
    for name, content in saved.items():
        if content:
            torch.save(content, file := io.BytesIO(), cloudpickle)
            files[name] = file.getvalue()
    return files | state.files

"""Whether a study's model is one for Lightning's Trainer, and whether it uses the keys that are searched."""

import ast
import importlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tithe.data.dataset import DataInfo
from tithe.hyperparameters import Config, with_defaults
from tithe.models.build import build_with_choices
from tithe.spec import StudySpec
from tithe.spec.search import ConfigSearch
from tithe.spec.space import active_only, as_config, by_name
from tithe.spec.space_rules import extremes
from tithe.user_code import find_function
from tithe.workers.errors import RefusedError
from tithe.workers.lightning_parts import PACKAGES, LightningParts, datamodule_of, quietly, trains_itself
from tithe.workers.study_checks import variations
from tithe.workers.trial import TrialContext

LIBRARIES = ("lightning.", "lightning_fabric.", "pytorch_lightning.", "torch.")
TRIED_CONFIGURATIONS = 4
TRIED_STEPS = 3
RATES = ("lr", "learning_rate")  # which must act from the first steps


def builds_lightning_module(spec: StudySpec, info: DataInfo) -> bool:
    """Return whether the first configuration that builds gives a module that trains itself.

    If none builds, trials will say why, unless the study can only be meant for Lightning.
    """
    first, failure = _first_config(spec), None
    for config in (first, with_defaults(first, {}), *islice(variations(spec, first), TRIED_CONFIGURATIONS)):
        try:
            return _may_use_lightning(spec) and trains_itself(build_with_choices(spec.network, config, info))
        except (Exception, SystemExit) as error:
            failure = failure or error
    if failure and spec.objective_is_logged:
        raise failure
    return False


def prepare_datamodule(spec: StudySpec) -> None:
    """Have the study's DataModule fetch its data, before several workers do so at once."""
    datamodule_of(find_function(spec.sources[0]), _first_config(spec)).prepare_data()


def _first_config(spec: StudySpec) -> Config:
    assert isinstance(spec.search, ConfigSearch)
    space = spec.search.space
    return as_config(space, active_only(space, {name: extremes(each)[0] for name, each in space.items()}))


def _may_use_lightning(spec: StudySpec) -> bool:
    """Whether the builder can reach a LightningModule. Others run only in trials, which survive a crash."""
    pending: list[Any] = [builder := find_function(spec.network)]
    for node in _nodes(builder):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in (
                [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            ):
                with suppress(ImportError):  # a branch that is not taken may need it
                    pending.append(importlib.import_module(name or "builtins"))
    classes = [sys.modules[name].LightningModule for name in PACKAGES if sys.modules.get(name)]
    for each in classes:
        classes += each.__subclasses__()
    homes, seen = {each.__module__ for each in classes}, set(sys.stdlib_module_names)
    while homes and pending:
        value = pending.pop()
        name = value.__name__ if inspect.ismodule(value) else str(getattr(value, "__module__", ""))
        if any(f"{home}.".startswith(f"{name}.") for home in homes):
            return True
        names = vars(sys.modules[name]) if sys.modules.get(name) else {}
        if name not in seen and "-packages" not in str(names.get("__file__")):
            seen.add(name)
            pending += [each for each in names.values() if isinstance(each, ModuleType | type | FunctionType)]
    return spec.objective_is_logged


def check_keys_are_used(spec: StudySpec, trial: TrialContext) -> None:
    """Refuse a searched key that the builder hands to a module which does nothing with it.

    The module's source names the suspects, and a few steps of training at two values confirm them.
    """
    assert isinstance(spec.search, ConfigSearch)
    space, config, lines = spec.search.space, trial.recipe.config, []
    values = by_name(space, config)
    searched = {name: ends for name in values if len(ends := extremes(space[name])) > 1}
    with quietly(), suppress(Exception):  # a trial will say what is wrong
        model = LightningParts(config, trial).model
        for name, ends in searched.items():
            suspect = not space[name].path and (name in RATES or _is_only_stored(name, model))
            others = islice(variations(spec, config), TRIED_CONFIGURATIONS)  # only some may use it
            if suspect and all(_train_alike(each, name, ends, trial) for each in (config, *others)):
                lines.append(
                    f"search.space.{name}: {type(model).__name__} trains the same whatever its value, so "
                    "searching it would change nothing. Look for a fixed number in its place"
                    + (", in configure_optimizers" if name in RATES else "")
                )
    if lines:
        raise RefusedError("\n".join(lines))


def _nodes(code: Any) -> Iterator[ast.AST]:
    with suppress(OSError, TypeError, SyntaxError):
        yield from ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code))))


def _is_only_stored(name: str, model: Any) -> bool:
    """Whether the module takes this argument, and its classes' source never reads it."""
    classes = [each for each in type(model).__mro__[:-1] if not each.__module__.startswith(LIBRARIES)]
    sources = [list(_nodes(each)) for each in classes]
    if not all(sources) or name not in {*model.hparams, *inspect.signature(type(model).__init__).parameters}:
        return False
    nodes = [node for source in sources for node in source]
    stored = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and [*map(ast.unparse, node.targets)] == [f"self.{name}"]
    ]
    by_key = [node.value for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)]
    for node in nodes:
        word = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "value", None)
        read = isinstance(node, ast.Constant) or isinstance(getattr(node, "ctx", None), ast.Load)
        if read and ((word == name and node not in stored) or (word == "hparams" and node not in by_key)):
            return False
    return True


def _train_alike(config: Config, name: str, values: list[Any], trial: TrialContext) -> bool:
    first = _after_a_few_steps(config | {name: values[0]}, trial)
    others = (_after_a_few_steps(config | {name: value}, trial) for value in values[1:])
    return all(len(each) == len(first) and all(map(torch.equal, first, each)) for each in others)


def _after_a_few_steps(config: Config, trial: TrialContext) -> list[Any]:
    """The weights, and the settings of the optimisers and schedulers."""
    parts = LightningParts(config, trial)

    def stop(trainer: Any, *_: Any) -> None:
        trainer.should_stop = trainer.fit_loop.total_batch_idx + 1 >= TRIED_STEPS

    stopper = parts.package.callbacks.LambdaCallback(on_train_batch_end=stop)
    trainer = parts.trainer(callbacks=[stopper], limit_val_batches=0)
    trainer.fit(parts.model, datamodule=parts.data)
    settings = [each.state_dict()["param_groups"] for each in trainer.optimizers]
    settings += [each.scheduler.state_dict() for each in trainer.lr_scheduler_configs]
    plain = [each for each in tree_leaves(settings) if isinstance(each, int | float)]
    return [torch.tensor(plain, dtype=torch.float64), *parts.model.parameters()]

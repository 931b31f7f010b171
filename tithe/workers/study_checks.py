"""What a worker can tell of a study, from its data and its code, before any configuration is trained."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tithe.data.dataset import DataInfo
from tithe.hyperparameters import SCHEDULE_KEYS, SGD_ONLY, TRAINING, Config, is_architecture
from tithe.models.catalog import BUILTIN_MODELS, settings_of
from tithe.spec import StudySpec
from tithe.spec.choices import choices_of
from tithe.spec.lightning import lightning_data
from tithe.spec.objectives import built_in
from tithe.spec.search import ConfigSearch, DartsPtSearch
from tithe.spec.space import Space, as_config, by_name, values_of
from tithe.spec.space_rules import extremes, key_advice, may_use_sgd
from tithe.tasks.registry import task_of
from tithe.user_code import find_function, takes_config
from tithe.workers.config_reads import key_patterns
from tithe.workers.errors import RefusedError
from tithe.workers.hooks import loss_takes_config

OPTIMIZER_KEYS = {"optimizer", "lr", "weight_decay", *SGD_ONLY}
MAX_VARIATIONS = 16


def check_task(spec: StudySpec, info: DataInfo) -> None:
    """Refuse a method that cannot work on this kind of data."""
    task = task_of(info)
    has_classes, objectives = task.has_classes, task.objectives | {"loss"}
    if built_in(spec.objective, spec.direction) and spec.objective not in objectives:
        classes = f" with {info.classes} classes" if task.classes else ""
        raise RefusedError(
            f"objective: {spec.objective} does not apply to a {info.task} task{classes}; "
            f"use one of {', '.join(sorted(objectives))}"
        )
    if isinstance(spec.search, DartsPtSearch) and not has_classes:
        raise RefusedError(f"darts-pt searches for classifiers, and this data is a {info.task}")
    if getattr(spec.search, "criterion", None) == "accuracy" and "accuracy" not in objectives:
        raise RefusedError(f"search.criterion: a {info.task} task has no accuracy; use loss")
    moving = set(spec.data.augment or ()) - {"contrast"} if spec.data else set()
    if moving and len(info.target_shape) > 1:
        raise RefusedError(
            f"data.augment: {min(moving)} would move the images but not their targets. "
            "Transform both in the Dataset, which runs afresh in each epoch"
        )
    sections = {"subset": spec.subset, "final.pretrain": spec.final.pretrain}
    for name, section in sections.items():
        if section and section.selector == "entropy" and (not has_classes or info.tokens or info.is_padded):
            raise RefusedError(
                f"{name}.selector: entropy needs classes, and inputs that are not token ids; use glister"
            )
        if section and section.selector == "facility-location" and info.is_padded:
            raise RefusedError(
                f"{name}.selector: facility-location needs one tensor for each row; use glister"
            )


def check_keys_are_read(spec: StudySpec) -> None:
    """Refuse a searched key that neither the loop nor the user's code can read, in any configuration."""
    if not isinstance(spec.search, ConfigSearch):
        return
    space, known = spec.search.space, _read_by_tithe(spec, spec.search)
    known |= set(filter(is_architecture, space)) if choices_of(spec) else set()
    conditions = {parent for parameter in space.values() for parent in parameter.when}
    unread = [name for name in _searched(space) if name not in known | conditions]
    if not unread:
        return
    readers = {name: 0 for name in (spec.train, spec.model) if name and name not in BUILTIN_MODELS}
    readers |= {hook: 1 for hook in (spec.hooks.optimizer, spec.hooks.schedule) if hook}
    if lightning_data(spec) == "datamodule" and takes_config(find_function(spec.sources[0])):
        readers[spec.sources[0]] = 0
    functions = {find_function(name): position for name, position in readers.items()}
    if spec.hooks.loss and loss_takes_config(loss := find_function(spec.hooks.loss)):
        functions[loss] = 2
    modules = own_modules(spec.code)
    patterns = {each for reader in functions.items() for each in key_patterns(*reader, modules)}
    known |= {each for each in patterns if each.isidentifier()}
    lines = [
        f"search.space.{name}: nothing reads this key, so searching it would change nothing; "
        + _advice(name, spec, known)
        for name in unread
        if not any(
            re.fullmatch(pattern, str((space[name].path or [name])[0]), re.DOTALL) for pattern in patterns
        )
    ]
    if lines:
        raise RefusedError("\n".join(lines))


def variations(spec: StudySpec, config: Config) -> Iterator[Config]:
    """Return configurations that differ from this one in one of the model's searched keys."""
    space = spec.search.space if isinstance(spec.search, ConfigSearch) else {}
    base = {name: extremes(parameter)[0] for name, parameter in space.items()} | by_name(space, config)
    changes = [
        (place, name, value)
        for name in _searched(space)
        for place, value in enumerate(each for each in extremes(space[name]) if each is not base[name])
        if name not in TRAINING or name == "batch_size"
    ]
    changes.sort(key=lambda change: change[0])  # every key gets a turn before any gets a second
    return (config | as_config(space, base | {name: value}) for _, name, value in changes[:MAX_VARIATIONS])


def _searched(space: Space) -> list[str]:
    return [name for name, each in space.items() if (values := values_of(each)) is None or len(values) > 1]


def _read_by_tithe(spec: StudySpec, search: ConfigSearch) -> set[str]:
    if spec.train:
        return set(settings_of(spec.network))
    if data := lightning_data(spec):
        return {"clip_norm", "batch_size"} if data == "splits" else {"clip_norm"}
    keys = set(TRAINING) | set(settings_of(spec.network))
    if spec.hooks.optimizer:
        keys -= OPTIMIZER_KEYS
    elif all(config.get("optimizer") != "sgd" for config in (spec.final.config, *search.start)):
        keys -= {name for name in SGD_ONLY if not may_use_sgd(search.space, name)}
    if spec.hooks.schedule:
        keys -= set(SCHEDULE_KEYS)
    if spec.final.pretrain and spec.final.pretrain.optimizer != "same":
        keys.add("weight_decay")
    return keys


def _advice(name: str, spec: StudySpec, known: set[str]) -> str:
    if name in TRAINING and lightning_data(spec):
        return f'a LightningModule trains itself, so read config["{name}"] in your own code'
    if name not in TRAINING or spec.train:
        return key_advice(name, sorted(known))
    hook = "schedule" if name in SCHEDULE_KEYS else "optimizer"
    if function := getattr(spec.hooks, hook):
        return f'hooks.{hook} takes the place of the loop\'s own, so read config["{name}"] in {function}'
    return "only sgd has it, so remove it or add sgd to the optimizer's choices"


def own_modules(code: str | None) -> list[ModuleType]:
    """The imported modules from the code folder, which is the working folder when it was uploaded."""
    folder = str(Path(code or ".").resolve())
    modules = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    files = ((module, str(vars(module).get("__file__"))) for module in modules)
    return [module for module, file in files if file.startswith(folder) and "site-packages" not in file]

"""From a study's sources to its four splits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from tithe.data.cache import Cached, load_cached
from tithe.data.dataset import DataInfo, Examples, Split, Splits, Task
from tithe.data.labels import as_targets, class_names, class_numbers, infer_task
from tithe.data.sources import Layout, Source, is_function
from tithe.data.splitting import split_four_ways, split_off_test, whole
from tithe.errors import TitheError

HELD_OUT_SHARE = 0.2
FIXED_SCALING = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "centred": ((0.5,) * 3, (0.5,) * 3),
}


@dataclass(frozen=True)
class DataPlan:
    source: Source
    validation: float | str | None = None  # a share, or a source; None prefers the source's own split
    test: str | None = None
    task: Task | Literal["auto"] = "auto"
    normalise: str = "train"
    version: str = ""  # of the sources that are functions, whose files cannot be watched


def prepare_splits(plan: DataPlan, seed: int, cache: Path) -> Splits:
    def load(source: Source) -> Cached:
        return load_cached(source, cache, plan.version if is_function(source.name) else "")

    main = load(plan.source)
    separate: dict[Literal["validation", "test"], object] = {"validation": plan.validation, "test": plan.test}
    names = {role: name for role, name in separate.items() if isinstance(name, str)}
    others = {
        role: load(replace(plan.source, name=name, like=main.layout, role=role))
        for role, name in names.items()
    }
    if len({each.fingerprint for each in (main, *others.values())}) <= len(others):
        raise TitheError("data.source, data.validation and data.test must hold different rows")
    info = _describe(plan, main)

    def examples(cached: Cached, name: str) -> Examples:
        if info.task == "regression":
            return Examples(cached.inputs, as_targets(cached.labels, name))
        return Examples(cached.inputs, class_numbers(cached.labels, info.class_names, name))

    own = examples(main, plan.source.name)
    parts = {name: Split(own, np.arange(rows.start, rows.stop)) for name, rows in main.parts.items()}
    given = {role: whole(examples(cached, names[role])) for role, cached in others.items()}
    own_test = parts.pop("test", None)
    test = given.get("test") or own_test or parts.pop("validation", None)
    held_out = given.get("validation") or plan.validation or parts.pop("validation", HELD_OUT_SHARE)
    assert not isinstance(held_out, str)
    fitting = Split(own, np.concatenate([part.rows for part in parts.values()]))
    if test is None:
        fitting, test = split_off_test(fitting)
    splits = split_four_ways(fitting, test, held_out, seed, info)
    return replace(splits, fingerprint="-".join(each.fingerprint for each in (main, *others.values())))


def _describe(plan: DataPlan, main: Cached) -> DataInfo:
    layout, train = main.layout, main.parts["train"]
    task = infer_task(main.labels, layout.kind == "table") if plan.task == "auto" else plan.task
    names = (
        class_names(main.labels[train.start : train.stop], plan.source.name)
        if task == "classification"
        else ()
    )
    info = DataInfo(
        layout.shape, len(names) or 1, (), (), layout.kind, task, layout.dtype, names, layout.columns
    )
    if layout.kind == "image":
        return _with_scaling(info, layout, plan.normalise)
    if plan.normalise != "train" or plan.source.resize:
        raise TitheError("data.normalise and data.resize apply to images alone")
    return info


def _with_scaling(info: DataInfo, layout: Layout, normalise: str) -> DataInfo:
    height, width, channels = layout.shape
    if normalise in FIXED_SCALING:
        if channels not in (1, 3) or layout.dtype != "uint8":
            raise TitheError(f"data.normalise: {normalise} needs 8-bit images with 1 or 3 channels")
        mean, std = FIXED_SCALING[normalise]
        return replace(info, shape=(3, height, width), mean=mean, std=std)
    info = replace(info, shape=(channels, height, width))
    return replace(info, mean=(0.0,) * channels, std=(1.0,) * channels) if normalise == "none" else info

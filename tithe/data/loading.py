"""From a study's sources to its four splits."""

import importlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data import splitting
from tithe.data.cache import Cached, load_cached
from tithe.data.dataset import DataInfo, Examples, Indices, Labels, Rules, Split, Splits, row_labels
from tithe.data.duplicates import first_occurrences, originals, originals_by_sample
from tithe.data.labels import as_targets, check_targets, class_names, class_numbers, infer_task
from tithe.data.sources import BUILTIN_SOURCES, Source, is_function
from tithe.data.splitting import Role
from tithe.data.statistics import fitted
from tithe.data.streaming.rows import streamed
from tithe.data.streaming.splits import arranged, sampled, streaming_notes, with_sampled_categories
from tithe.data.task_names import ROW_TASKS, Task
from tithe.data.tensor_targets import as_task_targets, check_tensor_targets, infer_tensor_task
from tithe.errors import TitheError
from tithe.seeding import derive_seed, stream

HELD_OUT_SHARE = 0.2
DENSE_TASKS = ("per-pixel", "per-token")
SPLIT_ROLES = Role.TRAIN, Role.GUIDE, Role.VALIDATION, Role.TEST


@dataclass(frozen=True)
class DataPlan:
    """A study's sources, and how to split and normalise them."""

    source: Source
    validation: float | str | None = None  # a share, or a source; None prefers the source's own split
    test: str | None = None
    normalise: str = "train"
    version: str = ""  # of the sources that are functions, whose files cannot be watched
    usual_task: Task | None = None  # the objective's, which settles what one label for each row means
    streamed: Mapping[str, Callable[[Source], Cached]] = field(default_factory=dict)  # their loaders, by name


def rules_of(fingerprint: str | None) -> Rules:
    """Return the rules of a study that began with this fingerprint, or has not begun."""
    if fingerprint is None:
        return Rules.CURRENT
    return Rules(int(fingerprint.partition(":")[0])) if ":" in fingerprint else Rules.LEGACY


def prepare_splits(plan: DataPlan, seed: int, cache: Path) -> Splits:
    """Decode the plan's sources, or find them in the cache, and divide their rows among the splits."""
    if plan.usual_task and plan.source.task == "auto" and not is_function(plan.source.name):
        plan = replace(plan, source=replace(plan.source, task=plan.usual_task))  # a table is read by its task
    sources, rules = _load(plan, cache), plan.source.rules
    info = _describe(plan, sources["source"])
    names = {"source": plan.source.name, "validation": plan.validation, "test": plan.test}
    examples = [
        _examples(replace(plan.source, name=str(names[role])), each, info) for role, each in sources.items()
    ]
    rng, labels = stream(seed, "splits"), np.concatenate([row_labels(each.labels) for each in examples])
    roles, notes = _roles(plan, sources, labels, info, seed, rng)
    starts = np.cumsum([0, *(len(each.labels) for each in examples)])

    def split(role: Role) -> Split:
        rows = np.flatnonzero(roles == role)
        origin = np.searchsorted(starts, rows[0], "right") - 1
        return Split(examples[origin], rows - starts[origin])

    if streamed(examples[0].inputs):
        info, examples = with_sampled_categories(info, split(Role.TRAIN), examples)
    train, guide, validation, test = map(split, SPLIT_ROLES)
    if (train.labels == train.examples.labels[train.rows[0]]).all() and info.task not in DENSE_TASKS:
        same = "are all of one class" if info.task == "classification" else "all have the same target"
        raise TitheError(f"the training rows {same}")
    info = _with_ranges(info, examples)
    if sources["source"].layout.booleans:  # only now, since rows are matched and drawn by the labels' text
        info = replace(info, class_names=tuple(name.lower() == "true" for name in info.class_names))
    if streamed(train.examples.inputs):
        train, reads = arranged(train)
        notes = [*notes, *streaming_notes(train, reads)]
    fingerprint = "-".join(each.fingerprint for each in sources.values())
    return Splits(
        train,
        guide,
        sampled(validation),
        test,
        fitted(info, sampled(train), rng, plan.normalise),
        fingerprint if rules == Rules.LEGACY else f"{rules.value}:{fingerprint}",
        (*(note for each in sources.values() for note in each.notes), *notes),
        rules != Rules.LEGACY and Role.VALIDATION not in _given_roles(plan, sources),
    )


def _load(plan: DataPlan, cache: Path) -> dict[str, Cached]:
    """The main source, then any that `validation` and `test` name."""

    def load(source: Source) -> Cached:
        if source.name in plan.streamed:
            return plan.streamed[source.name](source)
        own = is_function(source.name)
        return load_cached(source if own else replace(source, project=""), cache, plan.version if own else "")

    separate: dict[Any, object] = {"validation": plan.validation, "test": plan.test}
    names = {role: name for role, name in separate.items() if isinstance(name, str)}
    different = TitheError("data.source, data.validation and data.test must hold different rows")
    if len({plan.source.name, *names.values()}) <= len(names):
        raise different
    without = () if plan.source.rules == Rules.LEGACY else tuple(names.values())
    sources = {"source": load(replace(plan.source, without=without))}
    for role, name in names.items():
        sources[role] = load(replace(plan.source, name=name, like=sources["source"].layout, role=role))
    if len({each.fingerprint for each in sources.values()}) < len(sources):
        raise different
    return sources


def _describe(plan: DataPlan, main: Cached) -> DataInfo:
    source, layout, train = plan.source, main.layout, main.parts["train"]
    task, labels = _task(plan, main), main.labels
    names: tuple[Any, ...] = ()
    if task == "classification" and labels.ndim > 1:  # one-hot
        names = tuple(range(labels.shape[1]))
    elif task == "classification":
        names = layout.class_names or class_names(labels[train.start : train.stop], source.name)
    target_shape = () if task in ROW_TASKS else as_task_targets(labels[:1], task).shape[1:]
    if layout.kind != "image" and (plan.normalise != "train" or source.resize):
        raise TitheError("data.normalise and data.resize apply to images alone")
    headers: tuple[list[str], ...] = ()
    if source.columns and layout.label:
        headers = list(source.columns), [name for name in source.columns if name != layout.label["name"]]
    shape = (layout.shape[2], *layout.shape[:2]) if layout.kind == "image" else layout.shape
    return DataInfo(
        () if layout.kind == "structured" else shape,
        len(names) or math.prod(target_shape),
        kind=layout.kind,
        task=task,
        dtype=layout.dtype,
        class_names=names,
        columns=layout.columns,
        headers=headers,
        bits=layout.bits,
        rules=source.rules,
        tokens=layout.tokens,
        target_shape=target_shape,
        next_token=task == "per-token" and layout.targets == "equal",
        keys=layout.keys,
        target_key=layout.target_key,
        text=source.text,
        tokenizer=source.tokenizer,
        padding=layout.padding,
    )


def _task(plan: DataPlan, main: Cached) -> Task:
    source, layout = plan.source, main.layout
    if source.task != "auto":
        if source.task not in ROW_TASKS and not layout.targets:
            raise TitheError(
                f"data.task: {source.task} needs a Dataset whose targets are tensors, "
                f"and {source.name} has one label for each row"
            )
        return source.task
    if layout.targets:
        return infer_tensor_task(main.labels, layout.targets != "any")
    return plan.usual_task or layout.task or infer_task(main.labels, layout.kind == "table")


def _examples(source: Source, cached: Cached, info: DataInfo) -> Examples:
    name, found = source.name, cached.labels
    if streamed(cached.inputs) and info.task == "classification":
        return Examples(cached.inputs, found, origins=cached.origins)  # they were numbered as they were read
    if found.ndim > 1:
        check_tensor_targets(found, info.task, name)
    labels = _labels(found, info, name)
    fixed = info.task not in DENSE_TASKS
    if (labels.shape[1:] != info.target_shape) if fixed else (labels.ndim != 1 + len(info.target_shape)):
        raise TitheError(f"{name} has targets of the shape {labels.shape[1:]}, not {info.target_shape}")
    if info.task == "regression" and source.rules != Rules.LEGACY:
        check_targets(labels, name)
    if info.kind != "structured" and not cached.layout.varies:
        return Examples(cached.inputs, labels, origins=cached.origins)
    live = importlib.import_module("tithe.data.readers.live").LiveRows(source, cached)  # it needs torch

    def read(rows: Indices, seed: int) -> tuple[Any, Labels]:
        inputs, targets = live(rows, seed)
        return inputs, _labels(
            targets, info, name
        ) if "targets" in cached.layout.varies or not fixed else labels[rows]

    return Examples(cached.inputs, labels, read, bool(cached.layout.varies), cached.origins)


def _labels(labels: NDArray[Any], info: DataInfo, name: str) -> Labels:
    if info.task == "classification":
        return class_numbers(labels.argmax(axis=1) if labels.ndim > 1 else labels, info.class_names, name)
    return as_targets(labels, name) if info.task == "regression" else as_task_targets(labels, info.task)


def _with_ranges(info: DataInfo, examples: Sequence[Examples]) -> DataInfo:
    """A model must have room for the ids and classes of every split. Nothing is learned from their range."""
    if info.task in DENSE_TASKS:
        info = replace(info, classes=max(1, *(int(each.labels.max()) for each in examples)) + 1)
    if info.kind == "structured":  # beside each row's hash is its largest whole number
        return replace(info, tokens=max(int(each.inputs[..., 1].max()) for each in examples) + 1)
    if info.kind == "tensor" and info.dtype == "int64":
        return replace(info, tokens=max(int(each.inputs.max()) for each in examples) + 1)
    return info


def _given_roles(plan: DataPlan, sources: dict[str, Cached]) -> NDArray[Any]:
    """The roles that the user's own splits give to the rows of all the sources, end to end."""
    parts = sources["source"].parts
    roles = dict.fromkeys(parts, Role.TRAIN)
    if "test" in parts:
        roles["test"] = Role.UNUSED if plan.test else Role.TEST
    if "validation" in parts and not plan.test and "test" not in parts:
        roles["validation"] = Role.TEST
    elif "validation" in parts and plan.validation is None:
        roles["validation"] = Role.VALIDATION
    runs = [(roles[name], len(rows)) for name, rows in parts.items()]
    runs += [(Role[role.upper()], len(each.labels)) for role, each in sources.items() if role != "source"]
    return np.concatenate([np.full(count, role, np.int8) for role, count in runs])


def _joined(sources: Iterable[Cached], key: str) -> NDArray[Any]:
    """A fact of every row. A held-out source in another format than the main one may have no `numbers`."""
    return np.concatenate([each.facts.get(key, np.arange(len(each.labels))) for each in sources])


def _originals(hashes: NDArray[np.uint64], sources: dict[str, Cached], info: DataInfo) -> Indices:
    if info.kind == "table" and (main := streamed(sources["source"].inputs)):
        return originals_by_sample(hashes, main.sample, main.sample_rows)
    # A text's tokens are no columns, among which chance could explain a repeat.
    return originals(
        hashes, [each.inputs[:, None] if info.kind == "text" else each.inputs for each in sources.values()]
    )


def _roles(
    plan: DataPlan,
    sources: dict[str, Cached],
    labels: Labels,
    info: DataInfo,
    seed: int,
    rng: np.random.Generator,
) -> tuple[NDArray[Any], Sequence[str]]:
    """Each row's role, and what was left out to keep the splits apart."""
    source, given = plan.source, _given_roles(plan, sources)
    share = plan.validation if isinstance(plan.validation, float) else HELD_OUT_SHARE
    facts = {key: _joined(sources.values(), key) for key in sources["source"].facts}
    units = {}  # by the note on rows that are left out for it
    if source.rules != Rules.LEGACY:
        units["copies of held-out rows"] = _originals(facts["inputs"], sources, info)
    if source.group:
        units[f"of a held-out {source.group}"] = first_occurrences(facts["groups"])
    if source.time:
        roles = splitting.assign(given, share, splitting.ChronologicalDraw(facts["times"]))
    elif source.rules == Rules.LEGACY or source.name in BUILTIN_SOURCES:
        roles = splitting.assign(given, share, splitting.ProportionalDraw(labels, rng))
    else:
        together, strata = list(units.values())[-1], facts["files"]
        if info.task == "classification":
            classes = np.array([derive_seed(str(name)) for name in info.class_names], np.uint64)
            strata = strata + (classes[labels] << np.uint64(32))
        roles = splitting.assign(
            given, share, splitting.StableDraw(together, strata, facts.get("numbers"), seed)
        )
        if info.task == "classification":
            splitting.train_every_class(roles, given == Role.TRAIN, labels, together)
    counts = {reason: splitting.separate(roles, each) for reason, each in units.items()}
    notes = [f"{count} rows are left out: they are {reason}" for reason, count in counts.items() if count]
    sizes = np.bincount(roles, minlength=len(Role))
    if empty := [role.name.lower() for role in SPLIT_ROLES if sizes[role] < 1 + (role == Role.TRAIN)]:
        kept_together = "times" if source.time else "groups" if source.group else "rows"
        cause = "; ".join(notes) or f"the data has too few different {kept_together}"
        raise TitheError(f"the {empty[0]} split would have too few rows: {cause}")
    return roles, notes

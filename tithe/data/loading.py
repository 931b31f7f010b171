"""From a study's sources to its four splits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.data import splitting
from tithe.data.cache import Cached, load_cached
from tithe.data.dataset import DataInfo, Examples, Labels, Rules, Split, Splits
from tithe.data.duplicates import first_occurrences, originals
from tithe.data.labels import as_targets, check_targets, class_names, class_numbers, infer_task
from tithe.data.sources import BUILTIN_SOURCES, Source, is_function
from tithe.data.splitting import Role
from tithe.data.statistics import fitted
from tithe.errors import TitheError
from tithe.seeding import derive_seed, stream

HELD_OUT_SHARE = 0.2
SPLIT_ROLES = Role.TRAIN, Role.GUIDE, Role.VALIDATION, Role.TEST


@dataclass(frozen=True)
class DataPlan:
    """A study's sources, and how to split and normalise them."""

    source: Source
    validation: float | str | None = None  # a share, or a source; None prefers the source's own split
    test: str | None = None
    normalise: str = "train"
    version: str = ""  # of the sources that are functions, whose files cannot be watched


def rules_of(fingerprint: str | None) -> Rules:
    """Return the rules of a study that began with this fingerprint, or has not begun."""
    if fingerprint is None:
        return Rules.CURRENT
    return Rules(int(fingerprint.partition(":")[0])) if ":" in fingerprint else Rules.LEGACY


def prepare_splits(plan: DataPlan, seed: int, cache: Path) -> Splits:
    """Decode the plan's sources, or find them in the cache, and divide their rows among the splits."""
    sources, rules = _load(plan, cache), plan.source.rules
    info = _describe(plan, sources["source"])
    names = {"source": plan.source.name, "validation": plan.validation, "test": plan.test}
    examples = [
        Examples(each.inputs, _labels(each, info, str(names[role]), rules)) for role, each in sources.items()
    ]
    rng, labels = stream(seed, "splits"), np.concatenate([each.labels for each in examples])
    roles, notes = _roles(plan, sources, labels, info, seed, rng)
    if len(np.unique(labels[roles == Role.TRAIN])) < 2:
        same = "are all of one class" if info.task == "classification" else "all have the same target"
        raise TitheError(f"the training rows {same}")
    starts = np.cumsum([0, *(len(each.labels) for each in examples)])

    def split(role: Role) -> Split:
        rows = np.flatnonzero(roles == role)
        origin = np.searchsorted(starts, rows[0], "right") - 1
        return Split(examples[origin], rows - starts[origin])

    train, guide, validation, test = map(split, SPLIT_ROLES)
    if info.kind == "tensor" and info.dtype == "int64":
        # A model must have room for the ids of every split. Nothing is learned from their range.
        info = replace(info, tokens=max(int(each.inputs.max()) for each in examples) + 1)
    fingerprint = "-".join(each.fingerprint for each in sources.values())
    return Splits(
        train,
        guide,
        validation,
        test,
        fitted(info, train, rng, plan.normalise),
        fingerprint if rules == Rules.LEGACY else f"{rules.value}:{fingerprint}",
        (*(note for each in sources.values() for note in each.notes), *notes),
    )


def _load(plan: DataPlan, cache: Path) -> dict[str, Cached]:
    """The main source, then any that `validation` and `test` name."""

    def load(source: Source) -> Cached:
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
    task = (
        source.task
        if source.task != "auto"
        else layout.task or infer_task(main.labels, layout.kind == "table")
    )
    names: tuple[Any, ...] = ()
    if task == "classification":
        names = layout.class_names or class_names(main.labels[train.start : train.stop], source.name)
    if layout.kind != "image" and (plan.normalise != "train" or source.resize):
        raise TitheError("data.normalise and data.resize apply to images alone")
    headers: tuple[list[str], ...] = ()
    if source.columns and layout.label:
        headers = list(source.columns), [name for name in source.columns if name != layout.label["name"]]
    return DataInfo(
        (layout.shape[2], *layout.shape[:2]) if layout.kind == "image" else layout.shape,
        len(names) or 1,
        kind=layout.kind,
        task=task,
        dtype=layout.dtype,
        class_names=names,
        columns=layout.columns,
        headers=headers,
        bits=layout.bits,
        rules=source.rules,
    )


def _labels(source: Cached, info: DataInfo, name: str, rules: Rules) -> Labels:
    if info.task == "classification":
        return class_numbers(source.labels, info.class_names, name)
    targets = as_targets(source.labels, name)
    if rules != Rules.LEGACY:
        check_targets(targets, name)
    return targets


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
        units["copies of held-out rows"] = originals(
            facts["inputs"], [each.inputs for each in sources.values()]
        )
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

"""A study's data at its launch: loaded, checked against what it began with, and described."""

from dataclasses import dataclass

import numpy as np

from tithe.data.dataset import RARE_RATIO, Splits
from tithe.data.sources import DataModuleError, is_function
from tithe.data.streaming.splits import without_reading
from tithe.errors import TitheError
from tithe.records.provenance import Software
from tithe.records.studies import MAX_CLASSES_COUNTED, DataSummary, Study
from tithe.settings import Home, Settings
from tithe.spec.objectives import OBJECTIVES
from tithe.spec.plan import DataFacts, Plan
from tithe.spec.problems import suggestion
from tithe.store.files import shared_files
from tithe.study.provenance import digest_rows, software_of
from tithe.user_code import explain
from tithe.workers.study_data import enter_code, load_splits


@dataclass(frozen=True)
class PreparedData:
    """All that a driver learns of its study's data: nothing, where the user's loop loads its own."""

    summary: DataSummary | None = None
    facts: DataFacts | None = None
    software: Software | None = None


def prepare_data(study: Study, settings: Settings) -> PreparedData | str:
    """Load and describe the study's data, or say why it cannot be. It runs the user's code."""
    try:
        settings.paths.create()
        files = shared_files(settings.storage_root, study.id)
        enter_code(plan := Plan.model_validate(study.plan), settings.paths, files)
        if not plan.data:
            return PreparedData(software=software_of(study))
        splits = checked_splits(study, settings.paths)
        summary = describe_data(splits) if splits else None
        return PreparedData(summary, data_facts(plan, splits), software_of(study))
    except (Exception, SystemExit) as error:
        return explain(error)  # unpickling an exception of the user's would import their code in the driver


def checked_splits(study: Study, home: Home) -> Splits | None:
    """Load the study's splits, and refuse them if they differ from those that it began with.

    There are none if its source is a LightningDataModule.
    """
    # The first release recorded no fingerprint.
    began_with = (study.data.fingerprint if study.data else "") if study.progress.trials_done else None
    try:
        splits = load_splits(plan := Plan.model_validate(study.plan), home, study.id, began_with)
    except DataModuleError as error:
        if plan.may_be_lightning and error.name == plan.sources[0]:
            return None
        raise
    if began_with and began_with != splits.fingerprint:
        raise TitheError("the data has changed since the study began. Restore it, or submit a new study")
    return splits


def data_facts(plan: Plan, splits: Splits | None) -> DataFacts:
    """Find what the plan depends on, which includes whether the user's model is one for Lightning."""
    if splits is None:
        from tithe.workers.lightning_checks import prepare_datamodule  # it needs torch

        prepare_datamodule(plan)
    if not (choices := plan.choices) and is_function(plan.network):
        from tithe.workers.choice_checks import find_choices

        choices = find_choices(plan, splits)
    if splits is None:
        return DataFacts("auto", None, "datamodule", choices=choices)
    lightning = bool(plan.lightning)
    if plan.may_be_lightning and not lightning:
        from tithe.workers.lightning_checks import builds_lightning_module

        lightning = builds_lightning_module(plan, splits.info)
    if plan.objective_is_logged and not lightning:
        raise TitheError(
            f"objective: {plan.objective} is not built in, and {plan.model} builds no LightningModule with a "
            f"training_step that could log it; {suggestion(plan.objective, OBJECTIVES)}"
        )
    rows = len(splits.train.rows)
    alike = bool(splits.guide_is_spare and plan.data and not (plan.data.time or plan.data.group))
    return DataFacts(
        splits.info.task, has_rare_class(splits), "splits" if lightning else None, rows, choices, alike
    )


def has_rare_class(splits: Splits) -> bool:
    """Whether accuracy could hardly tell a model that ignores some class from one that does not."""
    if splits.info.task != "classification":
        return False
    held_out = np.concatenate([splits.guide.labels, splits.validation.labels])
    rows = (np.bincount(each, minlength=splits.info.classes) for each in (splits.train.labels, held_out))
    in_training, in_held_out = (each / each.max() for each in rows)
    # The held-out rows may be a balanced source of their own, or so few that their shares are rough.
    return bool(((in_training < RARE_RATIO) & (in_held_out < 2 * RARE_RATIO)).any())


def describe_data(splits: Splits) -> DataSummary:
    """Count the rows of each split and class."""
    names = splits.info.class_names if splits.info.classes <= MAX_CLASSES_COUNTED else ()
    return DataSummary(
        rows={name: len(getattr(splits, name).rows) for name in ("train", "guide", "validation", "test")},
        classes=list(map(str, names)),
        class_rows=np.bincount(splits.train.labels, minlength=len(names)).tolist() if names else [],
        fingerprint=splits.fingerprint,
        digests={
            name: digest_rows(*without_reading(getattr(splits, name), splits.info))
            for name in ("validation", "test")
        },
        notes=list(splits.notes),
    )

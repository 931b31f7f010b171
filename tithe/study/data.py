"""A study's data at its launch: loaded, checked against what it began with, and described."""

from dataclasses import dataclass

import numpy as np

from tithe.data.dataset import Splits
from tithe.errors import TitheError
from tithe.records.studies import MAX_CLASSES_COUNTED, DataSummary, Study
from tithe.settings import Home, Settings
from tithe.spec.plan import DataFacts, Plan
from tithe.store.files import shared_files
from tithe.user_code import explain
from tithe.workers.study_data import enter_code, load_splits

RARE_RATIO = 0.2  # of the largest class's rows


@dataclass(frozen=True)
class PreparedData:
    """All that a driver learns of its study's data: nothing, where the user's loop loads its own."""

    summary: DataSummary | None = None
    facts: DataFacts | None = None


def prepare_data(study: Study, settings: Settings) -> PreparedData | str:
    """Load and describe the study's data, or say why it cannot be. It runs the user's code."""
    try:
        settings.paths.create()
        files = shared_files(settings.storage_root, study.id)
        enter_code(plan := Plan.model_validate(study.plan), settings.paths, files)
        if not plan.data:
            return PreparedData()
        splits = checked_splits(study, settings.paths)
        return PreparedData(describe_data(splits), DataFacts(splits.info.task, has_rare_class(splits)))
    except (Exception, SystemExit) as error:
        return explain(error)  # unpickling an exception of the user's would import their code in the driver


def checked_splits(study: Study, home: Home) -> Splits:
    """Load the study's splits, and refuse them if they differ from those that it began with."""
    # The first release recorded no fingerprint.
    began_with = (study.data.fingerprint if study.data else "") if study.progress.trials_done else None
    splits = load_splits(Plan.model_validate(study.plan), home, study.id, began_with)
    if began_with and began_with != splits.fingerprint:
        raise TitheError("the data has changed since the study began. Restore it, or submit a new study")
    return splits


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
        notes=list(splits.notes),
    )

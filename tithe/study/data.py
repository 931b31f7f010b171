"""A study's data at its launch: loaded, checked against what it began with, and described."""

import numpy as np

from tithe.data.dataset import Splits
from tithe.errors import TitheError
from tithe.records.studies import MAX_CLASSES_COUNTED, DataSummary, Study
from tithe.settings import Home
from tithe.spec.plan import DataFacts, Plan, make_plan
from tithe.store.files import Files
from tithe.workers.study_data import enter_code, load_splits

RARE_RATIO = 0.2  # of the largest class's rows


def prepare_data(study: Study, home: Home, files: Files, gpu: bool) -> tuple[Plan, Splits]:
    """The study's splits, and the plan that follows from them."""
    spec = Plan.model_validate(study.plan)
    enter_code(spec, home, files)
    # The first release recorded no fingerprint.
    began_with = (study.data.fingerprint if study.data else "") if study.progress.trials_done else None
    splits = load_splits(spec, home, study.id, began_with)
    if began_with and began_with != splits.fingerprint:
        raise TitheError("the data has changed since the study began. Restore it, or submit a new study")
    return make_plan(spec, DataFacts(splits.info.task, has_rare_class(splits)), gpu), splits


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
    names = splits.info.class_names if splits.info.classes <= MAX_CLASSES_COUNTED else ()
    return DataSummary(
        rows={name: len(getattr(splits, name).rows) for name in ("train", "guide", "validation", "test")},
        classes=list(map(str, names)),
        class_rows=np.bincount(splits.train.labels, minlength=len(names)).tolist() if names else [],
        fingerprint=splits.fingerprint,
        notes=list(splits.notes),
    )

"""What a spec comes to once its model is known to be a LightningModule."""

from typing import Literal

from tithe.hyperparameters import TRAINING
from tithe.spec.data import DataSpec
from tithe.spec.nesting import PARAMETER
from tithe.spec.own_loop import loop_problems
from tithe.spec.problems import Problem, SpecError
from tithe.spec.search import ConfigSearch
from tithe.spec.study import StudySpec

LightningData = Literal["splits", "datamodule"]
USUAL_OBJECTIVE = "val_loss"  # on a DataModule, where Tithe measures nothing itself


def lightning_data(spec: StudySpec) -> LightningData | None:
    """What Lightning trains on, if this is the plan of a study whose model it trains."""
    return getattr(spec, "lightning", None)


def for_lightning(spec: StudySpec, data: LightningData) -> StudySpec:
    """Settle the defaults that Lightning's Trainer has, and refuse the keys that it would ignore."""
    search = spec.search
    assert spec.data
    assert isinstance(search, ConfigSearch)
    problems = loop_problems(spec, "a LightningModule")
    if spec.subset.selector == "gradmatch":
        problems.append(
            Problem.at(["subset", "selector"], "gradmatch weights its rows, and training_step cannot")
        )
    if data == "datamodule":
        set_keys = [
            key
            for key, field in DataSpec.model_fields.items()
            if getattr(spec.data, key) not in (field.default, [])
        ]
        problems += [
            Problem.at(["data", key], "does not apply to a LightningDataModule")
            for key in set_keys
            if key not in ("source", "task")
        ]
        if ":" in spec.objective:
            problems.append(
                Problem.at(["objective"], "must be a name that the module logs, with a DataModule")
            )
    if problems:
        raise SpecError(problems)
    if data == "datamodule":
        usual = {"objective": USUAL_OBJECTIVE, "direction": "min"}
        return spec.model_copy(update=usual) if spec.objective == "auto" else spec
    size = {"batch_size": PARAMETER.validate_python(TRAINING["batch_size"].default)}
    space = search.space if "batch_size" in search.space else search.space | size
    return spec.model_copy(update={"search": search.model_copy(update={"space": space})})

"""A study spec. docs/spec.md is the reference for users."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from tithe.data.sources import is_function
from tithe.data.task_names import Task
from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.cell_spaces import CELL_SPACES
from tithe.spec.constraints import MAX_CONSTRAINTS, Bounds
from tithe.spec.data import DataSpec
from tithe.spec.fields import (
    AnyCase,
    Count,
    Folder,
    Line,
    Number,
    Seconds,
    Section,
    Whole,
    as_text,
    expecting,
    lower_case,
)
from tithe.spec.final import FinalSpec
from tithe.spec.objectives import (
    DEFAULTS,
    OBJECTIVES,
    RETURNED,
    Direction,
    built_in,
    spelled,
    usual_direction,
)
from tithe.spec.own_code import Function, HooksSpec, Package, check_function
from tithe.spec.problems import suggestion
from tithe.spec.search import ConfigSearch, OverCells, Search
from tithe.spec.space import unless_empty
from tithe.spec.subset import AutoSubset, Subset
from tithe.spec.tracking import TrackingSpec


def model_name(model: Any) -> Any:
    """Spell a built-in model's name in lower case, and leave a function's alone."""
    return model if isinstance(model, str) and ":" in model else lower_case(model)


def _objective_name(name: Any, info: ValidationInfo) -> Any:
    if info.data.get("train", True):  # any name that the loop reports
        return RETURNED if name == "auto" else as_text(name)
    if isinstance(name, str) and ":" in name:
        return check_function(name)
    if spelled(name) in ("auto", *OBJECTIVES):
        return spelled(name)
    if is_logged(name) and is_function(info.data.get("model") or ""):
        return name
    raise ValueError(unknown_objective(name))


def is_logged(objective: Any) -> bool:
    """Whether Tithe cannot measure this objective, so that only the user's code could give it."""
    return (
        isinstance(objective, str)
        and ":" not in objective
        and spelled(objective) not in ("auto", *OBJECTIVES)
    )


def unknown_objective(objective: Any) -> str:
    """Say that an objective is not known, and which is nearest."""
    advice = suggestion(spelled(objective), ["auto", *OBJECTIVES])
    return f"is neither built in nor of the form module:function; {advice}"


class ResourcesSpec(Section):
    """What each trial gets, and how many run at once."""

    cpus: Annotated[Whole, Field(ge=1, le=1024)] = 1
    gpus: Annotated[
        Annotated[Number, Field(ge=0, le=1)] | Literal["auto"],
        AnyCase,
        expecting("a share of one GPU from 0 to 1, or auto"),
    ] = "auto"
    workers: Annotated[Whole, Field(ge=1, le=1024)] = Field(1, exclude_if=lambda workers: workers == 1)
    parallel: Annotated[Count | Literal["auto"], AnyCase, expecting("a number of trials, or auto")] = "auto"
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "auto"

    @field_validator("gpus")
    @classmethod
    def _check_share(cls, gpus: float | str) -> float | str:
        if isinstance(gpus, float) and 0 < gpus < 0.01:
            raise ValueError("must be 0, or at least 0.01")
        return gpus


class LimitsSpec(Section):
    """How long a study and its trials may take."""

    time: Seconds | None = None
    trial_time: Seconds | None = None
    wait: Seconds = Field(900, description="For a node that can take a trial to join the cluster.")


def _name_as_text(name: Any) -> Any:
    if name is None:
        return StudySpec.model_fields["name"].default
    return as_text(name)


def _source_alone(data: Any) -> Any:
    return {"source": data} if isinstance(data, str) else data


class StudySpec(Section):
    """What to train and to search, as the user wrote it."""

    name: Annotated[Line, Field(max_length=100), BeforeValidator(_name_as_text)] = "study"
    seed: Annotated[Whole, Field(ge=0, lt=2**53)] = 0
    train: Function | None = unless_empty(None, "Your own loop, called as train(config, trial).")
    data: Annotated[
        Annotated[DataSpec, BeforeValidator(_source_alone, json_schema_input_type=DataSpec | str)] | None,
        Field(description="Required, unless there is `train`."),
    ] = None
    model: Annotated[Line | None, BeforeValidator(model_name)] = Field(
        None, description="Required, unless there is `train` or search.space is a cell space."
    )
    code: Folder | None = Field(
        None, description="Where a `module:function` is found; the spec's folder by default."
    )
    packages: list[Package] = Field([], max_length=100, description="Installed by pip for this study alone.")
    last_layer: Annotated[Line, BeforeValidator(as_text)] | None = None
    hooks: HooksSpec = HooksSpec()
    objective: Annotated[Line, BeforeValidator(_objective_name, json_schema_input_type=str | list[str])] = (
        Field(
            "auto",
            description=f"{', '.join(OBJECTIVES)}, module:function or a name of your own; or a list.",
        )
    )
    direction: Annotated[Literal["max", "min"], AnyCase] | None = Field(
        None, description="Of your own objective."
    )
    objectives: dict[Line, Direction] = unless_empty(
        {}, "What a list in `objective` comes to. `objective` is then its first score."
    )
    constraints: Annotated[dict[Line, Bounds], Field(max_length=MAX_CONSTRAINTS)] = unless_empty(
        {}, "By metric."
    )
    search: Search = ConfigSearch()
    subset: Subset = AutoSubset()
    final: FinalSpec = FinalSpec()
    resources: ResourcesSpec = ResourcesSpec()
    limits: LimitsSpec = LimitsSpec()
    tracking: TrackingSpec | None = unless_empty(None, "Where the study is mirrored.")

    @field_validator("data")
    @classmethod
    def _check_data(cls, data: DataSpec | None, info: ValidationInfo) -> DataSpec | None:
        if data is None and not info.data.get("train", True):
            raise ValueError("is required, unless `train` names a loop of your own")
        return data

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        if model is None or model in BUILTIN_MODELS:
            return model
        if not is_function(model):
            raise ValueError(
                f"is neither built in nor of the form module:function; {suggestion(model, BUILTIN_MODELS)}"
            )
        return check_function(model)

    @field_validator("objective")
    @classmethod
    def _check_objective(cls, objective: str, info: ValidationInfo) -> str:
        task = info.data["data"].task if info.data.get("data") and not info.data.get("train") else "auto"
        tasks = OBJECTIVES[objective].tasks if objective in OBJECTIVES else ()
        if task != "auto" and tasks and task not in tasks:
            raise ValueError(f"is for {' or '.join(tasks)}, but data.task is {task}")
        return objective

    @field_validator("direction")
    @classmethod
    def _check_direction(cls, direction: str | None, info: ValidationInfo) -> str | None:
        if info.data.get("train", True) and (name := info.data.get("objective")):
            if not (direction := direction or usual_direction(name)) and "train" in info.data:
                raise ValueError(f"must be max or min, to say which way {name} is better")
        elif is_logged(info.data.get("objective")):
            return direction or usual_direction(info.data["objective"])
        elif "objective" in info.data and (":" in info.data["objective"]) != bool(direction):
            raise ValueError(
                "applies only to your own objective"
                if direction
                else "must be max or min for your own objective"
            )
        return direction

    def for_task(self, task: Task | Literal["auto"], rare_class: bool | None) -> "StudySpec":
        """With the task and its objective settled as far as they can be. `rare_class` is None if unknown."""
        if self.data is None:
            return self
        objective = self.objective
        if objective == "auto" and task in DEFAULTS:
            objective = DEFAULTS[task]
        elif objective == "auto" and task == "classification" and rare_class is not None:
            objective = "balanced-accuracy" if rare_class else "accuracy"
        return self.model_copy(
            update={"data": self.data.model_copy(update={"task": task}), "objective": objective}
        )

    @property
    def maximises(self) -> bool:
        """Whether a higher objective is better."""
        known = built_in(self.objective, self.direction)
        return (known.direction if known else self.direction) == "max"

    @property
    def further_metrics(self) -> list[str]:
        """Those that `objectives` and `constraints` name, beside the score."""
        return [name for name in self.objectives | self.constraints if name != self.objective]

    @property
    def objective_is_logged(self) -> bool:
        """Whether the objective is a name that the model, a LightningModule, must log."""
        return not self.train and is_logged(self.objective)

    @property
    def may_be_lightning(self) -> bool:
        """Whether Lightning trains the model if that turns out to be a LightningModule."""
        own_loop = self.train or any(dict(self.hooks).values()) or not isinstance(self.search, ConfigSearch)
        return is_function(self.model or "") and not own_loop

    @property
    def sources(self) -> list[str]:
        """The data's sources, if it has any."""
        return self.data.sources if self.data else []

    @property
    def names_own_code(self) -> bool:
        """Whether any key is a module:function."""
        names = [self.train, self.model, self.objective, *self.sources, *dict(self.hooks).values()]
        return any(is_function(name) for name in names if name)

    @property
    def network(self) -> str:
        """The model that trials train: the spec's own, or the one that a cell space's architectures make."""
        return (
            CELL_SPACES[self.search.space].family if isinstance(self.search, OverCells) else self.model or ""
        )

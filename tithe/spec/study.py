"""The sections of a study spec. docs/spec.md is the reference for users."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from tithe.models.catalog import BUILTIN_MODELS
from tithe.spec.fields import AnyCase, Count, Number, Seconds, Section, Whole, expecting, lower_case
from tithe.spec.problems import suggestion
from tithe.spec.space import MOST_PARAMETERS, Space
from tithe.spec.subset import GlisterSubset, Subset

MOST_TRIALS = 10_000
MOST_EPOCHS = 100_000

Epochs = Annotated[Whole, Field(ge=1, le=MOST_EPOCHS)]


def _check_printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not hold line breaks or control characters")
    return text


def _from_spec_folder(path: str, info: ValidationInfo) -> str:
    if not info.context:  # a stored spec, whose paths are already absolute
        return path
    try:
        return str(Path(info.context["folder"], Path(path).expanduser()).resolve())
    except (OSError, RuntimeError) as error:
        raise ValueError(f"is not a usable path: {error}") from None


Line = Annotated[str, StringConstraints(min_length=1, max_length=1000), AfterValidator(_check_printable)]
Folder = Annotated[Line, AfterValidator(_from_spec_folder)]


def model_name(model: Any) -> Any:
    return model if isinstance(model, str) and ":" in model else lower_case(model)


class DataSpec(Section):
    source: Annotated[Literal["digits", "mnist", "fashion-mnist"], AnyCase]
    root: Folder | None = None
    validation: Annotated[Number, Field(gt=0, lt=1)] = 0.2
    augment: list[Annotated[Literal["flip", "crop"], AnyCase]] = Field([], max_length=10)


class SearchSpec(Section):
    algorithm: Annotated[Literal["bohb", "dehb", "hyperband"], AnyCase] = "bohb"
    space: Space = Field({}, max_length=MOST_PARAMETERS)
    trials: Annotated[Whole, Field(ge=1, le=MOST_TRIALS)] = 40
    max_epochs: Epochs = 27
    min_epochs: Epochs | None = Field(None, description="3 by default, or max_epochs if that is less.")
    eta: Annotated[Whole, Field(ge=2, le=10)] = 3

    @field_validator("min_epochs")
    @classmethod
    def _check_epochs(cls, min_epochs: int | None, info: ValidationInfo) -> int:
        max_epochs: int = info.data.get("max_epochs", MOST_EPOCHS)
        if min_epochs is not None and min_epochs > max_epochs:
            raise ValueError(f"must not be above max_epochs ({max_epochs})")
        return min_epochs or min(3, max_epochs)


class FinalSpec(Section):
    top: Annotated[Whole, Field(ge=0, le=100)] = 3
    epochs: Epochs | None = Field(None, description="search.max_epochs by default.")


class ResourcesSpec(Section):
    cpus: Annotated[Whole, Field(ge=1, le=1024)] = 1
    gpus: Annotated[
        Annotated[Number, Field(ge=0, le=1)] | Literal["auto"],
        AnyCase,
        expecting("a share of one GPU from 0 to 1, or auto"),
    ] = "auto"
    parallel: Annotated[Count | Literal["auto"], AnyCase, expecting("a number of trials, or auto")] = "auto"
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "auto"

    @field_validator("gpus")
    @classmethod
    def _check_share(cls, gpus: float | str) -> float | str:
        if isinstance(gpus, float) and 0 < gpus < 0.01:
            raise ValueError("must be 0, or at least 0.01")
        return gpus


class LimitsSpec(Section):
    time: Seconds | None = None
    trial_time: Seconds | None = None


class StudySpec(Section):
    name: Annotated[
        Line,
        Field(max_length=100),
        BeforeValidator(lambda name: str(name) if type(name) in (int, float) else name),
    ] = "study"
    seed: Annotated[Whole, Field(ge=0, lt=2**53)] = 0
    data: Annotated[
        DataSpec, BeforeValidator(lambda data: {"source": data} if isinstance(data, str) else data)
    ]
    model: Annotated[Line, BeforeValidator(model_name)]
    code: Folder | None = Field(
        None, description="Where a `module:function` is found; the spec's folder by default."
    )
    objective: Annotated[Literal["accuracy", "loss"], AnyCase] = "accuracy"
    search: SearchSpec = SearchSpec()
    subset: Subset = GlisterSubset()
    final: FinalSpec = FinalSpec()
    resources: ResourcesSpec = ResourcesSpec()
    limits: LimitsSpec = LimitsSpec()

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str) -> str:
        if model not in BUILTIN_MODELS and not re.fullmatch(r"(?!\d)\w+(\.\w+)*:\w+(\.\w+)*", model):
            raise ValueError(
                f"is neither built in nor of the form module:function; {suggestion(model, BUILTIN_MODELS)}"
            )
        if model.partition(":")[0].endswith(".py"):
            raise ValueError("name the module without .py")
        return model

    @property
    def final_epochs(self) -> int:
        return self.final.epochs or self.search.max_epochs

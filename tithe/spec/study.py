"""A study spec. docs/spec.md is the reference for users."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.cell_spaces import CELL_SPACES
from tithe.spec.data import DataSpec
from tithe.spec.fields import (
    AnyCase,
    Count,
    Epochs,
    Folder,
    Line,
    Number,
    Seconds,
    Section,
    Whole,
    expecting,
    lower_case,
)
from tithe.spec.problems import suggestion
from tithe.spec.search import ConfigSearch, OverCells, Search
from tithe.spec.space import MOST_PARAMETERS, Scalar
from tithe.spec.subset import GlisterSubset, Subset


def model_name(model: Any) -> Any:
    return model if isinstance(model, str) and ":" in model else lower_case(model)


class FinalSpec(Section):
    top: Annotated[Whole, Field(ge=0, le=100)] = Field(3, description="1 by default for a cell space.")
    epochs: Epochs | None = Field(
        None, description="search.max_epochs by default; by hardware for a cell space."
    )
    config: dict[str, Scalar] = Field(
        {}, max_length=MOST_PARAMETERS, description="Settings that finalists take in place of their own."
    )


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


def _name_as_text(name: Any) -> Any:
    if name is None:
        return StudySpec.model_fields["name"].default
    return str(name) if type(name) in (int, float) else name


def _source_alone(data: Any) -> Any:
    return {"source": data} if isinstance(data, str) else data


class StudySpec(Section):
    name: Annotated[Line, Field(max_length=100), BeforeValidator(_name_as_text)] = "study"
    seed: Annotated[Whole, Field(ge=0, lt=2**53)] = 0
    data: Annotated[DataSpec, BeforeValidator(_source_alone, json_schema_input_type=DataSpec | str)]
    model: Annotated[Line | None, BeforeValidator(model_name)] = Field(
        None, description="Required, unless search.space is a cell space."
    )
    code: Folder | None = Field(
        None, description="Where a `module:function` is found; the spec's folder by default."
    )
    objective: Annotated[Literal["accuracy", "loss"], AnyCase] = "accuracy"
    search: Search = ConfigSearch()
    subset: Subset = GlisterSubset()
    final: FinalSpec = FinalSpec()
    resources: ResourcesSpec = ResourcesSpec()
    limits: LimitsSpec = LimitsSpec()

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        if model is None or model in BUILTIN_MODELS:
            return model
        if not re.fullmatch(r"(?!\d)\w+(\.\w+)*:\w+(\.\w+)*", model):
            raise ValueError(
                f"is neither built in nor of the form module:function; {suggestion(model, BUILTIN_MODELS)}"
            )
        if model.partition(":")[0].endswith(".py"):
            raise ValueError("name the module without .py")
        return model

    @property
    def network(self) -> str:
        """The model that trials train: the spec's own, or the one that a cell space's architectures make."""
        return (
            CELL_SPACES[self.search.space].family if isinstance(self.search, OverCells) else str(self.model)
        )

    @property
    def final_epochs(self) -> int:
        assert self.final.epochs, "parse_spec or, for a cell space, sized_for settles it"
        return self.final.epochs

"""The `search` section, in its four forms: a space of settings, a cell space, and DARTS-PT on either."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tithe.hyperparameters import Config, is_architecture
from tithe.models.cell_spaces import CELL_SPACES
from tithe.models.darts_method import Method
from tithe.spec.algorithms import ALGORITHMS, BRACKET_DEFAULT
from tithe.spec.earlier import StudyIds
from tithe.spec.fields import (
    MAX_EPOCHS,
    AnyCase,
    Budget,
    Epochs,
    Number,
    Section,
    Whole,
    lower_case,
    named,
    or_auto,
)
from tithe.spec.space import MAX_PARAMETERS, AnyValue, Condition, Constant, Space, as_config, unless_empty

AUTO_TRIALS, MAX_TRIALS = 20, 10_000
MAX_REPEATS = 1000
MAX_STARTS = 20
FEWEST_DARTS_CELLS = 3

KnownAlgorithm = named("algorithm", ALGORITHMS)
SEARCHERS: list[Any] = [name for name, algorithm in ALGORITHMS.items() if algorithm.searcher]

Conditions = Annotated[
    list[Annotated[Condition, Field(min_length=1)]],
    Field(max_length=MAX_PARAMETERS),
    BeforeValidator(lambda conditions: [conditions] if isinstance(conditions, dict) else conditions),
]
CONDITIONS: TypeAdapter[list[Condition]] = TypeAdapter(Conditions)


class BracketSearch(Section):
    """What the searches that run in brackets have in common."""

    algorithm: Annotated[str, KnownAlgorithm, Field(json_schema_extra={"enum": SEARCHERS})] = BRACKET_DEFAULT
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 40
    max_epochs: Budget = 27
    min_epochs: Budget | None = Field(
        None, description="For brackets, 3 by default, or max_epochs if that is less."
    )
    eta: Annotated[Whole, Field(ge=2, le=10)] = 3
    population: Annotated[Whole, Field(ge=2, le=MAX_TRIALS)] | None = Field(
        None, description="For evolution."
    )
    learn_from: StudyIds = unless_empty([], "Earlier studies to start from.")

    @field_validator("min_epochs")
    @classmethod
    def _check_epochs(cls, min_epochs: float | None, info: ValidationInfo) -> float | None:
        max_epochs: float = info.data.get("max_epochs", MAX_EPOCHS)
        if min_epochs is not None and min_epochs > max_epochs:
            raise ValueError(f"must not be above max_epochs ({max_epochs})")
        if info.data.get("algorithm") == "auto":
            return min_epochs
        one_rung = info.data.get("algorithm") in ("evolution", "bananas")
        return max_epochs if one_rung else min_epochs or min(3, max_epochs)

    @field_validator("population")
    @classmethod
    def _check_population(cls, population: int | None, info: ValidationInfo) -> int | None:
        if info.data.get("algorithm", "evolution") == "evolution":
            return population or min(max(info.data.get("trials", 0) // 4, 2), 50)
        if population is not None:
            raise ValueError("applies to evolution alone")
        return None


class ConfigSearch(BracketSearch):
    """A search over settings. Its algorithm is `auto` by default, unless it has a key of brackets."""

    space: Space = Field({}, max_length=MAX_PARAMETERS)
    start: Annotated[
        list[Annotated[dict[str, AnyValue], Field(max_length=MAX_PARAMETERS)]],
        BeforeValidator(lambda configs: [configs] if isinstance(configs, dict) else configs),
    ] = Field(
        [], max_length=MAX_STARTS, description="Configurations to try first, and to show beside the winner."
    )
    forbidden: Conditions = unless_empty([], "Combinations of values that are never tried.")

    @model_validator(mode="before")
    @classmethod
    def _with_algorithm(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        if "algorithm" not in section and not {"min_epochs", "eta"} & set(section):
            section = section | {"algorithm": "auto"}
        return (
            {"trials": AUTO_TRIALS} | section if lower_case(section.get("algorithm")) == "auto" else section
        )


class OverCells(Section):
    """`auto` is settled when the study first starts, by whether its trials get a GPU."""

    space: Annotated[str, named("cell space", CELL_SPACES), Field(json_schema_extra={"enum": [*CELL_SPACES]})]
    channels: Annotated[
        Annotated[Whole, Field(ge=2, le=256)] | Literal["auto"], *or_auto("from 2 to 256")
    ] = "auto"
    cells: Annotated[Annotated[Whole, Field(ge=1, le=50)] | Literal["auto"], *or_auto("from 1 to 50")] = (
        "auto"
    )
    batch_size: Annotated[Whole, Field(ge=2, le=65_536)] = Method.batch_size

    @field_validator("cells")
    @classmethod
    def _check_depth(cls, cells: int | str, info: ValidationInfo) -> int | str:
        darts = "space" in info.data and CELL_SPACES[info.data["space"]].family == "darts"
        if darts and isinstance(cells, int) and cells < FEWEST_DARTS_CELLS:
            raise ValueError(f"must be at least {FEWEST_DARTS_CELLS} in this space: two of its cells reduce")
        return cells

    def sizes(self) -> dict[str, Any]:
        return self.model_dump(include={"channels", "cells", "batch_size"})


class CellSearch(OverCells, BracketSearch):
    """A search over a cell space that trains one architecture at a time."""

    @field_validator("algorithm")
    @classmethod
    def _settle_auto(cls, algorithm: str) -> str:
        return BRACKET_DEFAULT if algorithm == "auto" else algorithm


AutoEpochs = Annotated[Epochs | Literal["auto"], *or_auto(f"from 1 to {MAX_EPOCHS}")]


class SupernetSearch(Section):
    """What DARTS-PT's searches of cells and of choices have in common."""

    space: Any
    algorithm: Annotated[Literal["darts-pt"], AnyCase]
    repeats: Annotated[
        Annotated[Whole, Field(ge=1, le=MAX_REPEATS)] | Literal["auto"],
        *or_auto(f"from 1 to {MAX_REPEATS}"),
    ] = "auto"
    epochs: AutoEpochs = "auto"
    tune_epochs: Annotated[
        Annotated[Whole, Field(ge=0, le=100)] | Literal["auto"], *or_auto("from 0 to 100")
    ] = "auto"
    playoff_epochs: AutoEpochs = Field("auto", description="On all the training rows.")
    alpha_lr: Annotated[Number, Field(gt=0, le=100)] = Method.alpha_lr
    discretise: Annotated[Literal["projection", "largest-alpha"], AnyCase] = Method.discretise
    projection: Annotated[Literal["subset", "all"], AnyCase] = Method.projection
    criterion: Annotated[Literal["accuracy", "loss"], AnyCase] = Method.criterion

    def method(self) -> dict[str, Any]:
        """The settings of one search."""
        return self.model_dump(exclude={"algorithm", "space", "repeats", "epochs", "playoff_epochs"})


class DartsPtSearch(OverCells, SupernetSearch):
    """A search over a cell space by a supernet."""

    lr: Annotated[Number, Field(gt=0, le=100)] = Method.lr
    order: Annotated[Literal["first", "second"], AnyCase] = Method.order


class ChoiceSearch(SupernetSearch):
    """A search over the choices in the user's model, as one supernet."""

    space: Space = Field({}, max_length=MAX_PARAMETERS, description="Constants, for the model and the loop.")

    @field_validator("space")
    @classmethod
    def _check_constant(cls, space: Space) -> Space:
        for name, parameter in space.items():
            if is_architecture(name):
                raise ValueError(f"darts-pt searches all the model's choices, so leave out {name}")
            if not isinstance(parameter, Constant) or parameter.when:
                raise ValueError(f"darts-pt searches the model's choices alone, so give {name} one value")
        return space

    def settings(self) -> Config:
        """The configuration of the supernet, and of every architecture."""
        return as_config(self.space, {name: dict(each)["value"] for name, each in self.space.items()})

    def method(self) -> dict[str, Any]:
        return super().method() | {"settings": self.settings()}


def budget_key(search: Section) -> str:
    """Name the key that counts a search's configurations."""
    return "repeats" if isinstance(search, SupernetSearch) else "trials"


def search_form(section: Any) -> str:
    """Tell which of the four forms a section has."""
    fields = dict(section) if isinstance(section, dict | Section) else {}
    if lower_case(fields.get("algorithm")) == "darts-pt":
        return "<choices>" if isinstance(fields.get("space"), dict) else "<darts-pt>"
    return "<cells>" if isinstance(fields.get("space"), str) else "<settings>"


def _with_default_space(section: Any) -> Any:
    if isinstance(section, dict) and search_form(section) == "<darts-pt>" and section.get("space") is None:
        return section | {"space": "nas-bench-201"}
    return section


Search = Annotated[
    Annotated[ConfigSearch, Tag("<settings>")]
    | Annotated[CellSearch, Tag("<cells>")]
    | Annotated[DartsPtSearch, Tag("<darts-pt>")]
    | Annotated[ChoiceSearch, Tag("<choices>")],
    Discriminator(search_form),
    BeforeValidator(_with_default_space),
]

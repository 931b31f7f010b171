"""The `subset` section: one model for each selector, with the selector's own defaults."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationInfo, field_validator

from tithe.selectors.adaptive import Adaptive
from tithe.selectors.base import Selector
from tithe.selectors.baselines import Random
from tithe.selectors.entropy import Entropy
from tithe.selectors.facility_location import FacilityLocation
from tithe.selectors.glister import Glister
from tithe.selectors.gradmatch import GradMatch
from tithe.selectors.registry import SELECTORS
from tithe.spec.fields import AnyCase, Count, Epochs, Number, Section, Whole, expecting, lower_case
from tithe.spec.problems import suggestion

Fraction = Annotated[Number, Field(gt=0, le=1)]
NAMES = ["auto", *SELECTORS]


class SubsetSection(Section):
    """A selector's name and settings."""

    selector: str

    def build(self) -> Selector:
        return SELECTORS[self.selector](**self.model_dump(exclude={"selector"}))


class FullSubset(SubsetSection):
    """All the rows."""

    selector: Literal["full"]
    fraction: Annotated[Fraction, Field(description="Always 1.")] = 1.0

    @field_validator("fraction")
    @classmethod
    def _everything(cls, _fraction: float) -> float:
        """A fraction may stay in the file, so changing one word gives the full-data baseline."""
        return 1.0

    def build(self) -> Selector:
        return SELECTORS[self.selector]()


class RandomSubset(SubsetSection):
    """Rows drawn at random."""

    selector: Literal["random"]
    fraction: Fraction = Random.fraction
    refresh: Annotated[Count | Literal["never"], AnyCase, expecting("a number of epochs, or never")] = (
        Random.refresh
    )


class AdaptiveSubset(SubsetSection):
    """The settings of the selectors that follow a trial's weights."""

    fraction: Fraction = Adaptive.fraction
    refresh: Count = Adaptive.refresh
    pool: Annotated[
        Annotated[Number, Field(gt=1, le=1e6)] | Literal["all"],
        AnyCase,
        expecting("a number above 1, or all"),
    ] = Adaptive.pool
    warm_start: Annotated[Number, Field(ge=0, lt=1)] = Adaptive.warm_start


class GradMatchSubset(AdaptiveSubset):
    """Weighted rows whose gradients match the whole pool's."""

    selector: Literal["gradmatch"]
    per: Annotated[Literal["batch", "class"], AnyCase] = GradMatch.per
    ridge: Annotated[
        Annotated[Number, Field(ge=0, le=1e6)] | Literal["auto"],
        AnyCase,
        expecting("a number, 0 or more, or auto"),
    ] = GradMatch.ridge


class FacilityLocationSubset(SubsetSection):
    """Rows that cover the inputs."""

    selector: Literal["facility-location"]
    fraction: Fraction = FacilityLocation.fraction
    part_rows: Annotated[Whole, Field(ge=2, le=20_000)] = FacilityLocation.part_rows


class EntropySubset(SubsetSection):
    """Rows chosen by a small network's uncertainty."""

    selector: Literal["entropy"]
    fraction: Fraction = Entropy.fraction
    proxy_epochs: Epochs = Entropy.proxy_epochs
    bin_width: Annotated[Number, Field(ge=0.01, le=10)] = Entropy.bin_width


class GlisterSubset(AdaptiveSubset):
    """Rows that most lower the loss on the guide rows."""

    selector: Literal["glister"] = "glister"
    guide_rows: Annotated[Count | Literal["all"], AnyCase, expecting("a number of rows, or all")] = (
        Glister.guide_rows
    )
    greedy: Annotated[Literal["tournament", "rounds", "stochastic"], AnyCase] = Glister.greedy
    rounds: Annotated[Count | Literal["auto"], AnyCase, expecting("a number of rounds, or auto")] = (
        Glister.rounds
    )
    gradient: Annotated[Literal["last-layer", "bias"], AnyCase] = Glister.gradient
    per_class: bool = Glister.per_class
    step: Annotated[
        Annotated[Number, Field(gt=0, le=1e3)] | Literal["auto"],
        AnyCase,
        expecting("a number above 0, or auto"),
    ] = Glister.step
    check: bool | None = Field(None, description="True for the tournament, except in darts-pt.")

    @field_validator("check")
    @classmethod
    def _settle_check(cls, check: bool | None, info: ValidationInfo) -> bool:
        tournament = info.data.get("greedy", "tournament") == "tournament"
        if check and not tournament:
            raise ValueError("applies to the tournament alone")
        return tournament if check is None else check

    @field_validator("rounds")
    @classmethod
    def _check_rounds(cls, rounds: int | str, info: ValidationInfo) -> int | str:
        if rounds != "auto" and info.data.get("greedy") == "stochastic":
            raise ValueError("does not apply to stochastic greedy, which takes one row at a time")
        return rounds


class AutoSubset(SubsetSection):
    """GLISTER where the training rows differ from the guide rows, and otherwise rows drawn at random."""

    selector: Literal["auto"] = "auto"
    fraction: Fraction = Glister.fraction

    @property
    def check(self) -> bool:
        """Until the plan has settled it, trials run GLISTER's check."""
        return True

    def build(self) -> Selector:
        return Glister(self.fraction)


class _MisspeltSubset(GlisterSubset):
    """Checks the other keys of a section whose selector is unknown, and never passes."""

    @field_validator("selector", mode="before")
    @classmethod
    def _refuse(cls, selector: Any) -> None:
        raise ValueError(
            f"unknown selector; {suggestion(selector if isinstance(selector, str) else '', NAMES)}"
        )


def _with_selector(section: Any) -> Any:
    if not isinstance(section, dict):
        return section
    implied = "glister" if section.keys() - AutoSubset.model_fields.keys() else "auto"
    section = section | {"selector": lower_case(section.get("selector", implied))}
    if section["selector"] not in NAMES:
        _MisspeltSubset.model_validate(section)
    return section


def _tag(section: Any) -> str:
    selector = section.get("selector") if isinstance(section, dict) else getattr(section, "selector", "auto")
    return f"<{selector}>"


Subset = Annotated[
    Annotated[AutoSubset, Tag("<auto>")]
    | Annotated[GlisterSubset, Tag("<glister>")]
    | Annotated[GradMatchSubset, Tag("<gradmatch>")]
    | Annotated[FacilityLocationSubset, Tag("<facility-location>")]
    | Annotated[EntropySubset, Tag("<entropy>")]
    | Annotated[RandomSubset, Tag("<random>")]
    | Annotated[FullSubset, Tag("<full>")],
    Discriminator(_tag),
    BeforeValidator(_with_selector),
]

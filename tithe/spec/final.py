"""The `final` section."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tithe.selectors.registry import SELECTORS
from tithe.spec.fields import AnyCase, Epochs, Section, Whole, expecting, named, or_auto
from tithe.spec.space import MAX_PARAMETERS, AnyValue
from tithe.spec.subset import Fraction

MAX_AUTO_FINALISTS = 3
PRETRAINING_RATIO = 10
PRETRAINING_SELECTORS = ["fixed", *(name for name in SELECTORS if name != "full")]


def auto_finalists(trials: int) -> int:
    """Count the finalists of `search.algorithm: auto`. More trials buy more, as only they see overfitting."""
    return min(max(trials // 10 - 1, 1), 10)


class PretrainSpec(Section):
    """The finalists' phase on a subset."""

    epochs: Epochs | None = Field(None, description="Ten times final.epochs by default.")
    selector: Annotated[
        str,
        named("selector", PRETRAINING_SELECTORS),
        Field(json_schema_extra={"enum": [*PRETRAINING_SELECTORS]}),
    ] = "fixed"
    fraction: Annotated[
        Fraction | Literal["auto"], AnyCase, expecting("a share above 0, up to 1, or auto")
    ] = "auto"
    optimizer: Annotated[Literal["same", "cg", "lbfgs"], AnyCase] = "same"


def _switched(section: Any) -> Any:
    return ({} if section else None) if isinstance(section, bool) else section


class FinalSpec(Section):
    """Which configurations train on all the data, and how."""

    top: Annotated[Annotated[Whole, Field(ge=0, le=100)] | Literal["auto"], *or_auto("from 0 to 100")] = (
        Field("auto", description="`auto` becomes a number in the plan when the search ends.")
    )
    epochs: Epochs | None = Field(
        None, description="On all the data. docs/final-training.md gives the default."
    )
    race: bool = Field(True, description="False by default while `top` is auto.")
    pretrain: Annotated[
        PretrainSpec | None, BeforeValidator(_switched, json_schema_input_type=PretrainSpec | bool | None)
    ] = None
    config: dict[str, AnyValue] = Field(
        {}, max_length=MAX_PARAMETERS, description="Settings that finalists take in place of their own."
    )

    @property
    def places(self) -> int:
        """For finalists, as far as is known."""
        return 1 if self.top == "auto" else self.top

    @property
    def pretraining_epochs(self) -> int:
        return self.pretrain.epochs or PRETRAINING_RATIO * (self.epochs or 0) if self.pretrain else 0

    @property
    def total_epochs(self) -> int:
        assert self.epochs, "parse_spec or, for a cell space, sized_for settles it"
        return self.pretraining_epochs + self.epochs

"""What a study keeps of those that `search.learn_from` names."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from tithe.hyperparameters import Config

EARLIER = "earlier.json"  # in a study's files
MAX_EARLIER = 10


def _as_ids(ids: Any) -> Any:
    listed = ids if isinstance(ids, list) else [] if ids is None else [ids]
    if not all(isinstance(each, str) and each.isascii() and each.isalnum() for each in listed):
        # YAML reads some ids, such as 12e345678901, as numbers.
        raise ValueError("must be studies' ids as `tithe ls` shows them, in quotes if they look like numbers")
    return list(dict.fromkeys(listed))


StudyIds = Annotated[list[str], Field(max_length=MAX_EARLIER), BeforeValidator(_as_ids)]


class EarlierResult(BaseModel, frozen=True):
    """One trial of an earlier study."""

    config: Config
    metrics: dict[str, float]
    loss: float | None = Field(description="What its search steered by; null if it failed.")


class EarlierStudy(BaseModel, frozen=True):
    """A copy of what an earlier study found."""

    objective: str
    maximises: bool
    leaders: list[EarlierResult] = Field(description="Its best configurations, finalists first.")
    compared: list[EarlierResult] = Field(description="Results of one length.")


EARLIER_STUDIES = TypeAdapter(list[EarlierStudy])

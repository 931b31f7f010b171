"""What the page and the report derive from a study's trials."""

from pydantic import BaseModel, Field

from tithe.records.measurements import Epochs


class TimeSpent(BaseModel):
    """Seconds, added up over the workers."""

    training: float
    selection: float
    validation: float
    other: float = Field(description="Building models, checkpoints and, in DARTS-PT, projection.")
    waiting: float = Field(description="Starting up, and standing idle.")
    workers: int


class Saving(BaseModel):
    """An estimate of how many times longer it would have taken with all the data."""

    search: float
    study: float


class Placing(BaseModel):
    """A finalist's rank in the search, and at the end."""

    config_id: int
    search_rank: int
    search_score: float | None
    final_rank: int
    final_score: float | None
    final_epochs: Epochs


class ClassShare(BaseModel):
    """A class's share of the subsets, and of the data."""

    name: str
    of_subsets: float
    of_data: float


class Insights(BaseModel):
    """Where a study's time went, and what mattered."""

    time: TimeSpent | None
    saving: Saving | None
    finalists: list[Placing]
    classes: list[ClassShare] = Field(description="Most favoured first.")
    importance: dict[str, float]

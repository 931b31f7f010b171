"""What a study's kept model says of the data's labels."""

from typing import Any

from pydantic import BaseModel, Field


class Suspect(BaseModel):
    """A row whose label may be wrong."""

    row: int = Field(description="In its source, or its file, from 0.")
    file: str
    label: Any
    suggested: Any
    score: float = Field(description="Roughly the probability that the label is wrong.")
    picture: str | None = Field(None, description="A small PNG as a data URL, for the first images.")


class ClassReview(BaseModel):
    """How a class fares."""

    name: Any
    rows: int = Field(description="To train on.")
    rare: bool
    recall: float | None = Field(description="Null if none of its rows was checked.")
    confused_with: Any = Field(description="The class that a tenth or more of its rows are taken for.")
    confused_share: float | None


class LabelReview(BaseModel):
    """The likeliest wrong labels, first to last, and every class."""

    rows_checked: int
    suspects: list[Suspect]
    classes: list[ClassReview]

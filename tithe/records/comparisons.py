"""Studies side by side."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tithe.records.studies import Study

MAX_COMPARED = 20

Verdict = Literal["same", "likely", "unknown", "different"]
Differences = dict[str, list[Any]]  # for each name that differs, its value in each study or else null


class RowsVerdict(BaseModel):
    """Whether studies were scored on the same rows."""

    verdict: Verdict = Field(description="That of the two studies which are least alike.")
    reason: str
    groups: list[list[str]] = Field(description="The studies' ids, together where the rows are the same.")


class Comparison(BaseModel):
    """Some studies with their scores and costs, and how they differ."""

    studies: list[Study]
    spec: Differences = Field(description="By dotted key, with each `auto` as the study settled it.")
    config: Differences = Field(description="Between the configurations that won.")
    packages: Differences = Field(description="Between the versions that the workers had.")
    test_rows: RowsVerdict
    validation_rows: RowsVerdict

"""What a study was made from: its code, its packages and its data."""

from pydantic import BaseModel, Field


class GitState(BaseModel):
    """The git commit of a study's code. Both fields are null if it has no code, or none that is in git."""

    commit: str | None = None
    dirty: bool | None = Field(None, description="Whether the code had changes that were not committed.")


class Software(GitState):
    """The code and packages that a study's workers ran."""

    packages: dict[str, str] = Field(
        {}, description="Versions, Python's among them. Empty until a worker has started."
    )
    attempt: int | None = Field(None, description="The `attempt` of the first trials that ran on them.")


class Provenance(Software):
    """The code, packages and data of a study's latest launch."""

    fingerprint: str | None = Field(description="Of the data's content; null until the study has read it.")
    earlier: list[Software] = Field(description="What it ran before a resume found other code or packages.")


class RowsDigest(BaseModel):
    """What tells whether two studies held out the same rows."""

    content: str = Field(description="Of the rows' inputs and labels, in any order.")
    places: str = Field(description="Of their labels, and their positions in their source.")

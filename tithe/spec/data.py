"""The `data` section."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from tithe.data.sources import BUILTIN_SOURCES, Source
from tithe.spec.fields import AnyCase, Folder, Line, Number, Section, Whole, from_spec_folder, lower_case
from tithe.spec.problems import suggestion


class DataSpec(Section):
    source: Line = Field(description=f"{', '.join(BUILTIN_SOURCES)}, or a folder of Parquet files.")
    root: Folder | None = None
    label: Line | None = Field(None, description="The label column of Parquet files.")
    validation: Annotated[Number, Field(gt=0, lt=1)] = 0.2
    resize: Annotated[Whole, Field(ge=1, le=1024)] | None = None
    augment: Annotated[list[Annotated[Literal["flip", "crop"], AnyCase]], Field(max_length=10)] | None = (
        Field(None, description="None by default, but crop and flip in a search of a cell space.")
    )

    @field_validator("source")
    @classmethod
    def _find_source(cls, source: str, info: ValidationInfo) -> str:
        if lower_case(source) in BUILTIN_SOURCES:
            return source.strip().lower()
        folder = from_spec_folder(source, info)
        if info.context and not _is_folder(folder):
            raise ValueError(
                f"is not built in, and {folder} is no folder; {suggestion(source, BUILTIN_SOURCES)}"
            )
        return folder

    @field_validator("root", "label")
    @classmethod
    def _check_applies(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None or "source" not in info.data:
            return value
        if (info.data["source"] in BUILTIN_SOURCES) != (info.field_name == "root"):
            raise ValueError(
                f"applies only to {'a built-in source' if info.field_name == 'root' else 'a folder'}"
            )
        return value

    def locate(self, downloads: Path) -> Source:
        return Source(self.source, Path(self.root) if self.root else downloads, self.label, self.resize)


def _is_folder(path: str) -> bool:
    try:
        return Path(path).is_dir()
    except OSError:  # such as a name that is too long
        return False

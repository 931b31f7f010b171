"""The `data` section."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from tithe.data.sources import BUILTIN_SOURCES, is_function
from tithe.data.task_names import ROW_TASKS, Task
from tithe.spec.fields import (
    AnyCase,
    Folder,
    Line,
    Number,
    Section,
    Whole,
    as_text,
    expecting,
    from_spec_folder,
    lower_case,
)
from tithe.spec.problems import suggestion
from tithe.spec.space import unless_empty

Name = Annotated[Line, BeforeValidator(as_text)]
Names = Annotated[
    list[Name],
    Field(max_length=10_000),
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]


class DataSpec(Section):
    """Where the data is, and how to read and split it."""

    source: Line = Field(description=f"{', '.join(BUILTIN_SOURCES)}; a file or folder; or module:function.")
    root: Folder | None = None
    label: Name | None = Field(
        None, description="The label column of a table, or the target's key in a dict."
    )
    task: Annotated[Literal["auto", Task], AnyCase] = "auto"
    validation: Annotated[
        Annotated[Number, Field(gt=0, lt=1)] | Line | None,
        Field(union_mode="left_to_right"),
        expecting("a share between 0 and 1, or a source"),
    ] = Field(None, description="By default the source's own validation split, or else 0.2.")
    test: Line | None = None
    categorical: Names = Field([], description="Columns whose numbers are names.")
    numeric: Names = Field(
        [], description="Columns that are numbers, however much they look like identifiers."
    )
    ignore: Names = Field([], description="Columns to leave out.")
    columns: Names = Field([], description="Names for a table that has no header.")
    group: Name | None = Field(None, description="A column; the rows of one group are all in one split.")
    time: Name | None = Field(None, description="A column; the latest rows are the held-out ones.")
    text: Name | None = unless_empty(None, "A column of text, which is then the only input.")
    tokenizer: Name | None = unless_empty(None, "For `text`: a Hugging Face name, or a folder.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, where the cells leave it open."
    )
    day_first: bool | None = Field(None, description="The order of dates, where the cells leave it open.")
    version: Name | None = Field(None, description="Lets studies share the decoded rows of a function.")
    resize: Annotated[Whole, Field(ge=1, le=1024)] | None = None
    normalise: Annotated[Literal["train", "imagenet", "centred", "none"], AnyCase] = "train"
    augment: (
        Annotated[
            list[Annotated[Literal["flip", "crop", "rotate", "contrast"], AnyCase]], Field(max_length=10)
        ]
        | None
    ) = Field(None, description="None by default, but crop and flip in a search of a cell space.")

    @field_validator("source", "validation", "test")
    @classmethod
    def _find_source(cls, source: Any, info: ValidationInfo) -> Any:
        if not isinstance(source, str) or is_function(source) or source.startswith("s3://"):
            return source
        if lower_case(source) in BUILTIN_SOURCES:
            if info.field_name != "source":
                raise ValueError("must be a file, a folder or module:function, not a built-in")
            return lower_case(source)
        path = from_spec_folder(source, info)
        elsewhere = info.context and info.context.get("remote") and Path(source).is_absolute()
        if info.context and not elsewhere and not _exists(path):
            hint = f"; {suggestion(source, BUILTIN_SOURCES)}" if info.field_name == "source" else ""
            raise ValueError(f"is not built in, and {path} does not exist{hint}")
        return path

    @field_validator(
        "root", "label", "categorical", "numeric", "ignore", "columns", "group", "time", "decimal", "text"
    )
    @classmethod
    def _check_applies(cls, value: Any, info: ValidationInfo) -> Any:
        if (
            value
            and "source" in info.data
            and (info.data["source"] in BUILTIN_SOURCES) != (info.field_name == "root")
        ):
            raise ValueError(
                f"applies only to {'a built-in source' if info.field_name == 'root' else 'your own data'}"
            )
        return value

    @field_validator("tokenizer")
    @classmethod
    def _check_tokenizer(cls, tokenizer: str | None, info: ValidationInfo) -> str | None:
        if "text" in info.data and bool(tokenizer) != bool(info.data["text"]):
            raise ValueError(
                "needs data.text, the column to read" if tokenizer else "is required with data.text"
            )
        return tokenizer

    @field_validator("task")
    @classmethod
    def _check_task(cls, task: str, info: ValidationInfo) -> str:
        if (
            task not in ("auto", *ROW_TASKS)
            and "source" in info.data
            and not is_function(info.data["source"])
        ):
            raise ValueError(f"{task} needs a Dataset, from a module:function, whose targets are tensors")
        return task

    @property
    def sources(self) -> list[str]:
        return [name for name in (self.source, self.validation, self.test) if isinstance(name, str)]


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:  # such as a name that is too long
        return False

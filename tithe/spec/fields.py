"""The building blocks of the spec's sections."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from tithe.spec.problems import printable, suggestion

MAX_EPOCHS = 100_000
LONGEST_SECONDS = 365 * 86_400


class Section(BaseModel):
    """An immutable part of a spec, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_nearest_key(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler({} if value is None else value)  # a heading with nothing under it
        except ValidationError as error:
            details: list[Any] = []
            for found in error.errors():
                message = found["msg"]
                if found["type"] == "extra_forbidden":
                    message = f"unknown key; {suggestion(str(found['loc'][-1]), cls.model_fields)}"
                elif found["type"] == "model_type":
                    message = f"must be a mapping with keys from {', '.join(cls.model_fields)}"
                reworded = PydanticCustomError("spec", "{message}", {"message": printable(message)})
                details.append({"type": reworded, "loc": found["loc"], "input": None})
            raise ValidationError.from_exception_data(cls.__name__, details) from None


def expecting(description: str) -> WrapValidator:
    """One plain message for a value, where pydantic would give one for each member of a union."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {description}") from None

    return WrapValidator(validate)


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def lower_case(value: Any) -> Any:
    """Fold and strip text, and leave other values alone."""
    return value.strip().lower() if isinstance(value, str) else value


def as_text(value: Any) -> Any:
    """YAML reads a name such as 2026 as a number."""
    return str(value) if type(value) in (int, float) else value


def named(kind: str, names: Collection[str]) -> BeforeValidator:
    """One of the names, in any case."""

    def validate(value: Any) -> Any:
        if not isinstance(value, str) or lower_case(value) not in names:
            raise ValueError(f"unknown {kind}; {suggestion(value if isinstance(value, str) else '', names)}")
        return lower_case(value)

    return BeforeValidator(validate)


def or_auto(bounds: str) -> tuple[BeforeValidator, WrapValidator]:
    """Validators for a whole number that may also be `auto`."""
    return AnyCase, expecting(f"a whole number {bounds}, or auto")


def _check_printable(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in text):
        raise ValueError("must not hold line breaks or control characters")
    return text


def from_spec_folder(path: str, info: ValidationInfo) -> str:
    """Make a path absolute, from the spec's folder."""
    if not info.context:  # a stored spec, whose paths are already absolute
        return path
    try:
        return str(Path(info.context["folder"], Path(path).expanduser()).resolve())
    except (OSError, RuntimeError) as error:
        raise ValueError(f"is not a usable path: {error}") from None


_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?([dhms]) ?"


def _to_seconds(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", text := lower_case(value)):
        return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, text))
    return value


AnyCase = BeforeValidator(lower_case)
Whole = Annotated[int, BeforeValidator(_refuse_booleans)]
Number = Annotated[float, BeforeValidator(_refuse_booleans)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_refuse_booleans)]
Epochs = Annotated[int, Field(ge=1, le=MAX_EPOCHS), BeforeValidator(_refuse_booleans)]
Budget = Annotated[  # epochs, which may be a fraction
    Number,
    Field(ge=0.01, le=MAX_EPOCHS),
    AfterValidator(lambda epochs: int(epochs) if epochs.is_integer() else round(epochs, 4)),
    PlainSerializer(lambda epochs: epochs, int | float),
]
Line = Annotated[str, StringConstraints(min_length=1, max_length=1000), AfterValidator(_check_printable)]
Folder = Annotated[Line, AfterValidator(from_spec_folder)]
Seconds = Annotated[
    Number,
    Field(gt=0, le=LONGEST_SECONDS),
    BeforeValidator(_to_seconds),
    expecting("a duration of up to a year, such as 90s, 10m or 1h30m"),
]

"""The building blocks of the spec's sections."""

import re
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from tithe.spec.problems import printable, suggestion


class Section(BaseModel):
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
    return value.strip().lower() if isinstance(value, str) else value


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
Seconds = Annotated[
    Number,
    Field(gt=0, le=365 * 86_400),
    BeforeValidator(_to_seconds),
    expecting("a duration of up to a year, such as 90s, 10m or 1h30m"),
]

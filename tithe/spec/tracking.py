"""The `tracking` section."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from tithe.spec.fields import Line, Section, as_text

NOT_A_SERVER = (
    "must be a tracking server's address, such as http://127.0.0.1:5000, with no user, query or fragment. "
    "For a folder or a database, start `mlflow server` on it"
)


def _check_address(address: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(address)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and not set(address) & set("@?# ")
        ):
            return address.rstrip("/")
    raise ValueError(NOT_A_SERVER)


class TrackingSpec(Section):
    """Where the study is mirrored."""

    mlflow: Annotated[Line, AfterValidator(_check_address)] = Field(
        description="A tracking server's address."
    )
    experiment: Annotated[Line, Field(max_length=250), BeforeValidator(as_text)] | None = Field(
        None, description="The study's name by default."
    )

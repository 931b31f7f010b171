"""The people who use a controller, and their roles."""

import re
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field, field_validator

ADMIN = "admin"  # the holder of the controller's own token


class Role(StrEnum):
    """A viewer reads. A member also submits studies, and changes their own. An admin does everything."""

    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"


class NewUser(BaseModel, extra="forbid"):
    """A request for a personal token."""

    name: str = Field(description="Case does not count.", examples=["ann"])
    role: Role = Role.MEMBER

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][\w.@+-]{0,99}", name, re.ASCII):
            raise ValueError("must begin with an ASCII letter or digit, and have up to 100 of those or ._@+-")
        return name.lower()


class User(BaseModel):
    """Someone who holds a token."""

    name: str
    role: Role
    created_at: datetime | None = Field(None, description="Null for `admin`, who has the controller's token.")


class IssuedUser(User):
    """A new user, with the token that is shown only this once."""

    token: str


FIRST_ADMIN = User(name=ADMIN, role=Role.ADMIN)

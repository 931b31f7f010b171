"""Architecture search over your own network. It needs only torch."""

from tithe.models.choices import Choice, choose

__all__ = ["Choice", "choose"]

"""Mistakes that are found before any training."""

from tithe.errors import TitheError


class RefusedError(TitheError):
    """The study cannot give a right result, whichever configuration is tried."""


class UnusableModelError(TitheError):
    """This configuration's model cannot give a right result. Another configuration's may."""

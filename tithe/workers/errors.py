"""The ways in which a job ends early."""

from tithe.errors import TitheError


class RefusedError(TitheError):
    """The study cannot give a right result, whichever configuration is tried."""


class UnusableModelError(TitheError):
    """This configuration's model cannot give a right result. Another configuration's may."""


class NoObjectiveError(TitheError):
    """The user's loop did not report the study's objective."""


class InfeasibleError(TitheError):
    """The model breaks a constraint before it is trained."""


class DivergedError(TitheError):
    """The loss or the model's outputs are not finite."""


class StorageError(TitheError):
    """The study's files cannot be read or written."""


class TrialTimeError(TitheError):
    """The job has run for longer than its time limit."""


class DeadlineError(Exception):
    """The study's time is up. The job has saved its progress, and has not failed."""

"""Log entries: JSON lines that name their study and trial, and the text that they read as."""

import json
import logging
import os
import sys
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any, TextIO

from tithe.masking import mask

Entry = dict[str, Any]  # time, level, study, trial (or None) and message

TRIAL_MARK = "tithe: now running trial "


def now() -> str:
    """The time, as an entry has it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def as_text(entry: Entry) -> str:
    """Write an entry as a line for people."""
    names = [f"{key}={entry[key]}" for key in ("study", "trial") if entry.get(key) is not None]
    return " ".join([entry["time"], entry["level"].upper(), *names, entry["message"]])


class EntryFormatter(logging.Formatter):
    """Writes log records as masked entries, in JSON or as text."""

    def __init__(self, as_json: bool, secrets: Collection[str] | None = None) -> None:
        super().__init__()
        self._write = json.dumps if as_json else as_text
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        """Write one record."""
        entry = {"time": now(), "level": record.levelname.lower()}
        entry |= {key: getattr(record, key) for key in ("study", "trial") if hasattr(record, key)}
        return self._write(entry | {"message": mask(super().format(record), self._secrets)})


def configure_logging(
    as_json: bool, level: int = logging.INFO, secrets: Collection[str] | None = None
) -> None:
    """Send Tithe's log to stderr. A logging call gives its study and trial as `extra`.

    Without `secrets`, they are looked for again at every line.
    """
    handler, logger = logging.StreamHandler(), logging.getLogger("tithe")
    handler.setFormatter(EntryFormatter(as_json, secrets))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level)


class _MaskedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(mask(text) if text.strip() else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def mask_streams() -> None:
    """Mask what this process prints, whose environment may hold secrets that the job log's lacks.

    Call it after `configure_logging`, whose lines are masked before they become JSON.
    """
    sys.stdout, sys.stderr = _MaskedStream(sys.stdout), _MaskedStream(sys.stderr)


@cache
def configure_worker() -> None:
    """Prepare a Ray worker's output for the job's log, once."""
    # Ray forwards a worker's two streams separately, so one's lines could overtake the other's trial.
    sys.stdout.flush()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    configure_logging(as_json=True)
    mask_streams()


def announce_trial(number: int) -> None:
    """Tell the job log whose output follows."""
    sys.stdout.flush()
    print(f"{TRIAL_MARK}{number}", file=sys.stderr, flush=True)

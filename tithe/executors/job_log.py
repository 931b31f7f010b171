"""Reads a driver's output, turns it into entries, and keeps them in the study's files.

It is a process of its own, so that it outlasts a driver that is killed. Ray's dashboard shows what it prints.
"""

import json
import re
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import BinaryIO

from tithe.logs import TRIAL_MARK, Entry, as_text, now
from tithe.masking import known_secrets, mask
from tithe.settings import Settings
from tithe.store.files import LOG, Files, study_files
from tithe.store.text import encodable

SAVE_SECONDS = 0.25
PART_BYTES = 2**18
MAX_PARTS = 40  # of one launch: the first, and the latest
MAX_LINE_BYTES = 2**16
OVERLAP = 2**13  # of a line that is read in pieces; longer than a secret
ENTRY_START = re.compile(r'(?=\{"time": "[\d:.T+-]+", "level": ")')


def read_log(files: Files, study_id: str) -> list[Entry]:
    """Read all of a study's entries, masked."""
    unstructured = (files.read("log.txt") or b"").decode(errors="replace").splitlines()  # from release 0.1
    entries: list[Entry] = [
        {"time": "", "level": "output", "study": study_id, "trial": None, "message": line}
        for line in unstructured
    ]
    parts = (files.read(name) or b"" for name in files.names(LOG) if not name.startswith(f"{LOG}/."))
    entries += [json.loads(line) for part in parts for line in part.splitlines()]
    secrets = known_secrets()  # earlier releases masked less
    return [entry | {"message": encodable(mask(entry["message"], secrets))} for entry in entries]


def read_lines(stream: BinaryIO, secrets: Collection[str]) -> Iterator[str]:
    """Read a stream's lines. A very long one comes in pieces, which are masked before they are cut."""
    held = ""
    while piece := stream.readline(MAX_LINE_BYTES):
        line, held = held + piece.decode(errors="replace"), ""
        if not line.endswith("\n"):
            line = mask(line, secrets)
            line, held = line[:-OVERLAP], line[-OVERLAP:]
        yield line
    yield held


class JobLog:
    """Keeps one launch's entries in the study's files, in parts of which only so many stay."""

    def __init__(self, files: Files, study_id: str, attempt: int, secrets: Collection[str]) -> None:
        self._files, self._study_id, self._attempt, self._secrets = files, study_id, attempt, secrets
        self._trial_of: dict[str, int] = {}
        self._part, self._content, self._saved = 0, b"", 0
        self._lock = threading.RLock()

    def add(self, line: str) -> list[Entry]:
        """Make entries of a line of output. A log call may have landed at the end of one that was printed."""
        line = re.sub(r"\x1b\[[\d;]*m", "", line).rstrip()
        prefix = re.match(r"\(.*? (pid=\d+[^)]*)\) ?", line)  # Ray puts it before a worker's lines
        worker, text = (prefix[1], line[prefix.end() :]) if prefix else ("", line)
        return [entry for message in ENTRY_START.split(text) if (entry := self._add(worker, message))]

    def _add(self, worker: str, message: str) -> Entry | None:
        trial = self._trial_of.get(worker)
        if marked := re.search(rf"{TRIAL_MARK}(\d+)$", message):
            self._trial_of[worker], message = int(marked[1]), message[: marked.start()]
        if not message.strip():
            return None
        entry = {"time": now(), "level": "output", "study": self._study_id, "trial": trial}
        entry["message"] = message
        with suppress(ValueError):
            own = json.loads(message) if message.startswith('{"time"') else {}
            if all(isinstance(own.get(key), str) for key in ("time", "level", "message")):
                entry |= {key: own[key] for key in entry if key in own}
        entry["message"] = encodable(mask(str(entry["message"]), self._secrets))
        with self._lock:
            self._content += json.dumps(entry).encode() + b"\n"
            if len(self._content) >= PART_BYTES:
                self.save()
                self._part, self._content, self._saved = self._part + 1, b"", 0
        return entry

    def save(self) -> None:
        """Write what is new. A full disk or a deleted study must not take the driver down with it."""
        with self._lock, suppress(OSError):
            if len(self._content) > self._saved:
                self._files.write(self._name(self._part), self._content)
                self._saved = len(self._content)
                if self._part >= MAX_PARTS:
                    self._files.delete(self._name(self._part - MAX_PARTS + 1))

    def _name(self, part: int) -> str:
        return f"{LOG}/{self._attempt:05}-{part:07}.jsonl"


def main() -> None:
    """Keep and print what arrives on stdin, until it closes."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it ends when the driver has
    (study_id, attempt), secrets = sys.argv[1:], known_secrets()
    files, ended = study_files(Settings().storage_root, study_id), threading.Event()
    keeper = JobLog(files, study_id, int(attempt), secrets)

    def save_regularly() -> None:
        while not ended.wait(SAVE_SECONDS):
            keeper.save()

    threading.Thread(target=save_regularly).start()
    try:
        for line in read_lines(sys.stdin.buffer, secrets):
            for entry in keeper.add(line):
                print(as_text(entry), flush=True)
    finally:
        ended.set()
        keeper.save()


if __name__ == "__main__":
    main()

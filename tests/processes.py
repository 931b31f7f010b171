"""Real `tithe` processes for the end-to-end tests."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tithe.client import Client
from tithe.settings import Home

TITHE = [sys.executable, "-m", "tithe"]


def environment(home, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TITHE_", "RAY_"))}
    return inherited | {"TITHE_HOME": str(home.root), "COLUMNS": "200"} | variables


def tithe(home, *arguments, **options):
    command = [*TITHE, *map(str, arguments)]
    return subprocess.run(
        command, env=environment(home), capture_output=True, text=True, timeout=240, **options
    )


def eventually(check, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def command_line(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def living(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return list(filter(alive, processes))


class Service:
    def __init__(self, folder, arguments, variables):
        self.home = Home(folder / "home")
        self._command, self._variables = [*TITHE, "serve", "--port", "0", *arguments], variables

    def start(self):
        self.home.url_file.unlink(missing_ok=True)
        self.process = psutil.Popen(self._command, env=environment(self.home, **self._variables))
        eventually(lambda: self.home.url_file.exists() or self.process.poll() is not None)
        self.url, self.token = self.home.url_file.read_text(), self.home.token_file.read_text()
        self.client = Client(self.url, self.token)

    def folder(self, study_id):
        return self.home.root / "studies" / study_id

    def log(self, study_id, trial=None):
        return "\n".join(entry["message"] for entry in self.client.logs(study_id, trial))

    def ended(self, study_id):
        eventually(lambda: not self.client.study(study_id).active, seconds=360)
        return self.client.study(study_id), list(self.client.trials(study_id))

    def run(self, spec):
        return self.ended(self.client.submit(spec).id)


@contextmanager
def serving(folder: Path, *arguments, **variables):
    service = Service(folder, arguments, variables)
    try:
        service.start()
        yield service
    finally:
        service.process.send_signal(signal.SIGTERM)
        service.process.wait()

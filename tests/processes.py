"""Real `tithe` processes for the end-to-end tests."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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


@dataclass
class Service:
    home: Home
    url: str
    client: Client
    process: psutil.Process

    def ended(self, study_id):
        eventually(lambda: not self.client.study(study_id).active, seconds=360)
        return self.client.study(study_id), list(self.client.trials(study_id))

    def run(self, spec):
        return self.ended(self.client.submit(spec).id)


@contextmanager
def serving(folder: Path, *arguments, **variables):
    home = Home(folder / "home")
    command = [*TITHE, "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, env=environment(home, **variables)) as server:
        try:
            eventually(lambda: home.url_file.exists() or server.poll() is not None)
            url = home.url_file.read_text()
            yield Service(home, url, Client(url, home.token_file.read_text()), psutil.Process(server.pid))
        finally:
            server.send_signal(signal.SIGTERM)

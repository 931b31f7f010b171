"""The process that holds a local Ray. It answers the controller on its stdin, and ends Ray when that closes.

The socket closes however the controller ends, SIGKILL included. It also ends if one of Ray's daemons does.
"""

import ctypes
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import psutil
from filelock import FileLock

from tithe.executors.dashboard_relay import DashboardRelay
from tithe.executors.local_jobs import LocalJob
from tithe.executors.preloading import ForkServers, start_fork_servers
from tithe.executors.ray_private import LocalNode

LOG_SECONDS = 1  # at the end, for a job to save its last lines
EXIT_WAIT_SECONDS = 10
REAP_SECONDS = 5
PR_SET_CHILD_SUBREAPER = 36
# Not under TITHE_HOME or TMPDIR: Ray's socket paths must stay under about 100 characters.
SCRATCH_PARENT, SCRATCH_PREFIX = "/tmp", "tithe-"


def kill_descendants(root: psutil.Process) -> None:
    """Kill until none is left, since one may start another in between. Nothing in Ray needs saving."""
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while (found := list(filter(_alive, root.children(recursive=True)))) and time.monotonic() < deadline:
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        while any(map(_alive, found)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _run_ray(
    scratch: Path, servers: ForkServers | None, controller: Connection, ended: threading.Event
) -> None:
    node = LocalNode(scratch, servers and servers.worker)
    relay = DashboardRelay(node.start_dashboard)
    _start_thread(ended, relay.serve)
    python = [sys.executable, *(["-IS", str(servers.driver)] if servers else ["-P"])]
    _start_thread(ended, _answer, controller, node, (relay.url, python, node.totals()))
    forking = [psutil.Process(servers.pid)] if servers else []
    while not node.dead_processes() and all(map(_alive, forking)):
        time.sleep(1)


def _answer(controller: Connection, node: LocalNode, greeting: object) -> None:
    """Do what `LocalRay` asks, until it asks for the end or has gone."""
    jobs: dict[str, LocalJob] = {}
    with suppress(EOFError, ConnectionError):
        controller.send(greeting)
        while request := controller.recv():
            action, name, *details = request
            if action == "submit":
                jobs[name] = LocalJob(node, name, *details)
            elif action == "stop" and name in jobs:
                jobs[name].stop()
            controller.send((name in jobs, jobs[name].ending if name in jobs else None))
    for job in jobs.values():
        job.stop()
    for job in jobs.values():
        job.wait(LOG_SECONDS)


def _start_thread(ended: threading.Event, target: Callable[..., object], *arguments: object) -> None:
    """Ray ends when any of these threads returns."""

    def run() -> None:
        try:
            target(*arguments)
        except Exception:
            traceback.print_exc()
        ended.set()
        threading.Event().wait()  # Ray's daemons die with the thread that started them

    threading.Thread(target=run, daemon=True).start()


def remove_abandoned_scratch() -> None:
    """Delete what a host left behind when the machine died."""
    for lock in Path(SCRATCH_PARENT).glob(f"{SCRATCH_PREFIX}*/host.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):
            if time.time() - lock.parent.stat().st_mtime > EXIT_WAIT_SECONDS:  # else it may be just starting
                shutil.rmtree(lock.parent)


def main() -> NoReturn:
    """Hold a Ray until it or the controller ends."""
    scratch, servers = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=SCRATCH_PARENT)), None
    if sys.platform == "linux":  # elsewhere, system libraries do not survive a fork
        # The children of a killed process then come here, where they can be found.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        servers = start_fork_servers(scratch)
    controller = Connection(os.dup(sys.stdin.fileno()))
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())  # or Ray's daemons would inherit it
    remove_abandoned_scratch()
    with FileLock(scratch / "host.lock"):
        _start_thread(ended := threading.Event(), _run_ray, scratch, servers, controller, ended)
        while not ended.wait(REAP_SECONDS):
            _reap_orphans()
        kill_descendants(psutil.Process())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _reap_orphans() -> None:
    for child in psutil.Process().children():
        if not _alive(child):
            with suppress(ChildProcessError):
                os.waitpid(child.pid, os.WNOHANG)


if __name__ == "__main__":
    main()

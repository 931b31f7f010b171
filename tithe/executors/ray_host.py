"""The process that holds a local Ray. It prints the dashboard's URL, and ends Ray when its stdin closes.

The pipe closes however the controller ends, SIGKILL included. It also ends if one of Ray's daemons does.
"""

import ctypes
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil
from filelock import FileLock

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


def _run_ray(scratch: str, report: int, ended: threading.Event) -> None:
    try:
        from tithe.executors.ray_private import daemon_has_died, start_node

        os.write(report, f"{start_node(scratch)}\n".encode())
        while not daemon_has_died():
            time.sleep(1)
    except Exception:
        traceback.print_exc()
    ended.set()
    threading.Event().wait()  # Ray's daemons die with the thread that started them


def remove_abandoned_scratch() -> None:
    """Delete what a host left behind when the machine died."""
    for lock in Path(SCRATCH_PARENT).glob(f"{SCRATCH_PREFIX}*/host.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):
            if time.time() - lock.parent.stat().st_mtime > EXIT_WAIT_SECONDS:  # else it may be just starting
                shutil.rmtree(lock.parent)


def main() -> NoReturn:
    """Hold a Ray until it or the controller ends."""
    report = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform == "linux":  # the children of a killed process then come here, where they can be found
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    remove_abandoned_scratch()
    scratch, ended = tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=SCRATCH_PARENT), threading.Event()

    def await_controller() -> None:
        sys.stdin.read()
        ended.set()

    with FileLock(Path(scratch, "host.lock")):
        threading.Thread(target=_run_ray, args=(scratch, report, ended), daemon=True).start()
        threading.Thread(target=await_controller, daemon=True).start()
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

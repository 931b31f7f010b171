"""Kills a Ray worker that is frozen, or past its time limit.

Each worker starts one as a process of its own, which goes on while the worker is stopped or holds the GIL.
The worker writes lines to it: an empty one is a heartbeat, and a number is the seconds that it has left.
"""

import faulthandler
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import psutil

# Tests shorten it. A machine's sleep, or a pause of all its processes, is no part of it.
SILENT_SECONDS = float(os.environ.get("TITHE_SILENT_SECONDS") or 60)
HEARTBEAT_SECONDS = 1.0
BUSY_SHARE = 0.05  # of a CPU; Ray's own threads use less
BUSY_STATES = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP, psutil.STATUS_TRACING_STOP)
STACK_SIGNAL, STACK_SECONDS = signal.SIGUSR2, 2
STDERR = 2


@cache
def start() -> "subprocess.Popen[bytes]":
    """Start this process's watchdog and its heartbeat, unless they have been started."""
    faulthandler.register(STACK_SIGNAL, STDERR, chain=True)  # the signal then ends the process
    watchdog = subprocess.Popen([sys.executable, "-P", __file__, str(os.getpid())], stdin=subprocess.PIPE)

    def beat() -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            _tell(watchdog, "")

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    return watchdog


@contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    """Have this process killed, with its stack in its output, if the block takes longer."""
    _tell(start(), seconds)
    try:
        yield
    finally:
        _tell(start(), math.inf)


def _tell(watchdog: "subprocess.Popen[bytes]", line: float | str) -> None:
    assert watchdog.stdin
    try:
        os.write(watchdog.stdin.fileno(), f"{line}\n".encode())
    except BrokenPipeError:
        os._exit(1)  # no limit would hold any more, so another worker takes over


def _watch(worker: psutil.Process) -> str | None:
    """Why the worker must be killed, or None once it has gone."""
    limit, silent, used = math.inf, 0.0, 0.0
    while os.getppid() == worker.pid:
        wait = min(max(limit - time.monotonic(), 0), HEARTBEAT_SECONDS)
        if select.select([sys.stdin], [], [], wait)[0]:
            if not (lines := os.read(sys.stdin.fileno(), 2**20)):
                break
            silent = 0
            for seconds in lines.split():
                limit = time.monotonic() + float(seconds)
        else:  # a long call of C code has no heartbeat either, but it computes or reads
            before, used = used, sum(worker.cpu_times()[:2])
            silent = (
                0 if used - before > BUSY_SHARE * wait or worker.status() in BUSY_STATES else silent + wait
            )
        if time.monotonic() >= limit:
            return "is past its time limit"
        if silent >= SILENT_SECONDS:
            return f"has been frozen for {silent:.0f} s"
    return None


def _kill(worker: psutil.Process) -> None:
    """Have it print its stack, and then kill it with its children, such as a DataLoader's workers."""
    children = [each for each in worker.children(recursive=True) if each.pid != os.getpid()]
    worker.send_signal(STACK_SIGNAL)
    with suppress(psutil.NoSuchProcess):
        worker.resume()
    time.sleep(STACK_SECONDS)
    for process in (*children, worker):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _main(pid: str) -> None:
    with suppress(psutil.NoSuchProcess):
        if reason := _watch(worker := psutil.Process(int(pid))):
            with suppress(OSError):  # the disk may be full
                print(f"the process {reason}, and is killed", file=sys.stderr, flush=True)
            _kill(worker)


if __name__ == "__main__":
    _main(*sys.argv[1:])

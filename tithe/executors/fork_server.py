"""Starts Python programs as forks of a process that has already imported their modules. For Linux alone.

Unlike multiprocessing's fork server, it serves commands that other programs start, such as Ray's workers.
"""

import ctypes
import json
import os
import select
import signal
import socket
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

PR_SET_PDEATHSIG = 1
STREAMS = (0, 1, 2)
IDLE_MILLISECONDS = 1000


def fork() -> int:
    """Fork a child that is killed when this process ends. Return its id, or 0 in the child."""
    parent = os.getpid()
    if not (child := os.fork()):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != parent:
            os._exit(1)
    return child


class ForkServer:
    """Makes `python SCRIPT ARGUMENTS` start a fork. Such commands wait until `serve` is called."""

    def __init__(self, script: Path) -> None:
        script.symlink_to(Path(__file__).with_name("fork_client.py"))
        self._listener = socket.create_server(f"{script}.socket", family=socket.AF_UNIX, backlog=1024)
        self._clients: dict[int, socket.socket] = {}  # by the id of their fork
        self._events = select.poll()

    def close(self) -> None:
        """Leave the serving to other processes."""
        for each in (self._listener, *self._clients.values()):
            each.close()

    def serve(
        self, run: Callable[[list[str]], object], when_idle: Iterable[Callable[[], None]] = ()
    ) -> NoReturn:
        """Call `run` with each command's arguments, in a fork. Exit if a child that is no such fork ends.

        Each second with no fork running, the next of `when_idle` is called. There must be no other threads.
        """
        woken, wake = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for each in (self._listener, woken):
            self._events.register(each, select.POLLIN)
        with woken, wake:
            client = self._until_forked(woken, list(when_idle))
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
        self.close()
        run(_take_over(client))
        sys.exit()

    def _until_forked(self, woken: socket.socket, when_idle: list[Callable[[], None]]) -> socket.socket:
        """It returns only in a fork, with that fork's client."""
        while True:
            self._report_endings()
            events = self._events.poll(IDLE_MILLISECONDS if when_idle and not self._clients else None)
            if not events:
                when_idle.pop(0)()
            for ready, _ in events:
                if ready == woken.fileno():
                    woken.recv(4096)
                elif ready == self._listener.fileno():
                    client, _ = self._listener.accept()
                    if not (pid := fork()):
                        return client
                    self._clients[pid] = client
                    self._events.register(client, select.POLLHUP)
                    _tell(client, pid)
                else:
                    self._events.unregister(ready)
                    (orphan,) = (pid for pid, each in self._clients.items() if each.fileno() == ready)
                    os.kill(orphan, signal.SIGKILL)

    def _report_endings(self) -> None:
        with suppress(ChildProcessError):
            while (ending := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ending[0], os.waitstatus_to_exitcode(ending[1])
                if pid not in self._clients:
                    os._exit(1)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)  # what it started, such as a DataLoader's workers
                with self._clients.pop(pid) as client, suppress(KeyError):
                    _tell(client, status if status >= 0 else 128 - status)  # as a shell reports a signal
                    self._events.unregister(client)


def _tell(client: socket.socket, number: int) -> None:
    with suppress(OSError):  # it has died
        client.sendall(f"{number}\n".encode())


def _take_over(client: socket.socket) -> list[str]:
    """Give this process what its client was started with, and return the client's arguments."""
    os.setpgid(0, 0)
    with client, client.makefile() as request:
        for stream, number in zip(socket.recv_fds(client, 1, len(STREAMS))[1], STREAMS, strict=True):
            os.dup2(stream, number)
            os.close(stream)
        command = json.loads(request.readline())
    os.environ.clear()
    os.environ.update(command["variables"])
    os.chdir(command["folder"])
    with suppress(OSError):  # Ray lowers a worker's priority, and has it go first when memory runs out
        os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, command["pid"]))
        Path("/proc/self/oom_score_adj").write_text(Path(f"/proc/{command['pid']}/oom_score_adj").read_text())
    return list(command["arguments"])

"""Runs a local Ray's jobs as its job supervisor would, without that actor or the dashboard that it needs."""

import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tithe.executors.ray_private import LocalNode

STOP_SECONDS = 3  # from SIGTERM to SIGKILL
LAST_LINES = 10  # of a job's output, which say why it failed


class LocalJob:
    """A shell command that connects to the node as a Ray job, and that the dashboard lists with its log."""

    def __init__(
        self,
        node: LocalNode,
        name: str,
        command: str,
        runtime_env: Mapping[str, Any],
        metadata: Mapping[str, str],
    ) -> None:
        self.ending: str | None = None  # how it ended, once all its processes have
        self._node, self._name, self._stopped = node, name, False
        self._record = {"entrypoint": command, "metadata": metadata, "start_time": _milliseconds()}
        node.record_job(name, self._record | {"status": "RUNNING"})
        self._process = subprocess.Popen(
            command,
            shell=True,
            env=os.environ | runtime_env["env_vars"] | node.job_variables(name, runtime_env, metadata),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        self._reader = threading.Thread(target=self._keep_output, daemon=True)
        self._reader.start()

    def stop(self) -> None:
        """End its processes: by SIGTERM, and by SIGKILL a few seconds later."""
        if not self._stopped:
            self._stopped = True
            self._signal(signal.SIGTERM)
            threading.Timer(STOP_SECONDS, self._signal, [signal.SIGKILL]).start()

    def wait(self, seconds: float) -> None:
        """Wait until it has ended, for so long at most."""
        self._reader.join(seconds)

    def _signal(self, number: int) -> None:
        if self.ending is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def _keep_output(self) -> None:
        assert self._process.stdout
        last: deque[bytes] = deque(maxlen=LAST_LINES)
        with self._process.stdout as output:
            for line in output:
                last.append(line)
                with suppress(OSError), self._node.job_log(self._name).open("ab") as log:  # a full disk
                    log.write(line)
        code = self._process.wait()
        self.ending = f"Its exit status was {code}, after:\n{b''.join(last).decode(errors='replace')}"
        status = "STOPPED" if self._stopped else "FAILED" if code else "SUCCEEDED"
        ending = {"status": status, "driver_exit_code": code, "end_time": _milliseconds()}
        self._node.record_job(self._name, self._record | ending)


def _milliseconds() -> int:
    return int(1000 * time.time())

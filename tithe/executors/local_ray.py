"""A private Ray that listens on and connects to loopback alone, and never outlives its controller."""

import os
import site
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from filelock import FileLock

from tithe.executors.cluster import (
    DRIVER_VARIABLES,
    INSTALL_SECONDS,
    TIMEOUT_SECONDS,
    Cluster,
    ClusterError,
    JobState,
    Node,
)
from tithe.masking import mask
from tithe.settings import Home, stored_token

# They would never be used, since each study has an environment of its own.
NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


def private_environment(home: Home) -> dict[str, str]:
    """Make the variables for Ray's daemons, with a home of their own so that the user's stays untouched."""
    ray_home = home.root / "ray"
    ray_home.mkdir(exist_ok=True)
    # Without this file, Ray probes cloud metadata addresses.
    (ray_home / "ray_bootstrap_config.yaml").write_text("{}")
    with FileLock(home.lock("ray-token")):
        stored_token(ray_home / "token")
    unset = ("RAY_ADDRESS", "RAY_AUTH_TOKEN", "TITHE_TOKEN")
    no_proxy = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1,localhost"])
    )
    return {name: value for name, value in os.environ.items() if name not in unset} | {
        "HOME": str(ray_home),
        "PYTHONUSERBASE": site.getuserbase(),  # packages from `pip install --user` stay importable
        "no_proxy": no_proxy,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every listener on loopback, on Linux too
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or a Ray from `ray start` still reports that they are off
        "RAY_JOB_START_TIMEOUT_SECONDS": str(
            2 * INSTALL_SECONDS
        ),  # Ray's own would cut an installation short
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(ray_home / "token"),
    }


class LocalRay(Cluster):
    """A Ray on this machine, held by a child process.

    That process also runs the jobs, except those with packages to install, which go through the dashboard.
    """

    private = True

    def __init__(self, home: Home) -> None:
        self.job_variables = {"HOME": str(Path.home())}
        self._home = home
        self._host: subprocess.Popen[bytes] | None = None
        self._node: Node | None = None  # once the host is ready
        self._dashboard_jobs: set[str] = set()
        self._lock = threading.RLock()
        self._closed = False

    @cached_property
    def _environment(self) -> dict[str, str]:
        environment = private_environment(self._home) | NO_SPARE_WORKERS | DRIVER_VARIABLES
        if paths := os.environ.get("PYTHONPATH"):  # relative ones are to this process's working folder
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        return environment

    @property
    def _log(self) -> Path:
        return Path(self._environment["HOME"], "start.log")

    def start(self) -> None:
        """Begin to start it, if it is not running. The host ends when any of Ray's daemons does."""
        with self._lock:
            if self._closed or (self._host and self._host.poll() is None):
                return
            self._node, self._dashboard_jobs = None, set()
            self._connection, hosts_end = Pipe()
            with hosts_end, self._log.open("w") as log:
                # In a session of its own, so that Ctrl-C reaches only the controller.
                self._host = subprocess.Popen(
                    [sys.executable, "-uP", "-m", "tithe.executors.ray_host"],
                    cwd=self._log.parent,  # Ray's dashboard imports from its working folder
                    env=self._environment,
                    stdin=hosts_end.fileno(),
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    def revive(self) -> None:
        """Start it if it is not running, and wait until it is ready."""
        with self._lock:
            self.start()
            if self._closed or self._node:
                return
            try:
                url, self.python, totals = self._connection.recv()
            except (EOFError, OSError):
                said = mask(self._log.read_text())[-2000:]
                raise ClusterError(f"the local Ray did not start:\n{said}") from None
            self._connect(url, Path(self._environment["RAY_AUTH_TOKEN_PATH"]).read_text())
            self._node = Node(*totals)

    def nodes(self) -> list[Node]:
        """List its one node."""
        if not self._node:
            raise ClusterError("the local Ray is not running")
        return [self._node]

    def submit(
        self, job: str, command: str, runtime_env: Mapping[str, Any], metadata: Mapping[str, str]
    ) -> None:
        """Start a job with this name and shell command."""
        if "pip" in runtime_env:
            self._dashboard_jobs.add(job)
            super().submit(job, command, runtime_env, metadata)
        else:
            self._ask("submit", job, command, runtime_env, metadata)

    def job_state(self, job: str) -> JobState | None:
        """Look a job up. None if it went with an earlier Ray."""
        if job in self._dashboard_jobs:
            return super().job_state(job)
        known, ending = self._ask("state", job)
        return JobState(ending is not None, mask(ending or ""), hopeless=False) if known else None

    def stop(self, job: str) -> None:
        """End a job's processes: by SIGTERM, and by SIGKILL a few seconds later."""
        if job in self._dashboard_jobs:
            super().stop(job)
        else:
            self._ask("stop", job)

    def close(self) -> None:
        """End it for good, and wait until its processes have gone."""
        with self._lock:
            self._closed = True
            if self._host:
                with self._connection, suppress(OSError):
                    self._connection.send(None)  # a fork of this process may keep the socket open
                self._host.wait()

    def _ask(self, action: str, job: str, *details: object) -> tuple[bool, str | None]:
        """The host answers whether it knows the job, and how it ended."""
        with self._lock:
            with suppress(EOFError, OSError):
                self._connection.send((action, job, *details))
                if self._connection.poll(TIMEOUT_SECONDS):
                    known, ending = self._connection.recv()
                    return known, ending
            self._connection.close()  # which ends it, so that no late answer is taken for the next
            raise ClusterError("the local Ray has stopped answering, and will be started again")

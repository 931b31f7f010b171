"""A private Ray that listens on and connects to loopback alone, and never outlives its controller."""

import os
import site
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from tithe.executors.cluster import Cluster, ClusterError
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
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(ray_home / "token"),
    }


class LocalRay(Cluster):
    """A Ray on this machine, held by a child process."""

    private = True

    def __init__(self, home: Home) -> None:
        self.job_variables = {"HOME": str(Path.home())}
        self._environment = private_environment(home) | NO_SPARE_WORKERS
        if paths := os.environ.get("PYTHONPATH"):  # relative ones are to this process's working folder
            self._environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        self._host: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def revive(self) -> None:
        """Start it, if it is not running. The host ends when any of Ray's daemons does."""
        with self._lock:
            if self._closed or (self._host and self._host.poll() is None):
                return
            log_path = Path(self._environment["HOME"], "start.log")
            with log_path.open("w") as log:
                # In a session of its own, so that Ctrl-C reaches only the controller.
                self._host = subprocess.Popen(
                    [sys.executable, "-P", "-m", "tithe.executors.ray_host"],
                    cwd=log_path.parent,  # Ray's dashboard imports from its working folder
                    env=self._environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    start_new_session=True,
                )
            assert self._host.stdout
            if not (url := self._host.stdout.readline().strip()):
                raise ClusterError(f"the local Ray did not start:\n{mask(log_path.read_text())[-2000:]}")
            self._connect(url, Path(self._environment["RAY_AUTH_TOKEN_PATH"]).read_text())

    def close(self) -> None:
        """End it for good, and wait until its processes have gone."""
        with self._lock:
            self._closed = True
            if self._host:
                self._host.communicate()  # which closes its stdin


@contextmanager
def local_ray(home: Home) -> Iterator[Cluster]:
    """Run a private Ray for the length of the block."""
    with closing(LocalRay(home)) as cluster:
        cluster.revive()
        yield cluster

"""A Ray cluster, through its dashboard's REST API. Ray's client has no timeouts and imports all of Ray."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from tithe.errors import TitheError
from tithe.masking import MASK, mask
from tithe.settings import is_loopback

TIMEOUT_SECONDS = 30
INSTALL_SECONDS = 1800  # for a study's packages
DRIVER_VARIABLES = {"RAY_DEDUP_LOGS": "0"}  # Ray reads them when it is imported


class ClusterError(TitheError):
    """Ray cannot be reached, or refused a request."""


@dataclass(frozen=True)
class Node:
    """One of a cluster's machines, with all that it has."""

    cpus: float
    gpus: float
    address: str = "127.0.0.1"

    @property
    def remote(self) -> bool:
        """Whether it is another machine than this one."""
        own = {each.address for interface in psutil.net_if_addrs().values() for each in interface}
        return not is_loopback(self.address) and self.address not in own


@dataclass(frozen=True)
class JobState:
    """What Ray says of a job."""

    ended: bool
    message: str
    hopeless: bool  # its runtime environment cannot be made
    pending: bool = False  # it has no driver yet, as while its packages are installed


def users_ray_token() -> str | None:
    """The token that `ray start` uses, from where Ray looks for it."""
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    return os.environ.get("RAY_AUTH_TOKEN", "").strip() or (
        path.read_text().strip() if path.is_file() else None
    )


def shown_address(url: str) -> str:
    """The address without its credentials, to print or to link to."""
    return mask(url, ()).replace(f"{MASK}@", "").rstrip("/")


class Cluster:
    """Lists a Ray's nodes, and submits, follows and stops its jobs."""

    private = False  # whether Tithe started it
    python: Sequence[str] = (sys.executable, "-P")  # what a job runs Tithe's modules with

    def __init__(self, url: str, token: str | None) -> None:
        self.job_variables: dict[str, str] = {}
        self._connect(url, token)

    def revive(self) -> None:
        """Restart it if it has died and is Tithe's to restart."""

    def _connect(self, url: str, token: str | None) -> None:
        self.url = url if "://" in url else f"http://{url}"
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=TIMEOUT_SECONDS,
                trust_env=not is_loopback(httpx.URL(self.url).host),
            )
        except httpx.InvalidURL:  # its message may quote part of a password
            raise ClusterError(f"{self.url!r} is not the URL of a Ray dashboard") from None

    def nodes(self) -> list[Node]:
        """List the living nodes."""
        answer = self._call(
            "GET", "/api/v0/nodes?limit=10000&filter_keys=state&filter_predicates==&filter_values=ALIVE"
        )
        if answer is None:
            raise ClusterError(f"{self.url} is not a Ray dashboard")
        totals = [(node["resources_total"], node["node_ip"]) for node in answer["data"]["result"]["result"]]
        return [Node(total.get("CPU", 0), total.get("GPU", 0), address) for total, address in totals]

    def submit(
        self, job: str, command: str, runtime_env: Mapping[str, Any], metadata: Mapping[str, str]
    ) -> None:
        """Start a job with this name and shell command."""
        body = {"submission_id": job, "entrypoint": command, "runtime_env": runtime_env, "metadata": metadata}
        self._call("POST", "/api/jobs/", body)

    def job_state(self, job: str) -> JobState | None:
        """Look a job up. None if this cluster has never heard of it."""
        answer = self._call("GET", f"/api/jobs/{job}")
        if answer is None:
            return None
        hopeless = answer["error_type"] == "RUNTIME_ENV_SETUP_FAILURE"
        ended = answer["status"] not in ("PENDING", "RUNNING")
        return JobState(ended, mask(answer["message"] or ""), hopeless, answer["status"] == "PENDING")

    def stop(self, job: str) -> None:
        """Have Ray end a job's processes: by SIGTERM, and by SIGKILL a few seconds later."""
        self._call("POST", f"/api/jobs/{job}/stop")

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        response = self._request(method, path, json=body)
        try:
            return None if response.status_code == 404 else response.json()
        except ValueError:
            raise ClusterError(f"{self.url} is not a Ray dashboard") from None

    def _request(self, method: str, path: str, **body: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **body)
        except httpx.HTTPError as error:
            raise ClusterError(
                f"no Ray dashboard answers at {self.url} (its port is usually 8265): {error}"
            ) from None
        if response.status_code in (401, 403):
            raise ClusterError(f"Ray at {self.url} refused the token. Set RAY_AUTH_TOKEN to the cluster's")
        if response.is_error and response.status_code != 404:
            raise ClusterError(
                f"Ray at {self.url} answered {response.status_code}: {mask(response.text)[-500:]}"
            )
        return response

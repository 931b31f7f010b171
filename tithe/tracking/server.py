"""An MLflow tracking server's REST API.

MLflow's own client takes its retries and credentials from the whole process, which is the user's under
`tithe.run`, and sends those credentials to any server.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from tithe.errors import TitheError
from tithe.masking import mask
from tithe.settings import is_loopback

TIMEOUT_SECONDS, UPLOAD_SECONDS = 10, 300
PAGE_SIZE = 200
ARTIFACTS = "/api/2.0/mlflow-artifacts/artifacts"
CREDENTIALS_ADVICE = (
    "Set MLFLOW_TRACKING_URI to its address, and MLFLOW_TRACKING_TOKEN or MLFLOW_TRACKING_USERNAME and "
    "MLFLOW_TRACKING_PASSWORD, where the controller runs"
)


class OutageError(TitheError):
    """The server does not answer."""


class RefusalError(TitheError):
    """The server refused one request. `code` is MLflow's name for the cause."""

    code: str | None = None


class Server:
    """A tracking server. It is `trusted` if this process's own user named it, and not a service's client."""

    def __init__(self, address: str, trusted: bool) -> None:
        self._http = httpx.Client(
            base_url=address,
            timeout=TIMEOUT_SECONDS,
            trust_env=not is_loopback(httpx.URL(address).host),
            **_credentials(httpx.URL(address), trusted),
        )

    def close(self) -> None:
        """Close its connections."""
        self._http.close()

    def post(self, route: str, **body: Any) -> Any:
        """Call a route of the tracking API, and return its answer."""
        return self._call("POST", f"/api/2.0/mlflow/{route}", json=body).json()

    def experiment_id(self, name: str) -> str:
        """Find an experiment, or create it."""
        try:
            query = {"experiment_name": name}
            found = self._call("GET", "/api/2.0/mlflow/experiments/get-by-name", params=query).json()
        except RefusalError as error:
            if error.code != "RESOURCE_DOES_NOT_EXIST":
                raise
            found = {"experiment": self.post("experiments/create", name=name)}
        return str(found["experiment"]["experiment_id"])

    def runs(self, experiment_id: str, condition: str) -> Iterator[Any]:
        """Yield the runs that match, but for deleted ones."""
        query = {"experiment_ids": [experiment_id], "filter": condition, "max_results": PAGE_SIZE}
        while True:
            page = self.post("runs/search", **query)
            yield from page.get("runs", [])
            if not page.get("next_page_token"):
                return
            query["page_token"] = page["next_page_token"]

    def replace_artifacts(self, folder: str, files: Iterator[tuple[str, bytes]]) -> None:
        """Give a folder, named by its artifact URI, these files and no others."""
        path = f"{ARTIFACTS}/{urlsplit(folder).path.removeprefix(ARTIFACTS).strip('/')}"
        self._call("DELETE", path)
        for name, content in files:
            self._call("PUT", f"{path}/{quote(name)}", content=content, timeout=UPLOAD_SECONDS)

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise OutageError(f"it does not answer ({error})") from None
        if response.is_success:
            return response
        status, detail = f"it answered {response.status_code} {response.reason_phrase}", {}
        if response.status_code in (429, 502, 503, 504):
            raise OutageError(status)
        with suppress(ValueError, TypeError, KeyError):  # only MLflow's own words are quoted
            detail = {key: str(response.json()[key]) for key in ("error_code", "message")}
        advice = CREDENTIALS_ADVICE if response.status_code in (401, 403) else detail.get("message")
        sent = response.request.headers.get("authorization", "").split()[1:]  # a proxy may quote it
        refusal = RefusalError(f"{status}. {mask(advice, sent)}" if advice else status)
        refusal.code = detail.get("error_code")
        raise refusal


def serves_artifacts(uri: str) -> bool:
    """Whether the tracking server takes a run's files itself. Otherwise its clients write to its bucket."""
    return uri.startswith("mlflow-artifacts:") or ARTIFACTS in uri


def _credentials(address: httpx.URL, trusted: bool) -> dict[str, Any]:
    """MLflow's variables belong to the server that MLFLOW_TRACKING_URI names or else to a trusted one."""

    def variable(name: str) -> str:
        return os.environ.get(f"MLFLOW_TRACKING_{name}", "").strip()

    try:
        named = httpx.URL(variable("URI").rstrip("/"))
    except httpx.InvalidURL:  # its message may quote part of a password
        raise TitheError("MLFLOW_TRACKING_URI is not a URL") from None
    if not (named.copy_with(userinfo=b"") == address if variable("URI") else trusted):
        return {}
    tls = httpx.create_ssl_context(verify=variable("INSECURE_TLS").lower() not in ("true", "1"))
    if authority := variable("SERVER_CERT_PATH"):
        tls.load_verify_locations(authority)
    if certificate := variable("CLIENT_CERT_PATH"):
        tls.load_cert_chain(certificate)
    user, password = named.username or variable("USERNAME"), named.password or variable("PASSWORD")
    headers = {"Authorization": f"Bearer {variable('TOKEN')}"} if variable("TOKEN") else {}
    return {"verify": tls, "headers": headers, "auth": (user, password) if user and password else None}

"""The CLI's way to a controller."""

from collections.abc import Iterator
from typing import Any

import httpx

from tithe.errors import TitheError
from tithe.results import Page, Study, Trial
from tithe.settings import DEFAULT_PORT, Settings, is_loopback
from tithe.spec import Problem, SpecError, StudySpec

TIMEOUT_SECONDS = 60
PAGE_SIZE = 1000


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise TitheError("the token must be printable ASCII")
        self._url = url
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=TIMEOUT_SECONDS,
            trust_env=not is_loopback(httpx.URL(url).host),  # a proxy has no business seeing a local token
        )

    @classmethod
    def from_settings(cls, settings: Settings) -> "Client":
        """The stored token is sent only to this machine."""
        home = settings.paths
        served = home.url_file.read_text() if home.url_file.exists() else f"http://127.0.0.1:{DEFAULT_PORT}"
        url = settings.url or served
        url = url if "://" in url else f"http://{url}"
        try:
            local = url == served or is_loopback(httpx.URL(url).host)
        except httpx.InvalidURL as error:
            raise TitheError(f"TITHE_URL is not a URL: {error}") from None
        if settings.token:
            return cls(url, settings.token.get_secret_value())
        return cls(url, home.token_file.read_text().strip() if local and home.token_file.exists() else None)

    def submit(self, spec: StudySpec) -> Study:
        return Study.model_validate_json(
            self._call("POST", "/v1/studies", json=spec.model_dump(mode="json")).content
        )

    def study(self, study_id: str) -> Study:
        return Study.model_validate_json(self._call("GET", _path(study_id)).content)

    def studies(self) -> Iterator[Study]:
        return self._pages("/v1/studies", Page[Study])

    def trials(self, study_id: str) -> Iterator[Trial]:
        return self._pages(_path(study_id, "trials"), Page[Trial])

    def cancel(self, study_id: str) -> Study:
        return Study.model_validate_json(self._call("POST", _path(study_id, "cancel")).content)

    def resume(self, study_id: str) -> Study:
        return Study.model_validate_json(self._call("POST", _path(study_id, "resume")).content)

    def delete(self, study_id: str) -> None:
        self._call("DELETE", _path(study_id))

    def logs(self, study_id: str) -> str:
        return self._call("GET", _path(study_id, "logs")).text

    def export(self, study_id: str) -> bytes:
        return self._call("GET", _path(study_id, "export")).content

    def _pages(self, path: str, page_type: type[Page[Any]]) -> Iterator[Any]:
        query = {"limit": PAGE_SIZE}
        while True:
            page = page_type.model_validate_json(self._call("GET", path, params=query).content)
            yield from page.items
            if page.next is None:
                return
            query["cursor"] = page.next

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise TitheError(
                f"no controller answers at {self._url} ({error}). "
                "Start one with `tithe serve`, or set TITHE_URL"
            ) from None
        if response.is_success:
            return response
        if response.status_code == 401:
            raise TitheError(f"the controller at {self._url} refused the token. Set TITHE_TOKEN to its token")
        if response.headers.get("content-type") != "application/json":
            raise TitheError(f"{self._url} answered {response.status_code} {response.reason_phrase}")
        detail = response.json().get("detail")
        if response.status_code == 422:
            raise SpecError([Problem.model_validate(problem) for problem in detail])
        raise TitheError(detail)


def _path(study_id: str, *rest: str) -> str:
    if not (study_id.isascii() and study_id.isalnum()):
        raise TitheError(f"{study_id!r} is not a study id; `tithe ls` lists them")
    return "/".join(["/v1/studies", study_id, *rest])

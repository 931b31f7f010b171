"""The way to a controller, for the CLI and for users' programs."""

import io
import secrets
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

import httpx

from tithe.code_archive import pack
from tithe.errors import TitheError
from tithe.extras import require_extra
from tithe.files import filling
from tithe.garbage import without_collection
from tithe.git_state import git_state
from tithe.logs import Entry
from tithe.records.comparisons import Comparison
from tithe.records.insights import Insights
from tithe.records.labels import LabelReview
from tithe.records.provenance import GitState, Provenance
from tithe.records.studies import Page, Study
from tithe.records.trials import Trial
from tithe.records.users import IssuedUser, User
from tithe.reports.trial_table import flat_rows
from tithe.settings import DEFAULT_PORT, Settings, is_loopback
from tithe.spec import Problem, SpecError

if TYPE_CHECKING:
    import pandas

    from tithe.spec import StudySpec

TIMEOUT_SECONDS = 60
PAGE_SIZE = 1000
POLL_SECONDS = 0.5
CLOSING_POLL_SECONDS = 0.1
OUTAGE_SECONDS = 120  # that a wait sits out, so that a controller can restart


class UnreachableError(TitheError):
    """No controller answered."""


class Submission(NamedTuple):
    """A valid spec, and the ZIPs that go with it."""

    spec: "StudySpec"
    archives: dict[str, bytes]
    git: GitState = GitState()  # of the uploaded code

    @staticmethod
    def of(
        spec: "StudySpec | Mapping[str, Any] | str | Path", upload: bool, remote: bool = True
    ) -> "Submission":
        """Check a spec, and pack its Python objects and, if it is to `upload` that, its code."""
        from tithe.spec import StudySpec, load_spec, parse_spec  # which most commands do without

        objects = None
        if isinstance(spec, Mapping):
            from tithe.shipping import pack_objects  # cloudpickle, which the commands do without

            document, objects = pack_objects(spec)
            spec = parse_spec(document, Path.cwd(), remote)
        elif not isinstance(spec, StudySpec):
            spec = load_spec(Path(spec), remote)
        archives = {"objects": objects} if objects else {}
        if upload and spec.code:
            data = [Path(path) for path in (*spec.sources, spec.data and spec.data.root) if path]
            archives["code"] = pack(Path(spec.code), [*data, *Settings().private_paths])
            return Submission(spec, archives, git_state(Path(spec.code)))
        return Submission(spec, archives)


class Client:
    """A controller's REST API. With no arguments, it finds the controller and its token as `tithe` does."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._url, token = _locate(Settings(), url, token)
        if token and not (token.isascii() and token.isprintable()):
            raise TitheError("the token must be printable ASCII")
        local = is_loopback((address := httpx.URL(self._url)).host)
        self._http = httpx.Client(
            base_url=self._url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=TIMEOUT_SECONDS,
            trust_env=not local,  # a proxy has no business seeing a local token
            verify=not (local and address.scheme == "http"),  # with no TLS, it need read no certificates
        )

    def submit(
        self,
        spec: "StudySpec | Mapping[str, Any] | str | Path",
        *,
        upload: bool = True,
        key: str | None = None,
    ) -> Study:
        """Queue a study.

        Args:
            spec: A spec's path, or a dict, which may hold functions, DataFrames and Datasets.
            upload: Whether to send the code folder, or leave workers to read it in place.
            key: Submitting again with the same one gives the same study.
        """
        return self.send(Submission.of(spec, upload), key)

    def send(self, submission: Submission, key: str | None = None) -> Study:
        """Queue a study that is already checked and packed."""
        if key is not None and not (key.isascii() and key.isprintable() and key.strip() == key != ""):
            raise TitheError("the key must be printable ASCII")
        spec, archives = submission.spec.model_dump_json(), submission.archives
        body: dict[str, Any] = {"files": {"spec": spec, **archives}} if archives else {"content": spec}
        body["headers"] = {"Idempotency-Key": key or secrets.token_hex(16)}
        body["params"] = submission.git.model_dump(exclude_none=True)
        try:
            return Study.model_validate_json(self._call("POST", "/v1/studies", **body).content)
        except UnreachableError:  # the answer may be all that was lost
            return Study.model_validate_json(self._call("POST", "/v1/studies", **body).content)

    def study(self, study_id: str) -> Study:
        """Return a study as it is now."""
        return Study.model_validate_json(self._call("GET", _path(study_id)).content)

    def follow(self, study_id: str) -> Iterator[Study]:
        """The study every half second or sooner, until it has ended."""
        yield (study := self.study(study_id))
        answered_at = time.monotonic()
        while study.active:
            time.sleep(CLOSING_POLL_SECONDS if is_closing(study) else POLL_SECONDS)
            try:
                study, answered_at = self.study(study_id), time.monotonic()
            except UnreachableError:
                if time.monotonic() - answered_at > OUTAGE_SECONDS:
                    raise
            yield study

    def wait(self, study_id: str, timeout: float | None = None) -> Study:
        """The study once it has ended, in whatever state. After `timeout` seconds it raises TimeoutError."""
        started = time.monotonic()
        for study in self.follow(study_id):
            if study.active and timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"study {study_id} is still {study.state}")
        return study

    def studies(
        self,
        text: str = "",
        *,
        state: str | Sequence[str] = (),
        owner: str | None = None,
        since: date | str | None = None,
        before: date | str | None = None,
    ) -> Iterator[Study]:
        """Yield the studies that match, or all of them, newest first.

        Args:
            text: Words that must all be found, as in the name, model, data, id or commit.
            state: One state, or any of several.
            owner: A user's name.
            since: The earliest time of submission, which is local unless it has an offset.
            before: The time before which they were submitted.
        """
        times = {"since": _moment(since), "before": _moment(before)}
        return self._pages("/v1/studies", Page[Study], q=text, state=state, owner=owner, **times)

    def compare(self, *study_ids: str) -> Comparison:
        """Set studies side by side, and say whether they were scored on the same rows."""
        answer = self._call("GET", "/v1/comparison", params={"study": study_ids})
        return Comparison.model_validate_json(answer.content)

    def provenance(self, study_id: str) -> Provenance:
        """Return the commit of a study's code, its workers' packages and its data's fingerprint."""
        return Provenance.model_validate_json(self._call("GET", _path(study_id, "provenance")).content)

    def trials(self, study_id: str) -> Iterator[Trial]:
        """Yield a study's trials, in order."""
        return self._pages(_path(study_id, "trials"), Page[Trial])

    def trials_frame(self, study_id: str) -> "pandas.DataFrame":
        """Return a study's trials, with a column for each parameter and metric."""
        import pandas

        return pandas.DataFrame(flat_rows(self.trials(study_id)))

    def insights(self, study_id: str, importance: bool = True) -> Insights:
        """Return where a study's time went and, with `importance`, which parameters mattered."""
        answer = self._call("GET", _path(study_id, "insights"), params={"importance": importance})
        return Insights.model_validate_json(answer.content)

    def labels(self, study_id: str) -> LabelReview | None:
        """Return the hundred likeliest wrong labels, and how each class fares. An export has all of them."""
        review = self._call("GET", _path(study_id, "labels")).json()
        return LabelReview.model_validate(review) if review else None

    def report(self, study_id: str) -> str:
        """The study's page, as self-contained HTML."""
        return self._call("GET", _path(study_id, "report")).text

    def cancel(self, study_id: str) -> Study:
        """Stop a study. It can be resumed."""
        return Study.model_validate_json(self._call("POST", _path(study_id, "cancel")).content)

    def resume(self, study_id: str, *, trials: int | None = None, time: float | str | None = None) -> Study:
        """Queue a study again, with `trials` and `time` added, less what an unfinished resume added."""
        answer = self._call("POST", _path(study_id, "resume"), json={"trials": trials, "time": time})
        return Study.model_validate_json(answer.content)

    def train(self, study_id: str, trial: int) -> Study:
        """Queue a new study that trains one trial's configuration in full, tests it and keeps its model."""
        answer = self._call("POST", "/v1/studies", params={"from_study": study_id, "from_trial": trial})
        return Study.model_validate_json(answer.content)

    def delete(self, study_id: str) -> None:
        """Delete a study that has ended, with all its files."""
        self._call("DELETE", _path(study_id))

    def logs(self, study_id: str, trial: int | None = None) -> list[Entry]:
        """Return a study's log, or one trial's part of it."""
        query = {"format": "json"} | ({} if trial is None else {"trial": str(trial)})
        entries: list[Entry] = self._call("GET", _path(study_id, "logs"), params=query).json()["items"]
        return entries

    def download(self, study_id: str, folder: str | Path, *, model: bool = True, onnx: bool = False) -> Path:
        """Export the study into a new or empty folder, which `tithe.load` then takes.

        A study without a model is refused. With `model=False`, only the result, trials and report are saved.
        With `onnx`, the model is then loaded here, and saved as model.onnx too.
        """
        folder = Path(folder)
        if onnx and not model:
            raise TitheError("an export without the model has nothing to save as ONNX")
        if onnx:
            require_extra("onnx")
        try:
            if folder.exists() and any(folder.iterdir()):
                raise TitheError(f"{folder} is not empty")
            answer = self._call("GET", _path(study_id, "export"), params={"model": model})
            with zipfile.ZipFile(io.BytesIO(answer.content)) as archive, filling(folder) as scratch:
                archive.extractall(scratch)
        except OSError as error:
            raise TitheError(f"cannot write to {folder}: {error.strerror}") from None
        except zipfile.BadZipFile as error:
            raise TitheError(f"the export arrived damaged: {error}") from None
        if onnx:
            with without_collection():
                from tithe.predictor import add_onnx  # torch, which a client otherwise does without

                add_onnx(folder)
        return folder

    def me(self) -> User:
        """Return the user whose token this client has."""
        return User.model_validate_json(self._call("GET", "/v1/me").content)

    def users(self) -> list[User]:
        """Return all users. Only an admin may."""
        return list(self._pages("/v1/users", Page[User]))

    def add_user(self, name: str, role: str = "member") -> IssuedUser:
        """Add an `admin`, `member` or `viewer`. Their `token` cannot be read again."""
        answer = self._call("POST", "/v1/users", json={"name": name, "role": role})
        return IssuedUser.model_validate_json(answer.content)

    def remove_user(self, name: str) -> None:
        """Revoke a user's token. Their studies stay."""
        self._call("DELETE", f"/v1/users/{quote(name, safe='', errors='replace')}")

    def answers(self) -> bool:
        """Return whether the controller is up."""
        try:
            return self._call("GET", "/healthz").is_success
        except TitheError:
            return False

    def _pages(self, path: str, page_type: type[Page[Any]], **filters: Any) -> Iterator[Any]:
        query = {"limit": PAGE_SIZE} | {name: value for name, value in filters.items() if value}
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
            raise UnreachableError(
                f"no controller answers at {self._url} ({error}). "
                "Start one with `tithe serve`, or set TITHE_URL"
            ) from None
        if response.is_success:
            return response
        if response.status_code == 401:
            raise TitheError(
                f"the controller at {self._url} refused the token. Set TITHE_TOKEN to a valid one"
            )
        refusal = UnreachableError if response.status_code in (502, 503, 504) else TitheError
        if response.headers.get("content-type") != "application/json":
            raise refusal(f"{self._url} answered {response.status_code} {response.reason_phrase}")
        detail = response.json().get("detail")
        if response.status_code == 422 and method == "POST" and path.startswith("/v1/studies"):
            raise SpecError([Problem.model_validate(problem) for problem in detail])
        if response.status_code == 422:
            detail = "; ".join(f"{each['path'].removeprefix('query.')}: {each['message']}" for each in detail)
        raise refusal(detail)


def is_closing(study: Study) -> bool:
    """Whether a running study has only its test and export left."""
    return 0 < study.progress.trials_planned <= study.progress.trials_done


def _locate(settings: Settings, url: str | None, token: str | None) -> tuple[str, str | None]:
    """The stored token is sent only to this machine."""
    home = settings.paths
    home.protect()
    served = home.url_file.read_text() if home.url_file.exists() else f"http://127.0.0.1:{DEFAULT_PORT}"
    url = url or settings.url or served
    url = url if "://" in url else f"http://{url}"
    try:
        local = is_loopback(httpx.URL(url).host) or url == served
    except httpx.InvalidURL:  # its message may quote part of a password
        raise TitheError(f"the controller's address is not a URL: {url}") from None
    token = token or (settings.token.get_secret_value() if settings.token else None)
    return url, token or (home.token_file.read_text().strip() if local and home.token_file.exists() else None)


def _moment(when: date | str | None) -> str | None:
    try:
        return datetime.fromisoformat(str(when)).astimezone().isoformat() if when else None
    except (ValueError, OverflowError):
        raise TitheError(f"{when!r} is not a time such as 2026-01-31 or 2026-01-31T09:30") from None


def _path(study_id: str, *rest: str) -> str:
    if not (study_id.isascii() and study_id.isalnum()):
        raise TitheError(f"{study_id!r} is not a study id; `tithe ls` lists them")
    return "/".join(["/v1/studies", study_id, *rest])

"""The routes under /v1/studies."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from pydantic import BaseModel, ValidationError

from tithe.executors.job_log import read_log
from tithe.logs import as_text
from tithe.records.insights import Insights
from tithe.records.labels import LabelReview
from tithe.records.provenance import GitState
from tithe.records.studies import Study
from tithe.reports.export import export_archive, report
from tithe.reports.insights import insights
from tithe.reports.labels import shown_review
from tithe.service.access import Caller
from tithe.service.from_studies import earlier_findings, training_of
from tithe.service.resuming import Extension, resume
from tithe.service.submission import Submission, bounded_body, read_submission
from tithe.spec import Problem, SpecError, read_document
from tithe.spec.earlier import EARLIER
from tithe.spec.installed import require_extras
from tithe.spec.plan import Plan
from tithe.spec.problems import problems_in
from tithe.store.files import CODE, OBJECTS, study_files
from tithe.store.studies import Store, new_study_id

NO_NUL = r"^[^\x00]*$"

Body = TypeVar("Body", bound=BaseModel)
StudyId = Annotated[str, Path(max_length=100, pattern=NO_NUL)]
Commit = Annotated[str | None, Query(pattern="^[0-9a-f]{7,64}$", description="The git commit of the code.")]
Key = Annotated[
    str | None, Header(min_length=1, max_length=200, description="The same key and body give the same study.")
]


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: str


class Mistakes(BaseModel):
    """What is wrong with a spec or a request, place by place."""

    detail: list[Problem]


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error responses for OpenAPI."""
    return {status: {"model": Mistakes if status == 422 else Refusal} for status in statuses}


SPEC = {"$ref": "#/components/schemas/StudySpec"}
SPEC_BODY = {
    "schema": SPEC,
    "example": {"data": {"source": "digits"}, "model": "cnn", "search": {"trials": 9}},
}
FILE = {"type": "string", "format": "binary"}
FORM = {
    "schema": {
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": FILE, "code": FILE, "objects": FILE},
    }
}
SUBMISSION = {"application/json": SPEC_BODY, "application/yaml": SPEC_BODY, "multipart/form-data": FORM}
EXTENSION = {"application/json": {"schema": Extension.model_json_schema()}}


async def small_body(request: Request) -> bytes:
    """Read a body. FastAPI would read one of any size, and before the token is checked."""
    return await bounded_body(request)


def parsed(model: type[Body], body: bytes) -> Body:
    """Validate a body of YAML or JSON."""
    try:
        return model.model_validate(read_document(body))
    except ValidationError as error:
        raise SpecError(problems_in(error)) from None


def study_routes(store: Store, storage: str, controller: str, wake_launcher: Callable[[], None]) -> APIRouter:
    """Make the routes that submit, read, change and export studies."""
    router = APIRouter(prefix="/v1/studies", responses=refusals(401, 403, 422, 503))

    @router.post(
        "",
        status_code=201,
        responses=refusals(400, 409, 413, 429, 507),
        openapi_extra={"requestBody": {"content": SUBMISSION}},
    )
    def submit_study(
        submission: Annotated[Submission, Depends(read_submission)],
        response: Response,
        caller: Caller,
        idempotency_key: Key = None,
        commit: Commit = None,
        dirty: bool | None = None,
        from_study: Annotated[str | None, Query(max_length=100, pattern=NO_NUL)] = None,
        from_trial: Annotated[int | None, Query(ge=0, lt=2**31)] = None,
    ) -> Study:
        """Queue a study. Relative paths are found from the controller's working folder.

        With `from_study` and `from_trial` in place of a body, it trains that trial's configuration in full.
        """
        owner, git = caller.name, GitState(commit=commit, dirty=dirty)
        if (from_study, from_trial) != (None, None):
            if from_study is None or from_trial is None or submission.text:
                raise SpecError([Problem.at(["from_study"], "needs from_trial too, and no body")])
            submission = training_of(store, storage, from_study, from_trial)
            git = GitState.model_validate(dict(store.get(from_study)))
        study = store.submitted_as(owner, idempotency_key, submission.digest) if idempotency_key else None
        if study is None:
            spec, files = submission.spec(), study_files(storage, study_id := new_study_id())
            parts = {
                CODE: submission.code,
                OBJECTS: submission.objects,
                EARLIER: earlier_findings(store, spec),
            }
            archives = {name: each for name, each in parts.items() if each}
            try:
                for name, archive in archives.items():
                    files.create()
                    files.write(name, archive)
                study = store.add(spec, controller, study_id, idempotency_key, submission.digest, owner, git)
            finally:
                if archives and (study is None or study.id != study_id):
                    files.delete_folder()
        wake_launcher()
        response.headers["Location"] = f"/v1/studies/{study.id}"
        return study

    @router.get("/{study_id}", responses=refusals(404))
    def get_study(study_id: StudyId) -> Study:
        return store.get(study_id)

    @router.delete("/{study_id}", status_code=204, responses=refusals(404, 409))
    def delete_study(study_id: StudyId) -> None:
        """Delete a study that has ended, with its trials, code, log and model."""
        store.delete(study_id)
        study_files(storage, study_id).delete_folder()

    @router.get("/{study_id}/insights", responses=refusals(404))
    def get_insights(study_id: StudyId, importance: bool = True) -> Insights:
        """Where the time went, the estimated saving, and what the selector and the parameters did."""
        return insights(store.get(study_id), store.all_trials(study_id), importance)

    @router.get("/{study_id}/labels", responses=refusals(404))
    def review_labels(study_id: StudyId) -> LabelReview | None:
        """The hundred likeliest wrong labels, and how each class fares. Null without a kept classifier."""
        study = store.get(study_id)
        return shown_review(study_files(storage, study.id), study)

    @router.get("/{study_id}/report", response_class=HTMLResponse, responses=refusals(404))
    def get_report(study_id: StudyId) -> Response:
        """The study's page, as one file."""
        return HTMLResponse(report(store.get(study_id), store.all_trials(study_id)))

    @router.post("/{study_id}/cancel", responses=refusals(404, 409))
    def cancel_study(study_id: StudyId) -> Study:
        study = store.cancel(study_id)
        wake_launcher()
        return study

    @router.post(
        "/{study_id}/resume",
        responses=refusals(404, 409, 413, 429),
        openapi_extra={"requestBody": {"content": EXTENSION}},
    )
    def resume_study(study_id: StudyId, body: Annotated[bytes, Depends(small_body)]) -> Study:
        """Queue a study again, with its finished trials. One that succeeded needs more trials or time."""
        extension = parsed(Extension, body)
        require_extras(Plan.model_validate(store.get(study_id).plan))
        study = resume(store, study_id, controller, extension)
        wake_launcher()
        return study

    @router.get(
        "/{study_id}/logs",
        response_class=PlainTextResponse,
        responses=refusals(404) | {200: {"content": {"application/json": {}}}},
    )
    def read_logs(
        study_id: StudyId, trial: int | None = None, format: Literal["text", "json"] = "text"
    ) -> Response:
        entries = read_log(study_files(storage, store.get(study_id).id), study_id)
        entries = [entry for entry in entries if trial in (None, entry["trial"])]
        if format == "json":
            return JSONResponse({"items": entries})
        return PlainTextResponse(
            "".join(f"{as_text(entry)}\n" for entry in entries), headers={"X-Content-Type-Options": "nosniff"}
        )

    @router.get(
        "/{study_id}/export",
        response_class=Response,
        responses=refusals(404, 409) | {200: {"content": {"application/zip": {}}}},
    )
    def export_study(study_id: StudyId, model: bool = True) -> Response:
        """A ZIP of the result, the trials and the winning model. Without a model, ask for `model=false`."""
        archive = export_archive(store, study_files(storage, store.get(study_id).id), study_id, model)
        return Response(archive, media_type="application/zip")

    return router

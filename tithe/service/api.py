"""The REST routes."""

import io
import secrets
import shutil
import zipfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from tithe.results import Page, Study, Trial
from tithe.service.store import ConflictError, NotFoundError, Store
from tithe.settings import Home
from tithe.spec import Problem, SpecError, StudySpec, parse_spec, read_document
from tithe.spec.loading import MOST_SPEC_BYTES

Limit = Annotated[int, Query(ge=1, le=1000, description="Items in a page.")]
Cursor = Annotated[int | None, Query(ge=0, lt=2**31, description="The `next` of the page before.")]


class Refusal(BaseModel):
    detail: str


class Mistakes(BaseModel):
    detail: list[Problem]


NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"model": Refusal}}
CONFLICT = NOT_FOUND | {409: {"model": Refusal}}
SPEC_BODY = {
    "schema": {"$ref": "#/components/schemas/StudySpec"},
    "example": {"data": {"source": "digits"}, "model": "cnn", "search": {"trials": 9}},
}


async def _bounded_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_SPEC_BYTES:
            raise HTTPException(413, f"a spec may be {MOST_SPEC_BYTES // 1024} KiB at most")
    return body


def _study_routes(store: Store, home: Home, owner: str, wake_launcher: Callable[[], None]) -> APIRouter:
    router = APIRouter(prefix="/v1/studies", responses={401: {"model": Refusal}, 422: {"model": Mistakes}})
    request_body = {
        "required": True,
        "content": dict.fromkeys(["application/json", "application/yaml"], SPEC_BODY),
    }

    @router.post(
        "", status_code=201, responses={413: {"model": Refusal}}, openapi_extra={"requestBody": request_body}
    )
    def submit_study(body: Annotated[bytes, Depends(_bounded_body)], response: Response) -> Study:
        """Queue a study. Relative paths are found from the controller's working folder."""
        study = store.add(parse_spec(read_document(body), Path.cwd()), owner)
        wake_launcher()
        response.headers["Location"] = f"/v1/studies/{study.id}"
        return study

    @router.get("")
    def list_studies(limit: Limit = 100, cursor: Cursor = None) -> Page[Study]:
        """Newest first."""
        return store.list_studies(limit, cursor)

    @router.get("/{study_id}", responses=NOT_FOUND)
    def get_study(study_id: str) -> Study:
        return store.get(study_id)

    @router.delete("/{study_id}", status_code=204, responses=CONFLICT)
    def delete_study(study_id: str) -> None:
        """Delete a study that has ended, with its trials, log and model."""
        store.delete(study_id)
        shutil.rmtree(home.study(study_id), ignore_errors=True)

    @router.get("/{study_id}/trials", responses=NOT_FOUND)
    def list_trials(study_id: str, limit: Limit = 100, cursor: Cursor = None) -> Page[Trial]:
        return store.list_trials(study_id, limit, cursor)

    @router.post("/{study_id}/cancel", responses=CONFLICT)
    def cancel_study(study_id: str) -> Study:
        study = store.cancel(study_id)
        wake_launcher()
        return study

    @router.post("/{study_id}/resume", responses=CONFLICT)
    def resume_study(study_id: str) -> Study:
        """Queue a cancelled or failed study again. Its finished trials are kept."""
        study = store.resume(study_id, owner)
        wake_launcher()
        return study

    @router.get("/{study_id}/logs", response_class=PlainTextResponse, responses=NOT_FOUND)
    def read_logs(study_id: str) -> Response:
        log = home.log(store.get(study_id).id)
        return PlainTextResponse(
            log.read_bytes() if log.exists() else "", headers={"X-Content-Type-Options": "nosniff"}
        )

    @router.get(
        "/{study_id}/export",
        response_class=Response,
        responses=CONFLICT | {200: {"content": {"application/zip": {}}}},
    )
    def export_study(study_id: str) -> Response:
        """A ZIP of study.json and, if there was a final phase, the winner's model.json and weights."""
        study = store.get(study_id)
        if study.best is None:
            raise ConflictError(f"study {study.id} has no result to export")
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("study.json", study.model_dump_json(indent=2))
            for path in home.model(study.id).glob("[!.]*") if study.final else []:
                archive.write(path, path.name)
        return Response(content.getvalue(), media_type="application/zip")

    return router


def create_app(
    store: Store, home: Home, token: str, owner: str, wake_launcher: Callable[[], None]
) -> FastAPI:
    app = FastAPI(title="Tithe", version=version("tithe"), redoc_url=None)

    async def require_token(
        credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if credentials is None or not secrets.compare_digest(
            credentials.credentials.encode(), token.encode()
        ):
            raise HTTPException(401, "a valid bearer token is required", {"WWW-Authenticate": "Bearer"})

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.include_router(
        _study_routes(store, home, owner, wake_launcher), dependencies=[Depends(require_token)]
    )

    @app.exception_handler(NotFoundError)
    @app.exception_handler(ConflictError)
    async def refuse(_request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 409)

    @app.exception_handler(SpecError)
    async def list_mistakes(_request: Request, error: SpecError) -> JSONResponse:
        return JSONResponse(Mistakes(detail=error.problems).model_dump(), 422)

    @app.exception_handler(RequestValidationError)
    async def list_query_mistakes(request: Request, error: RequestValidationError) -> JSONResponse:
        return await list_mistakes(
            request, SpecError([Problem.at(each["loc"], each["msg"]) for each in error.errors()])
        )

    # FastAPI never sees the spec's model, because the route parses YAML itself.
    document = app.openapi()
    spec_schema = StudySpec.model_json_schema(ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= spec_schema.pop("$defs") | {"StudySpec": spec_schema}
    app.openapi = lambda: document  # type: ignore[method-assign]
    return app

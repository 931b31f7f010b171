"""The HTTP application: its routes, and how it refuses."""

import logging
import secrets
from collections.abc import Callable
from importlib.metadata import version

import sqlalchemy as sa
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect

from tithe.masking import mask
from tithe.records.users import NewUser
from tithe.reports.pages import live_page
from tithe.service.access import guard
from tithe.service.history import history_routes
from tithe.service.metrics import scrape
from tithe.service.routes import Mistakes, study_routes
from tithe.service.users import user_routes
from tithe.spec import Problem, SpecError, StudySpec
from tithe.store.studies import ConflictError, NotFoundError, QueueFullError, Store

logger = logging.getLogger(__name__)

STATUSES = {NotFoundError: 404, ConflictError: 409, QueueFullError: 429, ClientDisconnect: 400}


def create_app(
    store: Store, storage: str, token: str, controller: str, wake_launcher: Callable[[], None]
) -> FastAPI:
    """Make the controller's web application. Each route needs a line in `access.RULES`."""
    app = FastAPI(
        title="Tithe", version=version("tithe"), openapi_url=None, dependencies=[Depends(guard(store, token))]
    )

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.include_router(history_routes(store))
    app.include_router(study_routes(store, storage, controller, wake_launcher))
    app.include_router(user_routes(store))
    _handle_errors(app)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(live_page(secrets.token_hex(16)), headers={"X-Frame-Options": "DENY"})

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(scrape(store.engine), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        document = app.openapi()
        for model in (StudySpec, NewUser):  # FastAPI never sees them, because their routes parse YAML
            schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
            document["components"]["schemas"] |= schema.pop("$defs") | {model.__name__: schema}
        return JSONResponse(document)

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return get_swagger_ui_html(openapi_url="openapi.json", title="Tithe")

    return app


def _handle_errors(app: FastAPI) -> None:
    async def refuse(_request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, STATUSES[type(error)])

    for kind in STATUSES:
        app.add_exception_handler(kind, refuse)

    @app.exception_handler(SpecError)
    async def list_mistakes(_request: Request, error: SpecError) -> JSONResponse:
        return JSONResponse(Mistakes(detail=error.problems).model_dump(), 422)

    @app.exception_handler(RequestValidationError)
    async def list_query_mistakes(request: Request, error: RequestValidationError) -> JSONResponse:
        return await list_mistakes(
            request, SpecError([Problem.at(each["loc"], each["msg"]) for each in error.errors()])
        )

    @app.exception_handler(OSError)
    @app.exception_handler(sa.exc.OperationalError)
    async def report_outage(_request: Request, error: Exception) -> JSONResponse:
        cause = mask(str(getattr(error, "orig", None) or getattr(error, "strerror", None) or error))
        logger.error("a request failed: %s", cause)
        full = "is full" in cause or "No space" in cause
        return JSONResponse(
            {"detail": f"the store or the storage cannot be used: {cause}"}, 507 if full else 503
        )

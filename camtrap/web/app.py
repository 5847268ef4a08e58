"""Assembles the FastAPI application: the API, the monitoring endpoints and the static files."""

import json
import logging
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from camtrap import __version__
from camtrap.config import Config
from camtrap.db.conflicts import ConflictError
from camtrap.errors import CamtrapError
from camtrap.services.media import NotFoundError
from camtrap.services.status import get_status
from camtrap.services.survey_index import SurveyIndex
from camtrap.web.metrics import METRICS_CONTENT_TYPE, render_metrics
from camtrap.web.routers import exports, labels, media, survey
from camtrap.web.schemas.common import ErrorResponse, HealthResponse

logger = logging.getLogger(__name__)

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_PLOTS_STYLESHEET = str(files("camtrap.exporters") / "templates" / "plots.css")


def create_app(index: SurveyIndex, get_health_error: Callable[[], str | None]) -> FastAPI:
    """Create the application, without access control. `server.serve_app` adds that.

    Args:
        index: The read model that the routes query.
        get_health_error: Returns what `/healthz` reports, or None while the daemon is healthy.
    """
    # Swagger UI and ReDoc would load their scripts from the internet.
    app = FastAPI(title="camtrap", version=__version__, docs_url=None, redoc_url=None)
    app.state.survey_index = index
    for router in (survey.router, media.router, labels.router, exports.router):
        app.include_router(router, prefix="/api", responses={"4XX": {"model": ErrorResponse}})
    app.include_router(_create_monitoring_router(index.config, get_health_error))
    app.add_api_route("/plots.css", _get_plots_stylesheet, include_in_schema=False)
    app.exception_handler(CamtrapError)(_handle_camtrap_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.mount("/", StaticFiles(directory=_STATIC_DIRECTORY, html=True))
    return app


def _create_monitoring_router(
    config: Config, get_health_error: Callable[[], str | None]
) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/healthz",
        operation_id="health_healthz_get",
        response_model=HealthResponse,
        responses={503: {"model": HealthResponse}},
    )
    def get_health() -> Response:
        """Return 200, or 503 while the daemon is starting, paused or stalled."""
        health_error = get_health_error()
        # json.dumps keeps the space after the colon, which a monitor may match.
        content = json.dumps(HealthResponse(status=health_error or "ok").model_dump())
        return Response(content, 503 if health_error else 200, media_type="application/json")

    @router.get("/metrics", operation_id="measures_metrics_get", response_class=Response)
    def get_metrics() -> Response:
        """Return the status in the Prometheus text format."""
        content = render_metrics(get_status(config), healthy=not get_health_error())
        return Response(content, media_type=METRICS_CONTENT_TYPE)

    return router


def _get_plots_stylesheet() -> FileResponse:
    return FileResponse(_PLOTS_STYLESHEET)


def _handle_camtrap_error(request: Request, error: CamtrapError) -> JSONResponse:
    if isinstance(error, NotFoundError):  # Routine: every thumbnail of an unplugged disk.
        return _create_error_response(404, str(error))
    # The query string is omitted, because it may hold the token.
    logger.info("Refused %s %r: %s", request.method, request.scope["path"], error)
    return _create_error_response(409 if isinstance(error, ConflictError) else 400, str(error))


def _handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    first_error = error.errors()[0]
    location = ".".join(map(str, first_error["loc"]))
    return _create_error_response(422, f"{location}: {first_error['msg']}")


def _create_error_response(status_code: int, detail: str) -> JSONResponse:
    return JSONResponse(ErrorResponse(detail=detail).model_dump(), status_code)

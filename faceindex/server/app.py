"""The web application: its routes, its files, and a status for each of our errors."""

from pathlib import Path

import anyio
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
lazy from botocore.exceptions import BotoCoreError

from faceindex.errors import AbsentError, ConflictError, FaceIndexError, InputError, StaleError, abridged
from faceindex.reviewing.review import Review
from faceindex.server import decisions, searches, views
from faceindex.server.common import MAX_UPLOAD_BYTES, Failure
from faceindex.server.guard import error_response
from faceindex.system.machine import usable_cores
from faceindex.system.paths import unsigned
from faceindex.version import __version__

# A tool for biometric data tells nobody of its requests, whatever the environment says.
_NO_TELEMETRY = TelemetryConfig(
    tracing=False, metrics=False, logs=False, operation_spans=False, auto_configure=False
)
_STATUSES = {
    AbsentError: 404,
    StaleError: 409,
    ConflictError: 409,
    InputError: 400,
    ClientDisconnect: 400,
    FaceIndexError: 503,
    OSError: 503,
    MemoryError: 503,
}
_STATIC = Path(__file__).with_name("static")
# Stated here, since on Windows the registry can say anything.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def make_app(review: Review) -> FastAPI:
    """Return the application, which must be served behind a `Guard`."""
    app = FastAPI(
        title="faceindex",
        version=__version__,
        summary="Search and review one index of faces.",
        docs_url=None,  # Those pages load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
        max_body_size=MAX_UPLOAD_BYTES,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # Only so that /openapi.json says so.
        responses={
            "4XX": {"model": Failure, "description": "The request is refused, and nothing has changed."},
            503: {"model": Failure, "description": "The index cannot be read or written."},
        },
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.review = review
    app.state.decoders = anyio.CapacityLimiter(usable_cores())
    for routes in (searches, views, decisions):
        app.include_router(routes.router)
    app.add_route("/", _page)
    app.add_route("/static/{name}", _static_file)
    for kind in (*_STATUSES, BotoCoreError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    return app


async def _page(request: Request) -> Response:
    request.app.state.review.begin()  # Someone has come to review, and not just a program to search.
    return FileResponse(_STATIC / "index.html", media_type="text/html")


async def _static_file(request: Request) -> Response:
    for file in _STATIC.iterdir():
        if file.name == request.path_params["name"] and file.suffix in _MEDIA_TYPES:
            return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])
    raise HTTPException(404)


async def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(error.status_code, error.detail, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return error_response(422, f"{abridged('.'.join(map(str, first['loc'])))}: {first['msg']}")
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return error_response(status, unsigned(str(error)) or type(error).__name__)

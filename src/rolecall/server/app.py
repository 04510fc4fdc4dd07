"""Construction of the FastAPI application, its socket and its Uvicorn server."""

import asyncio
import mimetypes
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from rolecall.errors import UsageError
from rolecall.formats.html import ASSET_DIRECTORY
from rolecall.server import archive_routes, editing_routes, library_routes, recordings, transcriptions
from rolecall.server.access import AccessMiddleware, AccessPolicy
from rolecall.server.admission import MEGABYTE, AdmissionMiddleware
from rolecall.server.errors import ErrorResponse, register_error_handlers
from rolecall.server.live_routes import WEBSOCKET_SETTINGS, add_live_routes
from rolecall.server.service import Service, ServiceDependency

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MAX_FIELD_BYTES = 4 * MEGABYTE
"""Fits a known speaker's reference: 10 s of 24-bit stereo at 48 kHz in base64. Form fields are held in memory."""
_MAX_FIELD_COUNT = 150
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
"""The Windows registry may map .js to text/plain, which browsers refuse to run under `nosniff`."""
_public_router = APIRouter()


@_public_router.get("/", include_in_schema=False)
def get_application_page() -> FileResponse:
    return FileResponse(_STATIC_DIRECTORY / "index.html")


@_public_router.get("/docs", include_in_schema=False)
def get_openapi_page() -> FileResponse:
    return FileResponse(_STATIC_DIRECTORY / "docs.html")


@_public_router.get("/health", tags=["Health"])
async def get_health(request: Request, service: ServiceDependency) -> dict[str, Any]:
    """Responds only after the recogniser has loaded."""
    queue = {"jobs": service.queue_slots.used_count, "limit": service.queue_slots.capacity}
    return {
        "status": "ok",
        "version": request.app.version,
        "queue": queue,
        "upload_bytes": service.limits.max_upload_bytes,
    }


def create_app(service: Service, policy: AccessPolicy) -> FastAPI:
    for extension, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)
    app = FastAPI(
        title="Rolecall",
        version=version("rolecall"),
        description=f"Uploads may be up to {service.limits.max_upload_bytes / MEGABYTE:,g} MB.",
        docs_url=None,
        redoc_url=None,
        lifespan=_manage_lifespan,
        form_limits={"max_files": 2, "max_fields": _MAX_FIELD_COUNT, "max_part_size": _MAX_FIELD_BYTES},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service, app.state.policy = service, policy
    app.include_router(_public_router)
    bearer_scheme = Depends(HTTPBearer(auto_error=False))  # for the OpenAPI schema; AccessMiddleware checks
    name_sync = Depends(service.worker.sync_speaker_names)
    for router, dependencies in (
        (transcriptions.router, []),
        (recordings.router, [name_sync]),
        (editing_routes.router, [name_sync]),
        (archive_routes.router, [name_sync]),
        (library_routes.router, [name_sync]),
    ):
        app.include_router(
            router, dependencies=[bearer_scheme, *dependencies], responses={"4XX": {"model": ErrorResponse}}
        )
    add_live_routes(app)
    app.mount("/static/page", StaticFiles(directory=ASSET_DIRECTORY))
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    register_error_handlers(app)
    app.add_middleware(AdmissionMiddleware, limits=service.limits, slots=service.queue_slots)
    app.add_middleware(AccessMiddleware, policy=policy)
    return app


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    service.worker.start()
    service.catalog.start_checking_rules()
    yield
    await asyncio.to_thread(service.close)


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket, on which connections queue until the server runs. `port` 0 selects a free one."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((host, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise UsageError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another `port` or `host`"
        ) from None
    return listener


def create_server(service: Service, policy: AccessPolicy) -> uvicorn.Server:
    """The access log is disabled, because request paths reveal who listened to which recording."""
    config = uvicorn.Config(
        create_app(service, policy), log_level="warning", access_log=False, proxy_headers=False, **WEBSOCKET_SETTINGS
    )
    return uvicorn.Server(config)

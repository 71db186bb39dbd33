"""The console's routes, files and errors."""

import importlib.resources
import json
from collections.abc import Collection
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sightmark.console import devices, mined, objects, phone
from sightmark.console.guard import Guard
from sightmark.console.parts import Parts
from sightmark.console.shapes import Problem
from sightmark_protocol import __version__
from sightmark_protocol.errors import ProtocolError, ServerUnavailableError, SightmarkError
from sightmark_protocol.messages import ErrorCode

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_STATUSES = {
    ErrorCode.NOT_FOUND: 404,
    ErrorCode.EMPTY_CATALOGUE: 409,
    ErrorCode.BUSY: 429,
    ErrorCode.INTERNAL: 500,
}
_ABOUT = (
    "Send the console's token as `Authorization: Bearer TOKEN`. "
    'A failure gives `{"error": "its cause"}`.'
)


def make_app(parts: Parts, names: Collection[str]) -> FastAPI:
    problems: dict[int | str, Any] = {"4XX": {"model": Problem, "description": "Refused"}}
    app = FastAPI(
        title="sightmark", version=__version__, description=_ABOUT, responses=problems,
        docs_url=None, redoc_url=None, redirect_slashes=False,  # those load from elsewhere
    )  # fmt: skip
    app.state.parts = parts
    for module in (objects, mined, devices, phone):
        app.include_router(module.router)
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    app.openapi = lambda: schema  # type: ignore[method-assign]
    _add_files(app)
    for kind in (SightmarkError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _problem)
    app.add_middleware(Guard, tokens=parts.tokens, names=names)
    return app


def _add_files(app: FastAPI) -> None:
    overlay = importlib.resources.files("sightmark_edge.display") / "web" / "overlay.js"
    own = (importlib.resources.files(__package__) / "web").iterdir()
    files = {f"/web/{file.name}": file for file in (*own, overlay)}
    pages = {"/": "index", "/docs": "index", "/phone": "phone"}
    files |= {path: files[f"/web/{name}.html"] for path, name in pages.items()}

    async def serve(request: Request) -> Response:
        file = files[request.scope["path"]]
        return Response(file.read_bytes(), media_type=_TYPES[file.name.rpartition(".")[2]])

    for path in files:
        app.add_route(path, serve, include_in_schema=False)


async def _problem(_: Request, error: Exception) -> Response:
    status, reason = 400, str(error)
    if isinstance(error, HTTPException):
        status, reason = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, reason = 422, "; ".join(map(_cause, error.errors()[:3]))
    elif isinstance(error, ProtocolError):
        status = _STATUSES.get(error.code, 400)
    elif isinstance(error, ServerUnavailableError):
        status = 503
    headers = getattr(error, "headers", None)
    return Response(json.dumps({"error": reason}), status, headers, "application/json")


def _cause(fault: dict[str, Any]) -> str:
    name = [part for part in fault["loc"] if isinstance(part, str)][-1]
    advice = " (send JSON, as Content-Type: application/json)" if name == "body" else ""
    return f"{name}: {fault['msg']}{advice}"

"""What every request passes first: its Host, its Origin, its token and its size."""

import fnmatch
import urllib.parse
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightmark.console import addresses
from sightmark.console.tokens import Role, Tokens

MAX_UPLOAD_BYTES = 64 * 2**20
_MAX_OTHER_BYTES = 2**20
_UPLOADS = ("/api/objects", "/api/recognize", "/api/explain")
_COOKIE_S = 30 * 24 * 3600
# All else is the owner's.
_FOR_PHONES = {
    ("GET", "/phone"): Role.PHONE,
    ("GET", "/api/session"): Role.PHONE,
    ("GET", "/api/details"): Role.PHONE,
    ("GET", "/api/trace"): Role.PHONE,
    ("POST", "/api/recognize"): Role.PHONE,
    ("SOCKET", "/api/track"): Role.PHONE,
    ("POST", "/api/objects"): Role.ADDING_PHONE,
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, names: Collection[str]) -> None:
        self._app, self._tokens, self._names = app, tokens, names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        limit = MAX_UPLOAD_BYTES if scope["path"] in _UPLOADS else _MAX_OTHER_BYTES
        answer = self._early_answer(HTTPConnection(scope), limit)
        if answer is None:
            await self._app(scope, _limited(receive, limit), send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await answer(scope, receive, send_with_headers)

    def _early_answer(self, request: HTTPConnection, limit: int) -> Response | None:
        scope, headers = request.scope, request.headers
        host, is_secure = headers.get("host", "").lower(), scope["scheme"] in ("https", "wss")
        if not self._is_ours(host):
            return _refusal(request, 400, "this console does not go by that name; use its address")
        own = f"{'https' if is_secure else 'http'}://{host}"
        if headers.get("origin", own).lower() != own:
            return _refusal(request, 403, "other sites may not use this console")

        cookie = f"sightmark-{scope['server'][1]}"  # browsers share cookies between ports
        linked = request.query_params.get("token")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = linked or (scheme.lower() == "bearer" and bearer) or request.cookies.get(cookie, "")
        if (role := self._tokens.role_of(given)) is None:
            return _refusal(
                request,
                401,
                "this needs a current token: open the link that the server printed, or a new code",
            )
        method, path = scope.get("method", "SOCKET"), scope["path"]
        if method == "GET" and path == "/" and role < Role.OWNER:
            path = "/phone"
        if (
            method == "GET"
            and path in ("/", "/phone", "/docs")
            and (linked or path != scope["path"])
        ):
            held = max(role, self._tokens.role_of(request.cookies.get(cookie, "")) or role)
            swap = RedirectResponse(path, 303)
            swap.set_cookie(
                cookie, self._tokens.cookie_of(held), _COOKIE_S, secure=is_secure, httponly=True
            )
            return swap
        needed = Role.PHONE if path.startswith("/web/") else _FOR_PHONES.get((method, path))
        if role < (needed or Role.OWNER):
            return _refusal(request, 403, "a phone's link does not allow this")
        if int(headers.get("content-length", 0)) > limit:
            return _refusal(request, 413, _too_large(limit))
        scope["state"] = {**scope.get("state", {}), "role": role, "token": given}
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at us, but cannot take an address for its name."""
        try:
            name = urllib.parse.urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return addresses.is_address(name) or any(fnmatch.fnmatch(name, own) for own in self._names)


def _limited(receive: Receive, limit: int) -> Receive:
    """For a body that states no length."""
    count = 0

    async def limited() -> Message:
        nonlocal count
        message = await receive()
        if (count := count + len(message.get("body", b""))) > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return limited


def _too_large(limit: int) -> str:
    return f"larger than the limit of {limit >> 20} MiB"


def _refusal(request: HTTPConnection, status: int, reason: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if "text/html" in request.headers.get("accept", ""):
        return PlainTextResponse(f"{reason.capitalize()}.", status, headers)
    return JSONResponse({"error": reason}, status, headers)

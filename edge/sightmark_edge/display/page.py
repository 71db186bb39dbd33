"""The display as a page on this device, for desktops and Termux.

A browser asks for the next view only when it has drawn the last, so it skips and never lags.
"""

import contextlib
import dataclasses
import hmac
import http.server
import importlib.resources
import json
import secrets
import struct
import sys
import threading
import urllib.parse
from collections.abc import Callable
from typing import Any

from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.display.view import View
from sightmark_protocol import durable, keys
from sightmark_protocol.errors import SightmarkError

_FILES = {
    "": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "overlay.js": "text/javascript",
}
_WAIT_S = 2.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Page:
    def __init__(self, options: DisplayOptions, on_shown: Callable[[View], None]) -> None:
        self._options, self._on_shown = options, on_shown
        self.size = options.size
        self._changed = threading.Condition()
        self._number = 0
        self._latest: View | None = None
        self._is_closed = False
        token = _token()
        try:
            self._server = _Server(("127.0.0.1", options.port), _handler(self, token))
        except OSError as error:
            raise SightmarkError(
                f"the display's port {options.port} cannot be used ({error.strerror}); "
                "set another as display.port in a profile"
            ) from None
        self.place = f"http://127.0.0.1:{self._server.server_port}/{token}/"
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def show(self, view: View) -> None:
        with self._changed:
            self._number, self._latest = self._number + 1, view
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def next_after(self, number: int, drawn: View | None) -> tuple[View | None, bytes]:
        """The length of the scene's JSON, that JSON, and the background's JPEG."""
        if drawn is not None:
            self._on_shown(drawn)
        with self._changed:
            self._changed.wait_for(lambda: self._number != number or self._is_closed, _WAIT_S)
            if self._is_closed:
                raise ConnectionAbortedError
            view, is_new, number = self._latest, self._number != number, self._number
        if view is None or not is_new:
            return None, b""
        turning = {"rotation": self._options.rotation, "flip": self._options.flip}
        scene = json.dumps({"number": number, **turning, **dataclasses.asdict(view.scene)}).encode()
        return view, struct.pack(">I", len(scene)) + scene + view.jpeg()


class _Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # browsers come and go
            super().handle_error(*_)


def _handler(page: Page, token: str) -> type[http.server.BaseHTTPRequestHandler]:
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, timeout = "HTTP/1.1", True, 30
        _sent: View | None = None

        def do_GET(self) -> None:
            url = urllib.parse.urlsplit(self.path)
            given, slash, name = url.path[1:].partition("/")
            if not hmac.compare_digest(given.encode(), token.encode()) or not slash:
                self._answer(404, "text/plain", b"Open the whole link that `track --show` printed.")
            elif name == "next" and url.query.isdecimal():
                self._sent, body = page.next_after(int(url.query[:18]), self._sent)
                self._answer(200, "application/octet-stream", body)
            elif name in _FILES:
                file = importlib.resources.files(__package__) / "web" / (name or "page.html")
                self._answer(200, f"{_FILES[name]}; charset=utf-8", file.read_bytes())
            else:
                self._answer(404, "text/plain", b"No such page.")

        def _answer(self, status: int, kind: str, body: bytes) -> None:
            self.send_response(status)
            for name, value in {
                **_HEADERS,
                "Content-Type": kind,
                "Content-Length": len(body),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    return Handler


def _token() -> str:
    """Other apps and users can reach loopback too. It is kept, so that bookmarks work."""
    path = keys.device_folder() / "display.token"
    with contextlib.suppress(OSError):
        if kept := path.read_text().strip():
            return kept
    token = secrets.token_urlsafe(16)
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        durable.replace_text(path, token)
    return token

"""A network camera on loopback, which plays some JPEGs over and over."""

import contextlib
import http.server
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any, Self


class Webcam:
    def __init__(self, jpegs: Sequence[bytes], frames_per_second: float = 30) -> None:
        self.is_sending = threading.Event()  # clear it to stall the camera
        self.is_sending.set()
        self.requests: list[dict[str, str]] = []  # their headers
        self._is_closed = False
        webcam = self

        class Handler(http.server.BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                webcam.requests.append(dict(self.headers))
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                due_s = time.monotonic()
                with contextlib.suppress(OSError):
                    for jpeg in itertools.cycle(jpegs):
                        due_s = max(due_s + 1 / frames_per_second, time.monotonic())
                        time.sleep(max(due_s - time.monotonic(), 0))
                        if webcam._is_closed:
                            return
                        if webcam.is_sending.is_set():
                            self.wfile.write(
                                b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n"
                            )

            def log_message(self, *_: Any) -> None:
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/video"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._server.shutdown()
        self._server.server_close()

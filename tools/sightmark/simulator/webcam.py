"""A network camera on loopback, which plays some JPEGs over and over."""

import contextlib
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Self

from sightmark.simulator.loopback import Loopback, QuietHandler


class Webcam:
    def __init__(self, jpegs: Sequence[bytes], frames_per_second: float = 30) -> None:
        self.is_sending = threading.Event()  # clear it to stall the camera
        self.is_sending.set()
        self.requests: list[dict[str, str]] = []  # their headers
        self._is_closed = False
        webcam = self

        class Handler(QuietHandler):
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

        self._server = Loopback(Handler)
        self.url = f"{self._server.url}/video"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._server.close()

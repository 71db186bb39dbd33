"""Telling the servers, once a second, how this device is."""

import contextlib
import shutil
import socket
import threading
import time

from sightmark_edge.link.services import Services
from sightmark_edge.sensors.system import temperature_c
from sightmark_protocol import __version__
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.messages import DeviceReport

_EVERY_S = 1.0
_STALLED_S = 3.0


class Health:
    """It has its own thread, so that a stalled camera is reported too."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._frames, self._frame_s, self._imu = 0, 0.0, "none"
        self._stop = threading.Event()
        threading.Thread(target=self._run, name="sightmark health", daemon=True).start()

    def note_frame(self, imu_state: str) -> None:
        self._frames, self._frame_s, self._imu = self._frames + 1, time.monotonic(), imu_state

    def close(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        frames, since_s = 0, time.monotonic()
        with contextlib.suppress(ArgumentError):  # the services were closed first
            while not self._stop.wait(_EVERY_S):
                rate = (self._frames - frames) / (time.monotonic() - since_s)
                frames, since_s = self._frames, time.monotonic()
                self._services.status(_EVERY_S, self._report(rate))

    def _report(self, rate: float) -> DeviceReport:
        is_stalled = time.monotonic() - self._frame_s > _STALLED_S
        camera = "none" if not self._frames else "stalled" if is_stalled else "ok"
        temperature, free = temperature_c(), None
        with contextlib.suppress(OSError):
            free = shutil.disk_usage(".").free
        name = socket.gethostname()
        return DeviceReport(name, __version__, camera, self._imu, round(rate, 1), temperature, free)

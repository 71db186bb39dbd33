"""An Android phone's sensors and position, from the SensorServer app's WebSockets."""

import contextlib
import json
import socket
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sightmark_edge.events import ImuSample, Located, Vector
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import POLL_S, Imu, Locator, Readings
from sightmark_edge.settings_files import require
from sightmark_protocol.errors import SourceError
from sightmark_protocol.messages import Position

_GYROSCOPE, _ACCELEROMETER = "android.sensor.gyroscope", "android.sensor.accelerometer"
_NO_SUCH_SENSOR = 4001
_USUAL_URL = "ws://127.0.0.1:8081"  # IP Webcam has the app's own default, 8080
_ADVICE = "is the app's server started?"


@dataclass(frozen=True)
class SensorServer(Imu):
    advice = _ADVICE
    advice_if_slow = "lower the sampling period in the app's settings to 5000 µs"
    url: str = _USUAL_URL

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.url.startswith("ws://"), "url must start with ws://")

    def read(self) -> Readings:
        types = urllib.parse.quote(json.dumps([_GYROSCOPE, _ACCELEROMETER], separators=(",", ":")))
        clock = Clock()
        force: Vector | None = None
        for message in _messages(self.url, f"/sensors/connect?types={types}"):
            sample = None
            with contextlib.suppress(KeyError, ValueError, TypeError):
                x, y, z = map(float, message["values"][:3])
                if message["type"] == _ACCELEROMETER:
                    force = x, y, z
                elif message["type"] == _GYROSCOPE:
                    t_ns = clock.stamp(int(message["timestamp"]), time.monotonic_ns())
                    sample = ImuSample(t_ns, (x, y, z), force)
            yield sample


@dataclass(frozen=True)
class SensorServerGps(Locator):
    advice = f"it has no fix; or {_ADVICE}"
    stall_s = 60.0  # it sends only when the position changes
    url: str = _USUAL_URL

    def __post_init__(self) -> None:
        require(self.url.startswith("ws://"), "url must start with ws://")

    def read(self) -> Readings:
        for message in _messages(self.url, "/gps"):
            located = None
            with contextlib.suppress(KeyError, ValueError, TypeError):
                place = message["latitude"], message["longitude"], message.get("accuracy")
                located = Located(Position(*place))
            yield located


def _messages(url: str, path: str) -> Iterator[Any]:
    """{} while it is quiet."""
    from websockets.exceptions import ConnectionClosed, InvalidHandshake
    from websockets.sync.client import connect

    address = urllib.parse.urlsplit(url)
    try:
        with (
            socket.create_connection((address.hostname, address.port or 80), 3) as link,
            connect(f"ws://{address.netloc}{path}", sock=_blocking(link), close_timeout=0.5) as app,
        ):
            while True:
                message = {}
                with contextlib.suppress(TimeoutError, ValueError, RecursionError):
                    message = json.loads(app.recv(POLL_S))
                yield message
    except ConnectionClosed as closed:
        if closed.rcvd is not None and closed.rcvd.code == _NO_SUCH_SENSOR:
            raise SourceError("this phone has no gyroscope") from None
    except InvalidHandshake:
        raise SourceError("is not SensorServer; is the port another app's?") from None


def _blocking(link: socket.socket) -> socket.socket:
    link.settimeout(None)
    return link

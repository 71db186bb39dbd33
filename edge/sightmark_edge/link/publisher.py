"""Publishing what is tracked as events. Tracking never waits for a subscriber."""

import json
import math
import time
from collections import deque
from typing import Any, Literal

import msgpack
import zmq

from sightmark_edge.link.loop import Loop
from sightmark_edge.results import FrameResult, TrackedObject
from sightmark_protocol import keys
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.listener import Access, Listener

Format = Literal["msgpack", "json"]
TOPICS = ("found", "moved", "lost", "selected", "status")

_STATUS_EVERY_S = 1.0
_WAITING_FRAMES = 256
_MOVED_PIXELS = 0.25
_MOVED_BEARING = 0.002
_OPTIONS = (
    (zmq.XPUB_VERBOSE, True),  # report every subscription, not just a topic's first
    (zmq.SNDHWM, 256),
    (zmq.SNDBUF, 2**16),  # what waits here for a slow subscriber only gets older
)


class Publisher:
    def __init__(self, endpoint: str, form: Format = "msgpack") -> None:
        if form not in ("msgpack", "json"):
            raise ArgumentError(f"events are published as msgpack or json, not {form!r}")
        self._encode = msgpack.packb if form == "msgpack" else lambda e: json.dumps(e).encode()
        access = Access(keys.Keyring(keys.device_folder()))
        self._listener = Listener(zmq.XPUB, endpoint, access, 1024, _OPTIONS)
        self.endpoint = self._listener.endpoint
        self._results: deque[FrameResult] = deque(maxlen=_WAITING_FRAMES)
        self._latest: FrameResult | None = None
        self._told: dict[int, TrackedObject] = {}  # by track, as subscribers last heard of it
        self._selected: int | None = None
        self._sequence = 0
        self._status_s = self._frame_s = 0.0
        self._loop = Loop("sightmark events", self._turn, self._finish)

    def publish(self, result: FrameResult) -> None:
        self._loop.hand_over(self._results, result)

    def close(self) -> None:
        self._loop.close()

    def _turn(self, loop: Loop) -> None:
        loop.wait([self._listener.socket], 0.2)
        is_due = self._drain()
        for _ in range(16):
            if (received := self._listener.receive()) is None:
                break
            is_due |= received.parts[0].startswith(b"\x01")  # a new subscriber
        if is_due or time.monotonic() - self._status_s > _STATUS_EVERY_S:
            self._send_status("running")
        self._listener.tend()

    def _drain(self) -> bool:
        """Returns whether the selection, or the health of the server or the IMU, has changed."""
        before = self._health(), self._selected
        for _ in range(len(self._results)):
            self._latest, self._frame_s = self._results.popleft(), time.monotonic()
            self._tell(self._latest.objects)
            if self._latest.selected != self._selected:
                self._selected = self._latest.selected
                if self._selected in self._told:
                    self._send("selected", self._told[self._selected].as_json())
        return before != (self._health(), self._selected)

    def _health(self) -> tuple[str | None, str]:
        return (
            (self._latest.server_problem, self._latest.imu.state)
            if self._latest
            else (None, "none")
        )

    def _tell(self, objects: tuple[TrackedObject, ...]) -> None:
        present = {tracked.track for tracked in objects}
        for track in [track for track in self._told if track not in present]:
            self._send("lost", self._told.pop(track).as_json())
        for tracked in objects:
            old = self._told.get(tracked.track)
            if old is None or _has_moved(old, tracked):
                self._told[tracked.track] = tracked
                self._send("found" if old is None else "moved", tracked.as_json())

    def _send_status(self, state: str) -> None:
        self._status_s = time.monotonic()
        problem, imu = self._health()
        age_ms = self._latest and round(1000 * (time.monotonic() - self._frame_s))
        objects = [tracked.as_json() for tracked in self._told.values()]
        about = {"state": state, "server_problem": problem, "imu": imu, "frame_age_ms": age_ms}
        self._send("status", {**about, "selected": self._selected, "objects": objects})

    def _send(self, topic: str, fields: dict[str, Any]) -> None:
        self._sequence += 1
        latest = self._latest
        moment = {"frame": latest and latest.frame, "t_ns": latest and latest.t_ns}
        event = {"event": topic, "sequence": self._sequence, **moment, **fields}
        self._listener.send([topic.encode(), self._encode(event)])

    def _finish(self) -> None:
        self._drain()
        self._tell(())
        self._selected = None
        self._send_status("stopped")
        self._listener.close(linger_ms=300)


def _has_moved(old: TrackedObject, new: TrackedObject) -> bool:
    if (old.state, old.title, old.corners is None) != (new.state, new.title, new.corners is None):
        return True
    if old.corners is None or new.corners is None:
        return math.dist(old.bearing, new.bearing) > _MOVED_BEARING
    return max(map(math.dist, old.corners, new.corners)) > _MOVED_PIXELS

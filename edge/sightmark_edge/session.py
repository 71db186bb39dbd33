"""The public face of the edge: the caller's frames and samples in, objects out."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Self

from sightmark_edge.calibration import Calibration
from sightmark_edge.core import Core
from sightmark_edge.events import (
    MILLISECOND,
    Event,
    Frame,
    ImuSample,
    Located,
    OrientationSample,
    Vector,
)
from sightmark_edge.fusion import quaternions
from sightmark_edge.link.health import Health
from sightmark_edge.link.links import LiveLink, ReplayLink
from sightmark_edge.link.publisher import Publisher
from sightmark_edge.link.services import Services
from sightmark_edge.results import FrameResult, TrackedObject
from sightmark_protocol import pictures
from sightmark_protocol.errors import ArgumentError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import ObjectDetails, Position, PositionLike, RecognizeReply

_MAX_WAITING_SAMPLES = 200_000


class Session:
    """Tracks what some services recognise in the frames given.

    By default the source is taken to be live, and `track` never waits for a server. For a
    recording, set `reply_delay_ms`: each reply is then used that long, in the frames' own time,
    after its request, however fast the frames are fed.
    """

    def __init__(
        self,
        services: Services,
        *,
        calibration: Calibration | None = None,
        reply_delay_ms: float | None = None,
        smoothing: bool = True,
        publisher: Publisher | None = None,
    ) -> None:
        self._core = Core(calibration or Calibration(), smoothing)
        self._waiting: deque[Event] = deque(maxlen=_MAX_WAITING_SAMPLES)
        self._lock = threading.Lock()
        self._is_closed = False
        self._replies = 0
        self._services, self._publisher = services, publisher
        self._link: LiveLink | ReplayLink = LiveLink(services)
        if reply_delay_ms is not None:
            self._link = ReplayLink(services, round(reply_delay_ms * MILLISECOND))
        self._health = Health(services)

    def add_imu(
        self,
        t_ns: int,
        gyro: Sequence[float],
        acceleration: Sequence[float] | None = None,
        magnetic: Sequence[float] | None = None,
    ) -> None:
        """Hand over a sample from any thread, in rad/s, m/s² and any unit of magnetic field."""
        others = (
            None if values is None else _vector(values) for values in (acceleration, magnetic)
        )
        self._waiting.append(ImuSample(int(t_ns), _vector(gyro), *others))

    def add_orientation(self, t_ns: int, world_from_imu_wxyz: Sequence[float]) -> None:
        """Instead of `add_imu`, for a sensor that gives only an orientation."""
        values = [float(value) for value in world_from_imu_wxyz]
        if len(values) != 4 or not 0.5 < math.hypot(*values) < 2:
            raise ArgumentError("an orientation must be a unit quaternion: w, x, y, z")
        self._waiting.append(OrientationSample(int(t_ns), quaternions.normalised(values)))

    def set_position(self, position: PositionLike | None) -> None:
        """Say where the device is, from any thread. None means that it is no longer known."""
        self._waiting.append(Located(Position.of(position)))

    def track(self, frame: Array, t_ns: int | None = None) -> FrameResult:
        """Find the objects in a grey, BGR or BGRA frame. `t_ns` defaults to the monotonic clock."""
        started = time.perf_counter()
        t_ns = time.monotonic_ns() if t_ns is None else int(t_ns)
        grey = pictures.grey_copy(frame)
        with self._lock:
            self._take_waiting()
            for outcome in self._link.outcomes(t_ns):
                self._core.step(outcome)
                self._replies += isinstance(outcome, RecognizeReply)
            output = self._core.step(Frame(t_ns, grey))
            assert output is not None
            if output.request is not None:
                self._link.send(output.request, t_ns)
            track_ms = 1000 * (time.perf_counter() - started - self._link.waited_s)
            result = FrameResult(
                output.frame, t_ns, track_ms, output.objects, self._link.problem, output.imu,
                output.world_from_cam, len(output.request.jpeg) if output.request else 0,
                self._replies,
            )  # fmt: skip
            self._health.note_frame(output.imu.state)
            if self._publisher is not None:
                self._publisher.publish(result)
            return result

    def details(self, object_id: str, timeout_s: float = 10.0) -> Future[ObjectDetails]:
        """An object's description, link, credit and thumbnail. This does not wait for them."""
        return self._services.details(object_id, timeout_s)

    def predict(self, t_ns: int) -> tuple[TrackedObject, ...]:
        """The objects as they should appear at a display time, on the frames' clock."""
        with self._lock:
            self._take_waiting()
            return self._core.predict(int(t_ns))

    def run(self, events: Iterable[Frame | ImuSample]) -> Iterator[tuple[Array, FrameResult]]:
        """Track a whole source, yielding each frame with its result."""
        for event in events:
            if isinstance(event, Frame):
                yield event.pixels, self.track(event.pixels, event.t_ns)
            else:
                self._waiting.append(event)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._health.close()

    def _take_waiting(self) -> None:
        if self._is_closed:
            raise ArgumentError("this session is closed")
        for _ in range(len(self._waiting)):
            self._core.step(self._waiting.popleft())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _vector(values: Sequence[float]) -> Vector:
    if len(values) != 3:
        raise ArgumentError(f"an IMU reading needs x, y and z, not {len(values)} values")
    return float(values[0]), float(values[1]), float(values[2])

"""The public face of the edge: the caller's frames and samples in, objects out."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from sightmark_edge.calibration import Calibration
from sightmark_edge.core import Core
from sightmark_edge.events import MILLISECOND, Event, Frame, ImuSample, Vector
from sightmark_edge.link.connection import Connection
from sightmark_edge.link.links import LiveLink, ReplayLink
from sightmark_edge.results import FrameResult
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position

_MAX_WAITING_SAMPLES = 200_000


class Session:
    """Tracks what a server at `endpoint` recognises in the frames given.

    By default the source is taken to be live, and `track` never waits for the server. For a
    recording, set `reply_delay_ms`: each reply is then used that long, in the frames' own time,
    after its request, however fast the frames are fed.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        calibration: Calibration | None = None,
        reply_delay_ms: float | None = None,
    ) -> None:
        self._core = Core(calibration or Calibration())
        self._waiting: deque[Event] = deque(maxlen=_MAX_WAITING_SAMPLES)
        self._lock = threading.Lock()
        self._connection = Connection(endpoint)
        self._link: LiveLink | ReplayLink = LiveLink(self._connection)
        if reply_delay_ms is not None:
            try:
                self._link = ReplayLink(self._connection, round(reply_delay_ms * MILLISECOND))
            except BaseException:
                self._connection.close()
                raise

    def add_imu(
        self, t_ns: int, gyro: Sequence[float], acceleration: Sequence[float] | None = None
    ) -> None:
        """Hand over a sample, in rad/s and m/s², from any thread."""
        measured = None if acceleration is None else _vector(acceleration)
        self._waiting.append(ImuSample(int(t_ns), _vector(gyro), measured))

    def set_position(self, position: Position) -> None:
        """Say where the device is, from any thread. It is sent with later requests."""
        self._waiting.append(position)

    def track(self, frame: Array, t_ns: int | None = None) -> FrameResult:
        """Find the objects in a grey, BGR or BGRA frame. `t_ns` defaults to the monotonic clock."""
        started = time.perf_counter()
        t_ns = time.monotonic_ns() if t_ns is None else int(t_ns)
        grey = pictures.grey_copy(frame)
        with self._lock:
            for _ in range(len(self._waiting)):
                self._core.step(self._waiting.popleft())
            for outcome in self._link.outcomes(t_ns):
                self._core.step(outcome)
            output = self._core.step(Frame(t_ns, grey))
            assert output is not None
            if output.request is not None:
                self._link.send(output.request, t_ns)
            track_ms = 1000 * (time.perf_counter() - started - self._link.waited_s)
            return FrameResult(output.frame, t_ns, track_ms, output.objects, self._link.problem)

    def run(self, events: Iterable[Frame | ImuSample]) -> Iterator[tuple[Array, FrameResult]]:
        """Track a whole source, yielding each frame with its result."""
        for event in events:
            if isinstance(event, Frame):
                yield event.pixels, self.track(event.pixels, event.t_ns)
            else:
                self._waiting.append(event)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _vector(values: Sequence[float]) -> Vector:
    if len(values) != 3:
        raise ValueError(f"an IMU reading needs x, y and z, not {len(values)} values")
    return float(values[0]), float(values[1]), float(values[2])

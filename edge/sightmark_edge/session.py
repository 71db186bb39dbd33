"""The public face of the edge: the caller's frames and samples in, objects out."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Literal, Self

from sightmark_edge import saved_state
from sightmark_edge.calibration import Calibration
from sightmark_edge.core import Core
from sightmark_edge.events import (
    MILLISECOND,
    Checkpoint,
    DeviceState,
    Event,
    Frame,
    ImuSample,
    Located,
    Memory,
    OrientationSample,
    RequestFailed,
    Vector,
)
from sightmark_edge.fusion import quaternions
from sightmark_edge.link.gating import Gatekeeper
from sightmark_edge.link.health import Health
from sightmark_edge.link.links import LiveLink, NoLink, RecordedDelayLink, ReplayLink
from sightmark_edge.link.publisher import Publisher
from sightmark_edge.link.services import Services
from sightmark_edge.models.options import Gate
from sightmark_edge.results import FrameResult, TrackedObject
from sightmark_edge.tracking.dwell import USUAL_DWELL_S
from sightmark_protocol import pictures
from sightmark_protocol.errors import ArgumentError, ServerUnavailableError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import ObjectDetails, Position, PositionLike, RecognizeReply

if TYPE_CHECKING:
    from sightmark_edge.traces.recording import Recording

ReplyDelay = float | Literal["recorded"] | None
_MAX_WAITING_SAMPLES = 200_000


class Session:
    """Tracks what some services recognise in the frames given.

    By default the source is taken to be live, and `track` never waits for a server. For a
    recording, set `reply_delay_ms`: each reply is then used that long, in the frames' own time,
    after its request, however fast the frames are fed. With no services, a trace's own replies
    are used.
    """

    def __init__(
        self,
        services: Services | None,
        *,
        calibration: Calibration | None = None,
        reply_delay_ms: ReplyDelay = None,
        smoothing: bool = True,
        dwell_s: float = USUAL_DWELL_S,
        publisher: Publisher | None = None,
        recording: "Recording | None" = None,
        gate: Gate | None = None,
    ) -> None:
        self._settings = calibration or Calibration(), bool(smoothing), float(dwell_s)
        self._core = Core(*self._settings)
        self._waiting: deque[Event] = deque(maxlen=_MAX_WAITING_SAMPLES)
        self._lock = threading.Lock()
        self._is_closed = False
        self._replies = 0
        self._services, self._publisher = services, publisher
        self.gatekeeper = Gatekeeper(gate, services) if gate and services else None
        self._link = _link(services, reply_delay_ms)
        self._digest = saved_state.digest(self._described())
        self._recorder = None
        if recording is not None:
            from sightmark_edge.traces.recorder import Recorder

            is_live = isinstance(self._link, LiveLink)
            self._recorder = Recorder(recording, self._described(), is_live)
        self._health = Health(services) if services else None

    @property
    def recording_problem(self) -> str | None:
        """Why frames are not, or were not all, recorded."""
        return self._recorder.problem if self._recorder else None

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
        return self._track(Frame(time.monotonic_ns() if t_ns is None else int(t_ns), frame))

    def feed(self, event: Event) -> FrameResult | None:
        """Take one of a source's events. A frame gives a result."""
        match event:
            case Frame():
                return self._track(event)
            case Checkpoint():
                self._resume(event)
            case RecognizeReply() | RequestFailed() if self._services is not None:
                if isinstance(self._link, RecordedDelayLink):
                    self._link.note_ended(event)
            case DeviceState():  # recorded at once, since no frame may follow
                self._waiting.append(event)
                with self._lock:
                    self._take_waiting()
                    if self._recorder is not None:
                        self._recorder.hand_over()
            case _:
                self._waiting.append(event)
        return None

    def run(self, events: Iterable[Event]) -> Iterator[tuple[Array, FrameResult]]:
        """Track a whole source, yielding each frame with its result."""
        for event in events:
            if (result := self.feed(event)) is not None:
                assert isinstance(event, Frame)
                yield event.picture(), result

    def details(self, object_id: str, timeout_s: float = 10.0) -> Future[ObjectDetails]:
        """An object's description, link, credit and thumbnail. This does not wait for them."""
        if self._services is not None:
            return self._services.details(object_id, timeout_s)
        failed = Future[ObjectDetails]()
        failed.set_exception(ServerUnavailableError("this session has no server"))
        return failed

    def predict(self, t_ns: int) -> tuple[TrackedObject, ...]:
        """The objects as they should appear at a display time, on the frames' clock."""
        with self._lock:
            self._take_waiting()
            return self._core.predict(int(t_ns))

    def checkpoint_at(self, frame: Frame) -> Checkpoint:
        """Track a frame, and return what a replay that starts with it needs."""
        with self._lock:
            self._take_waiting()
            state = saved_state.pack(saved_state.capture(self._core))
        self._track(frame)
        return Checkpoint(self._core.memory(), state, self._digest)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self.gatekeeper is not None:
                self.gatekeeper.close()
            if self._health is not None:
                self._health.close()
            if self._recorder is not None:
                self._recorder.close()

    def _track(self, given: Frame) -> FrameResult:
        started = time.perf_counter()
        t_ns, link, recorder = given.t_ns, self._link, self._recorder
        is_sent = given.is_sent if self._services is None else None
        pictures.channels_of(given.pixels)
        pixels = given.pixels if recorder is None else pictures.grey_copy(given.pixels)
        frame = Frame(t_ns, pixels, given.encoded, given.skipped, is_sent=is_sent)
        with self._lock:
            self._take_waiting()
            for outcome in link.outcomes(t_ns):
                self._step(outcome)
            state = None
            if recorder is not None and recorder.wants_checkpoint(t_ns, self._core.kept_frames):
                state = saved_state.capture(self._core)
            output = self._core.step(frame)
            assert output is not None
            if output.request is not None:
                ask = self.gatekeeper.asker(given, output.objects) if self.gatekeeper else None
                link.send(output.request, t_ns, ask)
            if isinstance(link, RecordedDelayLink) and given.is_sent:
                link.note_sent(output.frame, t_ns)
            elif isinstance(link, NoLink) and given.noted:
                link.problem = given.noted.get("server_problem")
            track_ms = 1000 * (time.perf_counter() - started - link.waited_s)
            result = FrameResult(
                output.frame, t_ns, track_ms, output.objects, link.problem, output.imu,
                output.world_from_cam, len(output.request.jpeg) if output.request else 0,
                self._replies, output.selected,
            )  # fmt: skip
            if self._health is not None:
                self._health.note_frame(output.imu.state)
            if self._publisher is not None:
                self._publisher.publish(result)
            if recorder is not None:
                if state is not None:
                    recorder.note_checkpoint(self._core.memory(), state, self._digest)
                recorder.hand_over(frame, result)
            return result

    def _resume(self, checkpoint: Checkpoint) -> None:
        """A trace starts in the middle of its run, or has a gap."""
        memory = checkpoint.memory
        with self._lock:
            self._take_waiting()
            if self._services is not None:  # its objects are those of another catalogue
                self._core = Core(
                    *self._settings, Memory(memory.frame, memory.position, memory.learnt)
                )
            elif checkpoint.code == self._digest:
                self._core = saved_state.restore(checkpoint.state)
            else:
                self._core = Core(*self._settings, memory)
            if isinstance(self._link, RecordedDelayLink):
                self._link.note_gap()
            if self._recorder is not None:
                self._recorder.note_gap()

    def _described(self) -> dict[str, Any]:
        calibration, smoothing, dwell_s = self._settings
        return {"calibration": calibration.as_json(), "smoothing": smoothing, "dwell_s": dwell_s}

    def _take_waiting(self) -> None:
        if self._is_closed:
            raise ArgumentError("this session is closed")
        for _ in range(len(self._waiting)):
            self._step(self._waiting.popleft())

    def _step(self, event: Event) -> None:
        self._core.step(event)
        self._replies += isinstance(event, RecognizeReply)
        if self._recorder is not None:
            self._recorder.note(event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _link(services: Services | None, delay_ms: ReplyDelay) -> LiveLink | ReplayLink | NoLink:
    if services is None:
        return NoLink()
    if delay_ms is None:
        return LiveLink(services)
    if delay_ms == "recorded":
        return RecordedDelayLink(services)
    return ReplayLink(services, round(delay_ms * MILLISECOND))


def _vector(values: Sequence[float]) -> Vector:
    if len(values) != 3:
        raise ArgumentError(f"an IMU reading needs x, y and z, not {len(values)} values")
    return float(values[0]), float(values[1]), float(values[2])

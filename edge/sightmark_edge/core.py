"""The edge as a step function over one ordered stream of events.

It opens no socket or device and reads no clock, so the same events always give the same results.
"""

import dataclasses
from dataclasses import dataclass

from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import (
    MILLISECOND,
    SECOND,
    CatalogueChanged,
    Event,
    Frame,
    ImuSample,
    Located,
    Memory,
    OrientationSample,
    Quaternion,
    RequestFailed,
    Shed,
)
from sightmark_edge.fusion.imu import Imu
from sightmark_edge.results import ImuStatus, TrackedObject
from sightmark_edge.tracking import apparent_turn
from sightmark_edge.tracking.dwell import USUAL_DWELL_S, Dwell
from sightmark_edge.tracking.glimpse import Glimpse
from sightmark_edge.tracking.lens import Exposure, Lens
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.requests import Requests
from sightmark_edge.tracking.tracks import Tracks
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.messages import Position, RecognizeReply, RecognizeRequest

_USUAL_FRAME_NS = 33 * MILLISECOND


@dataclass(frozen=True)
class Output:
    frame: int
    objects: tuple[TrackedObject, ...]
    request: RecognizeRequest | None  # must come back as a reply or as `RequestFailed`
    imu: ImuStatus
    world_from_cam: Quaternion | None
    selected: int | None


class Core:
    def __init__(
        self,
        calibration: Calibration,
        smoothing: bool = True,
        dwell_s: float = USUAL_DWELL_S,
        memory: Memory | None = None,
    ) -> None:
        """With `memory`, the first frame must be the one that it was taken at."""
        self._calibration = calibration
        self._start = memory or Memory(0)
        self._dwell = Dwell(dwell_s, self._start.selected)
        self._shed = self._start.shed
        self._imu = Imu(calibration, self._start.learnt)
        self._tracks = Tracks(smoothing)
        self._requests = Requests()
        self._position: Position | None = self._start.position
        self._latest: Moment | None = None
        self._first_size: Size | None = calibration.size
        self._focal_gain = 1.0  # as the current lens has it

    @property
    def kept_frames(self) -> int:
        """Held for the requests in flight; they make up most of a saved state."""
        return self._requests.kept_frames

    def memory(self) -> Memory:
        """As of the latest frame."""
        assert self._latest is not None
        tracked = self._tracks.memory(self._latest)
        return dataclasses.replace(
            tracked, position=self._position, learnt=self._imu.learnt, selected=self._dwell.selected
        )

    def step(self, event: Event) -> Output | None:
        """Take one event. A frame gives an output; other events give None."""
        match event:
            case ImuSample():
                self._imu.add(event)
            case Frame():
                return self._on_frame(event)
            case OrientationSample():
                self._imu.add_orientation(event)
            case Located():
                self._position = event.position
            case RecognizeReply() if self._latest is not None:
                self._tracks.forget(event.removed)
                if (asked := self._requests.answered(event.request_id, self._latest)) is not None:
                    self._tracks.absorb(event.objects, asked.moments, asked.places)
                else:  # later replies may count on its templates
                    for about in event.objects:
                        self._tracks.template(about.template_key, about.template)
            case RequestFailed(is_declined=True):
                self._requests.declined(event.request_id)
            case RequestFailed() if self._latest is not None:
                self._requests.failed(event.request_id, self._latest)
            case CatalogueChanged():
                self._requests.ask_again()
            case Shed():
                self._shed = event.level
        return None

    def predict(self, t_ns: int) -> tuple[TrackedObject, ...]:
        """The objects as they should appear at a time after the latest frame. Changes nothing."""
        now = self._latest
        if now is None:
            return ()
        t_ns = max(t_ns, now.t_ns + 1)
        later = dataclasses.replace(now, t_ns=t_ns, rotation=self._imu.peek(t_ns))
        return self._tracks.predict(now, later)

    def _on_frame(self, frame: Frame) -> Output:
        previous, now = self._latest, self._moment(frame)
        self._latest = now
        before = self._tracks.places(flat_only=True)
        if previous is None:
            self._tracks.recall(self._start, now)
            self._start = Memory(0)
        else:
            is_reframed = previous.picture.size != now.picture.size
            if is_reframed:
                self._reframe(previous.picture.size, now.picture.size)
            self._tracks.follow(previous, now)
            if now.rotation.run == previous.rotation.run and not is_reframed:
                self._calibrate(previous, now, before)
        places = self._tracks.places()
        request = self._requests.consider(now, self._tracks, places, self._position, frame.is_sent)
        now.picture.let_go()
        objects = self._tracks.report(now)
        if self._imu.status.is_calibrated and now.number % 5 == 0:
            posed = next((found for found in objects if found.pose and found.track in places), None)
            if posed and posed.pose:
                self._imu.observe_pose(posed.track, now.t_ns, posed.pose.rotation_wxyz)
        selected = self._dwell.update(objects, now)
        return Output(
            now.number, objects, request, self._imu.status, self._imu.world_from_cam, selected
        )

    def _reframe(self, old: Size, new: Size) -> None:
        self._tracks.reframe(geometry.resizing(old, new))
        self._requests.abandon()
        if (old[0] > old[1]) != (new[0] > new[1]):
            self._imu.frames_turned()

    def _calibrate(self, previous: Moment, now: Moment, before: dict[int, Array]) -> None:
        after = self._tracks.places(flat_only=True)
        number = next((number for number in after if number in before), None)
        turn = None
        if number is None:
            if self._imu.wants_scene_motion and not now.shed:
                turn = apparent_turn.of_scene(previous, now)
        elif self._imu.wants_object_motion:
            turn = apparent_turn.of_object(before[number], after[number], now.lens)
        if turn is None:
            return
        axes, gain = self._imu.status.cam_from_imu, self._focal_gain
        # The fit's focal gain is against the first guess, whatever the lens has become since.
        self._imu.observe(previous.t_ns, now.t_ns, (turn[0] * gain, turn[1] * gain, turn[2]))
        if self._imu.status.cam_from_imu != axes:
            self._tracks.gyro_changed()

    def _moment(self, frame: Frame) -> Moment:
        previous, size = self._latest, geometry.size_of(frame.pixels)
        lens, rotation = self._lens(size), self._imu.advance(frame.t_ns)
        readout_turn = None
        if self._calibration.readout_ns and rotation.rate is not None and self._imu.has_axes:
            readout_turn = (
                self._imu.cam_from_imu @ rotation.rate * (self._calibration.readout_ns / SECOND)
            )
        is_ideal = lens.is_ideal and readout_turn is None
        # A reply may place a new object anywhere in the frames since its request.
        is_all_needed = previous is None or previous.picture.size != size or self.kept_frames
        around = None if is_all_needed else self._tracks.in_sight
        picture = Glimpse(frame.pixels, None if is_ideal else Exposure(lens, readout_turn), around)
        if previous is None:
            return Moment(self._start.frame, frame.t_ns, 0, picture, lens, rotation, self._shed)
        span_ns = frame.t_ns - previous.t_ns
        elapsed_ns = previous.elapsed_ns + (span_ns if span_ns > 0 else _USUAL_FRAME_NS)
        return Moment(
            previous.number + 1, frame.t_ns, elapsed_ns, picture, lens, rotation, self._shed
        )

    def _lens(self, size: Size) -> Lens:
        previous, gain = self._latest, self._imu.focal_gain
        if previous is not None and previous.lens.size == size and gain == self._focal_gain:
            return previous.lens
        self._first_size, self._focal_gain = self._first_size or size, gain
        given = self._calibration.intrinsics
        return Lens(
            given.for_size(self._first_size, size) if given else Intrinsics.usual(size, gain), size
        )

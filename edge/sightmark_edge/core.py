"""The edge as a step function over one ordered stream of events.

It opens no socket or device and reads no clock, so the same events always give the same results.
"""

from dataclasses import dataclass

import numpy as np

from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import MILLISECOND, Event, Frame, ImuSample, RequestFailed
from sightmark_edge.fusion.gyro import Gyro
from sightmark_edge.results import TrackedObject
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.request_policy import RequestPolicy
from sightmark_edge.tracking.tracks import Tracks
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position, RecognizeReply, RecognizeRequest
from sightmark_protocol.pictures import Pyramid

MAX_IN_FLIGHT = 2
_REQUEST_PIXELS = 960 * 540
_REQUEST_QUALITY = 80
_MAX_KEPT_FRAMES = 16  # for each request in flight
_USUAL_FRAME_NS = 33 * MILLISECOND


@dataclass(frozen=True)
class Output:
    frame: int
    objects: tuple[TrackedObject, ...]
    request: RecognizeRequest | None  # must come back as a reply or as `RequestFailed`


@dataclass
class _Pending:
    moments: list[Moment]  # the frame that was sent, and a selection of those since
    places: dict[int, Array]  # of the tracked objects in the frame that was sent
    stride: int = 1

    def keep(self, moment: Moment) -> None:
        if (moment.number - self.moments[0].number) % self.stride == 0:
            self.moments.append(moment)
        if len(self.moments) > _MAX_KEPT_FRAMES:
            self.moments, self.stride = self.moments[::2], 2 * self.stride


class Core:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._gyro = Gyro(calibration)
        self._tracks = Tracks()
        self._policy = RequestPolicy()
        self._pending: dict[int, _Pending] = {}
        self._position: Position | None = None
        self._latest: Moment | None = None
        self._latest_t_ns = 0

    def step(self, event: Event) -> Output | None:
        """Take one event. A frame gives an output; other events give None."""
        match event:
            case ImuSample():
                self._gyro.add(event)
            case Frame():
                return self._on_frame(event)
            case Position():
                self._position = event
            case RecognizeReply():
                self._on_reply(event)
            case RequestFailed():
                self._pending.pop(event.request_id, None)
                self._policy.forget_view()
        return None

    def _on_frame(self, frame: Frame) -> Output:
        previous, now = self._latest, self._moment(frame)
        self._latest, self._latest_t_ns = now, frame.t_ns
        if previous is not None and previous.picture.size == now.picture.size:
            self._tracks.follow(previous, now)
        else:
            self._tracks.clear()
            self._pending.clear()
            self._policy.forget_view()
        for pending in self._pending.values():
            pending.keep(now)
        return Output(now.number, self._tracks.report(now), self._request(now))

    def _moment(self, frame: Frame) -> Moment:
        picture, previous = Pyramid(frame.pixels), self._latest
        if previous is None or previous.picture.size != picture.size:
            matrix = (self._calibration.intrinsics or Intrinsics.usual(picture.size)).matrix()
            lens = matrix, geometry.invert(matrix)
        else:
            lens = previous.pixel_from_cam, previous.cam_from_pixel
        if previous is None:
            return Moment(0, 0, picture, *lens, np.eye(3), 0)
        span_ns = frame.t_ns - self._latest_t_ns
        turn = self._gyro.end_from_start(self._latest_t_ns, frame.t_ns)
        return Moment(
            previous.number + 1,
            previous.elapsed_ns + (span_ns if span_ns > 0 else _USUAL_FRAME_NS),
            picture,
            *lens,
            previous.cam_from_world if turn is None else turn @ previous.cam_from_world,
            previous.gyro_run + (turn is None),
        )

    def _request(self, now: Moment) -> RecognizeRequest | None:
        if len(self._pending) >= MAX_IN_FLIGHT or not self._policy.wants(
            now, self._tracks.is_steady
        ):
            return None
        self._pending[now.number] = _Pending([now], self._tracks.places())
        jpeg, scale = pictures.pack_for_request(
            now.picture.grey, now.picture.size, _REQUEST_PIXELS, _REQUEST_QUALITY
        )
        return RecognizeRequest(
            request_id=now.number,
            jpeg=jpeg,
            frame_id=now.number,
            scale=scale,
            position=self._position,
            want_templates=True,
            known_templates=self._tracks.known_templates,
        )

    def _on_reply(self, reply: RecognizeReply) -> None:
        pending = self._pending.pop(reply.request_id, None)
        if pending is None or self._latest is None:
            return
        moments = pending.moments
        if moments[-1] is not self._latest:
            moments.append(self._latest)
        for about in reply.objects:
            self._tracks.absorb(about, moments, pending.places)

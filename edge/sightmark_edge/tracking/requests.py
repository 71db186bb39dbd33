"""The requests in flight, with the frames needed to carry their replies forward."""

from dataclasses import dataclass

from sightmark_edge.events import SECOND
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.request_policy import RequestPolicy
from sightmark_edge.tracking.request_size import STEPS, RequestSize
from sightmark_edge.tracking.tracks import Tracks
from sightmark_protocol import pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Position, RecognizeRequest

MAX_IN_FLIGHT = 2
_MAX_KEPT_FRAMES = 16  # for each request


@dataclass
class Asked:
    moments: list[Moment]  # the frame that was sent, and a selection of those since
    places: dict[int, Array]  # of the tracked objects in the frame that was sent
    size_step: int
    stride: int = 1

    def keep(self, moment: Moment) -> None:
        if (moment.number - self.moments[0].number) % self.stride == 0:
            self.moments.append(moment)
        if len(self.moments) > _MAX_KEPT_FRAMES:
            self.moments, self.stride = self.moments[::2], 2 * self.stride


class Requests:
    def __init__(self) -> None:
        self._policy = RequestPolicy()
        self._size = RequestSize()
        self._in_flight: dict[int, Asked] = {}

    @property
    def kept_frames(self) -> int:
        return sum(len(asked.moments) for asked in self._in_flight.values())

    def consider(
        self,
        now: Moment,
        tracks: Tracks,
        places: dict[int, Array],
        position: Position | None,
        is_sent: bool | None,
    ) -> RecognizeRequest | None:
        """Call for every frame. Returns a request if this one should be sent."""
        for asked in self._in_flight.values():
            asked.keep(now)
        has_room = len(self._in_flight) < MAX_IN_FLIGHT
        is_wanted = has_room and self._policy.wants(now, places, tracks.need_server)
        if not (is_wanted if is_sent is None else is_sent):
            return None
        step = self._size.step(now.elapsed_ns)
        self._in_flight[now.number] = Asked([now], places, step)
        frame, (pixels, quality) = now.picture.size, STEPS[step]
        size = pictures.size_within(frame, pixels)
        jpeg, scale = pictures.pack_for_request(now.picture.grey, frame, size, quality)
        return RecognizeRequest(
            request_id=now.number,
            jpeg=jpeg,
            frame_id=now.number,
            scale=scale,
            position=position,
            want_templates=True,
            known_templates=tracks.known_templates,
            tracked=tracks.ids,
        )

    def answered(self, request_id: int, latest: Moment) -> Asked | None:
        asked = self._in_flight.pop(request_id, None)
        if asked is not None:
            self._size.observe(
                asked.size_step, latest.elapsed_ns - asked.moments[0].elapsed_ns, latest.elapsed_ns
            )
            if asked.moments[-1] is not latest:
                asked.moments.append(latest)
        return asked

    def failed(self, request_id: int, latest: Moment) -> None:
        self._policy.forget_view()
        asked = self._in_flight.pop(request_id, None)
        # A quick failure is a refusal, which says nothing about the link's speed.
        if asked and (wait_ns := latest.elapsed_ns - asked.moments[0].elapsed_ns) > SECOND:
            self._size.observe(
                asked.size_step, 2 ** (len(STEPS) - asked.size_step) * wait_ns, latest.elapsed_ns
            )

    def declined(self, request_id: int) -> None:
        self._in_flight.pop(request_id, None)

    def ask_again(self) -> None:
        self._policy.forget_view()

    def abandon(self) -> None:
        self._in_flight.clear()
        self._policy.forget_view()

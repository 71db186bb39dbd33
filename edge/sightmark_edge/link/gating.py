"""Showing each request to a model first, in a thread of its own: drop it, crop it, or send it."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from sightmark_edge.events import SECOND, Frame
from sightmark_edge.link.services import Merged, Services
from sightmark_edge.models.detector import Detector
from sightmark_edge.models.options import Gate
from sightmark_edge.results import TrackedObject
from sightmark_protocol import geometry, pictures
from sightmark_protocol.errors import DeclinedError, ModelError, SightmarkError
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import RecognizeRequest

_MARGIN = 0.25  # of a box, on each side
_LEAST_SIDE = 1 / 3  # of the frame's height: a detector may see just a face on a poster
_WORTH_CROPPING = 0.6  # of the frame
_QUALITY = 80


class Gatekeeper:
    def __init__(self, gate: Gate, services: Services) -> None:
        self._detector, self._services = Detector(gate), services
        self._anyway_ns = gate.anyway_s * SECOND
        self._whole_ns: int | None = None
        self._thread = ThreadPoolExecutor(1, "sightmark-gate")
        self.offered = self.sent = self.sent_bytes = 0

    def asker(
        self, given: Frame, objects: Sequence[TrackedObject]
    ) -> Callable[[RecognizeRequest, float], Future[Merged]]:
        """In place of `Services.recognize`, for a request made of this frame."""
        # The caller may reuse its array.
        frame = given if given.colour else dataclasses.replace(given, pixels=given.pixels.copy())
        grey = pictures.grey_copy(given.pixels)

        def ask(request: RecognizeRequest, timeout_s: float) -> Future[Merged]:
            result = Future[Merged]()
            result.set_running_or_notify_cancel()

            def work() -> None:
                try:
                    chosen = self._chosen(request, frame, grey, objects)
                    self._services.recognize(chosen, timeout_s, result)
                except SightmarkError as error:
                    result.set_exception(error)
                except Exception as error:
                    result.set_exception(ModelError.of("the gate", "its model failed", error))

            self._thread.submit(work)
            return result

        return ask

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _chosen(
        self, request: RecognizeRequest, frame: Frame, grey: Array, objects: Sequence[TrackedObject]
    ) -> RecognizeRequest:
        self.offered += 1
        if self._whole_ns is None or not 0 <= frame.t_ns - self._whole_ns < self._anyway_ns:
            self._whole_ns = frame.t_ns
        else:
            request = _cropped(request, grey, self._region(frame, objects))
        self.sent += 1
        self.sent_bytes += len(request.jpeg)
        return request

    def _region(self, frame: Frame, objects: Sequence[TrackedObject]) -> Array:
        """It includes what is tracked, since a reply that lacks an object casts doubt on it."""
        size = geometry.size_of(frame.pixels)
        seen = [np.array(o.corners) for o in objects if o.corners and o.state == "visual"]
        held = [np.append(each.min(axis=0), each.max(axis=0)) for each in seen]
        boxes = np.vstack([self._detector.boxes(frame.picture()), *held])
        if not len(boxes):
            raise DeclinedError
        low, high = np.hsplit(boxes, 2)
        reach = np.maximum((high - low) * (0.5 + _MARGIN), _LEAST_SIDE * min(size) / 2)
        centres = ((low + high) / 2).clip(0, size)
        ends = [(centres - reach).min(axis=0), (centres + reach).max(axis=0)]
        return np.clip(ends, 0, size).round().astype(int).ravel()


def _cropped(request: RecognizeRequest, grey: Array, region: Array) -> RecognizeRequest:
    """At full resolution, unless that has more pixels than the whole frame was given."""
    left, top, right, bottom = region.tolist()
    part = grey[top:bottom, left:right]
    if part.size > _WORTH_CROPPING * grey.size:
        return request
    pixels = round(grey.size * request.scale[0] * request.scale[1])
    size = geometry.size_of(part)
    jpeg, scale = pictures.pack_for_request(
        part, size, pictures.size_within(size, pixels), _QUALITY
    )
    return dataclasses.replace(request, jpeg=jpeg, scale=scale, crop_origin=(left, top))

"""Which frames are worth sending to the server."""

import cv2

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.tracking.moment import Moment
from sightmark_protocol.geometry import Array

_LOOK_EVERY_NS = 100 * MILLISECOND
_STEADY_EVERY_NS = 400 * MILLISECOND
_UNCHANGED_EVERY_NS = 2 * SECOND  # the catalogue may have changed even if the view has not
_MAX_WAIT_FOR_SHARP_NS = 500 * MILLISECOND
_THUMBNAIL = (20, 15)
_MIN_CHANGE = 12  # grey levels, in any cell of the thumbnail
_MIN_SHARPNESS = 0.5  # of the recent best


class RequestPolicy:
    def __init__(self) -> None:
        self._sent_ns = self._looked_ns = -_UNCHANGED_EVERY_NS
        self._sent_view: Array | None = None
        self._best_sharpness = 0.0

    def wants(self, now: Moment, is_steady: bool) -> bool:
        """Whether to send this frame. If so, it counts as sent."""
        waited_ns = now.elapsed_ns - self._sent_ns
        if now.elapsed_ns - self._looked_ns < _LOOK_EVERY_NS:
            return False
        if is_steady and waited_ns < _STEADY_EVERY_NS:
            return False
        self._looked_ns = now.elapsed_ns
        small, _ = now.picture.level_for(max(now.picture.size) / 320)
        view = cv2.resize(small, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        is_new = (
            self._sent_view is None or cv2.norm(view, self._sent_view, cv2.NORM_INF) > _MIN_CHANGE
        )
        if not is_new and waited_ns < _UNCHANGED_EVERY_NS:
            return False
        sharpness = cv2.norm(cv2.Laplacian(small, cv2.CV_16S), cv2.NORM_L2)
        self._best_sharpness = max(sharpness, 0.9 * self._best_sharpness)
        if sharpness < _MIN_SHARPNESS * self._best_sharpness and waited_ns < _MAX_WAIT_FOR_SHARP_NS:
            return False
        self._sent_ns, self._sent_view = now.elapsed_ns, view
        return True

    def forget_view(self) -> None:
        """The server never saw the last view, so the same one is worth sending again."""
        self._sent_view = None

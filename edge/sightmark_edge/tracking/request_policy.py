"""Which frames are worth sending to the server: sharp ones that show something new."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.tracking.moment import Moment
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_LOOK_EVERY_NS = 95 * MILLISECOND
_HOLDING_EVERY_NS = 190 * MILLISECOND
_SLIPPING_EVERY_NS = 300 * MILLISECOND
_UNCHANGED_EVERY_NS = 3 * SECOND  # the catalogue may have changed even if the view has not
_LEAST_WAIT_NS = (0, 400 * MILLISECOND, SECOND)  # by how much work is shed
_MAX_WAIT_FOR_SHARP_NS = 300 * MILLISECOND
_MIN_SHARPNESS = 0.5  # of the recent best
_THUMBNAIL_SIDE = 80
_MIN_CHANGE = 10  # grey levels
_CHANGED_SHARE = 0.012  # of the frame
_CHANGED_ON_OBJECT = 0.008  # of a tracked object: it may have been swapped for a look-alike
_UNSEEN_SHARE = 0.12


@dataclass(frozen=True)
class _View:
    thumbnail: Array
    thumbnail_from_frame: Array
    places: Mapping[int, Array]


class RequestPolicy:
    def __init__(self) -> None:
        self._sent_ns = self._looked_ns = -_UNCHANGED_EVERY_NS
        self._sent: _View | None = None
        self._wanted_since_ns: int | None = None
        self._best_sharpness = 0.0

    def wants(self, now: Moment, places: Mapping[int, Array], is_slipping: bool) -> bool:
        """Whether to send this frame. If so, it counts as sent."""
        waited_ns = now.elapsed_ns - self._sent_ns
        if now.elapsed_ns - self._looked_ns < (_HOLDING_EVERY_NS if places else _LOOK_EVERY_NS):
            return False
        if waited_ns < _LEAST_WAIT_NS[now.shed]:
            return False
        self._looked_ns = now.elapsed_ns
        thumbnail, thumbnail_from_frame = now.picture.level_for(
            max(now.picture.size) / _THUMBNAIL_SIDE
        )
        view = _View(cv2.GaussianBlur(thumbnail, (5, 5), 1.0), thumbnail_from_frame, places)
        is_due = waited_ns >= (_SLIPPING_EVERY_NS if is_slipping else _UNCHANGED_EVERY_NS)
        if not (is_due or self._sent is None or _is_new(self._sent, view)):
            return False

        if self._wanted_since_ns is None:
            self._wanted_since_ns = now.elapsed_ns
        small, _ = now.picture.level_for(max(now.picture.size) / 320)
        sharpness = cv2.norm(cv2.Laplacian(small, cv2.CV_16S), cv2.NORM_L2)
        self._best_sharpness = max(sharpness, 0.9 * self._best_sharpness)
        is_patient = now.elapsed_ns - self._wanted_since_ns < _MAX_WAIT_FOR_SHARP_NS
        if is_patient and sharpness < _MIN_SHARPNESS * self._best_sharpness:
            return False
        self._sent_ns, self._sent, self._wanted_since_ns = now.elapsed_ns, view, None
        return True

    def forget_view(self) -> None:
        """The server never saw the last view, so the same one is worth sending again."""
        self._sent = None


def _is_new(old: _View, new: _View) -> bool:
    """Compare after undoing a tracked object's motion, so that a hand's shaking is not news."""
    size = geometry.size_of(new.thumbnail)
    if old.thumbnail.shape != new.thumbnail.shape:
        return True
    old_from_new = np.eye(3)
    common = [number for number in new.places if number in old.places]
    if common:
        then, now = (view.thumbnail_from_frame @ view.places[common[0]] for view in (old, new))
        old_from_new = then @ geometry.invert(now)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(
        old.thumbnail, old_from_new, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    shown = cv2.warpPerspective(np.ones_like(old.thumbnail), old_from_new, size, flags=flags)
    if cv2.countNonZero(shown) < (1 - _UNSEEN_SHARE) * shown.size:
        return True

    gain = cv2.mean(new.thumbnail, shown)[0] / max(cv2.mean(expected, shown)[0], 1)
    expected = cv2.convertScaleAbs(expected, alpha=gain)
    # Anything within the range of its neighbours is put down to parallax and resampling.
    excess = cv2.max(
        cv2.subtract(new.thumbnail, cv2.dilate(expected, None)),
        cv2.subtract(cv2.erode(expected, None), new.thumbnail),
    )
    changed = cv2.bitwise_and(cv2.threshold(excess, _MIN_CHANGE, 1, cv2.THRESH_BINARY)[1], shown)
    count = cv2.countNonZero(changed)
    if count < 2 or count > _CHANGED_SHARE * changed.size:
        return count >= 2
    spots = cv2.findNonZero(changed).reshape(-1, 2)
    outlines = (
        geometry.outline(new.thumbnail_from_frame @ new.places[number]) for number in common[:1]
    )
    return any(
        geometry.inside(outline, spots).sum() > _CHANGED_ON_OBJECT * geometry.area(outline)
        for outline in outlines
    )

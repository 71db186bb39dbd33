"""Choosing the object that the user keeps in the middle of the view."""

from collections.abc import Sequence

from sightmark_edge.events import SECOND
from sightmark_edge.results import TrackedObject
from sightmark_edge.tracking.moment import Moment
from sightmark_protocol.errors import ArgumentError

USUAL_DWELL_S = 1.0
_REACH = 0.1  # of the frame's width: a head does not aim exactly
_GLANCE_NS = SECOND // 2  # looking away for less changes nothing


class Dwell:
    def __init__(self, dwell_s: float, selected: int | None) -> None:
        if not 0 <= dwell_s <= 3600:
            raise ArgumentError("dwell_s must lie between 0 and 3600")
        self._dwell_ns = round(dwell_s * SECOND)
        self.selected = self._candidate = selected
        self._since_ns = self._seen_ns = 0

    def update(self, objects: Sequence[TrackedObject], now: Moment) -> int | None:
        aimed = _aimed_at(objects, now)
        if aimed == self._candidate:
            self._seen_ns = now.elapsed_ns
        elif self._candidate is None or now.elapsed_ns - self._seen_ns > _GLANCE_NS:
            self._candidate, self.selected = aimed, None
            self._since_ns = self._seen_ns = now.elapsed_ns
        if self._seen_ns - self._since_ns >= self._dwell_ns:
            self.selected = self._candidate
        is_there = any(found.track == self.selected for found in objects)
        return self.selected if is_there else None


def _aimed_at(objects: Sequence[TrackedObject], now: Moment) -> int | None:
    """The one whose box is nearest to the centre; of several around it, the narrowest."""
    width, height = now.picture.size
    near = []
    for found in objects:
        if found.corners is not None and found.state != "offscreen":
            xs, ys = zip(*found.corners, strict=True)
            x, y = width / 2, height / 2
            distance = max(min(xs) - x, x - max(xs), min(ys) - y, y - max(ys), 0)
            if distance < _REACH * width:
                near.append((distance, max(xs) - min(xs), found.track))
    return min(near)[2] if near else None

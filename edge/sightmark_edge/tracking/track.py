"""One physical object, followed from frame to frame."""

import enum
import math

import cv2
import numpy as np

from sightmark_edge.events import MILLISECOND, SECOND
from sightmark_edge.results import State, TrackedObject
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.motion import Motion
from sightmark_protocol import geometry
from sightmark_protocol.alignment import Alignment, Anchor
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import RecognizedObject

_KEYFRAME_SIDE = 280
_INCREMENTAL_SIDE = 160
_GOOD_SHARE = 0.6
_MIN_SHARE = 0.3
_MIN_MATCHED = 10
_MAX_UNCONFIRMED_NS = 450 * MILLISECOND  # past this, a label in view may be on something else
_MEMORY_NS = 10 * SECOND
_LOST_SEARCH_EVERY = 4  # frames
_CENTRE = np.array([0.5, 0.5, 1.0])


class Mode(enum.Enum):
    DIRECT = enum.auto()  # aligned with an anchor, so without drift
    INCREMENTAL = enum.auto()  # aligned with the previous frame
    INERTIAL = enum.auto()
    OFFSCREEN = enum.auto()
    LOST = enum.auto()  # not reported, but remembered so that it can keep its number


_STATES: dict[Mode, State] = {
    Mode.DIRECT: "visual",
    Mode.INCREMENTAL: "visual",
    Mode.INERTIAL: "inertial",
    Mode.OFFSCREEN: "offscreen",
}


class Track:
    def __init__(self, about: RecognizedObject, seen_in: Moment, template: Anchor | None) -> None:
        self.number = 0
        self.frame_from_object = geometry.from_outline(about.corners)
        self.mode = Mode.DIRECT
        self.share = 1.0  # of the anchor's visible patches that matched
        self._motion = Motion()
        self._confirmed_ns = seen_in.elapsed_ns
        self._unconfirmed_in_view_ns = 0
        self.anchor_at(about, seen_in, self.frame_from_object, template)

    @property
    def is_seen(self) -> bool:
        return self.mode in (Mode.DIRECT, Mode.INCREMENTAL)

    @property
    def needs_server(self) -> bool:
        return self.mode is not Mode.OFFSCREEN and self.share < _GOOD_SHARE

    def is_forgotten(self, now: Moment) -> bool:
        return now.elapsed_ns - self._confirmed_ns > _MEMORY_NS

    def anchor_at(
        self,
        about: RecognizedObject,
        seen_in: Moment,
        frame_from_object: Array,
        template: Anchor | None,
    ) -> None:
        """Take a frame in which the server recognised the object as the keyframe."""
        self.about = about
        keyframe = Anchor.from_frame(seen_in.picture, frame_from_object, _KEYFRAME_SIDE)
        self._anchors = [anchor for anchor in (template, keyframe) if anchor is not None]

    def follow(self, previous: Moment, now: Moment) -> None:
        span_ns = now.elapsed_ns - previous.elapsed_ns
        turned = now.turned_from(previous)
        before, was_seen = self.frame_from_object, self.is_seen
        guess = self._motion.predict(before, turned, span_ns)

        found = self._direct(now, guess) if was_seen else None
        if found is not None:
            self._confirm(found, now)
        elif not _is_in_view(guess, now):
            self._coast(before, turned, Mode.OFFSCREEN)
        else:
            self._recover(previous, now, guess, turned)

        if was_seen and self.is_seen:
            self._motion.observe(before, self.frame_from_object, turned, span_ns)
        else:
            self._motion.forget_drift()

    def report(self, now: Moment) -> TrackedObject | None:
        if self.mode is Mode.LOST:
            return None
        place = self.frame_from_object
        has_outline = self.is_seen or geometry.is_in_front(place)
        x, y, z = (now.cam_from_pixel @ place @ _CENTRE).tolist()
        length = math.hypot(x, y, z)
        return TrackedObject(
            track=self.number,
            id=self.about.id,
            title=self.about.title,
            state=_STATES[self.mode],
            corners=geometry.as_corners(geometry.outline(place)) if has_outline else None,
            bearing=(x / length, y / length, z / length),
        )

    def _recover(self, previous: Moment, now: Moment, guess: Array, turned: Array | None) -> None:
        """The prediction was not close enough, or the object is blurred, covered or gone."""
        before = self.frame_from_object
        self._unconfirmed_in_view_ns += now.elapsed_ns - previous.elapsed_ns
        is_fresh = self._unconfirmed_in_view_ns <= _MAX_UNCONFIRMED_NS
        searches = is_fresh or now.number % _LOST_SEARCH_EVERY == 0
        found = self._search(now, guess) if searches else None
        followed = None
        if found is None and self.is_seen:
            followed = _incremental(previous, now, before, guess)
            if followed is not None:
                found = self._direct(now, followed)
        if found is not None:
            self._confirm(found, now)
        elif followed is not None and is_fresh:
            self.frame_from_object, self.mode, self.share = followed, Mode.INCREMENTAL, 0.0
        else:
            self._coast(before, turned, Mode.INERTIAL if is_fresh else Mode.LOST)

    def _direct(self, now: Moment, guess: Array) -> Alignment | None:
        best = None
        for anchor in self._anchors:
            found = anchor.refine(now.picture, guess)
            if (
                found is not None
                and _is_sound(found)
                and (best is None or found.share > best.share)
            ):
                best, best_anchor = found, anchor
                if found.share >= _GOOD_SHARE:
                    break
        if best is not None and best_anchor is not self._anchors[0]:
            self._anchors.reverse()
        return best

    def _search(self, now: Moment, guess: Array) -> Alignment | None:
        for anchor in self._anchors:
            closer = anchor.search(now.picture, guess)
            if closer is not None and (found := self._direct(now, closer)) is not None:
                return found
        return None

    def _confirm(self, found: Alignment, now: Moment) -> None:
        place = found.frame_from_object
        self.frame_from_object = place / np.cbrt(cv2.determinant(place))
        self.mode, self.share = Mode.DIRECT, found.share
        self._confirmed_ns, self._unconfirmed_in_view_ns = now.elapsed_ns, 0

    def _coast(self, before: Array, turned: Array | None, mode: Mode) -> None:
        self.share = 0.0
        if turned is not None and self._motion.trusts_gyro:
            self.frame_from_object = turned @ before
            if self.mode is not Mode.LOST:
                self.mode = mode
        else:
            self.mode = Mode.LOST


def _is_sound(found: Alignment) -> bool:
    return found.matched >= _MIN_MATCHED and found.share >= _MIN_SHARE


def _is_in_view(frame_from_object: Array, now: Moment) -> bool:
    if not geometry.is_in_front(frame_from_object):
        return False
    frame = geometry.picture_outline(now.picture.size)
    return geometry.overlap(geometry.outline(frame_from_object), frame) > 0.05


def _incremental(previous: Moment, now: Moment, before: Array, guess: Array) -> Array | None:
    anchor = Anchor.from_frame(previous.picture, before, _INCREMENTAL_SIDE)
    if anchor is None or (closer := anchor.search(now.picture, guess)) is None:
        return None
    found = anchor.refine(now.picture, closer)
    return found.frame_from_object if found is not None and _is_sound(found) else None

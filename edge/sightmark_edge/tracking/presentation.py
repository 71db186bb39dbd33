"""From a track to what callers see: smoothed corners, a bearing and a pose."""

import math

import cv2
import numpy as np

from sightmark_edge.results import State, TrackedObject
from sightmark_edge.tracking.moment import Moment
from sightmark_edge.tracking.pose import PoseFollower
from sightmark_edge.tracking.track import Mode, Track
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_STATES: dict[Mode, State] = {
    Mode.DIRECT: "visual",
    Mode.INCREMENTAL: "visual",
    Mode.INERTIAL: "inertial",
    Mode.OFFSCREEN: "offscreen",
}
_CORNERS_AND_CENTRE = np.vstack([geometry.UNIT_SQUARE, [0.5, 0.5]])
_CENTRE = np.array([0.5, 0.5, 1.0])
_NOISE_PIXELS = 0.35  # a surprise this large is motion, and passes unsmoothed
_MIN_GAIN = 0.15


class Presenter:
    """One for each physical copy. It outlives the tracks that replies put in each other's place."""

    def __init__(self, number: int, smoothing: bool) -> None:
        self.number = number
        self._smoothing = smoothing
        self._smoothed: Array | None = None
        self._velocity: Array | float = 0.0
        self._pose: PoseFollower | None = None

    def present(self, track: Track, now: Moment) -> TrackedObject | None:
        if track.mode is not Mode.DIRECT:
            self._smoothed = None
        if track.mode is Mode.LOST or track.mode is Mode.OFFSCREEN or track.about.aspect is None:
            self._pose = None
        elif self._pose is None:
            self._pose = PoseFollower(track.about.aspect, track.about.width_m)
        if track.mode is Mode.LOST:
            return None
        return self.describe(track, track.frame_from_object, now, remember=True)

    def describe(self, track: Track, place: Array, now: Moment, remember: bool) -> TrackedObject:
        x, y, z = (now.lens.cam_from_pixel @ (place @ _CENTRE)).tolist()
        length = math.hypot(x, y, z)
        corners = anchor = pose = None
        if (remember and track.is_seen) or geometry.is_in_front(place):
            points = geometry.project(place, _CORNERS_AND_CENTRE)
            if remember and self._smoothing:
                points = self._smooth(points)
            if self._pose is not None:
                find = self._pose.update if remember else self._pose.peek
                pose = find(points[:4], now.lens.pixel_from_cam)
            a, b, c, d, anchor = map(tuple, now.picture.bent(points).tolist())
            corners = a, b, c, d
        about, bearing = track.about, (x / length, y / length, z / length)
        return TrackedObject(
            self.number, about.id, about.title, _STATES[track.mode], corners, bearing, anchor, pose
        )

    def _smooth(self, points: Array) -> Array:
        """An alpha-beta filter, so steady motion has no lag, whose gain rises with surprise."""
        if self._smoothed is None:
            self._smoothed, self._velocity = points, 0.0
            return points
        expected = self._smoothed + self._velocity
        surprise = points - expected
        size = cv2.norm(surprise) / math.sqrt(len(points))
        gain = min(_MIN_GAIN + (size / _NOISE_PIXELS) ** 2, 1.0)
        self._velocity = self._velocity + surprise * (gain * gain / (2 - gain))
        self._smoothed = expected + surprise * gain
        return self._smoothed

"""The camera's rotation between two frames, as the picture's motion suggests it."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import Frame, Vector
from sightmark_edge.fusion.epipolar import Flow
from sightmark_edge.fusion.imu import Rotation
from sightmark_edge.fusion.lining_up import Turn
from sightmark_edge.tracking.glimpse import Glimpse
from sightmark_edge.tracking.lens import Exposure, Lens
from sightmark_edge.tracking.moment import Moment
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_ON_OBJECT = 0.2 + 0.6 * geometry.UNIT_SQUARE
_SCENE_WIDTH = 320
_MIN_CORNERS = 12


def of_object(before: Array, after: Array, lens: Lens) -> Vector:
    """From a flat object that is being tracked anyway, so at almost no cost."""
    start, end = (
        geometry.project(lens.cam_from_pixel @ place, _ON_OBJECT) for place in (before, after)
    )
    return _turn(start, end)


def of_scene(previous: Moment, now: Moment) -> Vector | None:
    """From corners all over the frame."""
    now.picture.take_whole()
    points = _followed(previous, now) if previous.picture.is_whole else None
    return points and _turn(*points)


def of_flows(flows: Iterable[Flow]) -> list[Turn]:
    return [(start_ns, end_ns, _turn(start, end)) for start_ns, end_ns, start, end in flows]


def _followed(previous: Moment, now: Moment) -> tuple[Array, Array] | None:
    step = max(now.picture.size) / _SCENE_WIDTH
    (old, level_from_frame), (new, _) = (
        previous.picture.level_for(step),
        now.picture.level_for(step),
    )
    corners = cv2.goodFeaturesToTrack(old, 40, 0.02, max(old.shape) / 16)
    if corners is None:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(old, new, corners, None, winSize=(13, 13))
    corners, moved = corners[found > 0], moved[found > 0]
    if len(corners) < _MIN_CORNERS:
        return None
    homography, inliers = cv2.findHomography(corners, moved, cv2.RANSAC, 1.0, maxIters=100)
    if homography is None or inliers.sum() < _MIN_CORNERS:
        return None
    frame_from_level, kept = geometry.invert(level_from_frame), inliers.ravel() > 0
    start, end = (
        geometry.project(
            now.lens.cam_from_pixel,
            now.picture.unbent(geometry.project(frame_from_level, points[kept])),
        )
        for points in (corners, moved)
    )
    return start, end


def flows_in(frames: Iterable[Frame], calibration: Calibration) -> Iterator[Flow]:
    """Of the scene, from each frame to the next, with nothing being tracked."""
    previous = None
    for frame in frames:
        size, given = geometry.size_of(frame.pixels), calibration.intrinsics
        if previous is None or previous.lens.size != size:
            intrinsics = given.for_size(calibration.size or size, size) if given else None
            lens, previous = Lens(intrinsics or Intrinsics.usual(size), size), None
        bend = None if lens.is_ideal else Exposure(lens, None)
        picture = Glimpse(frame.pixels, bend, None)
        now = Moment(0, frame.t_ns, 0, picture, lens, Rotation(np.eye(3), 0, None))
        if previous is not None and (points := _followed(previous, now)) is not None:
            yield previous.t_ns, now.t_ns, *points
        previous = now


def _turn(start: Array, end: Array) -> Vector:
    """The small rotation vector whose flow is closest to this one, in normalised coordinates."""
    rows, flows = [], []
    for (x0, y0), (x1, y1) in zip(start.tolist(), end.tolist(), strict=True):
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        rows += [(x * y, -1 - x * x, y), (1 + y * y, -x * y, -x)]
        flows += [(x1 - x0,), (y1 - y0,)]
    about_x, about_y, about_z = (
        cv2.solve(np.array(rows), np.array(flows), flags=cv2.DECOMP_QR)[1].ravel().tolist()
    )
    return about_x, about_y, about_z

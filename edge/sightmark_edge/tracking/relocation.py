"""Finding an anchor anywhere in a frame, at any turn and size, without the server."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.alignment import Anchor
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid

_FRAME_PIXELS = 560 * 420
_PATCH = 21
_MIN_INLIERS = 7


@dataclass(frozen=True)
class Corners:
    """FAST corners over several scales, with ORB's binary descriptors."""

    places: Array
    descriptors: Array | None


def frame_corners(frame: Pyramid) -> Corners:
    size = pictures.size_within(frame.size, _FRAME_PIXELS)
    frame_from_small = geometry.resizing(size, frame.size)
    return _corners(frame.warp(frame_from_small, size), frame_from_small, count=600, levels=3)


def anchor_corners(anchor: Anchor) -> Corners:
    """In object coordinates."""
    return _corners(anchor.grey, anchor.object_from_picture, count=500, levels=5)


def locate(anchor: Corners, frame: Corners, taken: list[Array]) -> Array | None:
    """A rough, unchecked `frame_from_object`, outside the outlines that are `taken`."""
    if anchor.descriptors is None or frame.descriptors is None or len(anchor.places) < _MIN_INLIERS:
        return None
    distances, nearest = cv2.batchDistance(
        frame.descriptors, anchor.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    kept = (distances[:, 0] < 0.85 * distances[:, 1]) & (distances[:, 0] < 70)
    for outline in taken:
        kept &= ~geometry.inside(outline, frame.places)
    if np.count_nonzero(kept) < _MIN_INLIERS:
        return None
    source, target = anchor.places[nearest[kept, 0]], frame.places[kept]
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=6.0, maxIters=400)
    if affine is None or np.count_nonzero(inliers) < _MIN_INLIERS:
        return None
    place = np.vstack([affine, [0.0, 0.0, 1.0]])
    return place if geometry.is_in_front(place) else None


def _corners(grey: Array, wanted_from_picture: Array, count: int, levels: int) -> Corners:
    if min(grey.shape) < 2 * _PATCH:
        return Corners(np.empty((0, 2)), None)
    orb = cv2.ORB.create(
        count, 1.35, levels, _PATCH // 2 + 2,
        scoreType=cv2.ORB_FAST_SCORE, patchSize=_PATCH, fastThreshold=10,
    )  # fmt: skip
    keypoints, descriptors = orb.detectAndCompute(grey, None)
    places = np.reshape(cv2.KeyPoint.convert(keypoints), (-1, 2))
    return Corners(geometry.project(wanted_from_picture, places), descriptors)

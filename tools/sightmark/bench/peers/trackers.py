"""Peers that track one known picture. Each takes a grey frame and gives corners, or None."""

import cv2
import numpy as np

from sightmark.bench.peers import sift
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array


class LucasKanadeChain:
    """Good features followed by optical flow, with homographies chained. SIFT finds the object."""

    def __init__(self, reference: Array) -> None:
        self._reference = sift.root_sift(reference)
        self._frame_from_object: Array | None = None
        self._previous = self._points = np.empty(0)

    def __call__(self, grey: Array) -> Array | None:
        if self._frame_from_object is not None:
            self._frame_from_object = self._follow(grey, self._frame_from_object)
        if self._frame_from_object is None:
            located = sift.locate(sift.root_sift(grey), self._reference)
            if located is None:
                return None
            self._frame_from_object, self._points = located.query_from_object, np.empty(0)
        corners = geometry.outline(self._frame_from_object)
        if len(self._points) < 50:
            mask = np.zeros_like(grey)
            cv2.fillConvexPoly(mask, corners.clip(-1e5, 1e5).astype(np.int32), (255,))
            points = cv2.goodFeaturesToTrack(grey, 100, 0.01, 7, mask=mask)
            self._points = np.empty(0) if points is None else points.reshape(-1, 2)
        self._previous = grey
        return corners

    def _follow(self, grey: Array, frame_from_object: Array) -> Array | None:
        if len(self._points) < 8:
            return None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(self._previous, grey, self._points, None)
        found = found.ravel() > 0
        if np.count_nonzero(found) < 8:
            return None
        step, inliers = cv2.findHomography(self._points[found], moved[found], cv2.USAC_MAGSAC, 2.0)
        if step is None or np.count_nonzero(inliers) < 8:
            return None
        self._points = moved[found][inliers.ravel() > 0]
        return step @ frame_from_object


class OrbEachFrame:
    def __init__(self, reference: Array) -> None:
        self._orb = cv2.ORB.create(1000)
        self._matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
        self._size = geometry.size_of(reference)
        self._points, self._descriptors = self._describe(reference)

    def __call__(self, grey: Array) -> Array | None:
        points, descriptors = self._describe(grey)
        if min(len(points), len(self._points)) < 2:
            return None
        pairs = self._matcher.knnMatch(descriptors, self._descriptors, k=2)
        kept = [best for best, second in pairs if best.distance < 0.8 * second.distance]
        located = sift.fit(
            self._points[[match.trainIdx for match in kept]],
            points[[match.queryIdx for match in kept]],
            self._size,
            3.0,
        )
        return None if located is None else geometry.outline(located.query_from_object)

    def _describe(self, grey: Array) -> tuple[Array, Array]:
        keypoints, descriptors = self._orb.detectAndCompute(grey, None)
        return np.asarray(cv2.KeyPoint.convert(keypoints)), descriptors

"""SIFT features and their fit, as the peers use them."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size


@dataclass(frozen=True)
class Described:
    size: Size
    points: Array
    descriptors: Array


@dataclass(frozen=True)
class Located:
    query_from_object: Array
    reference_points: Array  # the inliers
    query_points: Array


def root_sift(grey: Array, count: int = 1500) -> Described:
    keypoints, descriptors = cv2.SIFT.create(count).detectAndCompute(grey, None)
    if not keypoints:
        return Described(geometry.size_of(grey), np.empty((0, 2), "f4"), np.empty((0, 128), "f4"))
    descriptors = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-7))
    return Described(
        geometry.size_of(grey), np.asarray(cv2.KeyPoint.convert(keypoints)), descriptors
    )


def locate(query: Described, reference: Described, tolerance: float = 5.0) -> Located | None:
    """Mutual matches under a ratio of 0.8, fitted by MAGSAC."""
    if min(len(query.points), len(reference.points)) < 4:
        return None
    similarity = query.descriptors @ reference.descriptors.T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    is_mutual = similarity.max(axis=0)[nearest] <= best
    similarity[rows, nearest] = -1
    kept = is_mutual & (1 - best < 0.8**2 * (1 - similarity.max(axis=1)))
    return fit(reference.points[nearest[kept]], query.points[kept], reference.size, tolerance)


def fit(reference: Array, query: Array, reference_size: Size, tolerance: float) -> Located | None:
    """None unless 12 matches agree."""
    if len(query) < 12:
        return None
    homography, inliers = cv2.findHomography(reference, query, cv2.USAC_MAGSAC, tolerance)
    if homography is None or np.count_nonzero(inliers) < 12:
        return None
    kept = inliers.ravel() > 0
    query_from_object = homography @ geometry.picture_from_object(reference_size)
    return Located(query_from_object, reference[kept], query[kept])

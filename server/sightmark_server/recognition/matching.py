"""Matching a query's features with one view's, and finding the geometry they agree on."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size
from sightmark_server.features import codebook
from sightmark_server.jit import kernel

_MAX_PROPOSALS = 64
_MIN_INLIERS = 4
_REACH = 0.05  # of a picture's size: room for the parallax of a solid
_MIN_FOR_AFFINE = 6
_MIN_FOR_PERSPECTIVE = 10  # fewer matches give a wild homography, so they get an affine map


@dataclass(frozen=True)
class Matches:
    """Pairs of feature numbers, the most distinctive first."""

    query: Array
    reference: Array
    ratios: Array  # the distance to the nearest over that to the second nearest

    def __getitem__(self, rows: Array) -> "Matches":
        return Matches(self.query[rows], self.reference[rows], self.ratios[rows])

    def __len__(self) -> int:
        return len(self.query)


@dataclass(frozen=True)
class Fit:
    query_from_reference: Array
    group: Matches  # all that agree roughly, as those on the other faces of a solid do


def match(vectors: Array, reference_scorer: Array, max_ratio: float = 0.9) -> Matches:
    columns, distances = codebook.best_columns(vectors, reference_scorer, 2)
    ratios = np.sqrt(distances[:, 0] / np.maximum(distances[:, 1], 1e-9))
    kept = np.flatnonzero(ratios < max_ratio)
    return Matches(np.arange(len(vectors)), columns[:, 0], ratios)[kept[np.argsort(ratios[kept])]]


def agreeing(query_keypoints: Array, reference_keypoints: Array, matches: Matches) -> Matches:
    """The largest set of matches that roughly share one similarity."""
    query, reference = query_keypoints[matches.query], reference_keypoints[matches.reference]
    return matches[_largest_group(query, reference, matches.reference)]


def fit(query_keypoints: Array, reference_keypoints: Array, matches: Matches) -> Fit | None:
    """The map that most matches agree on."""
    group = agreeing(query_keypoints, reference_keypoints, matches)
    if len(group) < _MIN_INLIERS:
        return None
    source, target = reference_keypoints[group.reference, :2], query_keypoints[group.query, :2]
    tolerance = 2.0 + 0.01 * float(np.ptp(target, axis=0).max())
    homography, inliers = None, np.empty(0)
    if len(group) >= _MIN_FOR_PERSPECTIVE:
        homography, inliers = cv2.findHomography(
            source, target, cv2.USAC_MAGSAC, tolerance, maxIters=300, confidence=0.995
        )
    if homography is None or np.count_nonzero(inliers) < _MIN_FOR_PERSPECTIVE:
        estimate = (
            cv2.estimateAffine2D if len(group) >= _MIN_FOR_AFFINE else cv2.estimateAffinePartial2D
        )
        affine, inliers = estimate(
            source, target, ransacReprojThreshold=1.5 * tolerance, maxIters=200
        )
        if affine is None or np.count_nonzero(inliers) < _MIN_INLIERS:
            return None
        homography = np.vstack([affine, [0, 0, 1]])
    centre = np.append(source[inliers.ravel() > 0].mean(axis=0), 1)
    return Fit(homography / (homography[2] @ centre), group)


def refit(query_keypoints: Array, expected: Array, matches: Matches, size: Size) -> Fit | None:
    """For features of two pictures of one size that are roughly aligned already."""
    reach = _REACH * (size[0] * size[1]) ** 0.5
    rough = fit(query_keypoints, expected, _near(query_keypoints, expected, matches, 4 * reach))
    if rough is None:
        return None
    moved = expected.copy()
    moved[:, :2] = geometry.project(rough.query_from_reference, expected[:, :2])
    support = _near(query_keypoints, moved, matches, reach)
    return Fit(rough.query_from_reference, support) if len(support) >= _MIN_INLIERS else None


def _near(
    query_keypoints: Array, reference_keypoints: Array, matches: Matches, reach: float
) -> Matches:
    """The matches that barely move, turn or grow: one for each reference feature."""
    query, reference = query_keypoints[matches.query], reference_keypoints[matches.reference]
    kept = matches[
        (np.hypot(*(query[:, :2] - reference[:, :2]).T) < reach)
        & (abs(np.log(query[:, 2] / reference[:, 2])) < 0.4)
        & (np.cos(query[:, 3] - reference[:, 3]) > 0.9)
    ]
    return kept[np.unique(kept.reference, return_index=True)[1]]


@kernel
def _largest_group(query: Array, reference: Array, reference_features: Array) -> Array:
    """Each good match proposes a similarity from its scale and angle; keep the best one's votes."""
    count = len(query)
    scales = query[:, 2] / reference[:, 2]
    cosines, sines = np.cos(query[:, 3] - reference[:, 3]), np.sin(query[:, 3] - reference[:, 3])
    best, group = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    best_size = 0
    used_by = np.full(2**16, -1, np.int8)
    for seed in range(min(count, _MAX_PROPOSALS)):
        a, b = scales[seed] * cosines[seed], scales[seed] * sines[seed]
        size = 0
        for other in range(count):
            group[other] = False
            turn = cosines[seed] * cosines[other] + sines[seed] * sines[other]
            if turn < 0.8 or not 0.55 < scales[other] / scales[seed] < 1.8:
                continue
            dx, dy = (
                reference[other, 0] - reference[seed, 0],
                reference[other, 1] - reference[seed, 1],
            )
            x, y = a * dx - b * dy, b * dx + a * dy
            miss_x, miss_y = (
                query[other, 0] - query[seed, 0] - x,
                query[other, 1] - query[seed, 1] - y,
            )
            # Perspective bends a similarity more the further it reaches.
            allowed = 0.4 * math.sqrt(x * x + y * y) + query[seed, 2]
            if miss_x**2 + miss_y**2 < allowed**2 and used_by[reference_features[other]] != seed:
                used_by[reference_features[other]] = seed
                group[other] = True
                size += 1
        if size > best_size:
            best_size, best, group = size, group, best
    return best

"""Whether two photos show the same thing, and where in each."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size
from sightmark_server.mining.sketch import Sketch
from sightmark_server.recognition import matching
from sightmark_server.recognition.matching import Matches

MIN_MATCHES = 4  # enough to aim a close look
STEPS = 256  # of a place, across a photo
_MAX_KEPT = 250
_REACH = 0.03  # of the matched area's size: room for parallax
_PASTED_PIXELS, _PASTED_TURN, _PASTED_SHARE = 1.3, math.radians(0.6), 0.7
_COPY_AREA = 0.35


@dataclass(frozen=True)
class Link:
    first: int
    second: int
    places: Array  # uint8: x and y in the first photo, then in the second, for each match

    @classmethod
    def from_bytes(cls, first: int, second: int, data: bytes) -> "Link":
        return cls(first, second, np.frombuffer(data, np.uint8).reshape(-1, 4))

    @property
    def is_copy(self) -> bool:
        """Whether it is one photo saved twice."""
        shifts = abs(self.places[:, :2].astype(int) - self.places[:, 2:]).max(axis=1)
        return bool((shifts <= 1).mean() > _PASTED_SHARE)


def agreeing(first: Sketch, second: Sketch, voters: Array) -> int:
    """A quick test: how many of the features that voted for a photo fit together."""
    matches = matching.match(first.vectors[voters], second.scorer, max_ratio=0.95)
    return len(matching.agreeing(first.keypoints[voters], second.keypoints, matches))


def matched_places(first: Sketch, second: Sketch) -> Array | None:
    """A link's `places`, or None."""
    matches = matching.match(first.vectors, second.scorer, max_ratio=0.97)
    for _ in range(3):
        fit = matching.fit(first.keypoints, second.keypoints, matches[matches.ratios < 0.9])
        if fit is None:
            return None
        points = first.keypoints[fit.group.query, :2], second.keypoints[fit.group.reference, :2]
        pasted = pasted_area(*points, (first.frame, second.frame))
        if pasted is None:
            return _places(first, second, _supporting(first, second, matches, fit))
        # A watermark says nothing, but what lies around it may.
        x, y, width, height = pasted
        apart = abs(first.keypoints[matches.query, :2] - [x + width / 2, y + height / 2])
        matches = matches[(apart - [width / 2, height / 2]).max(axis=1) > 12]
    return None


def _supporting(first: Sketch, second: Sketch, matches: Matches, fit: matching.Fit) -> Matches:
    """Knowing the map, less distinctive matches count too, as a row of windows has only those."""
    homography, points = fit.query_from_reference, second.keypoints[matches.reference]
    own = first.keypoints[matches.query]
    steps = points[:, 2:3] * np.column_stack([np.cos(points[:, 3]), np.sin(points[:, 3])])
    starts = geometry.project(homography, points[:, :2])
    arrows = geometry.project(homography, points[:, :2] + steps) - starts
    size = np.ptp(first.keypoints[fit.group.query, :2], axis=0).max()
    with np.errstate(all="ignore"):
        kept = matches[
            (np.hypot(*(own[:, :2] - starts).T) < 3 + _REACH * size)
            & (abs(np.log(np.hypot(*arrows.T) / own[:, 2])) < 0.45)
            & (np.cos(np.arctan2(arrows[:, 1], arrows[:, 0]) - own[:, 3]) > 0.85)
        ]
    return kept[np.sort(np.unique(kept.reference, return_index=True)[1])]


def _places(first: Sketch, second: Sketch, matches: Matches) -> Array | None:
    shares = [
        (sketch.keypoints[rows, :2] + 0.5) / sketch.frame
        for sketch, rows in ((first, matches.query), (second, matches.reference))
    ]
    places = distinct_places(np.hstack(shares))
    return places if len(places) >= MIN_MATCHES else None


def distinct_places(shares: Array) -> Array:
    places = (shares * STEPS).clip(0, STEPS - 1).astype(np.uint8)
    for side in (0, 2):  # a blob is often found at two scales
        spots = places[:, side] // 3 * np.uint16(STEPS) + places[:, side + 1] // 3
        places = places[np.sort(np.unique(spots, return_index=True)[1])]
    return places[:: len(places) // _MAX_KEPT + 1]


def pasted_area(
    target: Array, source: Array, frames: tuple[Size, Size]
) -> tuple[int, int, int, int] | None:
    """Two photographs never agree to the pixel and the degree; a watermark or caption does.

    So do a photo and its copy or crop, but over most of one of them.
    """
    map_, is_exact = cv2.estimateAffinePartial2D(
        source, target, ransacReprojThreshold=_PASTED_PIXELS, maxIters=60
    )
    if (
        map_ is None
        or is_exact.mean() < _PASTED_SHARE
        or abs(math.atan2(map_[1, 0], map_[0, 0])) > _PASTED_TURN
    ):
        return None
    exact = is_exact.ravel() > 0
    areas = (
        cv2.contourArea(cv2.convexHull(points[exact])) / math.prod(frame)
        for points, frame in zip((target, source), frames, strict=True)
    )
    return cv2.boundingRect(target[exact]) if max(areas) < _COPY_AREA else None

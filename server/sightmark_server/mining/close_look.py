"""Settling a weak link by matching afresh, with the two photos' shared part warped to one frame.

A tower that is small in one photo gains many matches by this, and a chance link loses its few.
"""

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid
from sightmark_server.features import codebook
from sightmark_server.features.extractor import Extractor, Selection
from sightmark_server.mining import links, regions
from sightmark_server.mining.links import STEPS
from sightmark_server.recognition import matching
from sightmark_server.recognition.looks import Look

_MARGIN, _LEAST_REACH = 0.8, 0.06
_PIXELS, _ENLARGEMENT = 360 * 360, 2.0
_FEATURES = Selection(count=600)
MIN_MATCHES, _MIN_CORNERED = 20, 12
_SIDE = 11
_WINDOW = np.indices((_SIDE, _SIDE))[::-1].reshape(2, -1).T - _SIDE // 2
_ABOVE_NOISE = 2e-5  # in OpenCV's units: a gradient of about half a grey level a pixel


def matched_places(first: Array, second: Array, places: Array) -> Array | None:
    """For two grey photos and their link's places: better ones, or None if it is no link."""
    sizes = geometry.size_of(first), geometry.size_of(second)
    ours, theirs = np.hsplit((places + 0.5) / STEPS * (*sizes[0], *sizes[1]), 2)
    second_from_first = np.vstack([regions.affine(ours, theirs), [0, 0, 1]])
    growth = np.linalg.det(second_from_first)
    if not 1 / 100 < growth < 100:
        return None
    centre = (ours.min(axis=0) + ours.max(axis=0)) / 2
    reach = _MARGIN * np.ptp(ours, axis=0) + _LEAST_REACH * max(sizes[0])
    low, high = np.clip([centre - reach, centre + reach], 0, sizes[0])
    width, height = np.ceil((high - low) * min(growth, 1) ** 0.5).astype(int).tolist()
    size = pictures.size_within((width, height), _PIXELS, _ENLARGEMENT)
    first_from_part = np.vstack([np.column_stack([np.diag((high - low) / size), low]), [0, 0, 1]])
    maps = first_from_part, second_from_first @ first_from_part
    parts = [Pyramid(g).warp(map_, size) for g, map_ in zip((first, second), maps, strict=True)]
    own, other = (
        Look.of(Extractor(part, max_enlargement=1).take(_FEATURES), map_)
        for part, map_ in zip(parts, maps, strict=True)
    )
    if min(len(own.vectors), len(other.vectors)) < MIN_MATCHES:
        return None
    matches = matching.match(own.vectors, codebook.scorer(other.vectors), max_ratio=0.97)
    if (fit := matching.refit(own.keypoints, other.keypoints, matches, size)) is None:
        return None
    points = own.places(fit.group.query), other.places(fit.group.reference)
    found = links.distinct_places((np.hstack(points) + 0.5) / (*sizes[0], *sizes[1]))
    if len(found) < MIN_MATCHES or not has_corners(parts[0], own.keypoints[fit.group.query]):
        return None
    target, source = (each.astype(np.float32) for each in points)
    return found if links.pasted_area(target, source, sizes) is None else None


def has_corners(grey: Array, points: Array) -> bool:
    """Whether enough have detail in both directions. Any two plain walls match at the edges."""
    places = (points[:, None, :2] + _WINDOW).astype(np.float32)
    patches = cv2.remap(grey, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    stacked = patches.reshape(-1, _SIDE)
    eigenvalues = cv2.cornerEigenValsAndVecs(stacked, _SIDE - 2, 3)[_SIDE // 2 :: _SIDE, _SIDE // 2]
    weaker, stronger = np.sort(eigenvalues[:, :2]).T
    return bool((weaker > np.maximum(0.1 * stronger, _ABOVE_NOISE)).sum() >= _MIN_CORNERED)

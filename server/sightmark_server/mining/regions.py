"""What a photo is of, from where its links touch it."""

from collections.abc import Sequence

import cv2
import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.mining.links import STEPS

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the photo

GRID = 32
CELL = STEPS // GRID
_SEEN_WITH = 1 / 3


def cover(points: Array) -> Array:
    """The cells of a grid that one link's matches span."""
    cells = np.zeros((GRID, GRID), np.uint8)
    cv2.fillConvexPoly(cells, cv2.convexHull((points // CELL).astype(np.int32)), (1,))
    return cv2.dilate(cells, None).ravel() > 0


def subject(sides: Sequence[Array]) -> Array:
    """The cells that are seen along with the most seen one. Of a panorama, that is one landmark."""
    covers = np.array([cover(points) for points in sides])
    weights = 1 + np.array([len(points) for points in sides]) / 1000  # only to settle ties
    with_peak = covers[covers[:, (weights @ covers).argmax()]]
    return with_peak.mean(axis=0) >= _SEEN_WITH


def inside(cells: Array, points: Array) -> Array:
    return cells[(points // CELL) @ np.array([1, GRID])]


def in_box(box: Box, points: Array) -> Array:
    return within(box, (points + 0.5) / STEPS)


def within(box: Box, shares: Array) -> Array:
    return np.minimum(shares - box[:2], box[2:] - shares).min(axis=1) >= 0


def affine(source: Array, target: Array) -> Array:
    return np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target, rcond=None)[0].T


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def shared(first: Box, second: Box) -> float:
    left, top = max(first[0], second[0]), max(first[1], second[1])
    return area((left, top, min(first[2], second[2]), min(first[3], second[3])))


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    both = shared(first, second)
    return both / max(area(first) + area(second) - both, 1e-12)

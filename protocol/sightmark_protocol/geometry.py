"""Homographies and outlines.

A homography is named `b_from_a`. "Object" coordinates put an object's outline on the unit square.
Homographies keep their sign: a point in front of the camera has a positive third coordinate.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sightmark_protocol.messages import Corners

Array = NDArray[Any]
Size = tuple[int, int]  # width, height

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


def size_of(picture: Array) -> Size:
    return picture.shape[1], picture.shape[0]


def scaling(x: float, y: float) -> Array:
    """The map from a picture to a resized copy, whose outer pixel edges coincide."""
    return np.array([[x, 0.0, (x - 1) / 2], [0.0, y, (y - 1) / 2], [0.0, 0.0, 1.0]])


def resizing(old: Size, new: Size) -> Array:
    return scaling(new[0] / old[0], new[1] / old[1])


def translation(x: float, y: float) -> Array:
    return np.array([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]])


def picture_from_object(size: Size) -> Array:
    """The map for an object that fills a picture to its outer pixel edges."""
    return np.array([[size[0], 0.0, -0.5], [0.0, size[1], -0.5], [0.0, 0.0, 1.0]])


def invert(homography: Array) -> Array:
    """The inverse, or zeros where there is none."""
    return cv2.invert(homography)[1]


def project(b_from_a: Array, points: Array) -> Array:
    return cv2.perspectiveTransform(points[None], b_from_a)[0] if len(points) else points


def outline(picture_from_object: Array) -> Array:
    return project(picture_from_object, UNIT_SQUARE)


def centre(picture_from_object: Array) -> tuple[float, float]:
    (a, b, c), (d, e, f), (g, h, i) = picture_from_object.tolist()
    depth = ((g + h) / 2 + i) or 1e-30
    return ((a + b) / 2 + c) / depth, ((d + e) / 2 + f) / depth


def picture_outline(size: Size) -> Array:
    return outline(picture_from_object(size))


def from_outline(corners: ArrayLike) -> Array:
    """The map from object coordinates to a picture in which the object has these corners."""
    return cv2.getPerspectiveTransform(
        UNIT_SQUARE.astype(np.float32), np.asarray(corners, np.float32)
    )


def as_corners(points: Array) -> Corners:
    a, b, c, d = ((x, y) for x, y in points.tolist())
    return a, b, c, d


def is_in_front(picture_from_object: Array) -> bool:
    """Whether the whole outline has a finite place in the picture, and is not mirrored."""
    across, down, first = picture_from_object[2].tolist()
    depths = first, first + across, first + down, first + across + down
    return min(depths) > 0.02 * max(depths) > 0 and cv2.determinant(picture_from_object) > 0


def local_scale(b_from_a: Array, x: float, y: float) -> float:
    """How many units of b one unit of a spans near a point, as the root of the area ratio."""
    across, down, first = b_from_a[2].tolist()
    depth = across * x + down * y + first
    return float(abs(cv2.determinant(b_from_a)) / max(abs(depth) ** 3, 1e-30)) ** 0.5


def area(polygon: Array) -> float:
    return cv2.contourArea(polygon.astype(np.float32)) if len(polygon) > 2 else 0.0


def intersection(first: Array, second: Array) -> Array:
    """The polygon that two convex polygons share; it has no points if they are apart."""
    _, shared = cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))
    is_empty = shared is None or len(shared) < 3  # OpenCV 5 can leave its end marker
    return np.empty((0, 2)) if is_empty else shared.reshape(-1, 2).astype(np.float64)


def overlap(first: Array, second: Array) -> float:
    """The share of the smaller of two convex polygons that lies in the other."""
    return area(intersection(first, second)) / max(min(area(first), area(second)), 1e-9)


def inside(polygon: Array, points: Array) -> Array:
    """Which points lie in a convex polygon whose corners run clockwise on screen."""
    edges = np.roll(polygon, -1, axis=0) - polygon
    normals = np.stack([-edges[:, 1], edges[:, 0]])
    return (points @ normals >= (polygon.T * normals).sum(axis=0)).all(axis=1)

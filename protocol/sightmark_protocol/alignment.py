"""Aligning a small picture of an object with a frame.

The edge tracks with this, and the server sharpens its outlines with it.
"""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid

_PATCH_SIDE = 8
_MARGIN = _PATCH_SIDE // 2 + 1
_GRID_CELLS = 64  # one corner is kept in each
_MIN_PATCHES = 6
_MIN_LEVEL_SIDE = 56
_FRAME_PIXELS_PER_SAMPLE = 1.6  # coarser samples reach further, finer ones are more exact
_MIN_FIT = 0.6  # the share of a patch's variance that the anchor has to explain
_MAX_STEPS = 6
_CONVERGED_SHIFT = 0.15  # samples; the error left after such a step is far smaller
_DAMPING = 0.002 * np.eye(8)  # holds the prediction where the patches say little
_OFFSETS = np.stack(np.meshgrid(*[np.arange(_PATCH_SIDE) - _PATCH_SIDE // 2] * 2), -1).reshape(
    -1, 2
)


@dataclass(frozen=True)
class Alignment:
    frame_from_object: Array
    matched: int  # patches that look right and lie where the homography puts them
    visible: int  # patches inside the frame

    @property
    def share(self) -> float:
        return self.matched / self.visible


class Anchor:
    """A picture of an object, or of part of it, and where the object lies in that picture."""

    def __init__(self, grey: Array, picture_from_object: Array) -> None:
        self._grey = grey
        self._picture_from_object = picture_from_object
        self._object_from_picture = geometry.invert(picture_from_object)
        self._coarsest = max(0, int(2 * math.log2(math.sqrt(grey.size) / _MIN_LEVEL_SIDE)))
        self._levels: dict[int, _Patches] = {}

    @classmethod
    def from_template(cls, grey: Array) -> "Anchor":
        return cls(grey, geometry.picture_from_object(geometry.size_of(grey)))

    @classmethod
    def from_frame(cls, frame: Pyramid, frame_from_object: Array, side: int) -> "Anchor | None":
        """The visible part of an object, cut from a frame at about `side` pixels square."""
        visible = geometry.intersection(
            geometry.outline(frame_from_object), geometry.picture_outline(frame.size)
        )
        if geometry.area(visible) < (3 * _PATCH_SIDE) ** 2:
            return None
        origin = np.ceil(visible.min(axis=0))
        width, height = (visible.max(axis=0) - origin).astype(int) + 1
        size = pictures.size_within((width, height), side**2)
        frame_from_picture = geometry.translation(*origin) @ geometry.resizing(
            size, (width, height)
        )
        picture_from_object = geometry.invert(frame_from_picture) @ frame_from_object
        return cls(frame.warp(frame_from_picture, size), picture_from_object)

    def refine(self, frame: Pyramid, guess: Array, coarser: int = 0) -> Alignment | None:
        """Correct a `frame_from_object` that is a few pixels out."""
        return self._patches(guess, coarser).refine(frame, guess)

    def search(self, frame: Pyramid, guess: Array) -> Array | None:
        """A rough, unchecked correction of a `frame_from_object` that is tens of pixels out."""
        return self._patches(guess, 1).search(frame, guess)

    def _patches(self, frame_from_object: Array, coarser: int) -> "_Patches":
        """The level that suits the object's size in the frame. Levels are half an octave apart."""
        height, width = self._grey.shape
        frame_from_picture = frame_from_object @ self._object_from_picture
        step = max(geometry.local_scale(frame_from_picture, width / 2, height / 2), 1e-6)
        level = max(round(2 * math.log2(_FRAME_PIXELS_PER_SAMPLE / step)), 0)
        level = min(level + coarser, self._coarsest)
        if level not in self._levels:
            size = pictures.scaled_size((width, height), 2 ** (-level / 2))
            self._levels[level] = _Patches(
                pictures.resize(self._grey, size),
                geometry.resizing((width, height), size) @ self._picture_from_object,
            )
        return self._levels[level]


class _Patches:
    """FAST corners of one level of an anchor, prepared for inverse-compositional alignment.

    All that depends on the anchor alone is computed here, once. A step on a frame then samples
    just the patches and takes a few small matrix products.
    """

    def __init__(self, grey: Array, picture_from_object: Array) -> None:
        self._grey = cv2.GaussianBlur(grey, (0, 0), 0.7)
        self._size = geometry.size_of(grey)
        self._picture_from_object = picture_from_object
        self._object_from_picture = geometry.invert(picture_from_object)
        corners = _spread_corners(self._grey, geometry.outline(picture_from_object))
        self._corners = corners.astype(np.float32)
        if len(corners) < _MIN_PATCHES:
            return
        pixels = corners[:, None] + _OFFSETS
        self._pixels = pixels.astype(np.float32)
        self._basis, whitening = _patch_bases(self._grey, pixels)

        # The homography's eight parameters act on coordinates of about -1 to 1.
        self._radius = max(self._size) / 2
        self._picture_from_unit = np.array(
            [[self._radius, 0, self._size[0] / 2], [0, self._radius, self._size[1] / 2], [0, 0, 1]]
        )
        self._unit_from_picture = geometry.invert(self._picture_from_unit)
        x, y = geometry.project(self._unit_from_picture, corners - 0.5).T
        zero, one = np.zeros_like(x), np.ones_like(x)
        across = [x, y, one, zero, zero, zero, -x * x, -x * y]
        down = [zero, zero, zero, x, y, one, -x * y, -y * y]
        shifts = np.array([across, down]).transpose(2, 0, 1)
        self._shifts = shifts.reshape(-1, 8)
        self._jacobian = (whitening @ shifts).reshape(-1, 8)

    def refine(self, frame: Pyramid, guess: Array) -> Alignment | None:
        frame_from_picture = guess @ self._object_from_picture
        visible = self._visible(frame, frame_from_picture)
        if visible is None:
            return None
        step = geometry.local_scale(frame_from_picture, self._size[0] / 2, self._size[1] / 2)
        level, level_from_frame = frame.level_for(step)
        for _ in range(_MAX_STEPS):
            offsets, fit = self._compare(level, level_from_frame @ frame_from_picture)
            fit *= visible
            weights = np.maximum(fit - 0.3, 0) ** 2
            update = self._solve(offsets, weights)
            # A second solve leaves out the patches that disagree with the rest.
            misfit = np.square(offsets - (self._jacobian @ update).reshape(-1, 2)) @ _ONES
            update = self._solve(offsets, weights / (1 + 25 * misfit) ** 2)
            correction = np.append(update / -self._radius, 0.0).reshape(3, 3) + _IDENTITY
            frame_from_picture = (
                frame_from_picture @ self._picture_from_unit @ correction @ self._unit_from_picture
            )
            shifts = self._shifts @ update
            if shifts @ shifts < _CONVERGED_SHIFT**2 * len(fit):
                break
        else:
            return None
        matched = int(np.count_nonzero((fit > _MIN_FIT) & (misfit < 0.2)))
        frame_from_object = frame_from_picture @ self._picture_from_object
        if matched < _MIN_PATCHES or not geometry.is_in_front(frame_from_object):
            return None
        return Alignment(frame_from_object, matched, int(np.count_nonzero(visible)))

    def search(self, frame: Pyramid, guess: Array) -> Array | None:
        frame_from_picture = guess @ self._object_from_picture
        visible = self._visible(frame, frame_from_picture)
        if visible is None:
            return None
        seen = pictures.local_contrast(frame.warp(frame_from_picture, self._size))
        corners = self._corners[visible]
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self._contrast, seen, corners, corners.copy(),
            winSize=(13, 13), maxLevel=3, criteria=(3, 8, 0.05),
        )  # fmt: skip
        found = found.ravel() > 0
        if np.count_nonzero(found) < _MIN_PATCHES:
            return None
        # An affine correction needs fewer good points than a homography, and `refine` follows.
        correction, inliers = cv2.estimateAffine2D(
            corners[found], moved[found], ransacReprojThreshold=2.0, maxIters=200, refineIters=3
        )
        if correction is None or np.count_nonzero(inliers) < _MIN_PATCHES:
            return None
        moved_from_picture = np.vstack([correction, [0.0, 0.0, 1.0]])
        return frame_from_picture @ moved_from_picture @ self._picture_from_object

    @functools.cached_property
    def _contrast(self) -> Array:
        return pictures.local_contrast(self._grey)

    def _visible(self, frame: Pyramid, frame_from_picture: Array) -> Array | None:
        """Which corners the frame shows, or None if they are too few to align."""
        if len(self._corners) < _MIN_PATCHES:
            return None
        places = cv2.perspectiveTransform(self._corners[None], frame_from_picture)
        far = (frame.size[0] - 1 - _MARGIN, frame.size[1] - 1 - _MARGIN)
        visible = cv2.inRange(places, (_MARGIN, _MARGIN), far).ravel() > 0
        return visible if np.count_nonzero(visible) >= _MIN_PATCHES else None

    def _compare(self, level: Array, level_from_picture: Array) -> tuple[Array, Array]:
        """Each patch's whitened offset in the frame, and how well the anchor explains it."""
        places = cv2.perspectiveTransform(self._pixels, level_from_picture)
        seen = cv2.remap(level, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        seen = seen.astype(np.float32)
        parts = (self._basis @ seen[:, :, None])[:, :, 0].astype(np.float64)
        squares = np.square(parts)
        explained = squares @ _WITHOUT_MEAN + 1e-6
        variance = np.einsum("ij,ij->i", seen, seen) - squares[:, 0] + _NOISE_VARIANCE
        fit = explained / variance * (parts[:, 1] > 0)
        return parts[:, 2:] / np.sqrt(explained)[:, None], fit

    def _solve(self, offsets: Array, weights: Array) -> Array:
        weighted = self._jacobian.T * weights.repeat(2)
        normal = weighted @ self._jacobian + _DAMPING
        return cv2.solve(normal, weighted @ offsets.reshape(-1, 1), flags=cv2.DECOMP_CHOLESKY)[
            1
        ].ravel()


_IDENTITY = np.eye(3)
_ONES = np.ones(2)
_WITHOUT_MEAN = np.array([0.0, 1.0, 1.0, 1.0])
_NOISE_VARIANCE = 0.25 * _PATCH_SIDE**2


def _spread_corners(grey: Array, outline: Array) -> Array:
    """The strongest FAST corner of each grid cell, with its whole patch on the object."""
    keypoints = cv2.FastFeatureDetector.create(threshold=3).detect(grey)
    if not keypoints:
        return np.empty((0, 2), int)
    strength = np.array([keypoint.response for keypoint in keypoints])
    corners = np.asarray(cv2.KeyPoint.convert(keypoints)).astype(int)[
        np.argsort(-strength, kind="stable")
    ]
    region = geometry.intersection(outline, geometry.picture_outline(geometry.size_of(grey)))
    keep = ((corners >= _MARGIN) & (corners < np.array(grey.shape[::-1]) - _MARGIN)).all(axis=1)
    for offset in (geometry.UNIT_SQUARE - 0.5) * _PATCH_SIDE:
        keep &= geometry.inside(outline, corners + offset)
    corners = corners[keep]
    cells = corners // max(math.sqrt(geometry.area(region) / _GRID_CELLS), _PATCH_SIDE * 0.75)
    return corners[np.unique(cells @ [1, 2**16], return_index=True)[1]]


def _patch_bases(grey: Array, pixels: Array) -> tuple[Array, Array]:
    """Per patch, an orthonormal basis of its mean, its look and its two shifts.

    Reading shifts in this basis makes them blind to gain and bias. The second result takes a
    shift in pixels to those coordinates.
    """
    x, y = pixels[..., 0], pixels[..., 1]
    values = grey.astype(np.float64)
    gradient_x = (values[y, x + 1] - values[y, x - 1]) / 2
    gradient_y = (values[y + 1, x] - values[y - 1, x]) / 2
    columns = np.stack([np.ones(x.shape), values[y, x], gradient_x, gradient_y], axis=-1)
    basis, triangle = np.linalg.qr(columns)
    signs = np.where(np.diagonal(triangle, axis1=1, axis2=2) < 0, -1.0, 1.0)[:, :, None]
    triangle *= signs
    whitening = triangle[:, 2:, 2:] / np.maximum(triangle[:, 1:2, 1:2], 1e-6)
    return np.ascontiguousarray(basis.transpose(0, 2, 1) * signs, np.float32), whitening

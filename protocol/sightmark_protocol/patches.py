"""Inverse-compositional alignment of a homography on small patches."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, patch_choice, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.patch_choice import MARGIN, PATCH_SIDE
from sightmark_protocol.pictures import Pyramid

_MIN_PATCHES = 6
_MIN_FIT = 0.6  # the share of a patch's variance that the anchor has to explain
_HOPELESS_FIT = 0.22  # as a mean over the patches; unrelated pictures get about this
_MAX_STEPS = 6
_CONVERGED_SHIFT = 0.2  # samples; the error left after such a step is far smaller
_CONVERGED_SHIFT_IN_VIDEO = 0.45  # the next frame will take the rest
_DAMPING = 0.0005 * np.eye(8)  # holds the prediction where the patches say little
# Perspective terms would bend a solid's box to fit two of its faces at once.
_SOLID_DAMPING = np.diag([0.0005] * 6 + [1.0] * 2)
_SOLID_CENTRE = 0.3 + 0.4 * geometry.UNIT_SQUARE
_SOLID_CORE = 12  # the patches nearest to a solid's centre, which decide where it is
_SOLID_REST = 0.01  # the weight of the others, which steady its box
_NOISE_VARIANCE = np.float32(0.25 * PATCH_SIDE**2)
_OFFSETS = np.indices((PATCH_SIDE, PATCH_SIDE))[::-1].reshape(2, -1).T - PATCH_SIDE // 2
_ONES = np.ones(2)
_WITHOUT_MEAN = np.array([0, 1, 1, 1], np.float32)


@dataclass(frozen=True)
class Alignment:
    frame_from_object: Array
    matched: int  # patches that look right and lie where the homography puts them
    share: float  # of those inside the frame
    _places: Array
    _is_matched: Array

    def matched_places(self) -> Array:
        """In object coordinates."""
        return self._places[self._is_matched]


class Patches:
    """One level of an anchor.

    All that depends on the anchor alone is computed here, once. A step on a frame then samples
    just the patches and takes a few small matrix products.
    """

    def __init__(
        self, grey: Array, picture_from_object: Array, is_solid: bool, only_near: Array | None
    ) -> None:
        self._grey = cv2.GaussianBlur(grey, (5, 5), 0.7)
        self._size = width, height = geometry.size_of(grey)
        self._picture_from_object = picture_from_object
        self._object_from_picture = geometry.invert(picture_from_object)
        near = None if only_near is None else geometry.project(picture_from_object, only_near)
        focus = geometry.project(picture_from_object, _SOLID_CENTRE) if is_solid else None
        centres = patch_choice.choose(
            self._grey, geometry.outline(picture_from_object), near, focus
        )
        self._centres = centres.astype(np.float32)
        if len(centres) < _MIN_PATCHES:
            return
        self._places = geometry.project(self._object_from_picture, self._centres)
        self._importance = np.ones(len(centres), np.float32)
        self._is_solid = is_solid
        if is_solid:
            apart = np.square(
                self._centres - np.array(geometry.centre(picture_from_object), "f4")
            ).sum(axis=1)
            apart -= apart.min()
            reach = np.sort(apart)[:_SOLID_CORE][-1] + 1
            self._importance = np.exp(-apart / reach) + np.float32(_SOLID_REST)
        pixels = centres[:, None] + _OFFSETS
        self._basis, whitening = _patch_bases(self._grey, pixels)

        # The homography's eight parameters act on coordinates of about -1 to 1.
        self._radius = radius = max(self._size) / 2
        picture_from_unit = np.array([[radius, 0, width / 2], [0, radius, height / 2], [0, 0, 1]])
        self._object_from_unit = self._object_from_picture @ picture_from_unit
        self._unit_from_object = geometry.invert(self._object_from_unit)
        self._pixels = ((pixels - [width / 2, height / 2]) / radius).astype(np.float32)
        x, y = ((centres - 0.5 - [width / 2, height / 2]) / radius).T
        zero, one = np.zeros_like(x), np.ones_like(x)
        across = [x, y, one, zero, zero, zero, -x * x, -x * y]
        down = [zero, zero, zero, x, y, one, -x * y, -y * y]
        shifts = np.array([across, down]).transpose(2, 0, 1)
        shares = self._importance.repeat(2) / self._importance.sum()
        self._mean_shift = (shifts.reshape(-1, 8).T * shares) @ shifts.reshape(-1, 8)
        self._jacobian = (whitening @ shifts).reshape(-1, 8)

    def refine(self, frame: Pyramid, guess: Array, in_video: bool) -> Alignment | None:
        visible = self._visible(frame, guess)
        if visible is None:
            return None
        importance, count = self._importance * visible, int(np.count_nonzero(visible))
        frame_from_unit = guess @ self._object_from_unit
        step = geometry.local_scale(frame_from_unit, 0, 0) / self._radius
        enough = _CONVERGED_SHIFT_IN_VIDEO if in_video else _CONVERGED_SHIFT
        for attempt in range(_MAX_STEPS):
            offsets, fit = self._compare(frame.sample(frame_from_unit, self._pixels, step))
            if attempt and fit @ visible < _HOPELESS_FIT * count and not self._is_solid:
                return None
            weights = np.square(np.maximum(fit - 0.3, 0)) * importance
            if self._is_solid:  # with its centre covered or out of view, the rest takes over
                weights /= 2 * weights.max() + 1e-9
            update = self._solve(offsets, weights)
            misfit = np.square(offsets - self._jacobian @ update).reshape(-1, 2) @ _ONES
            # A second solve leaves out the patches that disagree with the rest.
            update = self._solve(offsets, weights / np.square(1 + 25 * misfit))
            a, b, c, d, e, f, g, h = (update.ravel() / -self._radius).tolist()
            frame_from_unit = frame_from_unit @ np.array([[1 + a, b, c], [d, 1 + e, f], [g, h, 1]])
            if (update.T @ self._mean_shift @ update).item() < enough**2:
                break
        else:
            return None
        is_matched = (fit > _MIN_FIT) & (misfit < 0.2) & visible
        matched = int(np.count_nonzero(is_matched))
        frame_from_object = frame_from_unit @ self._unit_from_object
        if matched < _MIN_PATCHES or not geometry.is_in_front(frame_from_object):
            return None
        share = max(matched / count, float(importance @ is_matched / importance.sum()))
        return Alignment(frame_from_object, matched, share, self._places, is_matched)

    def search(self, frame: Pyramid, guess: Array) -> Array | None:
        visible = self._visible(frame, guess)
        if visible is None:
            return None
        frame_from_picture = guess @ self._object_from_picture
        seen = pictures.local_contrast(frame.warp(frame_from_picture, self._size))
        centres = self._centres[visible]
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self._contrast, seen, centres, centres.copy(),
            winSize=(11, 11), maxLevel=3, criteria=(3, 8, 0.05),
        )  # fmt: skip
        found = found.ravel() > 0
        if np.count_nonzero(found) < _MIN_PATCHES:
            return None
        # An affine correction needs fewer good points than a homography, and `refine` follows.
        correction, inliers = cv2.estimateAffine2D(
            centres[found], moved[found], ransacReprojThreshold=1.5, maxIters=200, refineIters=3
        )
        if correction is None or np.count_nonzero(inliers) < _MIN_PATCHES:
            return None
        place = frame_from_picture @ np.vstack([correction, [0, 0, 1]]) @ self._picture_from_object
        return place if geometry.is_in_front(place) else None

    @functools.cached_property
    def _contrast(self) -> Array:
        return pictures.local_contrast(self._grey)

    def _visible(self, frame: Pyramid, frame_from_object: Array) -> Array | None:
        """Which patches the frame shows, or None if they are too few to align."""
        if len(self._centres) < _MIN_PATCHES:
            return None
        places = frame.bent(geometry.project(frame_from_object, self._places))
        far = (frame.size[0] - 1 - MARGIN, frame.size[1] - 1 - MARGIN)
        visible = cv2.inRange(places[None], (MARGIN, MARGIN), far)[0] > 0
        return visible if np.count_nonzero(visible) >= _MIN_PATCHES else None

    def _compare(self, seen: Array) -> tuple[Array, Array]:
        """The patches' whitened offsets as one column, and how well the anchor explains each."""
        seen = seen.astype(np.float32)
        parts = (self._basis @ seen[:, :, None])[:, :, 0]
        squares = np.square(parts)
        explained = squares @ _WITHOUT_MEAN + np.float32(1e-6)
        variance = np.einsum("ij,ij->i", seen, seen) - squares[:, 0] + _NOISE_VARIANCE
        fit = explained / variance * (parts[:, 1] > 0)
        return (parts[:, 2:] / np.sqrt(explained)[:, None]).reshape(-1, 1), fit

    def _solve(self, offsets: Array, weights: Array) -> Array:
        weighted = self._jacobian.T * weights.repeat(2)
        normal = weighted @ self._jacobian + (_SOLID_DAMPING if self._is_solid else _DAMPING)
        return cv2.solve(normal, weighted @ offsets, flags=cv2.DECOMP_CHOLESKY)[1]


def _patch_bases(grey: Array, pixels: Array) -> tuple[Array, Array]:
    """Per patch, an orthonormal basis of its mean, its look and its two shifts.

    Reading shifts in this basis makes them blind to gain and bias. The second result takes a
    shift in pixels to those coordinates.
    """
    values, width = grey.ravel().astype(np.float64), grey.shape[1]
    at = pixels @ [1, width]
    across, down = (
        (values[at + 1] - values[at - 1]) / 2,
        (values[at + width] - values[at - width]) / 2,
    )
    rows = np.stack([np.ones(at.shape), values[at], across, down], axis=1)
    # The small ridge keeps a straight edge, which cannot slide along itself, solvable.
    triangle = np.linalg.cholesky(rows @ rows.transpose(0, 2, 1) + np.diag([0, 1e-3, 1.0, 1.0]))
    whitening = triangle[:, 2:, 2:].transpose(0, 2, 1) / triangle[:, 1:2, 1:2]
    return (np.linalg.inv(triangle) @ rows).astype(np.float32), whitening

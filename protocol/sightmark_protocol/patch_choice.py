"""Choosing the patches of a picture that are worth aligning."""

import math

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

PATCH_SIDE = 8
MARGIN = PATCH_SIDE // 2 + 1
_GRID_CELLS = 48  # one corner is kept in each
_FAINT = 0.15  # of the bold patches' contrast; fainter corners are mostly noise
_FEW_CORNERS = 24
_MAX_DENSE = 96


def choose(grey: Array, outline: Array, only_near: Array | None, focus: Array | None) -> Array:
    """The centres of patches inside an outline: FAST corners, spread over a grid.

    An object with few corners is aligned densely instead, by every patch that has an edge.
    Inside the outline `focus`, the grid is finer.
    """
    size = geometry.size_of(grey)
    window = PATCH_SIDE, PATCH_SIDE
    mean, square = (
        cv2.boxFilter(grey, cv2.CV_32F, window),
        cv2.sqrBoxFilter(grey, cv2.CV_32F, window),
    )
    contrast = cv2.sqrt(cv2.max(square - mean * mean, 0.0))
    allowed = np.zeros(grey.shape, np.uint8)
    region = geometry.intersection(outline, geometry.picture_outline(size))
    if len(region) < 3:
        return np.empty((0, 2), int)
    cv2.fillConvexPoly(allowed, region.round().astype(np.int32), 1)
    allowed = cv2.erode(allowed, np.ones((2 * MARGIN + 1,) * 2, np.uint8), borderValue=0)
    cell = max(math.sqrt(geometry.area(region) / _GRID_CELLS), 0.75 * PATCH_SIDE)
    if only_near is not None:
        near = np.zeros_like(allowed)
        for place in only_near.round().astype(int).tolist():
            cv2.circle(near, place, round(0.8 * cell), 1, cv2.FILLED)
        allowed &= near
    sparse = (contrast * allowed)[::4, ::4]
    bold = np.partition(sparse, -(rank := sparse.size // 30 + 1), axis=None)[-rank]
    allowed &= contrast > min(max(_FAINT * bold, 1.0), 5.0 if focus is None else 2.5)

    keypoints = cv2.FastFeatureDetector.create(threshold=4).detect(grey, allowed)
    corners = np.reshape(cv2.KeyPoint.convert(keypoints), (-1, 2)).astype(int)
    strengths = np.array([keypoint.response for keypoint in keypoints])
    is_fine = np.zeros(len(corners), bool) if focus is None else geometry.inside(focus, corners)
    corners = np.concatenate(
        [
            _best_in_each_cell(
                corners[is_fine], strengths[is_fine], max(cell / 2.5, 0.75 * PATCH_SIDE)
            ),
            _best_in_each_cell(corners[~is_fine], strengths[~is_fine], cell),
        ]
    )
    if len(corners) >= _FEW_CORNERS:
        return corners
    edges = np.argwhere(allowed[::2, ::2])[:, ::-1] * 2
    dense = _best_in_each_cell(edges, contrast[edges[:, 1], edges[:, 0]], 0.75 * PATCH_SIDE)
    return dense[np.argsort(-contrast[dense[:, 1], dense[:, 0]], kind="stable")[:_MAX_DENSE]]


def _best_in_each_cell(places: Array, strengths: Array, cell: float) -> Array:
    places = places[np.argsort(-strengths, kind="stable")]
    return places[np.unique(places // cell @ [1, 2**16], return_index=True)[1]]

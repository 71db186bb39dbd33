"""The whole-surface check: does the query look like the reference everywhere it should?

Inlier counts cannot say that. Two different DVDs share logos worth dozens of inliers.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid

_CELL = 12
_THUMBNAIL_PIXELS = 108 * 108
_MIN_CORRELATION = 0.5
_MIN_ENERGY = 6.0  # mean squared Sobel gradient of a cell that has something to compare


@dataclass(frozen=True)
class Surface:
    matched: int  # cells whose gradients correlate
    visible: int  # cells with detail that lie inside the query

    @property
    def share(self) -> float:
        return self.matched / max(self.visible, 1)


def compare(query: Pyramid, template: Array, query_from_object: Array) -> Surface:
    width, height = pictures.size_within(geometry.size_of(template), _THUMBNAIL_PIXELS, 2.0)
    grid = max(round(width / _CELL), 1), max(round(height / _CELL), 1)
    size = grid[0] * _CELL, grid[1] * _CELL
    query_from_thumbnail = query_from_object @ geometry.invert(geometry.picture_from_object(size))
    expected = _gradients(pictures.resize(template, size))
    seen = _gradients(query.warp(query_from_thumbnail, size))

    def cell_means(values: Array) -> Array:
        return cv2.resize(values, grid, interpolation=cv2.INTER_AREA).sum(axis=2).ravel()

    energy = cell_means(expected * expected)
    correlation = cell_means(expected * seen) / np.sqrt(energy * cell_means(seen * seen) + 1e-6)
    centres = (np.indices(grid[::-1])[::-1].reshape(2, -1).T + 0.5) / grid
    places = geometry.project(query_from_object, centres)
    visible = geometry.inside(geometry.picture_outline(query.size), places) & (energy > _MIN_ENERGY)
    return Surface(int((visible & (correlation > _MIN_CORRELATION)).sum()), int(visible.sum()))


def _gradients(grey: Array) -> Array:
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0.7)
    gradients = np.dstack([cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)])
    # Without this, one strong edge would decide for its whole cell.
    strength = np.linalg.norm(gradients, axis=2, keepdims=True)
    return gradients / np.sqrt(strength + 1)

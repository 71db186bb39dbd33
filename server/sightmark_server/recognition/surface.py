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
_GLARE = 235
_MIN_ENERGY = 6.0  # mean squared Sobel gradient of a cell that has something to compare


@dataclass(frozen=True)
class Surface:
    matched: float  # cells whose gradients correlate; those with one plain edge count for less
    share: float  # of the visible cells with detail
    disagreeing: Array  # a mask of rows x columns of cells
    contradicted: float  # the share of the cells between matched ones that show other detail
    is_crisp: bool  # much of what matches does so exactly, as only a flat surface can


def compare(query: Pyramid, template: Array, query_from_object: Array) -> Surface:
    width, height = pictures.size_within(geometry.size_of(template), _THUMBNAIL_PIXELS, 2.0)
    grid = max(round(width / _CELL), 1), max(round(height / _CELL), 1)
    size = grid[0] * _CELL, grid[1] * _CELL
    query_from_thumbnail = query_from_object @ geometry.invert(geometry.picture_from_object(size))
    thumbnail = query.warp(query_from_thumbnail, size)
    expected, seen = _gradients(pictures.resize(template, size)), _gradients(thumbnail)

    def cell_means(values: Array) -> Array:
        return (
            cv2.resize(values, grid, interpolation=cv2.INTER_AREA)
            .reshape(grid[0] * grid[1], -1)
            .sum(axis=1)
        )

    energy, seen_energy = cell_means(expected * expected), cell_means(seen * seen)
    correlation = cell_means(expected * seen) / np.sqrt(energy * seen_energy + 1e-6)
    centres = (np.indices(grid[::-1])[::-1].reshape(2, -1).T + 0.5) / grid
    in_frame = geometry.inside(
        geometry.picture_outline(query.size), geometry.project(query_from_object, centres)
    )
    agrees = correlation > _MIN_CORRELATION
    # Glare hides a cell without saying anything against it.
    is_glare = (cell_means((thumbnail > _GLARE).astype(np.float32)) > 0.1) & ~agrees
    visible = in_frame & (energy > _MIN_ENERGY) & ~is_glare
    matched = visible & agrees

    # A straight edge matches any other, so cells count by how much of a corner they hold.
    across, down = cv2.split(expected)
    one_way = np.hypot(cell_means(across * across - down * down), 2 * cell_means(across * down))
    corner = np.clip(2.5 * (1 - one_way / (energy + 1e-6)), 0.2, 1)

    firm = (visible & (correlation > 0.7)).reshape(grid[::-1]).astype(np.uint8)
    firm = (
        firm * cv2.boxFilter(firm, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    ).ravel() >= 3
    contradicted = 0.0
    if firm.sum() >= 3:
        # Whatever covers an object reaches in from its edge, so it lies outside this hull.
        hull = cv2.convexHull(centres[firm].astype(np.float32))[:, 0]
        between = visible & geometry.inside(hull, centres)
        gain = np.median(seen_energy[firm] / energy[firm])
        other_detail = (correlation < 0.3) & (seen_energy > 0.4 * gain * energy)
        contradicted = (between & other_detail).sum() / max(between.sum(), 1)
    return Surface(
        matched=float(corner[matched].sum()),
        share=float(matched.sum() / max(visible.sum(), 1)),
        disagreeing=(visible & ~matched).reshape(grid[::-1]),
        contradicted=float(contradicted),
        is_crisp=bool((matched & (correlation > 0.85)).sum() > 0.4 * matched.sum()),
    )


def _gradients(grey: Array) -> Array:
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0.7)
    across, down = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    # Without this, one strong edge would decide for its whole cell.
    scale = 1 / np.sqrt(cv2.magnitude(across, down) + 1)
    return cv2.merge([across * scale, down * scale])

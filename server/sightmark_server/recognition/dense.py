"""Matching a query with a view through a learned model's patches, where features are too few."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size

_TOLERANCE = 1.2  # patches
_MIN_PAIRS = 8


@dataclass(frozen=True)
class Agreement:
    query_from_object: Array
    agreeing: float  # the share of all patches that are each other's nearest, and fit that map


def compare(query: Array, view: Array, query_size: Size) -> Agreement | None:
    """For the patches of two descriptions."""
    side, cosines = round(len(query) ** 0.5), query @ view.T
    nearest = cosines.argmax(axis=1)
    rows = np.flatnonzero(cosines.argmax(axis=0)[nearest] == np.arange(len(query)))
    if len(rows) < _MIN_PAIRS:
        return None
    centres = np.indices((side, side), np.float32)[::-1].reshape(2, -1).T + 0.5
    affine, fits = cv2.estimateAffine2D(
        centres[nearest[rows]], centres[rows], ransacReprojThreshold=_TOLERANCE, maxIters=300
    )
    if affine is None or np.linalg.det(affine[:, :2]) < 0.04:
        return None
    rows = rows[fits.ravel() > 0]
    shares = geometry.scaling(1 / side, 1 / side) @ np.vstack([affine, [0, 0, 1]])
    place = geometry.picture_from_object(query_size) @ shares @ geometry.scaling(side, side)
    return Agreement(place, len(rows) / len(query))

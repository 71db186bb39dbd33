"""Cutting an object out of a photo, as it would look from straight ahead."""

import math

import numpy as np

from sightmark_protocol import geometry, picture_files, pictures
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array, Size
from sightmark_protocol.messages import Corners

_OVERHANG = 0.02  # of the photo's size: corners that were clicked just past its edge
# Focal lengths, in diagonals of the photo.
_USUAL_FOCAL, _FOCAL_CHOICES = 0.75, np.geomspace(0.3, 4, 120)
_CORNER_ERROR = 1.5  # pixels


def rectified(data: bytes, corners: Corners, pixels: int) -> Array:
    """BGR pixels. The corners are in those of the upright original."""
    outline = np.array(corners)
    # A small part of a large photo needs more of its pixels than the whole would.
    share = geometry.area(outline) / math.prod(picture_files.stored_size(data))
    photo = picture_files.decode(data, round(pixels / max(min(share, 1), 1e-6)), colour=True)
    size = photo.original_size
    if (abs((outline + 0.5) / size - 0.5) > 0.5 + _OVERHANG).any():
        raise PictureError(f"the box or corners reach outside its {size[0]} x {size[1]} pixels")
    area = min(geometry.area(outline), pixels)
    aspect = true_aspect(outline, size)
    flat = max(round((area * aspect) ** 0.5), 1), max(round((area / aspect) ** 0.5), 1)
    photo_from_flat = (
        geometry.resizing(size, geometry.size_of(photo.pixels))
        @ geometry.from_outline(outline)
        @ geometry.invert(geometry.picture_from_object(flat))
    )
    return pictures.Pyramid(photo.pixels).warp(photo_from_flat, flat)


def true_aspect(outline: Array, size: Size) -> float:
    """Width over height of a rectangle seen in perspective.

    The focal length is the one that makes its sides meet at right angles. Where the view says
    little about that, as when two sides are parallel, it stays near a usual one.
    """
    sides = geometry.from_outline((outline + 0.5 - np.divide(size, 2)) / math.hypot(*size))[:, :2]
    lengths = np.column_stack([_FOCAL_CHOICES, _FOCAL_CHOICES, np.ones(len(_FOCAL_CHOICES))])
    across, down = sides[:, 0] / lengths, sides[:, 1] / lengths
    widths, heights = np.linalg.norm(across, axis=1), np.linalg.norm(down, axis=1)
    cosines = (across * down).sum(axis=1) / (widths * heights)
    cosine_error = 2 * _CORNER_ERROR / geometry.area(outline) ** 0.5 + 0.003
    costs = (cosines / cosine_error) ** 2 + (np.log(_FOCAL_CHOICES / _USUAL_FOCAL) / 0.4) ** 2
    best = costs.argmin()
    return float(widths[best] / heights[best])

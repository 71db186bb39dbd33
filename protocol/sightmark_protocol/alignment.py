"""Aligning a small picture of an object with a frame.

The edge tracks with this, and the server sharpens its outlines with it.
"""

import math

import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.patch_choice import PATCH_SIDE
from sightmark_protocol.patches import Alignment, Patches
from sightmark_protocol.pictures import Pyramid

__all__ = ["Alignment", "Anchor"]

_MIN_LEVEL_SIDE = 56
_FRAME_PIXELS_PER_SAMPLE = 1.6  # coarser samples reach further, finer ones are more exact


class Anchor:
    """A picture of an object, or of part of it, and where the object lies in that picture.

    No homography fits all of a solid, so if `is_solid` it is fitted to the part at the centre.
    `only_near` holds places, in object coordinates, away from which the picture is not used.
    """

    def __init__(
        self,
        grey: Array,
        picture_from_object: Array,
        is_solid: bool = False,
        only_near: Array | None = None,
    ) -> None:
        self.grey = grey
        self.object_from_picture = geometry.invert(picture_from_object)
        self._picture_from_object = picture_from_object
        self._is_solid, self._only_near = is_solid, only_near
        self._coarsest = max(0, int(2 * math.log2(math.sqrt(grey.size) / _MIN_LEVEL_SIDE)))
        self._levels: dict[int, Patches] = {}

    @classmethod
    def from_template(cls, grey: Array) -> "Anchor":
        return cls(grey, geometry.picture_from_object(geometry.size_of(grey)))

    @classmethod
    def from_frame(
        cls,
        frame: Pyramid,
        frame_from_object: Array,
        side: int,
        is_solid: bool = False,
        only_near: Array | None = None,
    ) -> "Anchor | None":
        """The visible part of an object, cut from a frame at about `side` pixels square."""
        visible = geometry.intersection(
            geometry.outline(frame_from_object), geometry.picture_outline(frame.size)
        )
        if geometry.area(visible) < (3 * PATCH_SIDE) ** 2:
            return None
        origin = np.ceil(visible.min(axis=0))
        width, height = ((visible.max(axis=0) - origin).astype(int) + 1).tolist()
        size = pictures.size_within((width, height), side**2)
        frame_from_picture = geometry.translation(*origin) @ geometry.resizing(
            size, (width, height)
        )
        picture_from_object = geometry.invert(frame_from_picture) @ frame_from_object
        return cls(frame.warp(frame_from_picture, size), picture_from_object, is_solid, only_near)

    def refine(
        self, frame: Pyramid, guess: Array, coarser: int = 0, in_video: bool = False
    ) -> Alignment | None:
        """Correct a `frame_from_object` that is a few pixels out."""
        return self._patches(guess, coarser).refine(frame, guess, in_video)

    def search(self, frame: Pyramid, guess: Array) -> Array | None:
        """A rough, unchecked correction of a `frame_from_object` that is tens of pixels out."""
        return self._patches(guess, 2).search(frame, guess)

    def _patches(self, frame_from_object: Array, coarser: int) -> Patches:
        """The level that suits the object's size in the frame. Levels are half an octave apart."""
        height, width = self.grey.shape
        frame_from_picture = frame_from_object @ self.object_from_picture
        step = min(max(geometry.local_scale(frame_from_picture, width / 2, height / 2), 1e-6), 1e6)
        level = max(round(2 * math.log2(_FRAME_PIXELS_PER_SAMPLE / step)), 0)
        level = min(level + coarser, self._coarsest)
        if level not in self._levels:
            size = pictures.scaled_size((width, height), 2 ** (-level / 2))
            self._levels[level] = Patches(
                pictures.resize(self.grey, size),
                geometry.resizing((width, height), size) @ self._picture_from_object,
                self._is_solid,
                self._only_near,
            )
        return self._levels[level]

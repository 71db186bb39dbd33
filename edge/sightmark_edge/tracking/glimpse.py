"""A large frame, of which only the part that tracking looks at is copied and made grey."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

_WORTH_IT_PIXELS = 800 * 600
_MARGIN = 0.025  # of the frame's longer side
_GRID = 16  # so that the part's halvings are those of the whole


class Glimpse(pictures.Pyramid):
    """It borrows the caller's array, and takes all of it if anything outside the part is asked for.

    After `let_go`, what was not taken reads as the part's edge.
    """

    def __init__(
        self, pixels: Array, bend: Callable[[Array], Array] | None, around: Sequence[Array] | None
    ) -> None:
        """`around` holds the places of the objects to follow; None takes the whole at once."""
        size = geometry.size_of(pixels)
        self.is_whole = around is None or size[0] * size[1] <= _WORTH_IT_PIXELS
        self._borrowed = None if self.is_whole else pixels
        self.bend, self.size = bend, size
        left, top, right, bottom = self._box = (
            (0, 0, *size) if self.is_whole else self._box_around(around or ())
        )
        self._hold(pictures.grey_copy(pixels[top:bottom, left:right]), (left, top))

    def take_whole(self) -> None:
        if self._borrowed is not None:
            self._hold(pictures.grey_copy(self._borrowed))
            self._borrowed, self.is_whole = None, True

    def let_go(self) -> None:
        self._borrowed = None

    def level_for(self, step: float) -> tuple[Array, Array]:
        self.take_whole()
        return super().level_for(step)

    def _in_level(
        self, picture_from_view: Array, places: Array, step: float
    ) -> tuple[Array, Array]:
        level, there = super()._in_level(picture_from_view, places, step)
        if self._borrowed is None or self._is_inside(there, level):
            return level, there
        self.take_whole()
        return super()._in_level(picture_from_view, places, step)

    def _is_inside(self, places: Array, level: Array) -> bool:
        """Or past only those of the part's edges that are the frame's too."""
        x, y, width, height = cv2.boundingRect(places.reshape(-1, 2))
        left, top, right, bottom = self._box
        return bool(
            (x >= 0 or left == 0)
            and (y >= 0 or top == 0)
            and (x + width < level.shape[1] or right == self.size[0])
            and (y + height < level.shape[0] or bottom == self.size[1])
        )

    def _box_around(self, places: Sequence[Array]) -> tuple[int, int, int, int]:
        width, height = self.size
        if not places:
            return 0, 0, min(_GRID, width), min(_GRID, height)
        corners = self.bent(np.concatenate([geometry.outline(place) for place in places]))
        x, y, across, down = cv2.boundingRect(corners.clip(0, self.size).astype(np.float32))
        margin = round(_MARGIN * max(self.size))
        left, top = (max(edge - margin, 0) // _GRID * _GRID for edge in (x, y))
        right, bottom = (-(-(edge + margin) // _GRID) * _GRID for edge in (x + across, y + down))
        return left, top, min(right, width), min(bottom, height)

"""Painting a scene on a picture."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from sightmark_edge.display.lettering import lettering
from sightmark_edge.display.scene import Card, Mark, Scene, marks_of, unit_of
from sightmark_edge.results import TrackedObject
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

_Colour = tuple[int, int, int]
_DARK, _WHITE, _ALARM = (0, 0, 0), (255, 255, 255), (110, 110, 255)
_SUBPIXEL_BITS = 4


def draw_overlay(frame: Array, objects: Iterable[TrackedObject]) -> Array:
    """A BGR copy of a frame with the objects marked."""
    canvas = pictures.colour_copy(frame)
    size = geometry.size_of(canvas)
    paint(canvas, Scene(size, marks_of(objects, size, np.eye(3))))
    return canvas


def paint(canvas: Array, scene: Scene, font: Path | None = None) -> None:
    painter = _Painter(canvas, font)
    for mark in scene.marks:
        painter.shape(mark, is_selected=scene.card is not None and scene.card.track == mark.track)
    for notice in scene.notices:
        painter.label(notice, [scene.size[0] / 2, 0], _ALARM)
    for mark in scene.marks:  # after the outlines, so that none crosses them
        painter.label(mark.title, mark.label, mark.colour)
    if scene.card is not None:
        painter.card(scene.card)


class _Painter:
    def __init__(self, canvas: Array, font: Path | None) -> None:
        self._canvas, self._font = canvas, font
        self._size = np.array(geometry.size_of(canvas))
        self._unit = unit_of(geometry.size_of(canvas))
        self._padding = max(round(4 * self._unit), 1)
        self._taken: list[Array] = []

    def shape(self, mark: Mark, is_selected: bool) -> None:
        points = [np.round(np.array(mark.shape) * 2**_SUBPIXEL_BITS).astype(np.int32)]
        thickness = 1 if mark.is_arrow else max(round((4 if is_selected else 2) * self._unit), 1)
        for colour, width in ((_DARK, thickness + 2), (mark.colour, thickness)):
            cv2.polylines(self._canvas, points, True, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        if mark.is_arrow:
            cv2.fillPoly(self._canvas, points, mark.colour, cv2.LINE_AA, _SUBPIXEL_BITS)

    def label(self, text: str, centre: list[float], colour: _Colour) -> None:
        ink = self._lettering(text, 16, 1)
        size = np.array(geometry.size_of(ink)) + [2 * self._padding, self._padding]
        corner = np.maximum(np.minimum(centre - size / 2, self._size - size), 0).round().astype(int)
        for other in sorted(self._taken, key=lambda box: box[0, 1]):
            if (corner < other[1]).all() and (corner + size > other[0]).all():
                corner[1] = other[1, 1] + 1
        self._taken.append(np.array([corner, corner + size]))
        (left, top), (right, bottom) = self._taken[-1]
        self._canvas[top:bottom, left:right] = 0
        self._print(ink, left + self._padding, top + self._padding // 2, colour)

    def card(self, card: Card) -> None:
        inks = [self._lettering(card.title, 20, 1)]
        if card.description:
            inks.append(self._lettering(card.description, 15, 4))
        top = max(self._size[1] - sum(len(ink) for ink in inks) - 4 * self._padding, 0)
        self._canvas[top:] >>= 2
        top += 2 * self._padding
        for ink in inks:
            self._print(ink, 3 * self._padding, top, _WHITE)
            top += len(ink)

    def _lettering(self, text: str, height: int, most_lines: int) -> Array:
        width = int(self._size[0]) - 6 * self._padding
        return lettering(text, max(round(height * self._unit), 9), self._font, width, most_lines)

    def _print(self, ink: Array, left: int, top: int, colour: _Colour) -> None:
        """The ground is dark, so the brighter of the two will do for blending."""
        part = self._canvas[top : top + len(ink), left : left + ink.shape[1]]
        if part.size:
            ink = ink[: len(part), : part.shape[1]]
            coloured = cv2.merge([cv2.convertScaleAbs(ink, alpha=level / 255) for level in colour])
            np.maximum(part, coloured, out=part)

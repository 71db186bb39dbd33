"""Outlines, titles and off-screen arrows, drawn on a frame."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from sightmark_edge.results import TrackedObject
from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array

_Colour = tuple[int, int, int]
_COLOURS: dict[str, _Colour] = {
    "visual": (90, 230, 60),
    "inertial": (40, 190, 255),
    "offscreen": (255, 200, 90),
}
_DARK = (25, 25, 25)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SUBPIXEL_BITS = 4
_MAX_TITLE = 40


def draw_overlay(frame: Array, objects: Iterable[TrackedObject]) -> Array:
    """A BGR copy of a frame with the objects marked."""
    canvas = pictures.colour_copy(frame)
    unit = max(canvas.shape[:2]) / 640  # keeps the look at any resolution
    titles = []
    for tracked in objects:
        colour = _COLOURS[tracked.state]
        if tracked.state == "offscreen" or tracked.corners is None:
            place = _draw_arrow(canvas, tracked, colour, unit)
        else:
            place = _draw_outline(canvas, np.array(tracked.corners), colour, unit)
        titles.append((tracked.title, place, colour))
    taken: list[Array] = []
    for title, place, colour in titles:  # last, so that no outline crosses them
        _draw_title(canvas, title, place, colour, unit, taken)
    return canvas


def _draw_outline(canvas: Array, corners: Array, colour: _Colour, unit: float) -> Array:
    """Returns where the title goes: above the middle of the part that shows."""
    points = [np.round(corners.clip(-1e6, 1e6) * 2**_SUBPIXEL_BITS).astype(np.int32)]
    thickness = max(round(2 * unit), 1)
    cv2.polylines(canvas, points, True, _DARK, thickness + 2, cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.polylines(canvas, points, True, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    shown = geometry.intersection(corners, geometry.picture_outline(geometry.size_of(canvas)))
    shown = shown if len(shown) else corners
    return np.array([(shown[:, 0].min() + shown[:, 0].max()) / 2, shown[:, 1].min() - 16 * unit])


def _draw_arrow(canvas: Array, tracked: TrackedObject, colour: _Colour, unit: float) -> Array:
    """Points from the edge of the frame the way to turn. Returns where the title goes."""
    angle = math.atan2(tracked.bearing[1], tracked.bearing[0])
    along = np.array([math.cos(angle), math.sin(angle)])
    across = np.array([-along[1], along[0]])
    centre = np.array(geometry.size_of(canvas)) / 2
    tip = centre + along * ((centre - 6 * unit) / np.maximum(abs(along), 1e-9)).min()
    shape = np.array([[0, 0], [-28, 14], [-21, 0], [-28, -14]]) * unit
    points = [np.round(tip + shape @ [along, across]).astype(np.int32)]
    cv2.polylines(canvas, points, True, _DARK, 3, cv2.LINE_AA)
    cv2.fillPoly(canvas, points, colour, cv2.LINE_AA)
    return tip - 16 * unit * along + [0, -32 * unit if along[1] > 0.3 else 32 * unit]


def _draw_title(
    canvas: Array, title: str, centre: Array, colour: _Colour, unit: float, taken: list[Array]
) -> None:
    text = "".join(letter if letter.isprintable() else " " for letter in title)
    if len(text) > _MAX_TITLE:
        text = text[: _MAX_TITLE - 3] + "..."
    scale, thickness, padding = 0.55 * unit, max(round(unit), 1), 5 * unit
    size = np.array(cv2.getTextSize(text, _FONT, scale, thickness)[0]) + 2 * padding
    corner = np.maximum(np.minimum(centre - size / 2, geometry.size_of(canvas) - size), 0)
    for other in sorted(taken, key=lambda box: box[0, 1]):
        if (corner < other[1]).all() and (corner + size > other[0]).all():
            corner[1] = other[1, 1] + 1
    box = np.array([corner, corner + size])
    taken.append(box)
    (left, top), (right, bottom) = box.round().astype(int).tolist()
    cv2.rectangle(canvas, (left, top), (right, bottom), _DARK, cv2.FILLED)
    origin = round(left + padding), round(bottom - padding - unit)
    cv2.putText(canvas, text, origin, _FONT, scale, colour, thickness, cv2.LINE_AA)

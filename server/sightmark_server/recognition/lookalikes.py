"""Telling apart two objects that both fit the query, by looking only where they differ."""

import enum

import cv2
import numpy as np

from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid
from sightmark_server.recognition.verification import Evidence

_WINDOW = (7, 7)
_MIN_DIFFERENCE = 0.45**2  # squared, in units of the picture's contrast
_MIN_PIXELS = 12


class Outcome(enum.Enum):
    FIRST = enum.auto()
    SECOND = enum.auto()
    NEITHER = enum.auto()  # the query does not show where they differ, or shows something else
    IDENTICAL = enum.auto()


def compare(query: Pyramid, first: Evidence, second: Evidence) -> Outcome:
    size = first.view.size
    object_from_first = geometry.invert(geometry.picture_from_object(size))
    query_from_first = first.query_from_object @ object_from_first
    second_from_first = (
        geometry.picture_from_object(second.view.size)
        @ geometry.invert(second.query_from_object)
        @ query_from_first
    )
    # Aligning the two templates directly removes the error of going through the query.
    rival = Pyramid(second.view.template)
    guess = second_from_first @ geometry.picture_from_object(size)
    if (aligned := first.view.anchor.refine(rival, guess)) is not None:
        second_from_first = aligned.frame_from_object @ object_from_first

    seen_scale = geometry.local_scale(query_from_first, size[0] / 2, size[1] / 2)
    blur = max(1.0, 0.8 / seen_scale)
    a, b = (
        _standardised(p, blur) for p in (first.view.template, rival.warp(second_from_first, size))
    )
    seen = _standardised(query.warp(query_from_first, size), 0.8)
    differs = cv2.blur((a - b) ** 2, _WINDOW) > _MIN_DIFFERENCE
    differs &= _shown(second_from_first, second.view.size, size)
    if differs.sum() < _MIN_PIXELS:
        return Outcome.IDENTICAL
    differs &= _shown(query_from_first, query.size, size)
    if differs.sum() < _MIN_PIXELS:
        return Outcome.NEITHER

    apart = np.mean((a - b)[differs] ** 2)
    miss_a, miss_b = (_miss(seen[differs], template[differs]) for template in (a, b))
    if min(miss_a, miss_b) > 0.6 * min(max(miss_a, miss_b), apart):
        return Outcome.NEITHER
    return Outcome.FIRST if miss_a < miss_b else Outcome.SECOND


def _standardised(grey: Array, blur: float) -> Array:
    """Without its slow changes of brightness, and at unit contrast."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), blur)
    detail = smooth - cv2.blur(smooth, (61, 61))
    return detail / (detail.std() + 1e-3)


def _miss(seen: Array, expected: Array) -> float:
    return float(np.mean((seen - expected) ** 2))


def _shown(picture_from_view: Array, picture: geometry.Size, view: geometry.Size) -> Array:
    """The pixels of a view that lie well inside another picture, and inside the view itself."""
    inner = np.zeros(picture[::-1], np.uint8)
    inner[2:-2, 2:-2] = 1
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    shown = cv2.warpPerspective(inner, picture_from_view, view, flags=flags)
    return cv2.erode(shown, np.ones(_WINDOW), borderValue=0) > 0

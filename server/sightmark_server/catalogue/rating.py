"""How well a picture will be recognised and tracked, and why not better."""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.messages import Rating
from sightmark_server.index.entry import Entry
from sightmark_server.index.store import unpack_keypoints

_GRID = 6
_SIDE = 120  # about what is left of an object at the far end of a room
_TRACKABLE, _BOLD = 0.7, 2.5  # grey levels a pixel


@dataclass(frozen=True)
class Quality:
    recognition: Rating
    tracking: Rating


def rate(template: Array, entry: Entry) -> Quality:
    size = geometry.size_of(template)
    cells = unpack_keypoints(entry.features["keypoint"], size)[:, :2] / size * _GRID
    spread = np.count_nonzero(np.bincount(cells.astype(int) @ [1, _GRID]) >= 2) / _GRID**2
    distinct = np.count_nonzero(np.diff(np.sort(entry.postings.words), prepend=-1)) / len(
        entry.postings.words
    )
    weaker, stronger = _gradients_by_cell(template)
    edged = float(np.mean(stronger > _TRACKABLE))
    cornered = float(np.mean(weaker > _TRACKABLE / 2))
    bold = float(np.mean(stronger > _BOLD))
    side = (size[0] * size[1]) ** 0.5
    is_repeated = (distinct, 0.4, 0.65, "it repeats one pattern, so its parts get mixed up")
    recognition = _worst(
        "plenty of distinct detail",
        (side, 80, 160, "it has few pixels; use a larger picture"),
        is_repeated,
        (len(entry.features), 60, 200, "it has little detail, or is blurred"),
        (spread, 0.25, 0.5, "its detail lies in one part; give a box around that"),
        (float(np.median(weaker)), 0.8, 4.5, "it is faint or soft, so it may be missed from afar"),
    )
    tracking = _worst(
        "corners all over it",
        (edged, 0.2, 0.4, "most of it is plain, so it will be hard to hold"),
        (cornered, 0.1, 0.3, "it has edges but few corners, so the outline may slide"),
        (bold, 0, 0.35, "it is faint or soft, so the outline may wobble in poor light"),
        is_repeated,
    )
    return Quality(recognition, tracking)


def _worst(praise: str, *measures: tuple[float, float, float, str]) -> Rating:
    """Each measure has a value, the values from which it is fair and good, and its reason."""
    poor = (Rating("poor", reason) for value, fair, _, reason in measures if value < fair)
    fair = (Rating("fair", reason) for value, _, good, reason in measures if value < good)
    return next(poor, None) or next(fair, Rating("good", praise))


def _gradients_by_cell(template: Array) -> tuple[Array, Array]:
    """In each cell of a grid, the gradient along its weakest and its strongest direction."""
    even = cv2.resize(template, (2 * _SIDE, 2 * _SIDE))
    small = pictures.resize(even, (_SIDE, _SIDE))
    across, down = (cv2.Sobel(small, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (
        cv2.resize(product, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
        for product in (across * across, down * down, across * down)
    )
    mean, gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return np.sqrt(np.maximum(mean - gap, 0)), np.sqrt(mean + gap)

"""Where an object is in each of its photos.

As in chapter 3 of Gammeter's thesis, a feature's confidence comes from the photos that match it.
But a tower's wings match as well as the tower. So it also counts how surely all photographers,
and not just those of similar views, kept that spot in their frames.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.mining import clustering, regions
from sightmark_server.mining.links import STEPS, Link
from sightmark_server.mining.regions import CELL, GRID, Box

_ROUNDS, _KEPT_A_ROUND = 25, 0.3
_AGREEING_ROUNDS = 3
_CONFIDENT = 0.45  # of the photo's best
_TRIMMED, _MARGIN, _LEAST_SIDE = 0.01, 0.09, 0.15


def boxes_of(links: Sequence[Link]) -> dict[int, Box]:
    """The links are those within objects."""
    framing = _framing(links)
    boxes = {
        photo: _box(sides, framing[photo]) for photo, sides in clustering.sides_of(links).items()
    }
    for _ in range(_AGREEING_ROUNDS):
        boxes = _agreed(boxes, links)
    return boxes


def _agreed(boxes: Mapping[int, Box], links: Sequence[Link]) -> dict[int, Box]:
    """Each side moves to the median of where the photo itself and its partners put it."""
    opinions = {photo: [box] for photo, box in boxes.items()}
    for link in links:
        ours, theirs = np.hsplit((link.places + 0.5) / STEPS, 2)
        for source, target, map_ in (
            (link.first, link.second, regions.affine(ours, theirs)),
            (link.second, link.first, regions.affine(theirs, ours)),
        ):
            left, top, right, bottom = boxes[source]
            x, y = (left + right) / 2, (top + bottom) / 2
            sides = np.array([[left, y, 1], [x, top, 1], [right, y, 1], [x, bottom, 1]]) @ map_.T
            opinions[target].append((*sides.min(axis=0), *sides.max(axis=0)))
    agreed = {}
    for photo, own in opinions.items():
        left, top, right, bottom = np.median(own, axis=0).clip(0, 1).round(3).tolist()
        is_sound = min(right - left, bottom - top) >= _LEAST_SIDE / 2
        agreed[photo] = (left, top, right, bottom) if is_sound else boxes[photo]
    return agreed


def _framing(links: Sequence[Link]) -> dict[int, Array]:
    """A spot takes the mean of its values in the linked photos, which is 0 outside their frames."""
    partners: dict[int, list[tuple[int, Array]]] = defaultdict(list)
    for link in links:
        ours, theirs = np.hsplit((link.places + 0.5) / CELL - 0.5, 2)
        partners[link.first].append((link.second, regions.affine(ours, theirs)))
        partners[link.second].append((link.first, regions.affine(theirs, ours)))
    values: dict[int, Array] = dict.fromkeys(partners, np.ones((GRID, GRID), np.float32))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for _ in range(_ROUNDS):
        before = dict(values)
        for photo, others in partners.items():
            total = sum(
                cv2.warpAffine(before[other], to_other, (GRID, GRID), flags=flags)
                for other, to_other in others
            )
            values[photo] = _KEPT_A_ROUND * before[photo] + total * (
                (1 - _KEPT_A_ROUND) / max(float(np.max(total)), 1e-9)
            )
    return values


def _box(sides: Sequence[Array], framing: Array) -> Box:
    """Whole columns are kept, as a landmark stands on the ground however its photos are cropped."""
    points = np.concatenate(sides)
    points = points[regions.inside(regions.subject(sides), points)]
    columns, rows = (points // CELL).T
    best = np.zeros(GRID)
    np.maximum.at(best, columns, framing[rows, columns])
    confident = points[best[columns] >= _CONFIDENT * best.max()]
    low, high = (np.quantile(confident, [_TRIMMED, 1 - _TRIMMED], axis=0) + 0.5) / STEPS
    # Features lie inside an outline, not on it.
    reach = np.maximum((high - low) * (0.5 + _MARGIN), _LEAST_SIDE / 2)
    (left, top), (right, bottom) = (
        np.clip((low + high) / 2 + [-reach, reach], 0, 1).round(3).tolist()
    )
    return left, top, right, bottom

"""Settling a weak link by matching afresh, with the two photos' shared part warped to one frame.

A tower that is small in one photo gains many matches by this, and a chance link loses its few.
"""

import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid
from sightmark_server.features import codebook
from sightmark_server.features.extractor import Extractor, Selection
from sightmark_server.mining import links, regions
from sightmark_server.mining.links import STEPS
from sightmark_server.recognition import matching
from sightmark_server.recognition.looks import Look

_MARGIN, _LEAST_REACH = 0.8, 0.06
_PIXELS, _ENLARGEMENT = 360 * 360, 2.0
_FEATURES = Selection(count=600)
MIN_MATCHES = 20


def matched_places(first: Array, second: Array, places: Array) -> Array | None:
    """For two grey photos and their link's places: better ones, or None if it is no link."""
    sizes = geometry.size_of(first), geometry.size_of(second)
    ours, theirs = np.hsplit((places + 0.5) / STEPS * (*sizes[0], *sizes[1]), 2)
    second_from_first = np.vstack([regions.affine(ours, theirs), [0, 0, 1]])
    growth = np.linalg.det(second_from_first)
    if not 1 / 100 < growth < 100:
        return None
    centre = (ours.min(axis=0) + ours.max(axis=0)) / 2
    reach = _MARGIN * np.ptp(ours, axis=0) + _LEAST_REACH * max(sizes[0])
    low, high = np.clip([centre - reach, centre + reach], 0, sizes[0])
    width, height = np.ceil((high - low) * min(growth, 1) ** 0.5).astype(int).tolist()
    size = pictures.size_within((width, height), _PIXELS, _ENLARGEMENT)
    first_from_part = np.vstack([np.column_stack([np.diag((high - low) / size), low]), [0, 0, 1]])
    own, other = (
        Look.of(Extractor(Pyramid(grey).warp(map_, size), max_enlargement=1).take(_FEATURES), map_)
        for grey, map_ in ((first, first_from_part), (second, second_from_first @ first_from_part))
    )
    if min(len(own.vectors), len(other.vectors)) < MIN_MATCHES:
        return None
    matches = matching.match(own.vectors, codebook.scorer(other.vectors), max_ratio=0.97)
    if (fit := matching.refit(own.keypoints, other.keypoints, matches, size)) is None:
        return None
    points = own.places(fit.group.query), other.places(fit.group.reference)
    found = links.distinct_places((np.hstack(points) + 0.5) / (*sizes[0], *sizes[1]))
    if len(found) < MIN_MATCHES:
        return None
    target, source = (each.astype(np.float32) for each in points)
    return found if links.pasted_area(target, source, sizes) is None else None

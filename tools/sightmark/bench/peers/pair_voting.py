"""The tracker of Gammeter's thesis, section 5.4: FAST, 8 x 8 patches, polarity and pair voting.

Its model is a translation and a rotation. SIFT starts it and restarts it, as the server did.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from sightmark.bench.peers import sift
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array

_CORNERS = 300
_BEST_MATCHES = 40
_MAX_INCREMENTAL = 10  # frames, after which the object is recognised again
_BIN_PIXELS = 4
_OFFSETS = np.indices((8, 8)).reshape(2, -1) - 4


@dataclass(frozen=True)
class _Features:
    points: Array  # as complex numbers
    patches: Array
    is_bright: Array

    def within(self, corners: Array) -> "_Features":
        kept = geometry.inside(corners, np.column_stack([self.points.real, self.points.imag]))
        return _Features(self.points[kept], self.patches[kept], self.is_bright[kept])


class PairVoting:
    def __init__(self, reference: Array) -> None:
        self._reference = sift.root_sift(reference)
        self._views: list[tuple[_Features, Array]] = []  # the recognised frame, then the last one
        self._incremental_frames = 0

    def __call__(self, grey: Array) -> Array | None:
        features = _features(grey)
        for mode, (old, corners) in enumerate(self._views):
            moved = _vote(old, features, corners)
            if moved is not None and (not mode or self._incremental_frames < _MAX_INCREMENTAL):
                self._incremental_frames = mode * (self._incremental_frames + 1)
                self._views[1:] = [(features.within(moved), moved)]
                return moved
        self._views, self._incremental_frames = [], 0
        located = sift.locate(sift.root_sift(grey), self._reference)
        if located is None:
            return None
        corners = geometry.outline(located.query_from_object)
        self._views = [(features.within(corners), corners)]
        return corners


def _features(grey: Array) -> _Features:
    found = cv2.FastFeatureDetector.create(20).detect(grey[4:-4, 4:-4])
    found = sorted(found, key=lambda corner: -corner.response)[:_CORNERS]
    x, y = np.reshape(cv2.KeyPoint.convert(found), (-1, 2)).astype(int).T + 4
    patches = grey[y[:, None] + _OFFSETS[0], x[:, None] + _OFFSETS[1]].astype(np.float32)
    return _Features(x + 1j * y, patches, grey[y, x] > patches.mean(axis=1))


def _vote(old: _Features, new: _Features, corners: Array) -> Array | None:
    if min(len(old.points), len(new.points)) < 16:
        return None
    distances = (
        np.square(old.patches).sum(axis=1)[:, None]
        + np.square(new.patches).sum(axis=1)
        - 2 * old.patches @ new.patches.T
    )
    distances[old.is_bright[:, None] != new.is_bright] = np.inf
    best = np.argsort(distances.min(axis=1))[:_BEST_MATCHES]
    a, b = old.points[best], new.points[distances.argmin(axis=1)[best]]
    first, second = np.triu_indices(len(a), 1)
    before, after = a[first] - a[second], b[first] - b[second]
    kept = (abs(abs(before) - abs(after)) <= 5) & (np.minimum(abs(before), abs(after)) >= 5)
    if kept.sum() < 120:
        return None
    turns = np.exp(1j * np.angle(after[kept] / before[kept]))
    outline = corners @ [1, 1j]
    label = outline.mean()
    first, second = first[kept], second[kept]
    votes = (b[first] + b[second]) / 2 + turns * (label - (a[first] + a[second]) / 2)

    bins, counts = np.unique(np.round(votes / _BIN_PIXELS), return_counts=True)
    peak = bins[counts.argmax()]
    is_near = abs(np.round(votes / _BIN_PIXELS) - peak) < 1.5
    if is_near.mean() < 0.25 or counts[abs(bins - peak) > 2.5].max(initial=0) >= counts.max() / 2:
        return None
    turn = np.exp(1j * np.angle(turns[is_near].sum()))
    moved = votes[is_near].mean() + turn * (outline - label)
    return np.column_stack([moved.real, moved.imag])

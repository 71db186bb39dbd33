"""Searching a set of segments: which pictures hold features like these?"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features.codebook import Words
from sightmark_server.index import scanning
from sightmark_server.index.segment import Segment

_NEIGHBOURS = 10
_MAX_DISTANCE = 20
_COPY_DISTANCE = 9
_MARGIN = 2
# However large the index, a feature is compared with no more than this. Common words say little.
_POSTINGS_PER_FEATURE = 20_000


@dataclass(frozen=True)
class Votes:
    """What each query feature says about its nearest pictures; one entry a vote."""

    features: Array
    pictures: Array  # picture numbers
    weights: Array

    def joined(self, more: "Votes", first_feature: int) -> "Votes":
        return Votes(
            np.concatenate([self.features, more.features + first_feature]),
            np.concatenate([self.pictures, more.pictures]),
            np.concatenate([self.weights, more.weights]),
        )

    def voters(self, picture: int, allowed: Array) -> Array:
        features = self.features[self.pictures == picture]
        return features[allowed[features]]

    def ranking(self, voters: Array | None = None) -> tuple[Array, Array]:
        """Pictures and their scores, best first. `voters` is a mask over the query's features."""
        counted = slice(None) if voters is None else voters[self.features]
        pictures, places = np.unique(self.pictures[counted], return_inverse=True)
        scores = np.bincount(places, self.weights[counted])
        order = np.argsort(-scores, kind="stable")
        return pictures[order], scores[order]


class Index:
    """A read-only view of the catalogue's segments at one revision. `removed` ascends."""

    def __init__(self, segments: Sequence[Segment], removed: Array) -> None:
        self._segments, self._removed = segments, removed
        self.picture_count = sum(len(segment.pictures) for segment in segments) - len(removed)

    def vote(self, words: Words) -> Votes:
        distances, owners = self._nearest(words)
        # The margin lets a feature vote even when ten pictures share it exactly.
        background = np.minimum(distances[:, -1:] + _MARGIN, _MAX_DISTANCE)
        gaps = np.square(background - distances, dtype=np.float32)
        features, ranks = np.nonzero(gaps)
        pictures, counts = np.divmod(owners[features, ranks], scanning.OWNER_STEP)
        strengths = gaps[features, ranks]
        # A feature that many pictures share says less about each.
        strengths *= np.sqrt(strengths / gaps.sum(axis=1)[features])
        # Pictures with few features are not favoured without limit.
        return Votes(features, pictures, strengths * np.maximum(counts, 200) ** -0.5)

    def copies(self, words: Words) -> Array:
        """For each feature, a row of the pictures that hold a near copy of it, padded with 0."""
        distances, owners = self._nearest(words)
        return np.where(distances <= _COPY_DISTANCE, owners // scanning.OWNER_STEP, 0)

    @functools.cached_property
    def pictures(self) -> Array:
        """Their numbers, ascending."""
        every = np.concatenate([self._removed, *(s.pictures for s in self._segments)])
        return np.setdiff1d(every, self._removed)

    def holds(self, pictures: Array) -> Array:
        """Which of these pictures are indexed, and not removed."""
        return np.searchsorted(self.pictures, pictures) < np.searchsorted(
            self.pictures, pictures, side="right"
        )

    def _nearest(self, words: Words) -> tuple[Array, Array]:
        count = len(words.numbers)
        distances = np.full((count, _NEIGHBOURS), _MAX_DISTANCE, np.int32)
        owners = np.zeros((count, _NEIGHBOURS), np.int64)
        lengths = np.zeros(words.numbers.shape, np.int64)
        spans = [
            scanning.find_lists(words.numbers, segment.run_starts, len(segment.pictures), lengths)
            for segment in self._segments
        ]
        chosen = scanning.within_budget(lengths, _POSTINGS_PER_FEATURE)
        for segment, span in zip(self._segments, spans, strict=True):
            scanning.scan(
                words.numbers, words.signatures, words.masks, chosen, span,
                segment.postings, segment.run_starts, segment.pictures, segment.feature_counts,
                self._removed, distances, owners,
            )  # fmt: skip
        return distances, owners

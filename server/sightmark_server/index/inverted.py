"""Searching a set of segments: which pictures hold features like these?"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features.codebook import Words
from sightmark_server.index import scanning
from sightmark_server.index.entry import DIRECTION_SHIFT, DIRECTIONS
from sightmark_server.index.segment import Segment
from sightmark_server.index.votes import Votes

_NEIGHBOURS = 16
_CROWDED = 100_000  # past this many pictures, neighbours double with each tenfold growth
_MAX_DISTANCE = 19
_MARGIN = 2
# The larger an index is, the nearer chance alone brings some feature.
_COPY_DISTANCE, _COPY_DISTANCE_PER_DECADE, _SMALL_INDEX = 8.5, 1.3, 1000
# However large the index, a feature is compared with no more than this. Common words say little.
_POSTINGS_PER_FEATURE = 40_000


class Remote(Protocol):
    """Other machines that scan the same segments."""

    def count(self) -> int: ...

    def scanned(
        self, removed: Array, words: Words, chosen: Array, count: int
    ) -> tuple[Array, Array]: ...


class Index:
    """A read-only view of the catalogue's segments at one revision. `removed` ascends."""

    def __init__(
        self, segments: Sequence[Segment], removed: Array, remote: Remote | None = None
    ) -> None:
        self._segments, self._removed, self._remote = segments, removed, remote
        self._first_places = [0, *itertools.accumulate(len(s.pictures) for s in segments)]
        self.picture_count = self._first_places[-1] - len(removed)

    def vote(self, words: Words, angles: Array) -> Votes:
        distances, pictures, counts, postings = self._nearest(words)
        # The margin lets a feature vote even when many pictures share it exactly.
        background = np.minimum(distances[:, -1:] + _MARGIN, _MAX_DISTANCE)
        gaps = (background - distances).astype(np.float32)
        features, ranks = np.nonzero(gaps)
        strengths, postings = gaps[features, ranks], postings[features, ranks]
        pictures, counts = pictures[features, ranks], counts[features, ranks]
        # A feature that many pictures share says less about each.
        strengths *= np.sqrt(np.sqrt(strengths / gaps.sum(axis=1)[features]))
        # A row of windows in the query matches one window of a picture only once.
        _, posting_of = np.unique(postings, return_inverse=True)
        strengths *= strengths / np.bincount(posting_of, strengths)[posting_of]
        directions = (postings >> np.uint64(DIRECTION_SHIFT)).astype(np.int64)
        turns = (
            (angles * (DIRECTIONS / (2 * np.pi))).astype(np.int64)[features] - directions
        ) % DIRECTIONS
        # Pictures with few features are not favoured without limit.
        return Votes(features, pictures, turns, strengths / np.sqrt(np.maximum(counts, 200)))

    def copies(self, words: Words) -> Array:
        """For each feature, a row of the pictures that hold a near copy of it, padded with 0."""
        distances, pictures, _, _ = self._nearest(words)
        decades = math.log10(max(self.picture_count / _SMALL_INDEX, 1))
        is_copy = distances <= _COPY_DISTANCE - _COPY_DISTANCE_PER_DECADE * decades
        return np.where(is_copy, pictures, 0)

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

    def _nearest(self, words: Words) -> tuple[Array, Array, Array, Array]:
        """A row for each feature: distances, picture numbers, their feature counts, postings."""
        crowding = math.log10(max(self.picture_count / _CROWDED, 1))
        shape = len(words.numbers), round(_NEIGHBOURS * 2**crowding)
        spans, lengths = _lists(self._segments, words)
        if self._remote is None:
            chosen = scanning.within_budget(lengths, _POSTINGS_PER_FEATURE)
            nearest, postings = scanned(
                self._segments, self._removed, words, chosen, shape[1], spans
            )
        else:
            chosen = scanning.within_budget(lengths, _POSTINGS_PER_FEATURE * self._remote.count())
            nearest, postings = self._remote.scanned(self._removed, words, chosen, shape[1])
        places, named = (
            (nearest & scanning.PLACE_MASK).ravel(),
            np.zeros((2, nearest.size), np.int64),
        )
        for segment, first in zip(self._segments, self._first_places, strict=False):
            scanning.name_places(places, first, segment.pictures, segment.feature_counts, named)
        pictures, counts = named.reshape(2, *shape)
        return nearest >> scanning.PLACE_BITS, pictures, counts, postings


def scanned(
    segments: Sequence[Segment],
    removed: Array,
    words: Words,
    chosen: Array,
    count: int,
    spans: Sequence[Array] | None = None,
) -> tuple[Array, Array]:
    """Each feature's `count` nearest neighbours in its chosen words' lists, and their postings."""
    nearest, postings = no_neighbours((len(chosen), count))
    first = 0
    for segment, span in zip(segments, spans or _lists(segments, words)[0], strict=True):
        scanning.scan(
            words.numbers, words.signatures, words.masks, chosen, span, segment.postings,
            segment.run_starts, segment.pictures, first, removed, nearest, postings,
        )  # fmt: skip
        first += len(segment.pictures)
    return nearest, postings


def no_neighbours(shape: tuple[int, int]) -> tuple[Array, Array]:
    nearest = np.full(shape, _MAX_DISTANCE << scanning.PLACE_BITS | scanning.PLACE_MASK)
    return nearest, np.zeros(shape, np.uint64)


def _lists(segments: Sequence[Segment], words: Words) -> tuple[list[Array], Array]:
    """Where the words' lists lie in each segment, and how long they are in all."""
    lengths = np.zeros(words.numbers.shape, np.int64)
    spans = [
        scanning.find_lists(words.numbers, segment.run_starts, len(segment.pictures), lengths)
        for segment in segments
    ]
    return spans, lengths

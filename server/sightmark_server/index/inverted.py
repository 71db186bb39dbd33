"""Searching a set of segments: which pictures hold features like these?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features.codebook import Words
from sightmark_server.index.segment import Segment
from sightmark_server.jit import kernel

_NEIGHBOURS = 10
_MAX_HAMMING = 26
_COPY_HAMMING = 15
_MARGIN = 2
_LONGEST_LIST = 20_000  # a word this common says little, and would take most of the time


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
    """A read-only view of the catalogue's segments at one revision."""

    def __init__(self, segments: Sequence[Segment], removed: Array) -> None:
        self._segments = segments
        self._alive = [~np.isin(segment.pictures, removed) for segment in segments]
        self._pictures = np.concatenate([np.empty(0, np.uint32), *(s.pictures for s in segments)])
        counts = np.concatenate([[], *(np.diff(s.feature_starts) for s in segments)])
        # Pictures with few features are not favoured without limit.
        self._norms = np.maximum(counts, 200) ** -0.5
        self._first_places = np.cumsum([0, *(len(segment.pictures) for segment in segments)])
        self._all_alive = np.concatenate([np.empty(0, bool), *self._alive])
        self.picture_count = int(self._all_alive.sum())

    def vote(self, words: Words) -> Votes:
        distances, places = self._nearest(words)
        # The margin lets a feature vote even when ten pictures share it exactly.
        background = np.minimum(distances[:, -1:] + _MARGIN, _MAX_HAMMING)
        gaps = np.square(background - distances, dtype=np.float32)
        features, ranks = np.nonzero(gaps)
        chosen, strengths = places[features, ranks], gaps[features, ranks]
        # A feature that many pictures share says less about each.
        strengths *= np.sqrt(strengths / gaps.sum(axis=1)[features])
        return Votes(features, self._pictures[chosen], strengths * self._norms[chosen])

    def sharers(self, words: Words, ignored: Sequence[int]) -> Array:
        """For each feature, how many pictures, besides the ignored ones, hold a near copy."""
        distances, places = self._nearest(words)
        return ((distances <= _COPY_HAMMING) & ~np.isin(self._pictures[places], ignored)).sum(
            axis=1
        )

    def _nearest(self, words: Words) -> tuple[Array, Array]:
        count = len(words.numbers)
        distances = np.full((count, _NEIGHBOURS), _MAX_HAMMING, np.int32)
        places = np.zeros((count, _NEIGHBOURS), np.int64)
        for segment, alive, first in zip(
            self._segments, self._alive, self._first_places, strict=False
        ):
            _scan(
                words.numbers.ravel(), words.signatures.ravel(),
                segment.word_bits, segment.words_before, segment.posting_starts,
                segment.owners, segment.signatures, alive, first, distances, places,
            )  # fmt: skip
        return distances, places

    def pictures(self) -> Array:
        return self._pictures[self._all_alive]

    def holds(self, pictures: Array) -> Array:
        """Which of these pictures are enrolled, and not removed."""
        places = np.minimum(np.searchsorted(self._pictures, pictures), len(self._pictures) - 1)
        return (self._pictures[places] == pictures) & self._all_alive[places]

    def stored_features(self, picture: int) -> tuple[Array, Array]:
        """A picture's PQ codes and packed keypoints."""
        which, local = self._locate(np.uint32(picture))
        segment = self._segments[which]
        rows = slice(segment.feature_starts[local], segment.feature_starts[local + 1])
        return segment.codes[rows], segment.keypoints[rows]

    def colours(self, pictures: Array) -> Array:
        places = zip(*self._locate(pictures.astype(np.uint32)), strict=True)
        return np.array([self._segments[which].colours[local] for which, local in places])

    def _locate(self, pictures: Array | np.uint32) -> tuple[Any, Any]:
        """Which segment holds each picture, and its place there."""
        places = np.searchsorted(self._pictures, pictures)
        which = np.searchsorted(self._first_places, places, side="right") - 1
        return which, places - self._first_places[which]


@kernel
def _scan(
    numbers: Array,
    signatures: Array,
    word_bits: Array,
    words_before: Array,
    posting_starts: Array,
    owners: Array,
    posted_signatures: Array,
    alive: Array,
    first_place: int,
    distances: Array,
    places: Array,
) -> None:
    """Keep each feature's nearest pictures by Hamming distance, nearest first, each once."""
    # The lists are found in a pass of their own, whose memory reads can overlap.
    lists = np.empty((len(numbers), 3), np.int64)
    count = 0
    for probe in range(len(numbers)):
        block, bit = numbers[probe] >> 6, np.uint64(1) << np.uint64(numbers[probe] & 63)
        word = words_before[block] + _count_bits(word_bits[block] & (bit - np.uint64(1)))
        occurs = (word_bits[block] & bit) != 0
        start, end = posting_starts[word], posting_starts[word + occurs]
        lists[count, 0], lists[count, 1], lists[count, 2] = probe, start, end
        count += occurs & (end - start <= _LONGEST_LIST)
    for index in range(count):
        probe, start, end = lists[index, 0], lists[index, 1], lists[index, 2]
        feature = probe * len(distances) // len(numbers)
        nearest, found = distances[feature], places[feature]
        for posting in range(start, end):
            distance = _count_bits(signatures[probe] ^ posted_signatures[posting])
            if distance >= nearest[-1] or not alive[owners[posting]]:
                continue
            place = first_place + owners[posting]
            slot = 0
            while slot < _NEIGHBOURS - 1 and found[slot] != place:
                slot += 1
            if distance >= nearest[slot]:
                continue
            while slot > 0 and nearest[slot - 1] > distance:
                nearest[slot], found[slot] = nearest[slot - 1], found[slot - 1]
                slot -= 1
            nearest[slot], found[slot] = distance, place


@kernel
def _count_bits(bits: np.uint64) -> np.int32:
    """LLVM recognises this idiom and emits one instruction."""
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int32((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))

"""An immutable slice of the inverted index, and its bytes.

A posting is a feature's signature, its direction, and its key: `word * len(pictures) + place`.
Postings lie in the order of their keys, so each keeps only the key's lowest 13 bits, and a table
says where every run of 8,192 keys starts. A word and a picture then cost 17.5 bits at any size.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.features import codebook
from sightmark_server.index.entry import DIRECTION_SHIFT, Postings

LOW_BITS = DIRECTION_SHIFT
LOW_MASK = 2**LOW_BITS - 1
_WORDS = codebook.HALF_WORDS**2
_POSTINGS_AT_ONCE = 2**19  # bounds the memory of a merge


class Segment:
    """A view of a buffer, which is not copied. Raises ValueError if it has the wrong length."""

    def __init__(self, buffer: Any) -> None:
        count, postings = np.frombuffer(buffer, "<u8", 2).tolist()
        layout = (("<u8", postings), ("<u4", _runs(count) + 1), ("<u4", count), ("<u2", count))
        sizes = [np.dtype(kind).itemsize * length for kind, length in layout]
        if 16 + sum(sizes) != len(buffer):
            raise ValueError("a segment has the wrong length")
        offsets = itertools.accumulate(sizes, initial=16)
        self.postings, self.run_starts, self.pictures, self.feature_counts = (
            np.frombuffer(buffer, kind, length, offset)
            for (kind, length), offset in zip(layout, offsets, strict=False)
        )

    def unpacked(self, first_word: int, end_word: int) -> tuple[Array, Array, Array]:
        """The words, places in `pictures` and signatures of a range of words."""
        count = len(self.pictures)
        first_run, last_run = first_word * count >> LOW_BITS, end_word * count - 1 >> LOW_BITS
        starts = self.run_starts[first_run : last_run + 2]
        postings = self.postings[starts[0] : starts[-1]].view(np.int64)
        keys = np.repeat(np.arange(first_run, last_run + 1) << LOW_BITS, np.diff(starts))
        keys |= postings & LOW_MASK
        rows = slice(*np.searchsorted(keys, [first_word * count, end_word * count]))
        words = keys[rows] // count
        return words, keys[rows] - words * count, postings[rows] & ~LOW_MASK


def built(pictures: Mapping[int, Postings]) -> Iterator[Array]:
    """The bytes of a segment, in pieces. The mapping's keys are picture numbers."""
    counts = np.array([len(postings.words) for postings in pictures.values()])
    words = np.concatenate([postings.words for postings in pictures.values()], dtype=np.int64)
    keys = words * len(counts) + np.repeat(np.arange(len(counts)), counts)
    signatures = np.concatenate([postings.signatures for postings in pictures.values()])
    order = np.argsort(keys)
    return _pieces(np.array(list(pictures)), counts, [(keys[order], signatures[order])])


def merged(segments: Sequence[Segment], removed: Array) -> Iterator[Array]:
    """The bytes of one segment with the pictures of all these, less the removed ones."""
    pictures = np.concatenate([segment.pictures for segment in segments])
    alive = ~np.isin(pictures, removed)
    counts = np.concatenate([segment.feature_counts for segment in segments])[alive]
    ends = np.cumsum([len(segment.pictures) for segment in segments])
    new_places = np.split(np.where(alive, np.cumsum(alive) - 1, -1), ends[:-1])

    def part(first_word: int, end_word: int) -> tuple[Array, Array]:
        sources = []
        for segment, renumbered in zip(segments, new_places, strict=True):
            words, places, signatures = segment.unpacked(first_word, end_word)
            places = renumbered[places]
            kept = places >= 0
            sources.append(((words * len(counts) + places)[kept], signatures[kept]))
        keys, signatures = map(np.concatenate, zip(*sources, strict=True))
        order = np.argsort(keys, kind="stable")  # this kind makes use of the sorted runs
        return keys[order], signatures[order]

    steps = sum(len(segment.postings) for segment in segments) // _POSTINGS_AT_ONCE + 1
    edges = np.linspace(0, _WORDS, steps + 1).astype(int).tolist()
    return _pieces(pictures[alive], counts, itertools.starmap(part, itertools.pairwise(edges)))


def _pieces(
    pictures: Array, counts: Array, parts: Iterable[tuple[Array, Array]]
) -> Iterator[Array]:
    yield np.array([len(pictures), counts.sum()], "<u8")
    lengths = np.zeros(_runs(len(pictures)) + 1, "<u4")
    for keys, signatures in parts:
        if len(keys):
            first = keys[0] >> LOW_BITS
            found = np.bincount((keys >> LOW_BITS) - first).astype(np.uint32)
            lengths[first + 1 : first + 1 + len(found)] += found
            yield signatures.view(np.int64) | keys & LOW_MASK
    yield np.cumsum(lengths, out=lengths)
    yield pictures.astype("<u4")
    yield counts.astype("<u2")


def _runs(pictures: int) -> int:
    return pictures * _WORDS >> LOW_BITS

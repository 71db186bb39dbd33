"""One picture's features in the compact form that is stored."""

from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_server.features import codebook, colour
from sightmark_server.features.extractor import Extractor, Features, Selection
from sightmark_server.index import store

_STORED = Selection(count=980)  # 15 KB
_MAX_POSTINGS = 930  # 8 KB

DIRECTIONS = 16
DIRECTION_SHIFT = 64 - codebook.SIGNATURE_BITS - 4


@dataclass(frozen=True)
class Postings:
    """What the index keeps of the features that it lists."""

    words: Array  # uint32
    signatures: Array  # uint64; the feature's direction follows the signature's bits

    def as_query(self, rows: slice) -> codebook.Words:
        """Which bits were firm is not kept, so all count once."""
        words, signatures = self.words[rows, None].copy(), self.signatures[rows, None].copy()
        masks = np.zeros((*words.shape, 2), np.uint64)
        masks[..., 0] = codebook.SIGNATURE_MASK
        return codebook.Words(words, signatures, masks)


@dataclass(frozen=True)
class Entry:
    postings: Postings
    features: Array  # of store.FEATURE
    colours: Array  # uint8

    @classmethod
    def from_picture(cls, bgr: Array) -> "Entry":
        grey = pictures.grey_copy(bgr)
        features, every = encoded(Extractor(grey).take(_STORED), grey)
        posted = _worth_posting(every.words)
        postings = Postings(every.words[posted], every.signatures[posted])
        return cls(postings, features, colour.histogram(bgr))


def encoded(found: Features, picture: Array) -> tuple[Array, Postings]:
    """The store's and the index's form of each feature."""
    book = codebook.shipped()
    vectors = book.project(found.descriptors)
    words = book.words(vectors, visits=1)
    features = np.empty(len(vectors), store.FEATURE)
    features["code"] = book.encode(vectors)
    features["keypoint"] = store.pack_keypoints(found.keypoints, geometry.size_of(picture))
    turns = found.keypoints[:, 3] / (2 * np.pi)
    directions = (turns * DIRECTIONS).astype(np.uint64) % DIRECTIONS
    signatures = words.signatures[:, 0] | directions << DIRECTION_SHIFT
    return features, Postings(words.numbers[:, 0], signatures)


def _worth_posting(words: Array) -> Array:
    """Features come finest first. Those that repeat a coarser one's word go, then the finest."""
    is_last_of_word = np.zeros(len(words), bool)
    is_last_of_word[::-1][np.unique(words[::-1], return_index=True)[1]] = True
    return np.argsort(is_last_of_word, kind="stable")[-_MAX_POSTINGS:]

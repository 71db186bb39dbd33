"""One picture's features in the compact form that is stored."""

from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array, Size
from sightmark_server.features import codebook, colour, extractor
from sightmark_server.features.extractor import Extractor, Selection

# A catalogue records these. If one is older, its store and index are made again.
VERSIONS = {"layout": 2, "extractor": extractor.VERSION, "codebook": codebook.VERSION}

_STORED = Selection(count=920)  # 15 KB of store and 8 KB of index

# A keypoint takes 32 bits: x and y as shares of the picture, the log of sigma, and the angle.
_STEPS = np.array([1024, 1024, 64, 64])
_SHIFTS = np.array([22, 12, 6, 0], np.uint32)
_SIGMA_OCTAVES = 8
_SMALLEST_SIGMA = 1 / 1024  # of the root of the picture's area


FEATURE = np.dtype([("code", "u1", codebook.CODE_BYTES), ("keypoint", "<u4")])


@dataclass(frozen=True)
class Postings:
    """What the index keeps of each feature."""

    words: Array  # uint32
    signatures: Array  # uint64

    def as_query(self, rows: slice) -> codebook.Words:
        """Which bits were firm is not kept, so all count once."""
        words, signatures = self.words[rows, None].copy(), self.signatures[rows, None].copy()
        masks = np.zeros((*words.shape, 2), np.uint64)
        masks[..., 0] = codebook.SIGNATURE_MASK
        return codebook.Words(words, signatures, masks)


@dataclass(frozen=True)
class Entry:
    postings: Postings
    features: Array  # of FEATURE; what the store keeps
    colours: Array  # uint8

    @classmethod
    def from_picture(cls, bgr: Array) -> "Entry":
        grey = pictures.grey_copy(bgr)
        found = Extractor(grey).take(_STORED)
        book = codebook.shipped()
        vectors = book.project(found.descriptors)
        words = book.words(vectors, visits=1)
        features = np.empty(len(vectors), FEATURE)
        features["code"] = book.encode(vectors)
        features["keypoint"] = pack_keypoints(found.keypoints, geometry.size_of(grey))
        postings = Postings(words.numbers[:, 0], words.signatures[:, 0])
        return cls(postings, features, colour.histogram(bgr))


def pack_keypoints(keypoints: Array, size: Size) -> Array:
    shares = np.empty(keypoints.shape)
    shares[:, :2] = (keypoints[:, :2] + 0.5) / size
    shares[:, 2] = np.log2(keypoints[:, 2] / _smallest_sigma(size)) / _SIGMA_OCTAVES
    shares[:, 3] = keypoints[:, 3] / (2 * np.pi)
    fields = np.clip(shares * _STEPS, 0, _STEPS - 1).astype(np.uint32)
    return np.bitwise_or.reduce(fields << _SHIFTS, axis=1)


def unpack_keypoints(packed: Array, size: Size) -> Array:
    """Rows of x, y, sigma and angle, in a copy of the picture that has this size."""
    shares = (((packed[:, None] >> _SHIFTS) & (_STEPS - 1)) + 0.5) / _STEPS
    shares[:, :2] = shares[:, :2] * size - 0.5
    shares[:, 2] = _smallest_sigma(size) * 2 ** (shares[:, 2] * _SIGMA_OCTAVES)
    shares[:, 3] *= 2 * np.pi
    return shares.astype(np.float32)


def _smallest_sigma(size: Size) -> float:
    return _SMALLEST_SIGMA * (size[0] * size[1]) ** 0.5

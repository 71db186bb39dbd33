"""A photo's features, as mining keeps them: twice a catalogue's, since buildings need fine ones."""

import functools
import struct
from dataclasses import dataclass

import cv2
import numpy as np

from sightmark_protocol import geometry, picture_files, pictures
from sightmark_protocol.errors import PictureError
from sightmark_protocol.geometry import Array, Size
from sightmark_server.features import codebook
from sightmark_server.features.extractor import Extractor, Selection
from sightmark_server.index import store
from sightmark_server.index.entry import Postings, encoded
from sightmark_server.learned.gists import packed
from sightmark_server.learned.model import Model

PIXELS = 800 * 600
_BOLD = Selection(count=950)
_FINE = Selection(count=950, favour_large=0.6, favour_faint=1.5, neighbourhood=28)
_FEATURES = 2000
_LEAF_CELL = 8  # pixels
_MIN_FEATURES = 20


class PlainError(PictureError):
    """A sound photo, as of the sky, that nothing could be matched with."""


@dataclass(frozen=True)
class Sketch:
    size: Size  # of the upright original
    features: Array  # of store.FEATURE
    postings: Postings
    gist: bytes = b""  # packed, if the catalogue had a model

    @classmethod
    def of(cls, data: bytes, model: Model | None = None) -> "Sketch":
        photo = picture_files.decode(data, PIXELS, colour=True)
        grey = pictures.grey_copy(photo.pixels)
        extractor = Extractor(grey, PIXELS)
        is_lasting = ~_is_leafy(photo.pixels, extractor.places())
        taken = [extractor.take(each, is_lasting) for each in (_BOLD, _FINE)]
        taken.append(
            extractor.take(Selection(_FEATURES - sum(len(each.keypoints) for each in taken)))
        )
        parts = [encoded(each, grey) for each in taken]
        features = np.concatenate([features for features, _ in parts])
        if len(features) < _MIN_FEATURES:
            raise PlainError("too plain to match: it has almost no detail")
        words, signatures = (
            np.concatenate([getattr(p, n) for _, p in parts]) for n in ("words", "signatures")
        )
        gist = packed(model.describe(photo.pixels).gist).tobytes() if model else b""
        return cls(photo.original_size, features, Postings(words, signatures), gist)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Sketch":
        width, height, count = struct.unpack_from("<3I", data)
        signatures = np.frombuffer(data, "<u8", count, 16)
        words = np.frombuffer(data, "<u4", count, 16 + 8 * count)
        features = np.frombuffer(data, store.FEATURE, count, 16 + 12 * count)
        gist = data[16 + 12 * count + features.nbytes :]
        return cls((width, height), features, Postings(words, signatures), gist)

    def to_bytes(self) -> bytes:
        arrays = (
            self.postings.signatures.astype("<u8"),
            self.postings.words.astype("<u4"),
            self.features,
        )
        return (
            struct.pack("<3I4x", *self.size, len(self.features))
            + b"".join(a.tobytes() for a in arrays)
            + self.gist
        )

    @property
    def frame(self) -> Size:
        """The size whose pixels `keypoints` are in."""
        return pictures.size_within(self.size, PIXELS, max_factor=100)

    @functools.cached_property
    def keypoints(self) -> Array:
        return store.unpack_keypoints(self.features["keypoint"], self.frame)

    @functools.cached_property
    def vectors(self) -> Array:
        return codebook.shipped().decode(self.features["code"])

    @functools.cached_property
    def scorer(self) -> Array:
        return codebook.scorer(self.vectors)


def _is_leafy(bgr: Array, places: Array) -> Array:
    """Foliage is full of blobs that never match, and would crowd out a tower behind it."""
    size = pictures.scaled_size(geometry.size_of(bgr), 1 / _LEAF_CELL)
    blue, green, red = cv2.split(cv2.blur(pictures.resize(bgr, size), (3, 3)))
    x, y = (places / _LEAF_CELL).astype(int).clip(0, np.subtract(size, 1)).T
    return ((green > 0.98 * red) & (green > 1.1 * blue))[y, x]

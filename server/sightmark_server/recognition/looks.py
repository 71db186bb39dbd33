"""The ways of looking at a query, cheapest first."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sightmark_protocol import geometry, pictures
from sightmark_protocol.geometry import Array
from sightmark_protocol.pictures import Pyramid
from sightmark_server.features import codebook
from sightmark_server.features.extractor import WORKING_PIXELS, Extractor, Features, Selection
from sightmark_server.index.inverted import Index
from sightmark_server.index.votes import Votes

FIRST = Selection(count=800)
# For small objects and dim ones: fine blobs, judged against the contrast around them.
FINER = Selection(count=1300, favour_large=0.2, favour_faint=2.0, neighbourhood=14)
_TILTED = Selection(count=400, favour_large=1.0)
_TILT = 2.0  # what 60 degrees does to a width


@dataclass(frozen=True)
class Look:
    """Features of one transformed copy of the query, in that copy's pixels."""

    keypoints: Array
    vectors: Array
    query_from_look: Array

    @classmethod
    def of(cls, features: Features, query_from_look: Array) -> "Look":
        vectors = codebook.shipped().project(features.descriptors)
        return cls(features.keypoints, vectors, query_from_look)

    def places(self, rows: Array | slice = slice(None)) -> Array:
        """Where features lie in the query itself."""
        return geometry.project(self.query_from_look, self.keypoints[rows, :2])

    def vote(self, index: Index, visits: int) -> Votes:
        return index.vote(codebook.shipped().words(self.vectors, visits), self.keypoints[:, 3])

    def joined(self, more: "Look") -> "Look":
        return Look(
            np.concatenate([self.keypoints, more.keypoints]),
            np.concatenate([self.vectors, more.vectors]),
            self.query_from_look,
        )


def tilted(query: Pyramid) -> Iterator[Look]:
    """Squeezing the query across a tilt gives the object its own proportions back."""
    width, height = pictures.size_within(query.size, WORKING_PIXELS)
    for size in ((width, max(round(height / _TILT), 1)), (max(round(width / _TILT), 1), height)):
        extractor = Extractor(pictures.resize(query.grey, size), max_enlargement=1.0)
        yield Look.of(extractor.take(_TILTED), geometry.resizing(size, query.size))

"""Preparing a process to serve."""

import numpy as np

from sightmark_protocol import pictures
from sightmark_server.features import codebook
from sightmark_server.index.entry import Entry
from sightmark_server.index.inverted import Index
from sightmark_server.index.segment import Segment, built
from sightmark_server.index.store import unpack_keypoints
from sightmark_server.recognition import matching
from sightmark_server.recognition.looks import Look


def warm_up() -> None:
    """Load or compile every kernel now, so that the first request does not wait for that."""
    noise = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    entry = Entry.from_picture(pictures.resize(noise, (64, 64)))
    book = codebook.shipped()
    vectors = book.decode(entry.features["code"])
    index = Index(
        [Segment(b"".join(map(bytes, built({1: entry.postings}))))], np.empty(0, np.uint32)
    )
    matches = matching.match(vectors, codebook.scorer(vectors))
    keypoints = unpack_keypoints(entry.features["keypoint"], (64, 64))
    Look(keypoints, vectors, np.eye(3)).vote(index, 2).ranking()
    matching.fit(keypoints, keypoints, matches)

"""Mining as it is usually done: SIFT, an ASMK shortlist for each photo, and a geometric fit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sightmark.bench.peers import retrieval, sift

_VERIFIED = 10
_MIN_INLIERS = 20


def codebook(photos: Sequence[Path]) -> Any:
    return retrieval.trained_asmk([retrieval.describe_file(path) for path in photos])


def clusters(photos: Sequence[Path], trained: Any) -> list[set[Path]]:
    """It makes no catalogue: no boxes, labels or index of the objects."""
    described = [retrieval.describe_file(path) for path in photos]
    rank = retrieval.asmk(described, trained)
    pairs = {
        (min(own, other), max(own, other))
        for own, each in enumerate(described)
        if len(each.points)
        for other in rank(each.descriptors)[: _VERIFIED + 1].tolist()
        if other != own
    }
    linked = [
        (first, second)
        for first, second in pairs
        if (located := sift.locate(described[first], described[second])) is not None
        and len(located.query_points) >= _MIN_INLIERS
    ]
    ends = tuple(np.reshape(linked, (-1, 2)).T)
    count, numbers = connected_components(
        coo_array((np.ones(len(linked)), ends), (len(photos),) * 2), directed=False
    )
    return [
        {photos[n] for n in np.flatnonzero(numbers == number).tolist()} for number in range(count)
    ]

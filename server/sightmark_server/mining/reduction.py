"""Choosing which of an object's photos to index."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sightmark_server.mining.clustering import Bond

_ALIKE = 36  # matches, from which two photos are the same view


def representatives(photos: Sequence[int], bonds: Iterable[Bond]) -> list[int]:
    """One of each complete-link segment, in which all photos are alike; the most typical first."""
    segment_of = {photo: [photo] for photo in photos}
    strengths: dict[int, dict[int, int]] = defaultdict(dict)
    own = sorted(
        (b for b in bonds if b.first in segment_of and b.second in segment_of), reverse=True
    )
    for strength, first, second in own:
        strengths[first][second] = strengths[second][first] = strength
    for _, first, second in own:
        ours, theirs = segment_of[first], segment_of[second]
        if ours is not theirs and all(
            strengths[a].get(b, 0) >= _ALIKE for a in ours for b in theirs
        ):
            ours += theirs
            segment_of |= dict.fromkeys(theirs, ours)
    scores = typicality(own)

    def rank(photo: int) -> tuple[float, int]:
        return scores[photo], photo

    chosen = {max(segment, key=rank) for segment in segment_of.values()}
    return sorted(chosen, key=rank, reverse=True)


def typicality(bonds: Iterable[Bond]) -> dict[int, float]:
    scores: dict[int, float] = defaultdict(float)
    for strength, *photos in bonds:
        for photo in photos:
            scores[photo] += strength**0.5
    return scores

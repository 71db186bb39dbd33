"""What a query's features say about pictures, and the ranking that follows."""

import functools
from dataclasses import dataclass

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.index.entry import DIRECTIONS
from sightmark_server.jit import kernel

# How much a vote supports a turn of the picture, by how many directions it is off.
_AGREEMENT = np.array([0.3, 1.0, 1.0, 1.0, 0.3])


@dataclass(frozen=True)
class Votes:
    """One entry a vote."""

    features: Array
    pictures: Array  # picture numbers
    turns: Array  # from the picture's feature to the query's, in DIRECTIONS
    weights: Array

    def joined(self, more: "Votes", first_feature: int) -> "Votes":
        return Votes(
            np.concatenate([self.features, more.features + first_feature]),
            np.concatenate([self.pictures, more.pictures]),
            np.concatenate([self.turns, more.turns]),
            np.concatenate([self.weights, more.weights]),
        )

    def voters(self, picture: int, allowed: Array) -> Array:
        features = self.features[self.pictures == picture]
        return features[allowed[features]]

    def ranking(self, voters: Array | None = None) -> tuple[Array, Array]:
        """Pictures and their scores, best first. `voters` is a mask over the query's features.

        Only the votes that agree on how a picture is turned count for it. Chance ones scatter.
        """
        order = self._by_picture
        counted = order if voters is None else order[voters[self.features[order]]]
        pictures, scores = _best_turns(counted, self.pictures, self.turns, self.weights)
        best_first = np.argsort(-scores)
        return pictures[best_first], scores[best_first]

    @functools.cached_property
    def _by_picture(self) -> Array:
        return np.argsort(self.pictures)


@kernel
def _best_turns(order: Array, pictures: Array, turns: Array, weights: Array) -> tuple[Array, Array]:
    found, scores = np.empty(len(order), np.int64), np.empty(len(order))
    support = np.zeros(DIRECTIONS)
    count, best = 0, 0.0
    for place, vote in enumerate(order):
        for offset, agreement in enumerate(_AGREEMENT):
            turn = (turns[vote] + offset) % DIRECTIONS
            support[turn] += agreement * weights[vote]
            best = max(best, support[turn])
        if place + 1 == len(order) or pictures[order[place + 1]] != pictures[vote]:
            found[count], scores[count] = pictures[vote], best
            support[:], best, count = 0, 0.0, count + 1
    return found[:count], scores[:count]

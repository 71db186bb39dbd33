"""The part of the neighbour graph that a search is re-ranked on, as dense matrices."""

import functools
import heapq
from collections.abc import Iterable

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.search.graph import NEIGHBOURS, Graph
from sightmark_server.search.similarity import Similar

CERTAIN = 50.0  # a similarity past which more says nothing more
_STRONG = 4.0
_SEEDS, _WEAK_SEEDS = 40, 10
_LOCAL_PICTURES = 200
_WALK_NEIGHBOURS = 15
_WALK_PERSISTENCE = 0.95
_IDLE_WEIGHT = 3.0  # keeps a walk from trusting the weak edges of a picture that has no others


class Neighbourhood:
    """Rows and columns follow `pictures`, which ascend."""

    def __init__(self, graph: Graph, pictures: Iterable[int]) -> None:
        self.pictures = np.array(sorted(pictures))
        lists = [graph.neighbours(picture) for picture in self.pictures.tolist()]
        listed = np.array([self.row(neighbours) for neighbours in lists], np.float32)
        # A picture that is missing from a list is somewhat less alike than that list's last.
        last = np.array([neighbours.similarities[-1:].sum() for neighbours in lists], np.float32)
        filled = np.where(listed > 0, listed, 0.8 * last[:, None])
        self.similarities = np.sqrt(filled * filled.T) * (listed + listed.T > 0)
        best = np.argsort(-self.similarities, axis=1, kind="stable")[:, :NEIGHBOURS]
        self.ranks = np.full(listed.shape, NEIGHBOURS, np.uint8)
        np.put_along_axis(self.ranks, best, np.arange(best.shape[1]), axis=1)
        self.ranks[self.similarities == 0] = NEIGHBOURS

    @classmethod
    def around(cls, graph: Graph, direct: Similar) -> "Neighbourhood":
        """The query's best pictures, and those that a walk along strong edges reaches most.

        Each picture that has no list yet costs a search, so weak edges are not followed.
        """
        best = direct[:_SEEDS]
        reach = dict(zip(best.pictures.tolist(), _shares(best), strict=True))
        strong = {int(best.pictures[0]), *best.pictures[best.similarities >= _STRONG].tolist()}
        seeds = strong.union(best.pictures[:_WEAK_SEEDS].tolist())
        frontier = sorted((-1.0, picture) for picture in seeds)
        visited: set[int] = set()
        while frontier and len(visited) < _LOCAL_PICTURES:
            _, picture = heapq.heappop(frontier)
            if picture in visited:
                continue
            visited.add(picture)
            listed = graph.neighbours(picture)
            edges = zip(listed.pictures.tolist(), listed.similarities, _shares(listed), strict=True)
            for other, similarity, share in edges:
                if other not in visited and similarity >= _STRONG and picture in strong:
                    strong.add(other)
                    reach[other] = reach.get(other, 0.0) + share * reach[picture]
                    heapq.heappush(frontier, (-reach[other], other))
        return cls(graph, visited)

    def row(self, listed: Similar) -> Array:
        """A list's similarities in the order of `pictures`, with 0 for those it lacks."""
        columns = np.minimum(
            np.searchsorted(self.pictures, listed.pictures), len(self.pictures) - 1
        )
        present = self.pictures[columns] == listed.pictures
        row = np.zeros(len(self.pictures), np.float32)
        row[columns[present]] = listed.similarities[present]
        return row

    def reciprocal(self, k: int, rows: Array | slice = slice(None)) -> Array:
        """For some pictures, which others have them in their top k and are in theirs."""
        return (self.ranks[rows] < k) & (k > self.ranks[:, rows].T)

    @functools.cached_property
    def walks(self) -> Array:
        """How much a random walk from each picture visits each other."""
        weights = np.minimum(self.similarities, CERTAIN) * self.reciprocal(_WALK_NEIGHBOURS)
        scale = (weights.sum(axis=1) + _IDLE_WEIGHT) ** -0.5
        step = _WALK_PERSISTENCE * weights * scale * scale[:, None]
        return np.maximum(np.linalg.inv(np.eye(len(step)) - step), 0).astype(np.float32)

    @functools.cached_property
    def profiles(self) -> Array:
        """Unit vectors whose products say how alike two walks are."""
        return np.sqrt(self.walks / self.walks.sum(axis=1, keepdims=True))


def _shares(listed: Similar) -> list[float]:
    strengths = np.minimum(listed.similarities, CERTAIN)
    return (strengths / max(strengths.sum(), 1e-9)).tolist()

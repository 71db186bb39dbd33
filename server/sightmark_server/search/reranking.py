"""Re-ranking by reciprocal neighbours.

Each method takes the query's similarity to a neighbourhood's pictures and scores them from 0 to 1.
"""

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.search.graph import NEIGHBOURS
from sightmark_server.search.neighbourhood import CERTAIN, Neighbourhood

_K = 10


def k_reciprocal(around: Neighbourhood, from_query: Array) -> Array:
    """The close set first, by similarity; then the far set, by how it ranks the close set."""
    close, far = _close_and_far(around, from_query)
    direct = from_query / from_query.max()
    return np.where(close, 0.6 + 0.4 * direct, 0.5 * far + 0.01 * direct)


def combined(around: Neighbourhood, from_query: Array) -> Array:
    """How alike random walks from the query and from each picture are, and then the two sets."""
    seeds = np.argsort(-from_query, kind="stable")[:_K]
    visits = np.minimum(from_query[seeds], CERTAIN) @ around.walks[seeds]
    alike = around.profiles @ np.sqrt(visits / visits.sum())
    close, far = _close_and_far(around, from_query)
    direct = (from_query + 1) / (from_query.max() + 1)
    return np.minimum(alike, 1) * np.exp(0.2 * (close - 1.0) + 0.3 * (far - 1)) * direct**0.1


def _close_and_far(around: Neighbourhood, from_query: Array) -> tuple[Array, Array]:
    """A mask of the close set, and from 0 to 1 how near the front of each list that set stands."""
    forward = np.argsort(-from_query, kind="stable")[:_K]
    backward_ranks = (around.similarities[forward] > from_query[forward, None]).sum(axis=1)
    close = np.zeros(len(from_query), bool)
    close[forward[0]] = close[forward[backward_ranks < _K]] = True
    for _ in range(3):
        theirs = around.reciprocal(_K, close)
        inside, outside = (theirs & close).sum(axis=1), (theirs & ~close).sum(axis=1)
        close |= theirs[(inside > close.sum() / 2) | (inside > outside)].any(axis=0)
    return close, 1 - around.ranks[:, close].mean(axis=1) / NEIGHBOURS

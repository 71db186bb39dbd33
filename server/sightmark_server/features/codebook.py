"""The frozen codebook: PCA, visual words, binary signatures and product quantisation.

It ships with the package, so users never train and any two catalogues agree.
"""

import functools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightmark_protocol.geometry import Array
from sightmark_server.jit import kernel

PATH = Path(__file__).with_name("codebook.npz")
DIMENSIONS = 72
HALF_WORDS = 1024  # a word is a pair of centroids, one for each half of a vector
SIGNATURE_BITS = 47  # the highest of 64; the index uses the rest
SIGNATURE_MASK = np.uint64(2**64 - 2 ** (64 - SIGNATURE_BITS))
ROTATED_DIMENSIONS = 64
CODE_BYTES = 12
# Squared, in units of a residual's mean: below the first a bit is noise, above the second firm.
_WEAK, _FIRM = 0.3**2, 1.0


@dataclass(frozen=True)
class Words:
    """For each feature, its nearest visual words and where it lies relative to each."""

    numbers: Array  # uint32, features x visits
    signatures: Array  # uint64, features x visits
    # uint64, features x visits x 2. A differing bit counts once for each mask that has it, so the
    # bits that another view of the feature could easily flip count for little.
    masks: Array


class Codebook:
    def __init__(
        self, mean: Array, projection: Array, centroids: Array, rotation: Array, pq: Array
    ) -> None:
        self._mean, self._projection, self._rotation, self._pq = mean, projection, rotation, pq
        self._pq_scorers = np.array([scorer(part) for part in pq])
        self._half_scorers = [scorer(half) for half in centroids]
        self._rotated_centroids = centroids @ rotation.reshape(2, -1, ROTATED_DIMENSIONS)

    def project(self, descriptors: Array) -> Array:
        """Unit vectors along the main directions, partly whitened."""
        vectors = (descriptors - self._mean) @ self._projection
        return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-12)[:, None]

    def words(self, vectors: Array, visits: int) -> Words:
        depth = min(visits, math.ceil(1.4 * math.sqrt(visits)))  # nearest centroids of each half
        nearest = [
            best_columns(half, half_scorer, depth)
            for half, half_scorer in zip(np.hsplit(vectors, 2), self._half_scorers, strict=True)
        ]
        rotated = vectors @ self._rotation
        return Words(*_pair(*nearest[0], *nearest[1], rotated, self._rotated_centroids, visits))

    def encode(self, vectors: Array) -> Array:
        return _encode(vectors, self._pq_scorers)

    def decode(self, codes: Array) -> Array:
        rows = codes + np.arange(CODE_BYTES) * 256
        return self._pq.reshape(CODE_BYTES * 256, -1).take(rows, axis=0).reshape(-1, DIMENSIONS)


@functools.cache
def shipped() -> Codebook:
    with np.load(PATH) as arrays:
        return Codebook(**{name: arrays[name].astype(np.float32) for name in arrays})


def scorer(targets: Array) -> Array:
    """A matrix that scores vectors against `targets`: the nearest scores highest."""
    return np.vstack([targets.T, -0.5 * np.einsum("ij,ij->i", targets, targets)])


def best_columns(vectors: Array, target_scorer: Array, count: int) -> tuple[Array, Array]:
    """Each vector's `count` nearest targets, nearest first, and its squared distances to them."""
    padded = np.ones((len(vectors), vectors.shape[1] + 1), np.float32)
    padded[:, :-1] = vectors
    columns = np.empty((len(vectors), count), np.int32)
    scores = np.empty((len(vectors), count), np.float32)
    for start in range(0, len(vectors), 128):  # blocks of scores that stay in the cache
        rows = slice(start, start + 128)
        _top(padded[rows] @ target_scorer, columns[rows], scores[rows])
    lengths = np.einsum("ij,ij->i", vectors, vectors)
    return columns, np.maximum(lengths[:, None] - 2 * scores, 0)


@kernel
def _top(scores: Array, columns: Array, best: Array) -> None:
    """The highest few of each row. Maxima over 64 lanes vectorise; only winning lanes are read."""
    width = scores.shape[1]
    lanes = np.empty(64, np.float32)
    lowest = np.float32(-1e30)
    for index in range(len(scores)):
        row = scores[index]
        lanes[:] = lowest
        for start in range(0, width, 64):
            block = row[start:]
            for lane in range(min(64, width - start)):
                lanes[lane] = max(lanes[lane], block[lane])
        for rank in range(columns.shape[1]):
            winner = 0
            top = lanes[0]
            for lane in range(1, 64):
                winner = lane if lanes[lane] > top else winner
                top = max(top, lanes[lane])
            column = winner
            for other in range(winner, width, 64):
                column = other if row[other] == top else column
            columns[index, rank], best[index, rank] = column, top
            row[column] = lowest
            runner_up = lowest
            for other in range(winner, width, 64):
                runner_up = max(runner_up, row[other])
            lanes[winner] = runner_up


@kernel
def _pair(
    first: Array,
    first_distances: Array,
    second: Array,
    second_distances: Array,
    rotated: Array,
    rotated_centroids: Array,
    visits: int,
) -> tuple[Array, Array, Array]:
    count, depth = first.shape
    numbers = np.empty((count, visits), np.uint32)
    signatures = np.empty((count, visits), np.uint64)
    masks = np.empty((count, visits, 2), np.uint64)
    residual = np.empty(ROTATED_DIMENSIONS, np.float32)
    kept = SIGNATURE_MASK
    used = np.empty(depth, np.int64)  # how many of the second halves each first half has met
    for index in range(count):
        used[:] = 0
        for visit in range(visits):
            best, best_distance = 0, np.float32(1e30)
            for rank in range(depth):
                if used[rank] < depth:
                    distance = first_distances[index, rank] + second_distances[index, used[rank]]
                    if distance < best_distance:
                        best, best_distance = rank, distance
            a, b = first[index, best], second[index, used[best]]
            used[best] += 1
            energy = np.float32(0)
            for bit in range(ROTATED_DIMENSIONS):
                centre = rotated_centroids[0, a, bit] + rotated_centroids[1, b, bit]
                residual[bit] = rotated[index, bit] - centre
                energy += residual[bit] * residual[bit]
            weak = np.float32(_WEAK / ROTATED_DIMENSIONS) * energy
            firm = np.float32(_FIRM / ROTATED_DIMENSIONS) * energy
            signature = counted = doubled = np.uint64(0)
            for bit in range(ROTATED_DIMENSIONS):
                square = residual[bit] * residual[bit]
                signature |= np.uint64(residual[bit] > 0) << np.uint64(bit)
                counted |= np.uint64(square > weak) << np.uint64(bit)
                doubled |= np.uint64(square > firm) << np.uint64(bit)
            numbers[index, visit], signatures[index, visit] = a * HALF_WORDS + b, signature & kept
            masks[index, visit, 0], masks[index, visit, 1] = counted & kept, doubled & kept
    return numbers, signatures, masks


@kernel
def _encode(vectors: Array, pq_scorers: Array) -> Array:
    codes = np.empty((len(vectors), CODE_BYTES), np.uint8)
    distances = np.empty(256, np.float32)
    as_integers = distances.view(np.int32)
    for part in range(CODE_BYTES):
        table = pq_scorers[part].ravel()
        for index in range(len(vectors)):
            a, b, c, d, e, f = vectors[index, part * 6 : part * 6 + 6]
            offset = np.float32(0.5) * (a * a + b * b + c * c + d * d + e * e + f * f) + np.float32(
                1e-4
            )
            for entry in range(256):  # written out, so that the sum stays in a register
                distances[entry] = (
                    offset - table[6 * 256 + entry]
                    - a * table[entry] - b * table[256 + entry] - c * table[2 * 256 + entry]
                    - d * table[3 * 256 + entry] - e * table[4 * 256 + entry]
                    - f * table[5 * 256 + entry]
                )  # fmt: skip
            # Positive floats order like their bits, so the entry can ride in the lowest byte.
            best = np.int32(2**31 - 1)
            for entry in range(256):
                best = min(best, np.int32((as_integers[entry] & -256) | entry))
            codes[index, part] = best & 255
    return codes

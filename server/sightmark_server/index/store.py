"""The bytes that the store keeps of a picture's features: a little over 15 each."""

import numpy as np

from sightmark_protocol.geometry import Array, Size
from sightmark_server.features import codebook

FEATURE = np.dtype([("code", "u1", codebook.CODE_BYTES), ("keypoint", "<u4")])
_KEPT_BYTES = FEATURE.itemsize - 1

# A keypoint takes 32 bits: x and y as shares of the picture, the log of sigma, and the angle.
_STEPS = np.array([1024, 1024, 64, 64])
_SHIFTS = np.array([22, 12, 6, 0], np.uint32)
_SIGMA_OCTAVES = 8
_SMALLEST_SIGMA = 1 / 1024  # of the root of the picture's area


def to_bytes(features: Array) -> bytes:
    """Sorted by keypoint, the keypoints' highest bytes ascend. So a 1 bit stands for each feature
    in place of that byte, and a 0 bit for each step up."""
    ordered = features[np.argsort(features["keypoint"], kind="stable")]
    rows = ordered.view(np.uint8).reshape(len(ordered), -1)
    steps = np.zeros(len(rows) + 255, bool)
    steps[rows[:, -1] + np.arange(len(rows))] = True
    return rows[:, :-1].tobytes() + np.packbits(steps).tobytes()


def from_bytes(data: bytes) -> Array:
    """Raises ValueError for some damage."""
    count = (8 * len(data) - 255) // (8 * _KEPT_BYTES + 1)
    kept, steps = np.split(np.frombuffer(data, np.uint8), [count * _KEPT_BYTES])
    rows = np.empty((count, FEATURE.itemsize), np.uint8)
    rows[:, :-1] = kept.reshape(count, _KEPT_BYTES)
    rows[:, -1] = np.flatnonzero(np.unpackbits(steps).view(bool)) - np.arange(count)
    return rows.view(FEATURE)[:, 0]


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

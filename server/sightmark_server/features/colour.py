"""A picture's colours in a few bytes. They rank plain objects, where local features are few."""

import cv2
import numpy as np

from sightmark_protocol.geometry import Array

_BINS = (12, 4, 3)  # hue, saturation, value
_SIDE = 48
_OFFSETS = np.linspace(-0.5, 0.5, _SIDE)
_CENTRE_WEIGHTS = np.exp(-(_OFFSETS**2 + _OFFSETS[:, None] ** 2) / (2 * 0.35**2)).ravel()


def histogram(bgr: Array) -> Array:
    """A soft histogram that favours the middle of the picture, as uint8."""
    # Averaging is only quick over whole pixels, so a multiple of the side is sampled first.
    samples = cv2.resize(bgr, (4 * _SIDE, 4 * _SIDE), interpolation=cv2.INTER_NEAREST)
    small = cv2.resize(samples, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    channels = cv2.cvtColor(small, cv2.COLOR_BGR2HSV_FULL).reshape(-1, 3).T / np.float32(256)
    hue, saturation, value = (
        _memberships(channel, bins, wraps)
        for channel, bins, wraps in zip(channels, _BINS, (True, False, False), strict=True)
    )
    shades = (saturation[:, None] * value).reshape(-1, _SIDE**2)
    counts = ((hue * _CENTRE_WEIGHTS) @ shades.T).ravel() ** 0.35
    return np.round(counts * (255 / counts.max())).astype(np.uint8)


def likeness(histograms: Array, other: Array) -> Array:
    """From 0 to 1, for each of several histograms."""
    rows, column = histograms.astype(np.float32), other.astype(np.float32)
    return rows @ column / (np.linalg.norm(rows, axis=1) * np.linalg.norm(column))


def _memberships(values: Array, bins: int, wraps: bool) -> Array:
    apart = abs(values * bins - 0.5 - np.arange(bins, dtype=np.float32)[:, None])
    if wraps:
        apart = np.minimum(apart, bins - apart)
    return np.maximum(1 - apart, 0)
